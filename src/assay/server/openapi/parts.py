"""Pieces that many routes' descriptions share."""

from typing import Any

Json = dict[str, Any]

ERROR: Json = {
    "type": "object",
    "required": ["type", "code", "detail", "attr"],
    "additionalProperties": False,
    "properties": {
        "type": {"enum": ["validation_error", "authentication_error", "invalid_request", "server_error"]},
        "code": {"type": "string", "description": "For programs, such as `required` or `not_found`."},
        "detail": {"type": "string", "description": "What happened, and the way out."},
        "attr": {"type": ["string", "null"], "description": "The field at fault. `__` joins nested names."},
    },
}

_MEANINGS = {
    400: "The request is not valid.",
    401: "The key or token is missing, unknown or revoked.",
    403: "The key lacks the scope, or opens another project.",
    404: "There is no such thing in this project.",
    413: "The request is too large.",
    503: "Busy for now. Send the same request again after `Retry-After` seconds.",
}


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def json_content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def errors(*statuses: int) -> Json:
    content = json_content(reference("Error"))
    return {str(status): {"description": _MEANINGS[status], "content": content} for status in statuses}
