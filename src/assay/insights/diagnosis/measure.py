"""The number that a diagnosis follows, for each kind of output."""

from collections.abc import Callable
from dataclasses import dataclass

from assay.evaluations.outputs import CategoricalOutput, NumericOutput, Output, Verdict
from assay.insights.diagnosis.models import Direction, Metric
from assay.results.query import ResultQuery
from assay.store.clickhouse.driver import ClickHouse, literal

_MOST_CATEGORIES = 5


@dataclass(frozen=True)
class Measure:
    metric: Metric
    name: str
    sql: str
    """A result's value. Where results can be bad, 1 is a bad one and 0 is not."""
    of: Callable[[Verdict], float]
    """The same in Python."""

    @property
    def counts_failures(self) -> bool:
        return self.metric in ("pass_rate", "negative_share")

    @property
    def scale(self) -> float:
        """What a difference of mean values is multiplied by for users."""
        return {"pass_rate": -100, "mean_score": 1}.get(self.metric, 100)

    def direction(self, *, rose: bool) -> Direction:
        if self.counts_failures:
            return "worse" if rose else "better"
        return "up" if rose else "down"

    def shown(self, mean: float | None) -> float | None:
        return None if mean is None else self.rounded((self.metric == "pass_rate") * 100 + self.scale * mean)

    def rounded(self, figure: float) -> float:
        return float(f"{figure:.6g}") if self.metric == "mean_score" else round(figure, 3) + 0.0


def badness(output: Output) -> Measure:
    """Of an output that has a passing rule, or else of sentiment."""
    if fails := output.fails_sql():
        return Measure("pass_rate", "pass rate", f"ifNull({fails}, 0)", lambda v: bool(output.fails(v)))
    return Measure("negative_share", "negative share", "sentiment = 'negative'", lambda v: v == "negative")


def measures_of(output: Output, clickhouse: ClickHouse, results: ResultQuery) -> list[Measure]:
    """One, except for categories without a rule: there the shares of the commonest, in that order."""
    if isinstance(output, NumericOutput) and not output.has_rule:
        # Sums of squares must stay finite.
        sql = "clamp(ifNull(score, 0), -1e100, 1e100)"
        return [Measure("mean_score", "mean score", sql, lambda v: v if isinstance(v, float) else 0)]
    if isinstance(output, CategoricalOutput) and not output.has_rule:
        sql = results.select(
            "arrayJoin(categories) AS key",
            f"GROUP BY key ORDER BY count() DESC, key LIMIT {_MOST_CATEGORIES}",
        )
        commonest = [key for (key,) in clickhouse.rows(sql, tuple[str])]
        return [_share_of(key) for key in commonest or output.keys[:1]]
    return [badness(output)]


def _share_of(key: str) -> Measure:
    sql = f"has(categories, {literal(key)})"
    return Measure("category_share", f"{key} share", sql, lambda v: isinstance(v, list) and key in v)
