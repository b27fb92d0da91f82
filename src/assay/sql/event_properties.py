"""The types of known properties, and where captured events and results keep them."""

from collections.abc import Callable

from assay.evaluations.kinds import KINDS
from assay.events.event import EVALUATION, HEAVY_PROPERTIES
from assay.hogql.sources import Source
from assay.hogql.tables import PropertyType
from assay.hogql.values import ValueKind
from assay.store.clickhouse.driver import literal

HEAVY_COLUMNS = {key: key.removeprefix("$ai_") for key in HEAVY_PROPERTIES}

TOKEN_COUNTS = tuple(
    f"{name}_tokens"
    for name in ("input", "output", "total", "reasoning", "cache_read_input", "cache_creation_input")
)
COSTS = tuple(f"{name}_cost_usd" for name in ("input", "output", "request", "web_search", "total"))

_NUMBERS = (
    *TOKEN_COUNTS,
    *COSTS,
    *("latency", "time_to_first_token", "http_status", "temperature", "max_tokens"),
    *("web_search_count", "request_count", "tool_call_count", "input_token_price", "output_token_price"),
    *("evaluation_numeric_result", "evaluation_numeric_result_min", "evaluation_numeric_result_max"),
    *("evaluation_probability", "evaluation_version", "evaluation_sampling_rate", "evaluation_event_count"),
    *("sentiment_score", "sentiment_message_count"),
)
_BOOLEANS = (
    *("stream", "evaluation_result", "evaluation_applicable", "evaluation_skipped"),
    *("evaluation_allows_na", "evaluation_counted", "evaluation_partial"),
)

_EVENT_TEXTS = {f"$ai_{column}": column for column in ("trace_id", "session_id", "model", "provider")}
_EVENT_NAMES = {kind.wire_name: kind.trigger for kind in KINDS.values() if not kind.is_group}
"""By `target_type`, for the targets that are one event."""
_IS_OF_AN_EVENT = f"target_type IN {literal(_EVENT_NAMES)}"
_RESULT_TEXTS = {
    "$ai_evaluation_id": "evaluation_id",
    "$ai_evaluation_name": "evaluation_name",
    "$ai_evaluation_type": "'online'",
    "$ai_evaluation_runtime": "runtime",
    "$ai_evaluation_result_type": "result_type",
    "$ai_evaluation_trigger": "trigger",
    "$ai_evaluation_backfill_id": "backfill_id",
    "$ai_evaluation_skip_reason": "skip_reason",
    "$ai_sentiment_label": "sentiment",
    "$ai_target_type": "target_type",
    "$ai_target_id": "target_id",
    "$ai_target_event_id": f"if({_IS_OF_AN_EVENT}, target_id, '')",
    "$ai_target_event_type": (
        f"transform(target_type, {literal(_EVENT_NAMES)}, {literal(_EVENT_NAMES.values())}, '')"
    ),
    "$ai_trace_id": "trace_id",
    "$ai_session_id": "if(target_type = 'session_id', session_id, '')",
}
_RESULT_VALUES = {
    "$ai_evaluation_result": "result",
    "$ai_evaluation_applicable": "applicable",
    "$ai_evaluation_skipped": "if(state = 'skipped', true, NULL)",
    "$ai_evaluation_numeric_result": "if(result_type = 'numeric', score, NULL)",
    "$ai_sentiment_score": "if(result_type = 'sentiment', score, NULL)",
    "$ai_evaluation_reasoning": "toNullable(reasoning)",
    "$ai_evaluation_start_time": "toNullable(concat(replaceOne(toString(created_at), ' ', 'T'), 'Z'))",
    "$ai_evaluation_version": "toNullable(toFloat64(evaluation_version))",
    "$ai_evaluation_sampling_rate": "toNullable(sampling_rate)",
    "$ai_evaluation_counted": "toNullable(counted)",
    "$ai_total_cost_usd": "cost_usd",
}
_CATEGORIES = "$ai_evaluation_categorical_result"
_CATEGORIES_JSON = (
    "if(result_type = 'categorical' AND state = 'scored' AND ifNull(applicable, true),"
    " toJSONString(categories), NULL)"
)

PROPERTY_TYPES = {
    **{f"$ai_{name}": PropertyType(ValueKind.NUMBER) for name in _NUMBERS},
    **{f"$ai_{name}": PropertyType(ValueKind.BOOL) for name in _BOOLEANS},
    **dict.fromkeys(_EVENT_TEXTS | _RESULT_TEXTS, PropertyType(ValueKind.TEXT, blank_is_null=True)),
    "$ai_target_event_id": PropertyType(ValueKind.TEXT, blank_is_null=True, shortcut=ValueKind.TEXT),
    "$ai_is_error": PropertyType(ValueKind.BOOL, shortcut=ValueKind.BOOL),
    _CATEGORIES: PropertyType(ValueKind.JSON, shortcut=ValueKind.ARRAY),
}

_COMMON_COLUMNS = {name: name for name in ("timestamp", "distinct_id")}

# A result's uuid is a hash that no index serves. With a version of its own, looking up a generation's
# uuid need not compute every result's.
_RESULT_UUID_VERSION = "3"


def captured_events(rows: Callable[[], str]) -> Source:
    heavy = {key: f"nullIf({column}, '')" for key, column in HEAVY_COLUMNS.items()}
    return Source(
        rows,
        columns={
            **_COMMON_COLUMNS,
            "uuid": "uuid",
            "event": "event",
            "created_at": "received_at",
            "is_error": "is_error",
            **{column: heavy[key] for key, column in HEAVY_COLUMNS.items()},
        },
        properties="properties",
        members=heavy,
        typed={
            **_EVENT_TEXTS,
            **{
                f"$ai_{name}": name for name in ("latency", "total_cost_usd", "input_tokens", "output_tokens")
            },
            # Only a JSON string needs decoding. Parsing a whole conversation would just give it back.
            **{
                key: f"""if(startsWith({column}, '"'), JSONExtractString({column}), {heavy[key]})"""
                for key, column in HEAVY_COLUMNS.items()
            },
        },
        shortcuts={"$ai_is_error": "is_error"},
        holds={"event": lambda name: name != EVALUATION},
    )


def results(rows: Callable[[], str], *, only_when_named: bool = False) -> Source:
    """Rows of `results` or `result_history`, as `$ai_evaluation` events."""
    values = {key: f"nullIf({text}, '')" for key, text in _RESULT_TEXTS.items()} | _RESULT_VALUES
    members = {key: f"nullIf(toJSONString({value}), 'null')" for key, value in values.items()}
    return Source(
        rows,
        columns={
            **_COMMON_COLUMNS,
            "uuid": f"toUUID(overlay(toString(uuid), '{_RESULT_UUID_VERSION}', 15))",
            "event": f"'{EVALUATION}'",
            "created_at": "created_at",
            "is_error": "false",
            **dict.fromkeys(HEAVY_COLUMNS.values(), "CAST(NULL, 'Nullable(String)')"),
        },
        properties="properties",
        members=members | {_CATEGORIES: _CATEGORIES_JSON},
        typed=_RESULT_TEXTS | _RESULT_VALUES | {_CATEGORIES: _CATEGORIES_JSON},
        shortcuts={_CATEGORIES: "categories", "$ai_target_event_id": "target_id"},
        holds={"event": lambda name: name == EVALUATION, "uuid": _may_be_result},
        only_when_named=only_when_named,
    )


def _may_be_result(uuid: str) -> bool:
    return uuid.replace("-", "")[12:13] == _RESULT_UUID_VERSION
