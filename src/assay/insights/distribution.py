"""How an evaluation's raw results are spread: scores, categories or sentiment labels."""

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.outputs import SENTIMENT_LABELS, CategoricalOutput, NumericOutput
from assay.model import Model
from assay.store.clickhouse import ClickHouse

_BINS = 20


class Bin(Model):
    low: float
    high: float
    """Not included, except in the last bin."""
    count: int


class Scores(Model):
    count: int
    mean: float
    min: float
    median: float
    p95: float
    max: float
    histogram: list[Bin]


class Distribution(Model):
    """Only the field of the evaluation's output type is set."""

    scores: Scores | None = None
    categories: dict[str, int] | None = None
    sentiment: dict[str, int] | None = None


def distribution(clickhouse: ClickHouse, evaluation: Evaluation, where: str) -> Distribution:
    """`where` picks the evaluation's rows of `results`."""
    source, output = f"results FINAL WHERE {where} AND state = 'scored'", evaluation.output_config
    if isinstance(output, NumericOutput):
        return Distribution(scores=_scores(clickhouse, f"{source} AND score IS NOT NULL"))
    if isinstance(output, CategoricalOutput):
        return Distribution(categories=_frequencies(clickhouse, "arrayJoin(categories)", source, output.keys))
    if evaluation.output_type == "sentiment":
        return Distribution(sentiment=_frequencies(clickhouse, "sentiment", source, list(SENTIMENT_LABELS)))
    return Distribution()


def _frequencies(clickhouse: ClickHouse, value: str, source: str, known: list[str]) -> dict[str, int]:
    counted = clickhouse.rows(
        f"SELECT {value} AS value, count() FROM {source} GROUP BY value", tuple[str, int]
    )
    return dict.fromkeys(known, 0) | dict(counted)


def _scores(clickhouse: ClickHouse, source: str) -> Scores | None:
    overall = clickhouse.rows(
        f"""
        SELECT count(), avg(score), min(score), max(score), quantilesExactInclusive(0.5, 0.95)(score),
            max(score != round(score))
        FROM {source} HAVING count() > 0
        """,
        tuple[int, float | None, float, float, tuple[float, float], int],
    )
    if not overall:
        return None
    [(count, mean, low, high, (median, p95), fractional)] = overall
    # Whole scores on a short scale get a bin each, so that no bin is empty by construction.
    one_each = low == high or (not fractional and high - low < _BINS)
    bins, width = (int(high - low) + 1, 1.0) if one_each else (_BINS, high / _BINS - low / _BINS)
    position = f"least({bins - 1}, toUInt32(ifNotFinite((score - ({low!r})) / {width!r} + 1e-9, 0)))"
    counts = dict(
        clickhouse.rows(f"SELECT {position} AS bin, count() FROM {source} GROUP BY bin", tuple[int, int])
    )
    edges = [float(f"{low + width * step:.12g}") for step in range(bins + 1)]
    histogram = [
        Bin(low=edges[step], high=edges[step + 1], count=counts.get(step, 0)) for step in range(bins)
    ]
    mean = median if mean is None else mean  # the sum of huge scores overflows
    return Scores(count=count, mean=mean, min=low, median=median, p95=p95, max=high, histogram=histogram)
