"""Counts results by grade, and turns the counts into a pass rate with its interval."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import ConfigDict, Field

from assay.evaluations.outputs import Output
from assay.insights.statistics.intervals import wilson
from assay.model import Model
from assay.percent import percentage
from assay.scoring.results import IS_RESULT

COUNTED = f"counted AND {IS_RESULT}"
"""The rows that rates are made of: results of targets that live scoring or a backfill selected."""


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


class Cell(NamedTuple):
    """Results alike in grade and sampling rate."""

    grade: str
    sampling_rate: float
    results: int
    score_sum: float | None
    negatives: int | None
    cost_usd: float | None


def cell_sql(output: Output) -> str:
    """The columns of a Cell. Group by `grade, sampling_rate`."""
    return f"""
        {output.grade_sql()} AS grade, sampling_rate, count(), sumIf(score, result_type = 'numeric'),
        if(any(result_type) = 'sentiment', countIf(sentiment = 'negative'), NULL), sum(cost_usd)
    """


def rate_of(cells: Iterable[Cell]) -> Rate:
    counts: Counter[str] = Counter()
    valued: list[Cell] = []
    for cell in cells:
        counts[cell.grade] += cell.results
        if cell.grade not in ("na", "skipped"):
            valued.append(cell)
    weights = [100 / cell.sampling_rate for cell in valued]
    traffic = sum(weight * cell.results for weight, cell in zip(weights, valued, strict=True))

    def mean(amounts: list[float | None]) -> float | None:
        if not valued or None in amounts:
            return None
        return sum(weight * (amount or 0) for weight, amount in zip(weights, amounts, strict=True)) / traffic

    passing = mean([cell.results * (cell.grade == "pass") if cell.grade else None for cell in valued])
    interval = None
    if passing is not None:
        # Kish's effective sample size: unequal weights carry less information than their count.
        size = traffic**2 / sum(
            weight**2 * cell.results for weight, cell in zip(weights, valued, strict=True)
        )
        low, high = wilson(passing * size, size)
        interval = percentage(low), percentage(high)
    negative = mean([cell.negatives for cell in valued])
    return Rate(
        counts=Counts.model_validate({grade: total for grade, total in counts.items() if grade}),
        total=counts.total(),
        pass_rate=None if passing is None else percentage(passing),
        interval=interval,
        weighted=len(set(weights)) > 1,
        mean_score=mean([cell.score_sum for cell in valued]),
        negative_rate=None if negative is None else percentage(negative),
    )
