"""Counts results by grade, and turns the counts into a pass rate with its interval."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import ConfigDict, Field

from assay.evaluations.outputs import HAS_VERDICT, NumericOutput, Output, SentimentOutput
from assay.model import Model
from assay.percent import percentage
from assay.results.intervals import wilson

WEIGHT = "(100 / sampling_rate)"
"""How many targets a result stands for."""
RANDOM_ORDER = f"-log((cityHash64(evaluation_id, target_id) + 1.0) / {2.0**64}) / {WEIGHT}"
"""A stable shuffle in which a result's chance of coming first is its share of the traffic."""


class Counts(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    passed: int = Field(0, alias="pass")
    fail: int = 0
    na: int = 0
    skipped: int = 0


class Rate(Model):
    counts: Counts
    total: int
    """All results, also those that no rule grades."""
    pass_rate: float | None
    """Per cent of pass and fail. Null with nothing graded."""
    interval: tuple[float, float] | None
    """The pass rate's 95% interval."""
    weighted: bool
    """Targets were sampled at different rates, so each counts for the traffic that it stands for."""
    mean_score: float | None
    """Of a numeric evaluation."""
    negative_rate: float | None
    """Of a sentiment evaluation, in per cent."""

    @property
    def graded(self) -> int:
        """The results that have a verdict."""
        return self.total - self.counts.na - self.counts.skipped


class Cell(NamedTuple):
    """Sums over results of one sampling rate. A sum that the output type lacks is None."""

    sampling_rate: float
    results: int
    skipped: int
    verdicts: int
    failures: int | None
    negatives: int | None
    score_sum: float | None
    cost_usd: float | None

    @property
    def weight(self) -> float:
        """How many targets each of its results stands for."""
        return 100 / self.sampling_rate


def cell_sql(output: Output) -> str:
    """The columns of a Cell. Group by `sampling_rate`."""
    skipped = f"countIf({output.has_grade_sql('skipped')})"
    verdicts = f"countIf({HAS_VERDICT})"
    failures = f"countIf({output.has_grade_sql('fail')})" if output.has_rule else "NULL"
    negatives = "countIf(sentiment = 'negative')" if isinstance(output, SentimentOutput) else "NULL"
    score_sum = "sum(score)" if isinstance(output, NumericOutput) else "NULL"
    return (
        f"sampling_rate, count(), {skipped}, {verdicts}, {failures}, {negatives}, {score_sum}, sum(cost_usd)"
    )


def rate_of(cells: Sequence[Cell]) -> Rate:
    graded = [cell for cell in cells if cell.verdicts]
    # The number of targets that the verdicts stand for.
    traffic = sum(cell.weight * cell.verdicts for cell in graded)

    def mean(sum_of: Callable[[Cell], float | None]) -> float | None:
        """None with nothing graded, or where the output type lacks this sum."""
        if not graded or any(sum_of(cell) is None for cell in graded):
            return None
        return sum(cell.weight * (sum_of(cell) or 0) for cell in graded) / traffic

    failing = mean(lambda cell: cell.failures)
    negative = mean(lambda cell: cell.negatives)
    interval = None
    if failing is not None:
        # Kish's effective sample size: unequal weights carry less information than their count.
        size = traffic**2 / sum(cell.weight**2 * cell.verdicts for cell in graded)
        low, high = wilson((1 - failing) * size, size)
        interval = percentage(low), percentage(high)
    return Rate(
        counts=Counts(
            passed=sum(cell.verdicts - cell.failures for cell in cells if cell.failures is not None),
            fail=sum(cell.failures or 0 for cell in cells),
            na=sum(cell.results - cell.verdicts - cell.skipped for cell in cells),
            skipped=sum(cell.skipped for cell in cells),
        ),
        total=sum(cell.results for cell in cells),
        pass_rate=None if failing is None else percentage(1 - failing),
        interval=interval,
        weighted=len({cell.weight for cell in graded}) > 1,
        mean_score=mean(lambda cell: cell.score_sum),
        negative_rate=None if negative is None else percentage(negative),
    )
