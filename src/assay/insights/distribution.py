"""How an evaluation's raw results are spread: scores, categories or sentiment labels."""

from collections.abc import Sequence

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.outputs import SENTIMENT_LABELS, CategoricalOutput, NumericOutput, SentimentOutput
from assay.model import Model
from assay.results.query import ResultQuery
from assay.store.clickhouse.driver import ClickHouse

_BINS = 20
_HUGE = 1e300
"""A score beyond this counts as this, so that sums and differences stay finite."""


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


def distribution(clickhouse: ClickHouse, evaluation: Evaluation, results: ResultQuery) -> Distribution:
    scored = results.scored()
    match evaluation.output_config:
        case NumericOutput():
            return Distribution(scores=_scores(clickhouse, scored.where("score IS NOT NULL")))
        case CategoricalOutput(keys=keys):
            return Distribution(categories=_frequencies(clickhouse, scored, "arrayJoin(categories)", keys))
        case SentimentOutput():
            return Distribution(sentiment=_frequencies(clickhouse, scored, "sentiment", SENTIMENT_LABELS))
    return Distribution()


def _frequencies(
    clickhouse: ClickHouse, results: ResultQuery, value: str, known: Sequence[str]
) -> dict[str, int]:
    counted = clickhouse.rows(results.select(f"{value} AS value, count()", "GROUP BY value"), tuple[str, int])
    return dict.fromkeys(known, 0) | dict(counted)


def _scores(clickhouse: ClickHouse, results: ResultQuery) -> Scores | None:
    # The bins depend on the range. Gathering the scores first spares a second scan.
    # Whole scores on a short scale get a bin each, so that no bin is empty by construction.
    found = clickhouse.rows(
        f"""
        WITH groupArray(clamp(assumeNotNull(score), -{_HUGE}, {_HUGE})) AS scores,
            arrayMin(scores) AS low, arrayMax(scores) AS high,
            low = high OR (high - low < {_BINS} AND arrayAll(x -> x = floor(x), scores)) AS one_each,
            if(one_each, 1, greatest((high - low) / {_BINS}, 1 / {_HUGE})) AS width,
            arrayMap(x -> toUInt8(least((x - low) / width + 1e-9, {_BINS - 1}.0)), scores) AS bins
        SELECT arrayAvg(scores), low, high, arrayReduce('quantilesExactInclusive(0.5, 0.95)', scores), width,
            toUInt8(if(one_each, high - low + 1, {_BINS})), arrayReduce('countResample(0, {_BINS}, 1)', bins)
        FROM {results.source} HAVING count() > 0
        """,
        tuple[float, float, float, tuple[float, float], float, int, list[int]],
    )
    if not found:
        return None
    [(mean, low, high, (median, p95), width, bins, counts)] = found
    edges = [float(f"{low + width * step:.12g}") for step in range(bins + 1)]
    histogram = [Bin(low=edges[step], high=edges[step + 1], count=counts[step]) for step in range(bins)]
    return Scores(
        count=sum(counts), mean=mean, min=low, median=median, p95=p95, max=high, histogram=histogram
    )
