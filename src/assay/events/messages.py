"""One normal form for the messages of every SDK, provider and instrumentation.

The readers take any JSON value and never raise. What they do not recognise is kept as its JSON text.
"""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

from assay.events.parts import KIND_OF_TYPE, Kind, part_text, text_of_parts
from assay.events.strict_json import TOO_DEEP, parse_or_keep
from assay.events.tools import ToolDefinition as ToolDefinition


class Text(msgspec.Struct, frozen=True, gc=False, tag="text"):
    text: str


class Reasoning(msgspec.Struct, frozen=True, gc=False, tag="reasoning"):
    text: str


class Media(msgspec.Struct, frozen=True, gc=False, tag="media"):
    """Marks where media was. Its bytes stay in the raw property."""

    kind: str
    """`image`, `audio`, `video` or `file`."""


class ToolCall(msgspec.Struct, frozen=True, gc=False, tag="tool_call"):
    id: str
    name: str
    arguments: Any
    """Parsed where they came as JSON text; the text itself where it does not parse."""


class ToolResult(msgspec.Struct, frozen=True, gc=False, tag="tool_result"):
    call_id: str
    text: str
    name: str = ""


Part = Text | Reasoning | Media | ToolCall | ToolResult


class Message(msgspec.Struct, frozen=True, gc=False):
    role: str
    """`system`, `user`, `assistant`, `tool`, or the client's own word. `user` is always a person."""
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        """The text parts, joined by a newline."""
        return "\n".join([part.text for part in self.parts if type(part) is Text])


_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "function": "tool",
}
_BODY_KEYS = ("content", "parts", "tool_calls")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
# Gemini and Bedrock name a part by its only key.
_KIND_OF_KEY: dict[str, Kind] = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "media"),
    **dict.fromkeys(("image", "video", "document"), "media"),
    "reasoningContent": "reasoning",
}
_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_DATA_URL = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,40}){0,3};base64,[A-Za-z0-9+/=_-]+")
_QUOTED_BASE64 = re.compile(r'"[A-Za-z0-9+/_-]{512,}+={0,2}"')
_REPR_FIELD = re.compile(r"""\b(\w++)=(?:'((?:[^'\\]++|\\.)*+)'|"((?:[^"\\]++|\\.)*+)")""")
_REPR_START = re.compile(r"Response[A-Z]\w+\(\w+=")


def read_messages(value: object, role: str) -> list[Message]:
    """One message for each of `message_items(value)`. `role` is `user` for input, `assistant` for output."""
    return [read_message(item, role) for item in message_items(value)]


def message_items(value: object) -> list[Any]:
    """The raw messages in a property, out of any JSON string, request or response around them."""
    if type(value) is str:
        parsed = parse_or_keep(value) if '"role"' in value or '"type"' in value else value
        first = parsed[0] if type(parsed) is list and parsed else parsed
        if not (_is_message(first) or _wrapped_messages(first) or text_of_parts(parsed)):
            return [value] if value else []
        value = parsed
    if type(value) is list:
        if not value or _is_message(value[0]):
            return value
        if text_of_parts(value) and not any(map(_is_message, value)):
            return [{"content": value}]
        return value
    return [] if value is None else _wrapped_messages(value) or [value]


def _is_message(item: object) -> bool:
    if type(item) is not dict:
        return False
    if "role" in item:
        return "content" in item or not item.keys().isdisjoint(_BODY_KEYS)
    return _unwrap(item) is not item or (item.get("type") in _LANGCHAIN_TYPES and "content" in item)


def _wrapped_messages(value: object) -> list[Any] | None:
    if type(value) is dict and "role" not in value:
        for key in ("choices", "messages", "candidates", "contents", "output", "input"):
            items = value.get(key)
            if type(items) is list and any(_is_message(item) or _is_item(item) for item in items):
                return items
        if value.get("object") == "text_completion" and type(items := value.get("choices")) is list:
            return items
    return None


def _is_item(item: object) -> bool:
    """A Responses API item, which stands in the list of messages without a role."""
    return type(item) is dict and _kind(item) is not None and ("call_id" in item or "summary" in item)


