"""An event as Assay accepted it."""

import math
import re
from typing import Any, Literal

import msgspec

GENERATION = "$ai_generation"
EMBEDDING = "$ai_embedding"
SPAN = "$ai_span"
TRACE = "$ai_trace"
EVALUATION = "$ai_evaluation"
SPAN_USER = "$assay_span_user"
"""All that is kept of a span without AI that names a user. Only erasure reads it."""
MODEL_CALLS = (GENERATION, EMBEDDING)
TRACE_EVENTS = (TRACE, SPAN, *MODEL_CALLS, "$ai_metric", "$ai_feedback")

HEAVY_PROPERTIES = (
    "$ai_input",
    "$ai_output",
    "$ai_output_choices",
    "$ai_input_state",
    "$ai_output_state",
    "$ai_tools",
)
"""The large payloads. Each is stored in a column of its own, named without `$ai_`."""

Origin = Literal["sdk", "otlp", "import"]

# Python and ClickHouse each read more spellings than these, but not the same ones.
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


def as_number(value: Any) -> float | None:
    """A finite number, also where it was sent as text. None for anything else."""
    if type(value) not in (int, float) and not (type(value) is str and _NUMBER.fullmatch(value)):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


class Event(msgspec.Struct, array_like=True, gc=False):
    """Checked, repaired and enriched: `properties` always encodes as strict JSON in UTF-8."""

    uuid: str
    """Lower case, with hyphens."""
    event: str
    distinct_id: str
    timestamp: int
    """Microseconds since the epoch, as the client gave it, so that a retry carries the same one."""
    properties: dict[str, Any]
    received_at: int
    origin: Origin = "sdk"
    stamped_on_arrival: bool = False
    """The client gave a uuid but no usable time, so a retry comes with another `timestamp`."""

    @property
    def trace_id(self) -> str:
        return self.text("$ai_trace_id")

    @property
    def session_id(self) -> str:
        return self.text("$ai_session_id")

    def text(self, key: str) -> str:
        """A property as text, or '' where it is missing."""
        value = self.properties.get(key)
        if type(value) is str:
            return value
        return "" if value is None else msgspec.json.encode(value).decode()

    def number(self, key: str) -> float | None:
        value = self.properties.get(key)
        if value is None or type(value) is float:
            return value
        return float(value) if type(value) is int else as_number(value)

    @property
    def is_error(self) -> bool:
        return self.properties.get("$ai_is_error") in (True, "true")


_decode_properties = msgspec.json.Decoder(dict[str, Any]).decode


class RawEvent(msgspec.Struct, array_like=True, gc=False):
    """A stored Event whose properties are still JSON text.

    Thousands of these are cheap to hold. Decoded, they would crowd the processor's cache and keep the
    garbage collector busy, so each is decoded just before it is used.
    """

    uuid: str
    event: str
    distinct_id: str
    timestamp: int
    properties: msgspec.Raw
    received_at: int
    origin: Origin

    def decoded(self) -> Event:
        return Event(
            self.uuid,
            self.event,
            self.distinct_id,
            self.timestamp,
            _decode_properties(self.properties),
            self.received_at,
            self.origin,
        )
