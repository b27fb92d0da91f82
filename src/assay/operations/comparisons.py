"""Comparing edited Hog with the saved version, on earlier traffic."""

import time
from collections.abc import Iterator

from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.definition import Definition
from assay.evaluators.outcome import Outcome
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import InPeriod, OfEvaluation
from assay.operations.samples import Sample
from assay.results.period import Period
from assay.results.reading import Graded
from assay.scoring.history import Cursor, HistoryWalk
from assay.scoring.on_demand import MAX_HOG_SECONDS
from assay.scoring.stored_targets import StoredTarget
from assay.times import to_micros

_FIRST_SIZE, _LARGEST_PAGE = 8, 4096


class CompareHog(OfEvaluation, InPeriod):
    source: str
    """The edited Hog source."""
    limit: int = Field(25, ge=0, le=1000)
    """How many of the flipped verdicts to list."""


class Flip(Sample):
    saved: Graded
    edited: Graded


class Comparison(Model):
    compared: int
    flipped: int
    complete: bool
    """False if time ran out, so that only the newest part of the period was compared."""
    flips: list[Flip]


@operation(
    "POST evaluations/{id}/compare/",
    scope="evaluation:read",
    tool="llma-evaluation-compare-hog",
    effect="read",
)
def compare_hog(context: Context, request: CompareHog) -> Comparison:
    """Run an edited Hog source beside the saved one over a period, and list the verdicts that would flip.

    Nothing is saved.
    """
    saved, scoring = context.evaluation(request.id), context.services.scoring
    if saved.evaluation_type != "hog":
        raise InvalidInput("Only a Hog evaluation has a source to compare.", attr="source")
    edited = saved.edited({"evaluation_config": {"source": request.source}})
    context.services.evaluators.check(context.project.id, edited)
    context.catch_up()
    selection = scoring.selection(context.project, saved.target, saved.conditions, saved.id)
    comparison = Comparison(compared=0, flipped=0, complete=True, flips=[])
    deadline = time.monotonic() + MAX_HOG_SECONDS
    for batch in _batches(selection, request.period(context)):
        if time.monotonic() >= deadline:
            comparison.complete = False
            break
        flips = list(_flips(context, saved, edited, batch))
        comparison.compared += len(batch)
        comparison.flipped += len(flips)
        room = request.limit - len(comparison.flips)
        comparison.flips += [_flip(context, saved, *each) for each in flips[:room]]
    return comparison


def _batches(selection: HistoryWalk, period: Period) -> Iterator[list[StoredTarget]]:
    """Newest first. Batches start small, for a slow source, and pages grow also while nothing matches."""
    seen: set[str] = set()
    cursor: Cursor | None = Cursor(to_micros(period.end))
    page_size = _FIRST_SIZE
    while cursor:
        page = selection.page(to_micros(period.start), cursor, page_size)
        waiting = [each for each, _ in page.take() if each.target.id not in seen]
        size = _FIRST_SIZE + len(seen)
        seen.update(each.target.id for each in waiting)
        # An empty batch lets the caller look at the clock.
        yield from (waiting[at : at + size] for at in range(0, len(waiting) or 1, size))
        cursor, page_size = page.next, min(2 * page_size, _LARGEST_PAGE)


def _flips(
    context: Context, saved: Definition, edited: Definition, batch: list[StoredTarget]
) -> Iterator[tuple[StoredTarget, Outcome, Outcome]]:
    dry_run = context.services.scoring.on_demand.dry_run
    outcomes = (dry_run(context.project.id, spec, batch) for spec in (saved, edited))
    for found, before, after in zip(batch, *outcomes, strict=True):
        if (before.state, before.verdict) != (after.state, after.verdict):
            yield found, before, after


def _flip(context: Context, saved: Definition, found: StoredTarget, before: Outcome, after: Outcome) -> Flip:
    old, new = (Graded.of(outcome, saved.output_config) for outcome in (before, after))
    return Flip(**dict(Sample.of_target(context, found.target)), saved=old, edited=new)