def _unwrap(item: Any) -> Any:
    """The message in an OpenAI choice or a Gemini candidate."""
    if type(item) is dict and "role" not in item:
        for key in ("message", "delta", "content"):
            if type(inner := item.get(key)) is dict and not inner.keys().isdisjoint(_BODY_KEYS):
                return inner
    return item


def read_message(item: Any, default_role: str) -> Message:
    if type(item) is not dict:
        return Message(default_role, tuple(_read_content(item)))
    role = item.get("role")
    if role is None:
        item = _unwrap(item)
        role = item.get("role") or (item["type"] if item.get("type") in _LANGCHAIN_TYPES else None)
    if role is None and (_kind(item) or item.keys().isdisjoint(_BODY_KEYS)):
        return _attributed(default_role, _read_content([item]))
    role = _ROLES.get(role := role.lower(), role) if type(role) is str and role else default_role
    content = item.get("content") or item.get("parts") or item.get("refusal") or item.get("text")
    if type(content) is str and default_role == "user":
        content = _restored(content)
    parts = _read_content(content)
    is_result = role == "tool" or (role == "user" and item.get("tool_call_id"))
    if is_result and not any(type(part) is ToolResult for part in parts):
        parts = [ToolResult(_string(item, _CALL_ID_KEYS), _flatten(parts), _string(item, _NAME_KEYS))]
    elif len(item) > 2 or not parts:
        parts = _with_message_fields(item, parts)
    return _attributed(role, parts)


def _with_message_fields(item: dict[str, Any], parts: list[Part]) -> list[Part]:
    """Add what providers put beside the content: reasoning, a spoken answer and tool calls."""
    if type(reasoning := item.get("reasoning_content") or item.get("reasoning")) is str and reasoning:
        parts.insert(0, Reasoning(reasoning))
    if type(audio := item.get("audio")) is dict:
        parts += _read_content([{**audio, "type": "audio"}])
    calls = item.get("tool_calls") or item.get("function_call")
    if not calls:
        return parts
    # Some instrumentations list one call both in the content and beside it.
    known = {part.id for part in parts if type(part) is ToolCall and part.id}
    found = [_tool_call(call) for call in (calls if type(calls) is list else [calls]) if type(call) is dict]
    return parts + [call for call in found if call.id not in known]


def _attributed(role: str, parts: list[Part]) -> Message:
    """Several providers file tool traffic under `user`. Give it to its real author."""
    if parts and type(parts[0]) is not Text:
        kinds = {type(part) for part in parts}
        if kinds == {ToolResult}:
            role = "tool"
        elif role == "user" and kinds <= {ToolCall, Reasoning}:
            role = "assistant"
    return Message(role, tuple(parts))


def _restored(content: str) -> Any:
    """Undo SDKs that send an input's parts as JSON text, or a Responses item as JSON or a Python repr."""
    if content.startswith(("[", "{")) and '"type"' in content:
        parsed = parse_or_keep(content)
        if _is_item(parsed):
            return [parsed]
        if type(parsed) is list and parsed and all(type(part) is dict and _kind(part) for part in parsed):
            return parsed
    elif content.startswith("Response") and _REPR_START.match(content):
        fields = _REPR_FIELD.findall(content)
        item = {key: re.sub(r"""\\(['"\\])""", r"\1", single or double) for key, single, double in fields}
        if _kind(item):
            return [item]
    return content


def _read_content(content: Any) -> list[Part]:
    if type(content) is str:
        return [Text(_without_data_urls(content))] if content else []
    parts: list[Part] = []
    for raw in content if type(content) is list else [content]:
        part = _read_part(raw) if type(raw) is dict else Text("" if raw is None else as_text(raw))
        if type(part) is not Text or part.text:
            parts.append(part)
        if type(part) is Media and (transcript := _string(raw, ("transcript",))):
            parts.append(Text(transcript))
    return parts


def _kind(part: dict[str, Any]) -> Kind | None:
    name = part.get("type")
    return KIND_OF_TYPE.get(name) if type(name) is str else None


def _read_part(part: dict[str, Any]) -> Part:
    if kind := _kind(part):
        return _READERS[kind](part)
    if type(part.get("text")) is str:
        return _text(part)
    for key, kind in _KIND_OF_KEY.items():
        if type(inner := part.get(key)) is dict:
            return _READERS[kind]({**inner, "type": key})
    return Text(as_text(part))


