"""Comparing edited Hog with the saved version, on earlier traffic."""

from pydantic import Field

from assay.errors import InvalidInput
from assay.evaluations.definition import Definition
from assay.evaluators.outcome import Outcome
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import InPeriod, OfEvaluation
from assay.operations.samples import Sample
from assay.results.reading import Graded
from assay.scoring.stored_targets import StoredTarget
from assay.times import to_micros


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
    period = request.period(context)
    answer = Comparison(compared=0, flipped=0, complete=True, flips=[])
    with scoring.history(context.project, saved.target, saved.conditions, saved.id) as history:
        batches = history.batches(to_micros(period.start), to_micros(period.end))
        comparison = scoring.on_demand.compare(context.project.id, [saved, edited], batches)
        for target, (before, after) in comparison:
            answer.compared += 1
            if (before.state, before.verdict) != (after.state, after.verdict):
                answer.flipped += 1
                if len(answer.flips) < request.limit:
                    answer.flips.append(_flip(context, saved, target, before, after))
    answer.complete = comparison.is_complete
    return answer


def _flip(context: Context, saved: Definition, target: StoredTarget, before: Outcome, after: Outcome) -> Flip:
    old, new = (Graded.of(outcome, saved.output_config) for outcome in (before, after))
    return Flip(**dict(Sample.of_target(context, target)), saved=old, edited=new)
