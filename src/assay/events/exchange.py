"""What went into a model and what came out, as evaluators and pages read it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from assay.events.messages import (
    Message,
    Part,
    Text,
    ToolCall,
    ToolResult,
    message_items,
    part_as_text,
    read_message,
    read_messages,
)
from assay.events.tools import ToolDefinition, read_tools

_T = TypeVar("_T")
_EMPTY: tuple[object, ...] = (None, "", [], {})


class _Cached(Generic[_T]):
    """`functools.cached_property` without the lock that it takes on Python 3.11."""

    def __init__(self, compute: Callable[["Exchange"], _T]) -> None:
        self._compute = compute
        self._name = compute.__name__

    def __get__(self, exchange: "Exchange", owner: type | None = None) -> _T:
        value = exchange.__dict__[self._name] = self._compute(exchange)
        return value


class Exchange:
    """A view of an event's properties. Each value is computed when first read, and none raises."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self._properties = properties

    @property
    def raw_input(self) -> Any:
        """The first of `$ai_input` and `$ai_input_state` that is not empty, or None."""
        return self._first_filled("$ai_input", "$ai_input_state")

    @property
    def raw_output(self) -> Any:
        """The first of `$ai_output_choices`, `$ai_output` and `$ai_output_state` that is not empty."""
        return self._first_filled("$ai_output_choices", "$ai_output", "$ai_output_state")

    @_Cached
    def input_messages(self) -> list[Message]:
        """`$ai_instructions` leads as a system message, unless the input repeats it."""
        messages = read_messages(self.raw_input, "user")
        if instructions := self._properties.get("$ai_instructions"):
            system = read_message({"role": "system", "content": instructions}, "user")
            if not any(message.parts == system.parts for message in messages):
                return [system, *messages]
        return messages

    @_Cached
    def output_messages(self) -> list[Message]:
        return read_messages(self.raw_output, "assistant")

    @_Cached
    def tools(self) -> list[ToolDefinition]:
        return read_tools(self._properties.get("$ai_tools"))

    @_Cached
    def input_text(self) -> str:
        """The transcript of the input. A bare string gets no role prefix."""
        messages = self.input_messages
        if len(messages) == 1 and messages[0].text == self.raw_input:
            return messages[0].text
        return transcript(messages)

    @_Cached
    def output_text(self) -> str:
        """The whole output without role prefixes: text, reasoning and tool calls."""
        return "\n".join([_joined(message.parts) for message in self.output_messages if message.parts])

    @_Cached
    def reply_text(self) -> str:
        """The answer alone, without reasoning or tool calls."""
        texts = []
        for message in self.output_messages:
            if message.role not in ("user", "system"):
                for part in message.parts:
                    if type(part) is Text:
                        texts.append(part.text)
        return "\n".join(texts)

    @property
    def user_text(self) -> str:
        """The last message that a person wrote, never a tool result. '' where there is none."""
        return self._last_user_message[1]

    @property
    def user_message_index(self) -> int | None:
        """Where `user_text` stands in the input as it was sent, counting from 0."""
        return self._last_user_message[0]

    @_Cached
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the model made in its output."""
        return [part for message in self.output_messages for part in message.parts if type(part) is ToolCall]

    @_Cached
    def _last_user_message(self) -> tuple[int | None, str]:
        items = message_items(self.raw_input)
        for index in range(len(items) - 1, -1, -1):
            message = read_message(items[index], "user")
            if message.role == "user" and (text := message.text) and not text.isspace():
                return index, text
        return None, ""

    def _first_filled(self, *keys: str) -> Any:
        for key in keys:
            if (value := self._properties.get(key)) or value not in _EMPTY:
                return value
        return None


def transcript(messages: Iterable[Message]) -> str:
    """`role: text` for each message, and `tool[call id]: text` for each tool result."""
    lines = []
    for message in messages:
        results = [part for part in message.parts if type(part) is ToolResult]
        for result in results:
            label = result.call_id or result.name
            lines.append(_line(f"tool[{label}]" if label else "tool", result.text))
        others = [part for part in message.parts if type(part) is not ToolResult]
        if others or not results:
            lines.append(_line(message.role, _joined(others)))
    return "\n".join(lines)


def _line(speaker: str, text: str) -> str:
    return f"{speaker}: {text}" if text else f"{speaker}:"


def _joined(parts: Iterable[Part]) -> str:
    """A newline between two texts, as in `Message.text`, and a space around anything else."""
    pieces = []
    follows_text = False
    for part in parts:
        is_text = type(part) is Text
        pieces += ["\n" if is_text and follows_text else " ", part_as_text(part)]
        follows_text = is_text
    return "".join(pieces[1:])
