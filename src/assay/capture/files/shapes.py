"""Turns a row, whether a PostHog event or a chat log, into an event."""

import re
from typing import Any

from assay.capture.files.chats import created_at, exchange_properties
from assay.capture.files.columns import NEEDED, columns_of, has_row_columns, is_event
from assay.capture.files.rows import BadRow, Options, Row, shown
from assay.capture.files.values import is_blank, read_cell, read_number, read_time
from assay.events.event import GENERATION
from assay.events.strict_json import parse_or_keep

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_TEXTS = ("$ai_model", "$ai_provider", "$ai_session_id", "$ai_trace_id")
_NUMBERS = ("$ai_latency", "latency_ms", "$ai_input_tokens", "$ai_output_tokens", "$ai_total_cost_usd")
_NO_ERROR = frozenset({"false", "no", "0", "0.0", "{}", "[]"})
_EVENT_FIELDS = ("uuid", "event", "distinct_id", "session_id", "properties")


def as_event(row: Row, options: Options) -> dict[str, Any]:
    """Raises BadRow, or UnreadableFile where an option must say how the file is meant."""
    if type(fields := row.fields) is not dict:
        raise BadRow(f"A row must be a JSON object, and this is {shown(fields)}.")
    if is_event(fields):
        return _posthog_event(fields, options)
    if str(fields.get("event")).startswith("$ai_") and fields["event"] != GENERATION:
        raise BadRow(f"A {shown(fields['event'])} event needs its properties together, under `properties`.")
    return _chat_event(fields, options, row.separator)


def _posthog_event(fields: dict[str, Any], options: Options) -> dict[str, Any]:
    event = {name: fields[name] for name in _EVENT_FIELDS if name in fields}
    if "uuid" not in event and _UUID.fullmatch(str(fields.get("id"))):  # as PostHog's events API names it
        event["uuid"] = fields["id"]
    if not is_blank(when := fields.get("timestamp")):
        event["timestamp"] = read_time(when, options)
    return event


def _lift_nested(fields: dict[str, Any]) -> None:
    """Moves the members of `metadata` and its like up into the row. One whose name is taken stays."""
    for name in ("metadata", "properties", "usage"):
        if type(inner := fields.get(name)) is dict:
            fields |= {key: inner.pop(key) for key in list(inner) if key not in fields}
            if not inner:
                del fields[name]


def _columns(own: tuple[str, ...], fields: dict[str, Any], options: Options) -> dict[str, str]:
    """Where the row's own keys hold an exchange, a `prompt` in its metadata is not the input."""
    if not has_row_columns(own, options):
        return columns_of(tuple(fields), options)
    return columns_of(tuple(key for key in fields if key not in own), options) | columns_of(own, options)


def _chat_event(fields: dict[str, Any], options: Options, separator: str) -> dict[str, Any]:
    own = tuple(fields)
    _lift_nested(fields)
    columns = _columns(own, fields, options)
    if "input" not in columns:
        raise BadRow(f"The row has the keys {shown(', '.join(fields))}, and needs {NEEDED}")
    for purpose, name in (("output", options.output), ("timestamp", options.timestamp)):
        if name and purpose not in columns:
            raise BadRow(f"The row has no {shown(name)}, which --{purpose} names.")
    known = {purpose: fields.pop(key) for purpose, key in columns.items()}
    if separator:
        fields = {name: read_cell(text, separator, options) for name, text in fields.items() if text}
    details = _details(known, columns, options)
    exchange = exchange_properties(known, failed="$ai_error" in details)
    event: dict[str, Any] = {"event": GENERATION, "properties": fields | exchange | details}
    if not is_blank(user := known.get("distinct_id")):
        event["distinct_id"] = str(user.get("id", user) if type(user) is dict else user)
    parts = [str(part) for part in (known.get("timestamp"), known.get("time_of_day")) if not is_blank(part)]
    if when := " ".join(parts) or (options.timestamp is None and created_at(known)):
        event["timestamp"] = read_time(when, options)
    return event


def _details(known: dict[str, Any], columns: dict[str, str], options: Options) -> dict[str, Any]:
    details: dict[str, Any] = {name: str(known[name]) for name in _TEXTS if not is_blank(known.get(name))}
    for name in _NUMBERS:
        if not is_blank(value := known.get(name)):
            details[name] = read_number(value, columns[name], options, whole=name.endswith("_tokens"))
    if "latency_ms" in details:
        details.setdefault("$ai_latency", details.pop("latency_ms") / 1000)
    if tools := known.get("$ai_tools"):
        details["$ai_tools"] = parse_or_keep(tools) if type(tools) is str else tools
    error = known.get("$ai_error")
    if not is_blank(error) and str(error).lower() not in _NO_ERROR:
        details |= {"$ai_is_error": True, "$ai_error": error}
    return details
