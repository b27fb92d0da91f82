"""The failures that a user is told about. Each says what happened and the way out."""

from typing import ClassVar


class SafeToLog(Exception):
    """Its message quotes no user's text. Of any other exception, the log keeps only the type."""


class AssayError(Exception):
    """Reaches the user as `{type, code, detail, attr}`."""

    status: ClassVar[int] = 500
    type: ClassVar[str] = "server_error"
    default_code: ClassVar[str] = "error"

    def __init__(self, detail: str, *, code: str | None = None, attr: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.default_code
        self.attr = attr


class InvalidInput(AssayError):
    status, type, default_code = 400, "validation_error", "invalid_input"


class NotAuthenticated(AssayError):
    status, type, default_code = 401, "authentication_error", "not_authenticated"


class PermissionDenied(AssayError):
    status, type, default_code = 403, "authentication_error", "permission_denied"


class NotFound(AssayError):
    status, type, default_code = 404, "invalid_request", "not_found"


class MethodNotAllowed(AssayError):
    status, type, default_code = 405, "invalid_request", "method_not_allowed"


class TooLarge(AssayError):
    status, type, default_code = 413, "invalid_request", "too_large"


class Unavailable(AssayError, SafeToLog):
    """The same request can succeed later."""

    status, type, default_code = 503, "server_error", "unavailable"


class DiskFull(Unavailable):
    """The detail says which disk, and how much room is needed where that is known."""

    default_code = "disk_full"


class Damaged(Unavailable):
    """The detail names the stored file, what is lost and the way back."""

    default_code = "damaged"


class CannotStart(AssayError):
    """The server's settings or its data folder need the operator's attention."""
