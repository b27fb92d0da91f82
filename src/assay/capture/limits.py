"""What capture refuses for its size. Each limit lies above what real clients send."""

from typing import Any

from assay.capture import value_count
from assay.errors import TooLarge
from assay.times import MINUTE

MAX_BODY_BYTES = 64 * 2**20
"""A request's body, both as sent and decompressed."""
MAX_EVENT_BYTES = 16_000_000
"""One event as JSON, or one span. PostHog's SDKs learn it from `MAX_EVENT_BYTES_HEADER`."""
MAX_EVENT_BYTES_HEADER = "PostHog-Max-Event-Bytes"
MAX_BATCH_EVENTS = 50_000
MAX_VALUES = 5_000_000
"""In one body. Parsed, a tiny value takes twenty times its size."""
MAX_NAME_LENGTH = 200
MAX_CLOCK_LEAD = 23 * 60 * MINUTE
"""How far a timestamp may lie after its arrival."""

_ADVICE = "Send smaller batches."


def check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"Decompressed, the request's body is over {MAX_BODY_BYTES >> 20} MiB. {_ADVICE}")


def check_copied_size(size: int) -> None:
    """A resource is sent once, and stored with each of its spans."""
    if size > MAX_BODY_BYTES:
        raise TooLarge(
            f"Copied to each span, the resource attributes are over {MAX_BODY_BYTES >> 20} MiB. {_ADVICE}"
        )


def check_event_count(count: int) -> None:
    if count > MAX_BATCH_EVENTS:
        raise TooLarge(
            f"The request holds {count:,} events, and the limit is {MAX_BATCH_EVENTS:,}. {_ADVICE}"
        )


def check_json_values(body: bytes) -> None:
    if value_count.json_exceeds(body, MAX_VALUES):
        raise _too_many_values()


def check_protobuf_values(body: bytes, descriptor: Any) -> None:
    if value_count.protobuf_exceeds(body, descriptor, MAX_VALUES):
        raise _too_many_values()


def _too_many_values() -> TooLarge:
    return TooLarge(f"The request holds more than {MAX_VALUES:,} values. {_ADVICE}")
