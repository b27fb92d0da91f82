"""Can this judge be trusted? Its agreement with people's labels, and its pass rate corrected by them."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import Literal, NamedTuple

from assay.calibration.agreement import Confusion, carried_rate, corrected_rate
from assay.calibration.labels import Label
from assay.evaluations.evaluation import Evaluation
from assay.model import Model
from assay.percent import percent, percentage
from assay.results.intervals import wilson
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.results.rates import WEIGHT
from assay.store.clickhouse.driver import ClickHouse
from assay.store.clickhouse.events import text_set
from assay.times import from_micros
from assay.wording import plural

LEAST_RANDOM_LABELS = 20
_LEVELS = [step / 20 for step in range(1, 20)]


class Share(Model):
    rate: float
    interval: tuple[float, float]
    """95%."""


class Agreement(Model):
    """`pass` is the positive class: a false positive is a bad answer that the evaluator passed."""

    labelled: int
    true_positives: int
    false_positives: int
    true_negatives: int
    false_negatives: int
    accuracy: Share | None
    true_positive_rate: Share | None
    """Of what people passed, the per cent that the evaluator passed."""
    true_negative_rate: Share | None
    """Of what people failed, the per cent that the evaluator failed."""
    kappa: float | None
    """Cohen's: 1 is full agreement, and 0 is no more than chance."""


class Corrected(Share):
    method: Literal["same_period", "carried"]
    """`carried` uses labels from another time, and assumes that the evaluator still errs as often."""
    labels: int


class VersionCalibration(Agreement):
    version: int
    random_labels: int
    graded: int
    """This version's results in the period."""
    pass_rate: float | None
    """As the evaluator has it."""
    corrected: Corrected | None
    """The pass rate that people would give."""


class Calibration(Model):
    headline: str
    labels: int
    versions: list[VersionCalibration]
    """Newest first."""


class Judged(NamedTuple):
    """What one version made of one target."""

    target_id: str
    version: int
    grade: str
    timestamp: int


class _Traffic(NamedTuple):
    version: int
    graded: int = 0
    pass_rate: float = 0
    effective_count: float = 0
    quantiles: Sequence[float] = ()
    """Of the timestamps."""


def calibrate(
    clickhouse: ClickHouse, evaluation: Evaluation, labels: list[Label], period: Period
) -> Calibration:
    by_id = {label.target_id: label for label in labels}
    sure = sum(label.label != "unsure" for label in labels)
    judged: defaultdict[int, list[tuple[Judged, Label]]] = defaultdict(list)
    for each in verdicts(clickhouse, evaluation, by_id):
        judged[each.version].append((each, by_id[each.target_id]))
    traffic = _traffic(clickhouse, evaluation, period, with_quantiles=len(by_id) >= LEAST_RANDOM_LABELS)
    versions = [
        _of_version(judged[version], traffic.get(version, _Traffic(version)), period)
        for version in sorted({evaluation.version, *judged, *traffic}, reverse=True)
    ]
    return Calibration(headline=_headline(versions[0], sure), labels=sure, versions=versions)


def verdicts(clickhouse: ClickHouse, evaluation: Evaluation, target_ids: Iterable[str]) -> list[Judged]:
    """The last verdict of each version, oldest version first. Superseded and manual results count too."""
    grade = evaluation.output_config.grade_sql()
    columns = f"target_id, evaluation_version, {grade} AS grade, timestamp, precedence"
    current = ResultQuery.of(evaluation).with_verdict().where("target_id IN wanted")
    earlier = current.history().unmerged()
    return clickhouse.rows(
        f"""
        WITH wanted AS {text_set(target_ids)}
        SELECT target_id, evaluation_version, argMax(grade, precedence),
            toUnixTimestamp64Micro(min(timestamp))
        FROM ({current.select(columns)} UNION ALL {earlier.select(columns)})
        GROUP BY target_id, evaluation_version ORDER BY evaluation_version
        """,
        Judged,
    )


def agreement(pairs: Iterable[tuple[str | None, str]]) -> Agreement:
    """From (grade, label) pairs. Those that are not pass or fail on both sides are left out."""
    table = _confusion(pairs)
    return Agreement(
        labelled=int(table.total),
        true_positives=int(table.true_pass),
        false_positives=int(table.false_pass),
        true_negatives=int(table.true_fail),
        false_negatives=int(table.false_fail),
        accuracy=_share(table.true_pass + table.true_fail, table.total),
        true_positive_rate=_share(table.true_pass, table.true_pass + table.false_fail),
        true_negative_rate=_share(table.true_fail, table.true_fail + table.false_pass),
        kappa=None if table.kappa is None else round(table.kappa, 3),
    )


