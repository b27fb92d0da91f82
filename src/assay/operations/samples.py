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
from assay.evaluations.kinds import KINDS, Kind, TargetKind
from assay.evaluations.outputs import Output
from assay.evaluators.outcome import Outcome
from assay.events.event import Event
from assay.events.previews import preview_of_input, preview_of_output
from assay.model import Model
from assay.operations.context import Context
from assay.results.period import Period
from assay.results.reading import Graded
from assay.runtime.memory import MEGABYTE
from assay.scoring.stored_targets import MAX_SIZE, StoredTarget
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
    def of_target(cls, context: Context, stored: StoredTarget) -> "Sample":
        target = stored.decoded()
        trigger = KINDS[target.kind].trigger
        last = next((each for each in reversed(target.events) if each.event == trigger), target.event)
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
    def of_outcome(cls, context: Context, target: StoredTarget, outcome: Outcome, output: Output) -> "Trial":
        error = outcome.reasoning if outcome.state == "skipped" else None
        return Trial(
            **dict(Sample.of_target(context, target)), **dict(Graded.of(outcome, output)), error=error
        )


def pick(context: Context, request: Sampling) -> tuple[list[StoredTarget], str | None]:
    """The targets, and a message where there are fewer than were asked for."""
    if request.events is not None:
        return _given(KINDS[request.target], request.events), None
    context.catch_up()
    if request.sample_ids is not None:
        return _named(context, request.target, request.sample_ids)
    return _newest(context, request)


def canonical_id(kind: TargetKind, id: str) -> str | None:
    """None for text that cannot be the id of such a target."""
    try:
        return str(uuid.UUID(id)) if KINDS[kind].id_type == "UUID" else id
    except ValueError:
        return None


class _Picked:
    """A dry run holds all its targets at once, so it takes no more after a certain size."""

    def __init__(self) -> None:
        self.targets: dict[str, StoredTarget] = {}
        self._size = 0

    def add(self, target: StoredTarget) -> None:
        self.targets[target.id] = target
        self._size += target.size

    @property
    def is_full(self) -> bool:
        return self._size >= MAX_SIZE

    def cut_short(self) -> tuple[list[StoredTarget], str]:
        return list(self.targets.values()), (
            f"Only {len(self.targets)} were taken, since they hold {MAX_SIZE // MEGABYTE} MB together."
            " Name the others in `sample_ids`."
        )


def _newest(context: Context, request: Sampling) -> tuple[list[StoredTarget], str | None]:
    start = to_micros(Period.parse(request.date_from, None, context.project.zone).start)
    picked = _Picked()
    with context.services.scoring.history(context.project, request.target, request.conditions) as history:
        for batch in history.batches(start, now_micros() + DAY):
            for target in batch:
                if picked.is_full:
                    return picked.cut_short()
                picked.add(target)
                if len(picked.targets) == request.sample_count:
                    return list(picked.targets.values()), None
            if history.looked_at >= MAX_LOOKED_AT:
                break
    if picked.targets:
        return list(picked.targets.values()), None
    noun = KINDS[request.target].trigger_noun
    if history.looked_at:
        return [], f"No {request.target} matches, among the newest {history.looked_at:,} {noun}s."
    return [], f"There are no {noun}s to sample. Send some, or give `events` to try."


def _named(context: Context, kind: TargetKind, ids: Sequence[str]) -> tuple[list[StoredTarget], str | None]:
    canonical = {id: canonical_id(kind, id) or "" for id in ids}
    wanted = dict.fromkeys(filter(None, canonical.values()))
    picked = _Picked()
    for target in context.services.scoring.targets.each(context.project.id, kind, wanted):
        if picked.is_full:
            return picked.cut_short()
        picked.add(target)
    missing = [id for id in canonical if canonical[id] not in picked.targets]
    message = f"Not found in this project: {', '.join(missing)}." if missing else None
    return [picked.targets[id] for id in canonical.values() if id in picked.targets], message


def _given(kind: Kind, fields: Sequence[dict[str, Any]]) -> list[StoredTarget]:
    events = [_event(kind, each, position) for position, each in enumerate(fields)]
    if not kind.is_group or not events:
        return [StoredTarget.of_given(kind.name, event.uuid, [event]) for event in events]
    first = next((event for event in events if event.event == kind.trigger), events[0])
    return [StoredTarget.of_given(kind.name, kind.id_of(first) or first.uuid, events)]


def _event(kind: Kind, fields: dict[str, Any], position: int) -> Event:
    attr = f"events__{position}"
    if "properties" not in fields:
        raise InvalidInput('Give each event as {"properties": {"$ai_input": ...}}.', attr=attr)
    event = read_event({"event": kind.trigger} | fields, now_micros())
    if isinstance(event, Refusal):
        raise InvalidInput(event.detail, attr=attr)
    return event
