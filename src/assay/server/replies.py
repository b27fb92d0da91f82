"""Reading requests and writing errors, the same way on every route."""

import logging

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response

from assay.errors import (
    AssayError,
    InvalidInput,
    MethodNotAllowed,
    NotAuthenticated,
    NotFound,
    Unavailable,
)

log = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 2
_LONGEST_DETAIL = 10_000


def json_response(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(body, status, headers, media_type="application/json")


def error_response(request: Request, failure: Exception) -> Response:
    error = as_assay_error(request, failure)
    headers = dict(failure.headers or {}) if isinstance(failure, HTTPException) else {}
    if isinstance(error, Unavailable):
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    if isinstance(error, NotAuthenticated):
        headers["WWW-Authenticate"] = "Bearer"
    return json_response(msgspec.json.encode(error_fields(error)), error.status, headers)


def error_fields(error: AssayError) -> dict[str, str | None]:
    """An error may quote what was sent, which can be long and need not be valid Unicode."""
    fields = {"type": error.type, "code": error.code, "detail": error.detail, "attr": error.attr}
    return {
        name: text and text[:_LONGEST_DETAIL].encode(errors="replace").decode()
        for name, text in fields.items()
    }


def as_assay_error(request: Request, failure: Exception) -> AssayError:
    match failure:
        case AssayError():
            if failure.status == 500:
                log.error("%s %s failed: %s", request.method, request.url.path, failure)
            return failure
        case HTTPException(status_code=404):
            return NotFound("There is no such route. /api/docs lists them.")
        case HTTPException(status_code=405, headers=headers):
            return MethodNotAllowed(f"This route takes {(headers or {}).get('Allow')}, not {request.method}.")
        case HTTPException() | ClientDisconnect():
            return InvalidInput("The request could not be read.")
    return unexpected()


def unexpected() -> AssayError:
    return AssayError("Assay failed unexpectedly. The server's log has the traceback.")


def bearer_token(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None
