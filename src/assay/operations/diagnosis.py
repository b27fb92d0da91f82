"""Asking what changed."""

from assay.insights.diagnosis import Diagnosis, diagnose
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.results import EvaluationInPeriod


@operation("GET evaluations/{id}/diagnosis/", scope="evaluation:read", tool="llma-evaluation-diagnose")
def get_diagnosis(context: Context, request: EvaluationInPeriod) -> Diagnosis:
    """Did the pass rate change in this period, when, and why? Start here when quality seems to have dropped.

    `headline` is the answer. `cause` is `evaluator` (it was edited), `segment` (one model, prompt version or
    other property value changed), `traffic_mix` (more of the traffic is of a hard kind) or `broad`.
    `failure_groups` sorts the failures by reasoning, new and growing ones first, with traces to open.
    The period must include some time before the change. No model is called.
    """
    services = context.services
    evaluation, period = context.evaluation(request.id), request.period(context)
    return diagnose(
        context.clickhouse, services.evaluations, services.scoring, evaluation, period, context.links
    )
