"""OTLP's binary encoding."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from assay.capture import limits
from assay.capture.batch import Refusal
from assay.capture.otlp.span import BYTES, STATUS_ERROR, Attributes, Span, unreadable
from assay.errors import InvalidInput
from assay.events.strict_json import repair


def read_spans(body: bytes) -> Iterator[Span | Refusal]:
    limits.check_protobuf_values(body, trace_pb2.TracesData.DESCRIPTOR)
    request = _parse(_forgiving("TracesData"), body)
    limits.check_event_count(
        sum(len(each.spans) for group in request.resource_spans for each in group.scope_spans)
    )
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes, set())
        for scoped in group.scope_spans:
            scope = _text(scoped.scope.name, set())
            for data in scoped.spans:
                try:
                    yield _span(data, resource, scope)
                except DecodeError as error:
                    yield unreadable(error)


def count_log_records(body: bytes) -> int:
    limits.check_protobuf_values(body, logs_service_pb2.ExportLogsServiceRequest.DESCRIPTOR)
    request = _parse(logs_service_pb2.ExportLogsServiceRequest, body)
    return sum(len(scoped.log_records) for group in request.resource_logs for scoped in group.scope_logs)


def reply(rejected: int, message: str) -> bytes:
    """The replies for traces and for logs have the same layout."""
    response = trace_service_pb2.ExportTraceServiceResponse()
    if message:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = message
    return response.SerializeToString()


def _parse(message_type: Any, body: bytes) -> Any:
    try:
        return message_type.FromString(body)
    except DecodeError:
        raise InvalidInput(
            "The body is not an OTLP request in protobuf. For JSON, send Content-Type: application/json.",
            code="invalid_protobuf",
        ) from None


@cache
def _forgiving(name: str) -> Any:
    """One of OTLP's message types, changed so that an odd span cannot fail its whole request.

    As proto2, a string that is not UTF-8 comes out as bytes. Each span stays bytes, to be parsed alone.
    """
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        file.syntax = "proto2"
        for field in (field for message in file.message_type for field in message.field):
            if field.name == "spans":
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
        pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(f"{trace_pb2.DESCRIPTOR.package}.{name}")
    )


def _span(data: bytes, resource: Attributes, scope: str) -> Span:
    span = _forgiving("Span").FromString(data)
    status = span.status
    failed = status.code == STATUS_ERROR
    repairs: set[str] = set()
    return Span(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex(),
        name=_text(span.name, repairs),
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        failed=failed,
        status_message=_text(status.message, repairs) if failed else "",
        attributes=_attributes(span.attributes, repairs),
        events=[(_text(each.name, repairs), _attributes(each.attributes, repairs)) for each in span.events],
        resource=resource,
        scope=scope,
        repairs=repairs,
        size=len(data),
    )


def _attributes(pairs: Any, repairs: set[str]) -> Attributes:
    attributes = {}
    for pair in pairs:
        key, holder = pair.key, pair.value
        value = holder.string_value or holder.int_value or _value(holder, repairs)
        if type(key) is bytes or type(value) is bytes:
            key, value = _text(key, repairs), _text(value, repairs)
        attributes[key] = value
    return attributes


def _value(holder: Any, repairs: set[str]) -> Any:
    match holder.WhichOneof("value"):
        case None:
            return None
        case "double_value":
            return repair(holder.double_value, repairs)
        case "array_value":
            return [_value(item, repairs) for item in holder.array_value.values]
        case "kvlist_value":
            return _attributes(holder.kvlist_value.values, repairs)
        case "bytes_value":
            return BYTES
        case field:
            return _text(getattr(holder, field), repairs)


def _text(value: Any, repairs: set[str]) -> Any:
    if type(value) is not bytes:
        return value
    repairs.add("invalid_text")
    return value.decode(errors="replace")
