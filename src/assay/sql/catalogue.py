"""The tables that a project's SQL can read."""

from assay.evaluations.directories import Directories
from assay.evaluations.repository import Evaluations
from assay.hogql.tables import Catalogue, QueryTable, TableColumn
from assay.hogql.values import ValueKind
from assay.results.query import ResultQuery
from assay.sql.configuration_tables import configuration_tables
from assay.sql.event_properties import (
    COSTS,
    HEAVY_COLUMNS,
    PROPERTY_TYPES,
    TOKEN_COUNTS,
    captured_events,
    results,
)
from assay.store.clickhouse.driver import ClickHouse

_EVENT_COLUMNS = (
    TableColumn("uuid", ValueKind.UUID, "The event's id."),
    TableColumn("event", ValueKind.TEXT, "Its name, such as $ai_generation or $ai_evaluation."),
    TableColumn(
        "properties", ValueKind.PROPERTIES, "All its properties, as JSON. Read one as properties.$ai_model."
    ),
    TableColumn("timestamp", ValueKind.TIME, "When it happened. A result has the time of what it scored."),
    TableColumn("distinct_id", ValueKind.TEXT, "The application's user."),
    TableColumn("created_at", ValueKind.TIME, "When Assay received the event, or scored the result."),
)
_NAMED_PROPERTIES = (
    *("trace_id", "session_id", "span_id", "parent_id", "generation_id", "span_name", "trace_name"),
    *("model", "provider", "framework", "prompt_name", "prompt_version", "stop_reason", "tools_called"),
    *("error", "http_status", "latency", "time_to_first_token", *TOKEN_COUNTS, *COSTS),
)
_AI_COLUMNS = (
    *_EVENT_COLUMNS,
    *(
        TableColumn(
            name, PROPERTY_TYPES[key].kind if key in PROPERTY_TYPES else ValueKind.JSON, f"{key}.", True, key
        )
        for name, key in ((name, f"$ai_{name}") for name in _NAMED_PROPERTIES)
    ),
    TableColumn("is_error", ValueKind.BOOL, "$ai_is_error, and false where that is missing."),
    *(
        TableColumn(name, ValueKind.JSON, f"{key}, as JSON text.", nullable=True)
        for key, name in HEAVY_COLUMNS.items()
    ),
)
_ADVICE = {
    **dict.fromkeys(
        ("person", "persons", "pdi"),
        "Assay has no person store. Use `distinct_id`, or send the value as an event property.",
    ),
    "created_by_id": "An author is the name of an API key, in `created_by`.",
    "model_configuration_id": "Read `provider`, `model` or `model_configuration`.",
    "$session_id": "Did you mean `properties.$session_id`?",
}
_STAND_INS = {"person_id": "distinct_id"}

BARE_EVENTS = QueryTable("events", "Captured events.", _EVENT_COLUMNS, [captured_events(str)])
"""For conditions inside other SQL, which names the table and the project itself."""
BARE_CATALOGUE = Catalogue([], PROPERTY_TYPES, _ADVICE, _STAND_INS)


def project_catalogue(
    clickhouse: ClickHouse, evaluations: Evaluations, directories: Directories, project_id: int
) -> Catalogue:
    captured = f"{clickhouse.events} WHERE project = {project_id}"
    current = ResultQuery.of_project(project_id).source
    superseded = ResultQuery.of_project(project_id).superseded().source
    tables = [
        QueryTable(
            "events",
            "Every captured event, and each current result as an $ai_evaluation event.",
            _EVENT_COLUMNS,
            [captured_events(lambda: captured), results(lambda: current)],
        ),
        QueryTable(
            "ai_events",
            "Captured $ai_ events, with common properties as columns. Results too, if WHERE names them.",
            _AI_COLUMNS,
            [
                captured_events(lambda: f"{captured} AND startsWith(event, '$ai_')"),
                results(lambda: current, only_when_named=True),
            ],
            other_names=["posthog.ai_events"],
        ),
        *configuration_tables(evaluations, directories, project_id),
        QueryTable(
            "superseded_results",
            "Results that are not current because their target was scored again, as $ai_evaluation events.",
            _EVENT_COLUMNS,
            [results(lambda: superseded)],
        ),
    ]
    return Catalogue(tables, PROPERTY_TYPES, _ADVICE, _STAND_INS)
