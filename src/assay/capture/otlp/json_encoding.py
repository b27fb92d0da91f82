"""OTLP's JSON encoding. It has ids in hex, which a generic protobuf JSON parser would read as base64."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec

from assay.capture import limits
from assay.capture.batch import Refusal, parse_body
from assay.capture.otlp.span import BYTES, STATUS_ERROR, Attributes, Span, unreadable
from assay.errors import InvalidInput
from assay.events.strict_json import repair


class _Struct(msgspec.Struct, rename="camel", gc=False):
    pass


class _Values(_Struct):
    values: "list[_Value]" = []


class _Pairs(_Struct):
    values: "list[_KeyValue]" = []


class _Value(_Struct):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: _Values | None = None
    kvlist_value: _Pairs | None = None
    bytes_value: Any = None


class _KeyValue(_Struct):
    key: str = ""
    value: _Value | None = None


class _Named(_Struct):
    """A resource, a scope or a span's event."""

    name: str = ""
    attributes: list[_KeyValue] = []


class _Status(_Struct):
    code: int | str = 0
    message: str | None = None


class _Span(_Named):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    status: _Status | None = None
    events: list[_Named] | None = None


class _Scoped(_Struct):
    scope: _Named | None = None
    spans: list[Any] = []
    log_records: list[Any] = []


class _Group(_Struct):
    resource: _Named | None = None
    scope_spans: list[_Scoped] = []
    scope_logs: list[_Scoped] = []


class _Request(_Struct):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


def read_spans(body: bytes) -> Iterator[Span | Refusal]:
    groups = _request(body, "resourceSpans").resource_spans or []
    limits.check_event_count(sum(len(scoped.spans) for group in groups for scoped in group.scope_spans))
    may_be_big = len(body) > limits.MAX_EVENT_BYTES
    for group in groups:
        resource = repair(_attributes(group.resource.attributes), set()) if group.resource else {}
        for scoped in group.scope_spans:
            scope = repair(scoped.scope.name, set()) if scoped.scope else ""
            for value in scoped.spans:
                try:
                    yield _span(msgspec.convert(value, _Span, strict=False), resource, scope, may_be_big)
                except (ValueError, RecursionError) as error:
                    yield unreadable(error)


def count_log_records(body: bytes) -> int:
    groups = _request(body, "resourceLogs").resource_logs or []
    return sum(len(scoped.log_records) for group in groups for scoped in group.scope_logs)


def reply(counter: str, rejected: int, message: str) -> bytes:
    partial = {"partialSuccess": {counter: str(rejected), "errorMessage": message}}
    return msgspec.json.encode(partial if message else {})


def _request(body: bytes, key: str) -> _Request:
    limits.check_json_values(body)
    document = parse_body(body)
    try:
        if type(document) is dict and document and key not in document:
            raise ValueError(f"it has no `{key}`")
        return msgspec.convert(document, _Request, strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The body is not an OTLP request: {error}.", code="invalid_json") from None


def _span(span: _Span, resource: Attributes, scope: str, may_be_big: bool) -> Span:
    status = span.status or _Status()
    repairs: set[str] = set()
    attributes = repair(_attributes(span.attributes), repairs)
    events = [
        (repair(each.name, repairs), repair(_attributes(each.attributes), repairs))
        for each in span.events or ()
    ]
    return Span(
        trace_id=_hex(span.trace_id),
        span_id=_hex(span.span_id),
        parent_id=_hex(span.parent_span_id or ""),
        name=repair(span.name, repairs),
        start=_nanoseconds(span.start_time_unix_nano),
        end=_nanoseconds(span.end_time_unix_nano),
        failed=status.code in (STATUS_ERROR, "STATUS_CODE_ERROR"),
        status_message=repair(status.message or "", repairs),
        attributes=attributes,
        events=events,
        resource=resource,
        scope=scope,
        repairs=repairs,
        size=len(msgspec.json.encode([attributes, events])) if may_be_big else 0,
    )


def _hex(span_id: str) -> str:
    """Generic protobuf printers write base64, whose padding tells it apart."""
    return (base64.b64decode(span_id) if span_id.endswith("=") else bytes.fromhex(span_id)).hex()


def _nanoseconds(time: int) -> int:
    return time if 0 < time < 2**64 else 0


def _attributes(pairs: list[_KeyValue]) -> Attributes:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs if pair.value}


def _value(value: _Value) -> Any:
    for scalar in (value.int_value, value.string_value, value.double_value, value.bool_value):
        if scalar is not None:
            return scalar
    if value.array_value:
        return [_value(item) for item in value.array_value.values]
    if value.kvlist_value:
        return _attributes(value.kvlist_value.values)
    return None if value.bytes_value is None else BYTES
