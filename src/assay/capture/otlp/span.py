"""A span, whichever encoding brought it."""

from typing import Any

import msgspec

from assay.capture.batch import Refusal

Attributes = dict[str, Any]
STATUS_ERROR = 2
BYTES = "[bytes]"
"""Stands for an attribute of raw bytes."""


class Span(msgspec.Struct, gc=False):
    """Ids are lower-case hex, times are nanoseconds since the epoch, and values are strict JSON."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: int
    end: int
    failed: bool
    status_message: str
    attributes: Attributes
    events: list[tuple[str, Attributes]]
    resource: Attributes
    scope: str
    repairs: set[str]
    size: int


def unreadable(cause: object) -> Refusal:
    return Refusal("", "", "invalid_span", f"A span could not be read: {str(cause)[:200]}.")
