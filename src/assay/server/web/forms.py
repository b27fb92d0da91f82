"""Forms. A control is named as the API names its field in an error, such as `output_config__min`."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.datastructures import FormData

from assay.errors import AssayError

Fields = dict[str, Any]
_EMPTY = (" is required.", ": String should have at least 1 character.")
"""How the API says that a field is empty."""


class Posted:
    """What a form sent."""

    def __init__(self, data: FormData) -> None:
        self._data = data

    def __contains__(self, name: str) -> bool:
        return name in self._data

    def text(self, name: str) -> str:
        """The last value, with line ends as they were typed: browsers send them as CRLF."""
        value = self._data.get(name)
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def optional(self, name: str) -> str | None:
        return self.text(name).strip() or None

    def number(self, name: str) -> float | str | None:
        """Text that is no number is passed on, for the operation to refuse."""
        if not (text := self.text(name).strip()):
            return None
        try:
            return int(text) if text.lstrip("-").isdigit() else _finite(text)
        except ValueError:
            return text

    def all(self, name: str) -> list[str]:
        return [value for value in self._data.getlist(name) if isinstance(value, str)]

    def lines(self, name: str) -> list[str]:
        return [line for line in self.text(name).split("\n") if line.strip()]

    def file(self, name: str) -> bytes:
        upload = self._data.get(name)
        return b"" if upload is None or isinstance(upload, str) else upload.file.read()

    def rows(self, name: str) -> list[str]:
        """The prefixes of a repeated group, such as `a__0` and `a__1`, but for one that is being removed."""
        start = f"{name}__"
        positions = (key[len(start) :].partition("__")[0] for key in self._data if key.startswith(start))
        rows = [start + position for position in dict.fromkeys(positions)]
        return [row for row in rows if self.text("action") != f"reshape remove {row}"]

    def adds_to(self, name: str) -> bool:
        """Whether the form was sent to get one more row in this group."""
        return self.text("action") == f"reshape add {name}"


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def typed_value(text: str) -> Any:
    """A filter's value: a JSON list, or JSON that would be written the same way again, or else the text."""
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, list) or msgspec.json.encode(value).decode() == text else text


def value_text(value: Any) -> str:
    """The text that `typed_value` reads as this value."""
    if value is None:
        return ""
    if isinstance(value, str) and typed_value(value) == value and value.isprintable():
        return value
    return msgspec.json.encode(value).decode()


@dataclass
class PageRefusal:
    """Why a form or a filter was refused. The first part of the page that takes it shows it, and no other."""

    error: AssayError | None = None

    def take(self) -> str | None:
        if self.error is None:
            return None
        detail = self.error.detail
        self.error = None
        return detail


class Form:
    """One form while its page is drawn. If it is the one just sent, it shows the input and the error."""

    def __init__(self, posted: Posted, refusal: PageRefusal, action: str, subject: str = "") -> None:
        self._posted = posted
        self._refusal = refusal
        self.id = "-".join(filter(None, (action, subject)))
        self.sent = posted.text("form") == action and posted.text("subject") == subject

    def value(self, name: str, saved: object = None) -> object:
        if self.sent and name in self._posted:
            return self._posted.text(name)
        return "" if saved is None else saved

    def checked(self, name: str, saved: bool, value: str = "on") -> bool:
        return value in self._posted.all(name) if self.sent else saved

    def error(self, attr: str) -> str | None:
        """The error about this field or a part of it. It is given out once."""
        failure = self._refusal.error
        if not (self.sent and failure and f"{failure.attr}__".startswith(f"{attr}__")):
            return None
        parts = (failure.attr or "").split("__")
        # The API's message starts with the field's name, which is needless right beside the field.
        detail = (self._refusal.take() or "").removeprefix(f"`{'.'.join(parts)}`")
        if empty := next(filter(detail.startswith, _EMPTY), None):
            return f"Fill in the {parts[-1].replace('_', ' ')}.{detail.removeprefix(empty)}"
        return detail.removeprefix(": ")

    def other_error(self) -> str | None:
        return self._refusal.take() if self.sent else None
