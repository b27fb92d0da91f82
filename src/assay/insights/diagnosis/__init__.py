"""What changed in an evaluation's results, and why."""

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.insights.diagnosis.measure import measures_of
from assay.insights.diagnosis.models import Diagnosis
from assay.insights.links import Links
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.scoring.engine import Scoring
from assay.store.clickhouse.driver import ClickHouse

__all__ = ["Diagnosis", "diagnose"]

# The chance of a false report that the categories after the commonest share.
_OTHERS_ALPHA = 0.01


def diagnose(
    clickhouse: ClickHouse,
    evaluations: Evaluations,
    scoring: Scoring,
    evaluation: Evaluation,
    period: Period,
    links: Links,
) -> Diagnosis:
    """Blocks for up to a few seconds, so keep it off an event loop."""
    from assay.insights.diagnosis.analysis import Analysis  # loads numpy and scipy

    versions = evaluations.versions(evaluation.project_id, evaluation.id)
    specs = {version.version: version.evaluator for version in versions}
    results = ResultQuery.of(evaluation).counted().within(period)
    measures = measures_of(evaluation.output_config, clickhouse, results)
    diagnoses = (
        Analysis(clickhouse, scoring, evaluation, specs, measure, period, links).diagnosis()
        for measure in measures
    )
    first = next(diagnoses)
    if first.status != "unchanged":
        return first
    limit = _OTHERS_ALPHA / len(measures)
    return next((other for other in diagnoses if other.p_value is not None and other.p_value < limit), first)
