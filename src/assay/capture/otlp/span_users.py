"""Keeps whose a trace is, where only a span without AI says so, such as the HTTP request around an agent.

That span ends last, so it seldom comes in the same request as the AI spans below it, and work in the
background may come later still. So nobody can tell yet whether its trace holds any AI.
"""

import re
from collections import defaultdict

from assay.capture.batch import enrich, is_plausible
from assay.capture.otlp import conventions
from assay.capture.otlp.mapping import first_id, has_ids, uuid_of
from assay.capture.otlp.span import Span
from assay.events.event import SPAN_USER, Event

# Without the "id" it would take `db.user`, which is the application's own account.
_IS_A_USER_ID = re.compile(r"(?:^|\.)(?:(?:end_?)?user[._-]?|distinct_?)id$", re.IGNORECASE)


def span_user(span: Span, received_at: int) -> Event | None:
    """The ids of the user and the span, and nothing else of it. None if it names nobody."""
    own_keys = tuple(key for key in span.attributes if key[-2:].lower() == "id" and _IS_A_USER_ID.search(key))
    user = first_id(span.attributes, conventions.DISTINCT_ID + own_keys)
    if not (user.strip() and has_ids(span)):
        return None
    properties = {"$ai_trace_id": span.trace_id, "$ai_span_id": span.span_id}
    if span.parent_id.strip("0"):
        properties["$ai_parent_id"] = span.parent_id
    # By its end, so that retention does not take it before the steps within it.
    end = max(span.start, span.end) // 1000
    event = Event(uuid_of(span), SPAN_USER, user, end, properties, received_at, "otlp")
    if not is_plausible(end, received_at):
        event.timestamp, event.stamped_on_arrival = received_at, True
    return enrich(event, set())


def without_repeats(span_users: list[Event]) -> list[Event]:
    """Some applications copy the user onto every span. In a trace of one user, the outermost is enough."""
    by_trace: dict[str, list[Event]] = defaultdict(list)
    for event in span_users:
        by_trace[event.trace_id].append(event)
    kept = []
    for events in by_trace.values():
        is_shared = len({event.distinct_id for event in events}) > 1
        kept += events if is_shared else [max(events, key=_how_far_out)]
    return kept


def _how_far_out(event: Event) -> tuple[bool, int]:
    """A root, or else the span that ended last."""
    return "$ai_parent_id" not in event.properties, event.timestamp