def _confusion(pairs: Iterable[tuple[str | None, str]]) -> Confusion:
    cells = Counter(pairs)
    return Confusion(
        true_pass=cells["pass", "pass"],
        false_pass=cells["pass", "fail"],
        true_fail=cells["fail", "fail"],
        false_fail=cells["fail", "pass"],
    )


def _share(count: float, total: float) -> Share | None:
    if not total:
        return None
    low, high = wilson(count, total)
    return Share(rate=percentage(count / total), interval=(percentage(low), percentage(high)))


def _traffic(
    clickhouse: ClickHouse, evaluation: Evaluation, period: Period, *, with_quantiles: bool
) -> dict[int, _Traffic]:
    """The quantiles are most of the cost, and only a corrected rate needs them."""
    quantiles = f"""quantilesExactWeighted({", ".join(map(str, _LEVELS))})(
        toUnixTimestamp64Micro(timestamp), toUInt64(10 * {WEIGHT})
    )"""
    graded = ResultQuery.of(evaluation).counted().with_verdict().within(period)
    rows = clickhouse.rows(
        f"""
        SELECT evaluation_version, count(),
            avgWeighted({evaluation.output_config.has_grade_sql("pass")}, {WEIGHT}),
            pow(sum({WEIGHT}), 2) / sum(pow({WEIGHT}, 2)),
            {quantiles if with_quantiles else "[]"}
        FROM {graded.source}
        GROUP BY evaluation_version
        """,
        _Traffic,
    )
    return {row.version: row for row in rows}


def _of_version(judged: list[tuple[Judged, Label]], traffic: _Traffic, period: Period) -> VersionCalibration:
    drawn = [(each, label) for each, label in judged if label.is_random and label.blind_label != "unsure"]
    return VersionCalibration(
        **dict(agreement((each.grade, label.label) for each, label in judged)),
        version=traffic.version,
        random_labels=len(drawn),
        graded=traffic.graded,
        pass_rate=percentage(traffic.pass_rate) if traffic.graded else None,
        corrected=_corrected(drawn, traffic, period) if traffic.graded else None,
    )


def _corrected(drawn: list[tuple[Judged, Label]], traffic: _Traffic, period: Period) -> Corrected | None:
    if len(drawn) < LEAST_RANDOM_LABELS:
        return None
    within = [(each, label) for each, label in drawn if _is_in(period, each.timestamp)]
    same_period = _spread_like(sorted(each.timestamp for each, _ in within), traffic.quantiles)
    used = within if same_period else drawn
    table = _confusion((each.grade, label.blind_label) for each, label in used)
    estimator = corrected_rate if same_period else carried_rate
    if not (estimate := estimator(table, traffic.pass_rate, traffic.effective_count)):
        return None
    return Corrected(
        rate=percentage(estimate.rate),
        interval=(percentage(estimate.low), percentage(estimate.high)),
        method="same_period" if same_period else "carried",
        labels=len(used),
    )


def _is_in(period: Period, timestamp: int) -> bool:
    at = from_micros(timestamp)
    return period.start <= at and (period.open_ended or at < period.end)


def _spread_like(timestamps: list[int], quantiles: Sequence[float]) -> bool:
    """Labels drawn on Monday are no sample of the whole week. This is Kolmogorov's test at the 1% level."""
    count = len(timestamps)
    return count >= LEAST_RANDOM_LABELS and all(
        max(bisect_left(timestamps, at) / count - level, level - bisect_right(timestamps, at) / count)
        < 1.63 / sqrt(count)
        for level, at in zip(_LEVELS, quantiles, strict=True)
    )


def _headline(current: VersionCalibration, labels: int) -> str:
    if not labels:
        return "There are no labels yet: label about 50 items of the random queue to measure the evaluator."
    if not current.accuracy:
        return f"Version {current.version} has graded none of the labelled targets: try it on the labels."
    accuracy = percent(current.accuracy.rate)
    agrees = f"Version {current.version} agrees with {accuracy} of {plural(current.labelled, 'label')}"
    if current.corrected:
        low, high = current.corrected.interval
        return (
            f"{agrees}; corrected for its errors, its pass rate of {percent(current.pass_rate)} is"
            f" {percent(current.corrected.rate)} ({percent(low)} to {percent(high)})."
        )
    if not current.graded:
        return f"{agrees}, and graded nothing in this period."
    if (missing := LEAST_RANDOM_LABELS - current.random_labels) > 0:
        return f"{agrees}; a corrected pass rate needs {missing} more from the random queue."
    return f"{agrees}; a corrected pass rate needs labels from this period's random queue."
