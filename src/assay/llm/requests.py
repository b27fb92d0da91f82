"""One request to a model and its reply, whatever the provider."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from assay.llm.failures import Transient
from assay.llm.prompts import Prompt

OVERFLOW = "context_window_exceeded"
REJECTED = "request_rejected"
_OPTIONS = {
    "temperature": re.compile(r"temperature", re.IGNORECASE),
    "seed": re.compile(r"\bseed\b", re.IGNORECASE),
    "max_tokens": re.compile(r"max_completion_tokens"),
    "schema": re.compile(
        r"schema|response.?format|output.?(format|config)|structured|grammar|json.?mode|tool", re.IGNORECASE
    ),
}


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    schema: dict[str, Any]
    max_tokens: int
    temperature: float | None = None
    seed: int | None = None
    without: frozenset[str] = frozenset()
    """Options that the model refuses. For `max_tokens`, its newer name is sent instead."""

    @property
    def options(self) -> set[str]:
        """Those that it could do without."""
        unset = {name for name in ("temperature", "seed") if getattr(self, name) is None}
        return _OPTIONS.keys() - unset - self.without

    def simplified(self, complaint: str, guess: bool) -> "Request | None":
        """Without the option that a rejection names, or with `guess`, without all. None if none is left."""
        named = [name for name in _OPTIONS if name in self.options and _OPTIONS[name].search(complaint)]
        dropped = named[:1] or (self.options - {"max_tokens"} if guess else ())
        return replace(self, without=self.without.union(dropped)) if dropped else None


class ModelReply(NamedTuple):
    text: str
    finish_reason: str | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int


class Unsent(Transient):
    """No connection was made, so it does not count as a call."""


def provider_message(body: object, secret: str) -> str:
    """The sentence in an error's body. Some providers quote the key in it."""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    # A placeholder such as "x" is no secret, and hiding it would garble the sentence.
    text = str(body).replace(secret, "[key]") if len(secret) > 3 else str(body)
    return " ".join(text[:400].split())
