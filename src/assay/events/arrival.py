"""What is kept of an event between scoring it and storing it."""

import msgspec

from assay.events.event import Event, Origin


class Arrival(msgspec.Struct, gc=False):
    """What it takes to tell whether an event is stored already, or must not be stored."""

    uuid: str
    event: str
    timestamp: int
    received_at: int
    origin: Origin
    stamped_on_arrival: bool

    @classmethod
    def of(cls, event: Event) -> "Arrival":
        return cls(
            event.uuid,
            event.event,
            event.timestamp,
            event.received_at,
            event.origin,
            event.stamped_on_arrival,
        )
