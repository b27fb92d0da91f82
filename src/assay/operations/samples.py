"""Picks the targets of a dry run, and shows its outcomes."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from assay.capture.batch import Refusal
from assay.capture.posthog import read_event
from assay.errors import InvalidInput
from assay.evaluations.conditions import Condition
from assay.evaluations.kinds import TargetKind
from assay.evaluations.outputs import Output
from assay.evaluators.outcome import Outcome
from assay.evaluators.target import Target
from assay.events.event import GENERATION, Event
from assay.events.previews import preview_of_input, preview_of_output
from assay.model import Model
from assay.operations.context import Context
from assay.results.period import Period
from assay.results.reading import Graded
from assay.scoring.history import Cursor
from assay.scoring.stored_targets import StoredTarget
from assay.store.clickhouse.events import Decisions
from assay.times import DAY, from_micros, now_micros, to_micros

MAX_SAMPLES = 100
MAX_LOOKED_AT = 100_000


class Sampling(Model):
    sample_count: int = Field(5, ge=1, le=MAX_SAMPLES)
    """How many of the newest matching targets to take."""
    conditions: list[Condition] = Field([], max_length=100)
    """As an evaluation's."""
    date_from: str = "all"
    """How far back to look, such as -7d."""
    sample_ids: list[str] | None = Field(None, max_length=MAX_SAMPLES)
    """Exactly these generations, traces or sessions, whatever the conditions."""
    events: list[dict[str, Any]] | None = Field(None, max_length=MAX_SAMPLES)
    """Events to try in place of stored ones, each as `{"properties": {...}}`. They are not stored."""
    target: TargetKind = "generation"
    target_config: dict[str, Any] = Field({})
    """As an evaluation's. A dry run does not wait."""


class Sample(Model):
    sample_id: str
    sample_type: TargetKind
    event_uuid: str
    trace_id: str | None
    timestamp: datetime
    input_preview: str
    output_preview: str
    url: str

    @classmethod
    def of_target(cls, context: Context, target: Target) -> "Sample":
        last = next((each for each in reversed(target.events) if each.event == GENERATION), target.event)
        return Sample(
            sample_id=target.id,
            sample_type=target.kind,
            event_uuid=target.event.uuid,
            trace_id=target.event.trace_id or None,
            timestamp=from_micros(target.event.timestamp),
            input_preview=preview_of_input(target.event),
            output_preview=preview_of_output(last),
            url=context.links.target(target.kind, target.id, target.event.trace_id),
        )


class Trial(Graded, Sample):
    error: str | None
    """Why the sample was skipped."""

    @classmethod
    def of_outcome(cls, context: Context, target: Target, outcome: Outcome, output: Output) -> "Trial":
        error = outcome.reasoning if outcome.state == "skipped" else None
        return Trial(
            **dict(Sample.of_target(context, target)), **dict(Graded.of(outcome, output)), error=error
        )


def pick(context: Context, request: Sampling) -> tuple[list[StoredTarget], str | None]:
    """The targets, and a message where none was found, or a named one is missing."""
    if request.events is not None:
        return _given(request.target, request.events), None
    context.catch_up()
    if request.sample_ids is not None:
        return _named(context, request.target, request.sample_ids)
    return _newest(context, request)


def canonical_id(kind: TargetKind, id: str) -> str | None:
    """None for text that cannot be a generation's uuid."""
    try:
        return str(uuid.UUID(id)) if kind == "generation" else id
    except ValueError:
        return None


def _newest(context: Context, request: Sampling) -> tuple[list[StoredTarget], str | None]:
    selection = context.services.scoring.selection(context.project, request.target, request.conditions)
    start = to_micros(Period.parse(request.date_from, None, context.project.zone).start)
    cursor: Cursor | None = Cursor(now_micros() + DAY)
    found: dict[str, StoredTarget] = {}
    looked_at = 0
    while cursor and len(found) < request.sample_count and looked_at < MAX_LOOKED_AT:
        page = selection.page(start, cursor, limit=request.sample_count + 4 * looked_at)
        found |= {each.target.id: each for each, _ in page.take()}
        cursor, looked_at = page.next, looked_at + page.looked_at
    if found:
        return list(found.values())[: request.sample_count], None
    if looked_at:
        return [], f"No {request.target} matches, among the newest {looked_at:,} generations."
    return [], "There are no generations to sample. Send some, or give `events` to try."


def _named(context: Context, kind: TargetKind, ids: Sequence[str]) -> tuple[list[StoredTarget], str | None]:
    wanted = {id: canonical_id(kind, id) or "" for id in ids}
    found = context.services.scoring.targets.load(
        context.project.id, kind, set(filter(None, wanted.values()))
    )
    missing = [id for id, canonical in wanted.items() if canonical not in found]
    message = f"Not found in this project: {', '.join(missing)}." if missing else None
    return [found[id] for id in wanted.values() if id in found], message


def _given(kind: TargetKind, fields: Sequence[dict[str, Any]]) -> list[StoredTarget]:
    events = [_event(each, position) for position, each in enumerate(fields)]
    if kind == "generation" or not events:
        return [StoredTarget(Target.of(event), [Decisions()]) for event in events]
    first = next((event for event in events if event.event == GENERATION), events[0])
    id = first.trace_id if kind == "trace" else first.session_id
    return [StoredTarget(Target(kind, id or first.uuid, first, events), [Decisions()])]


def _event(fields: dict[str, Any], position: int) -> Event:
    attr = f"events__{position}"
    if "properties" not in fields:
        raise InvalidInput('Give each event as {"properties": {"$ai_input": ...}}.', attr=attr)
    event = read_event({"event": GENERATION} | fields, now_micros())
    if isinstance(event, Refusal):
        raise InvalidInput(event.detail, attr=attr)
    return event
