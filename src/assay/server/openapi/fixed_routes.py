"""The routes that are not operations: capture, whose formats are other people's, and those for operators."""

from assay.server.openapi.parts import Json, errors, json_content, reference

EVENT: Json = {
    "type": "object",
    "required": ["event"],
    "properties": {
        "event": {"type": "string", "description": "`$ai_generation`, or any name but `$ai_evaluation`."},
        "distinct_id": {"type": "string", "description": "The application's user."},
        "uuid": {"type": "string", "format": "uuid", "description": "With it, a retry is stored only once."},
        "timestamp": {"type": "string", "format": "date-time", "description": "The default is its arrival."},
        "properties": {"type": "object", "description": "Such as `$ai_input` and `$ai_output_choices`."},
    },
}

_TOKEN = {"type": "string", "description": "The capture token, unless it is sent as a bearer token."}
_EVENTS = {"type": "array", "items": reference("CapturedEvent")}
_BATCH = {"type": "object", "required": ["batch"], "properties": {"api_key": _TOKEN, "batch": _EVENTS}}
_POSTHOG_BODY = json_content({"anyOf": [_BATCH, _EVENTS, reference("CapturedEvent")]})
_RECEIPT = {
    "type": "object",
    "required": ["result"],
    "properties": {"result": {"enum": ["ok", "warning", "drop"]}, "details": {"type": "string"}},
}
_RECEIPTS = {"type": "object", "description": "By each event's uuid.", "additionalProperties": _RECEIPT}
_OTLP: Json = json_content({"type": "object"}) | {"application/x-protobuf": {}}


def _only(name: str, schema: Json) -> Json:
    return json_content({"type": "object", "required": [name], "properties": {name: schema}})


_CAPTURE = [
    (
        ("/i/v1/ai/events", "/i/v1/analytics/events"),
        "Send events, with an answer for each",
        _POSTHOG_BODY,
        _only("results", _RECEIPTS),
    ),
    (
        ("/batch/", "/i/v0/ai/batch/", "/i/v0/e/", "/e/", "/capture/", "/track/"),
        "Send events",
        _POSTHOG_BODY,
        _only("status", {"const": 1}),
    ),
    (("/v1/traces", "/i/v0/ai/otel"), "Send OpenTelemetry spans (OTLP)", _OTLP, _OTLP),
    (("/v1/logs",), "Answer an OpenTelemetry log exporter; logs are not stored", _OTLP, _OTLP),
]


_OK = _only("status", {"const": "ok"})
_OPERATING = [
    ("/healthz", "health", "Whether the stores answer and work gets done", None, _OK),
    ("/readyz", "readiness", "Whether capture can accept events", None, _OK),
    ("/metrics", "metrics", "Metrics for Prometheus", "organization:read", {"text/plain": {}}),
    ("/api/backup/", "backup", "A backup of everything", "*", {"application/zstd": {}}),
]


def fixed_paths() -> dict[str, Json]:
    capture = {
        path: {"post": _capture(path, summary, body, reply)}
        for paths, summary, body, reply in _CAPTURE
        for path in paths
    }
    return capture | {
        path: {"get": _operating(name, summary, scope, reply)}
        for path, name, summary, scope, reply in _OPERATING
    }


def _operating(name: str, summary: str, scope: str | None, reply: Json) -> Json:
    description = f"Scope: `{scope}`, on a key for all projects." if scope else "It needs no key."
    failures = errors(401, 403, 503) if scope else errors(503)
    return {
        "operationId": name,
        "summary": summary,
        "description": description,
        "tags": ["operating"],
        "security": [{"apiKey": []}] if scope else [],
        "responses": {"200": {"description": "OK", "content": reply}} | failures,
    }


def _capture(path: str, summary: str, body: Json, reply: Json) -> Json:
    return {
        "operationId": "send" + path.rstrip("/").replace("/", "_"),
        "summary": summary,
        "description": "The body may be in gzip, deflate, zstd or br. One bad event never costs its batch.",
        "tags": ["capture"],
        "security": [{"captureToken": []}, *([{}] if body is _POSTHOG_BODY else [])],
        "requestBody": {"required": True, "content": body},
        "responses": {"200": {"description": "What was accepted is on disk.", "content": reply}}
        | errors(400, 401, 413, 503),
    }
