"""What changed in an evaluation's results, and why."""

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.repository import Evaluations
from assay.insights.diagnosis.models import Diagnosis
from assay.insights.links import Links
from assay.insights.period import Period
from assay.scoring.engine import Scoring
from assay.store.clickhouse import ClickHouse

__all__ = ["Diagnosis", "diagnose"]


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
    return Analysis(clickhouse, scoring, evaluation, specs, period, links).conclude()