def _text(part: dict[str, Any]) -> Part:
    text = _without_data_urls(part_text(part))
    return Reasoning(text) if part.get("thought") else Text(text)


def _reasoning(part: dict[str, Any]) -> Part:
    value = _first(part, ("thinking", "text", "reasoning", "content", "summary", "reasoningText"))
    pieces = value if type(value) is list else [value]
    texts = [part_text(piece) if type(piece) is dict else piece for piece in pieces]
    return Reasoning("\n".join(text for text in texts if type(text) is str))


def _media(part: dict[str, Any]) -> Part:
    inner = part.get("inline_data")
    keys = ("modality", "mime_type", "mimeType", "mediaType", "media_type", "type")
    return Media(_media_kind(_string(inner if type(inner) is dict else part, keys) or part["type"]))


def _media_kind(hint: str) -> str:
    return next((kind for kind in ("image", "audio", "video") if kind in hint), "file")


def _tool_call(part: dict[str, Any]) -> ToolCall:
    inner = part.get("function") or part.get("custom")
    call = inner if type(inner) is dict else part
    arguments = _first(call, ("arguments", "input", "args", "action"))
    if type(arguments) is str:
        arguments = parse_or_keep(arguments)
    name = _string(call, _NAME_KEYS) or _string(part, ("type",)).removesuffix("_call")  # a built-in tool
    return ToolCall(_string(part, _CALL_ID_KEYS), name, arguments or {})


def _tool_call_or_result(part: dict[str, Any]) -> Part:
    """PostHog's Gemini wrapper gives both the type `function`."""
    return _tool_result(part) if "tool_name" in part and "content" in part else _tool_call(part)


def _tool_result(part: dict[str, Any]) -> Part:
    value = _first(part, ("content", "output", "response", "result"))
    if type(value) is dict and value.keys() == {"type", "value"}:
        value = value["value"]
    if type(value) is list and (text_of_parts(value) or any(map(_is_image, value))):
        # A result inside a result stays JSON, so that reading never recurses.
        text = _flatten([_read_part(item) if _is_shown(item) else Text(as_text(item)) for item in value])
    else:
        text = "" if value is None else as_text(value)
    return ToolResult(_string(part, _CALL_ID_KEYS), text, _string(part, _NAME_KEYS))


def _is_image(item: object) -> bool:
    return type(item) is dict and _kind(item) == "media" and _media(item) == Media("image")


def _is_shown(item: object) -> bool:
    return type(item) is dict and _kind(item) in ("text", "media")


def _flatten(parts: list[Part]) -> str:
    return "\n".join(as_text(part.text) if type(part) is Text else part_as_text(part) for part in parts)


_READERS: dict[Kind, Callable[[dict[str, Any]], Part]] = {
    "text": _text,
    "reasoning": _reasoning,
    "media": _media,
    "tool_call": _tool_call_or_result,
    "tool_result": _tool_result,
}


def part_as_text(part: Part) -> str:
    """How a part reads in a transcript."""
    match part:
        case Reasoning(text):
            return f"[reasoning: {text}]" if text else "[reasoning]"
        case Media(kind):
            return f"[{kind}]"
        case ToolCall(call_id, name, arguments):
            return f"[{f'tool_call {call_id}'.strip()}: {name}({as_text(arguments)})]"
        case _:
            return part.text


def as_text(value: object) -> str:
    """A string as it is and any other value as JSON, with a marker in place of base64 data."""
    try:
        text = value if type(value) is str else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return TOO_DEEP
    return _QUOTED_BASE64.sub('"[base64 data]"', _without_data_urls(text))


def _without_data_urls(text: str) -> str:
    if ";" not in text or ";base64," not in text:  # one character is found several times faster
        return text
    return _DATA_URL.sub(lambda url: f"[{_media_kind(url[1])}]", text)


def _first(source: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := source.get(key)) not in (None, "", []):
            return value
    return None


def _string(source: dict[str, Any], keys: tuple[str, ...]) -> str:
    value = _first(source, keys)
    return str(value) if type(value) in (str, int) else ""
