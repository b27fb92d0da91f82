"""The SQL console."""

from starlette.responses import Response

from assay.operations.sql import get_sql_schema, query
from assay.server.web.page_request import PageRequest
from assay.server.web.routing import page
from assay.spreadsheet import csv_text
from assay.sql.run import QueryResult

_ROWS_SHOWN = 1000

EXAMPLES = {
    "True and false by evaluation": """\
SELECT
    properties.$ai_evaluation_name AS evaluation,
    count() AS results,
    countIf(properties.$ai_evaluation_result = 'true') AS true_results,
    countIf(properties.$ai_evaluation_result = 'false') AS false_results
FROM events
WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_result IS NOT NULL
    AND timestamp >= now() - INTERVAL 7 DAY
GROUP BY evaluation
ORDER BY results DESC""",
    "Cost and latency by model": """\
SELECT
    properties.$ai_model AS model,
    count() AS generations,
    round(sum(properties.$ai_total_cost_usd), 4) AS cost_usd,
    round(quantile(0.95)(properties.$ai_latency), 2) AS p95_seconds
FROM events
WHERE event = '$ai_generation' AND timestamp >= now() - INTERVAL 7 DAY
GROUP BY model
ORDER BY cost_usd DESC""",
    "Commonest reasons for false": """\
SELECT
    properties.$ai_evaluation_name AS evaluation,
    properties.$ai_evaluation_reasoning AS reasoning,
    count() AS results,
    any(properties.$ai_trace_id) AS trace_id
FROM events
WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_result = 'false'
    AND timestamp >= now() - INTERVAL 7 DAY
GROUP BY evaluation, reasoning
ORDER BY results DESC
LIMIT 20""",
    "Generations and errors by day": """\
SELECT
    toDate(timestamp) AS day,
    count() AS generations,
    countIf(properties.$ai_is_error = 'true') AS errors
FROM events
WHERE event = '$ai_generation' AND timestamp >= now() - INTERVAL 14 DAY
GROUP BY day
ORDER BY day""",
    "Costliest traces": """\
SELECT
    properties.$ai_trace_id AS trace_id,
    count() AS generations,
    round(sum(properties.$ai_total_cost_usd), 5) AS cost_usd
FROM events
WHERE event = '$ai_generation' AND timestamp >= now() - INTERVAL 1 DAY
GROUP BY trace_id
ORDER BY cost_usd DESC
LIMIT 20""",
}


@page("/sql")
def console(request: PageRequest) -> Response:
    """The address holds the query, so a result can be passed on as a link."""
    text = request.posted.text("query") or request.query("query")
    result = _run(request, text) if text and not request.refusal.error else None
    return request.render(
        "sql.html",
        text=text or next(iter(EXAMPLES.values())),
        result=result,
        shown=_ROWS_SHOWN,
        examples=EXAMPLES,
        schema=None if request.is_partial else request.ask(get_sql_schema),
    )


console.on("run")(console.show)


@console.on("download")
def _download(request: PageRequest) -> Response:
    if not (result := _run(request, request.posted.text("query"))):
        return console.show(request)
    # The byte order mark makes Excel read the file as UTF-8.
    return Response(
        csv_text([result.columns, *result.results]).encode("utf-8-sig", errors="replace"),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="query.csv"'},
    )


def _run(request: PageRequest, text: str) -> QueryResult | None:
    result = request.ask_with_filters(query, query={"query": text})
    return result if isinstance(result, QueryResult) else None
