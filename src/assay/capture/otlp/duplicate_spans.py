"""One model call can be traced twice: by an instrumentation, and by the provider's SDK inside it."""

from bisect import bisect_right

from assay.capture.otlp.conventions import PROVIDER_SDK_SCOPES
from assay.capture.otlp.mapping import MISSING_TEXT, has_text
from assay.capture.otlp.span import Span
from assay.events.event import GENERATION, SPAN, Event

_SLACK = 5_000_000
"""Nanoseconds by which a twin may seem to outlast the call around it."""


def without_twins(pairs: list[tuple[Span, Event]]) -> list[Event]:
    """Leaves out each generation that only repeats another of the same request.

    A twin ends first, so it can come in an earlier request than the call around it. A provider SDK's
    span without text is therefore never a generation, even alone: it is kept as a plain span.
    """
    generations = [(span, event) for span, event in pairs if event.event == GENERATION]
    suspects = [
        (span, event) for span, event in generations if _is_sdk(span) or MISSING_TEXT in event.properties
    ]
    if not suspects:
        return [event for _, event in pairs]
    doubted = {event.uuid for _, event in suspects}
    with_text = _Calls([pair for pair in generations if pair[1].uuid not in doubted])
    instrumented = _Calls([pair for pair in generations if not _is_sdk(pair[0])])
    twins = set()
    for span, event in suspects:
        if (instrumented if _is_sdk(span) else with_text).surround(span, event):
            twins.add(event.uuid)
        elif _is_sdk(span) and not has_text(event):
            _demote(event)
    return [event for _, event in pairs if event.uuid not in twins]


def _is_sdk(span: Span) -> bool:
    return span.scope.startswith(PROVIDER_SDK_SCOPES)


class _Calls:
    def __init__(self, pairs: list[tuple[Span, Event]]) -> None:
        self._ids = {(span.trace_id, span.span_id) for span, _ in pairs}
        self._responses = sorted(
            (event.text("$ai_completion_id"), span.start, span.end) for span, event in pairs
        )

    def surround(self, span: Span, event: Event) -> bool:
        """Whether one of the calls is the span's parent, or was under way and got the same response."""
        if (span.trace_id, span.parent_id) in self._ids:
            return True
        response_id = event.text("$ai_completion_id")
        position = bisect_right(self._responses, (response_id, span.start, 2**64))
        if not response_id or not position:
            return False
        other_id, _, end = self._responses[position - 1]
        return other_id == response_id and span.end <= end + _SLACK


def _demote(event: Event) -> None:
    """Without tokens and cost, which the call around it reports too."""
    event.event = SPAN
    counted = [
        key for key in event.properties if key.startswith("$ai_") and key.endswith(("_tokens", "_usd"))
    ]
    for key in counted:
        del event.properties[key]
