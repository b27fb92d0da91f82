"""Moves a model call's messages and tools from span attributes to the properties that PostHog's SDKs send.

Messages get a `content`, so that one evaluator serves an application however it is instrumented.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from assay.capture.otlp.conventions import CALL_FLATTENED
from assay.capture.otlp.span import Attributes
from assay.events.messages import Reasoning, message_items, read_message
from assay.events.strict_json import parse_or_keep

HIDDEN = "__REDACTED__"
"""OpenInference's stand-in for text that it was told to hide."""

_FLATTENED_PREFIXES = tuple(f"{prefix}." for prefix in CALL_FLATTENED)
_FLATTENED_KEY = re.compile(r"(\D+)\.(\d{1,9})\.(.+)", re.DOTALL)
# OpenInference wraps each object in one of these. Without them a path reads as OpenAI's format does.
_WRAPPERS = {"message", "message_content", "tool_call", "tool", "embedding", "completion", "prompt"}
_DEEPEST = 8
_MOST_KEYS_TO_CACHE = 200


def parsed(value: Any) -> Any:
    return parse_or_keep(value) if type(value) is str else value


def add_content(attributes: Attributes, properties: dict[str, Any]) -> None:
    """Completes the `properties` that the tables gave, and takes what it uses out of `attributes`."""
    for name, items in _take_flattened(attributes).items():
        properties.setdefault(name, items)
    request, response = attributes.pop("input.value", None), attributes.pop("output.value", None)
    messages = _messages(properties.pop("$ai_input", None)) or _plain_input(request)
    if instructions := parsed(attributes.pop("gen_ai.system_instructions", None)):
        messages = _with_instructions(messages, instructions)
    choices = _choices(
        properties.pop("$ai_output_choices", None) or _take_vercel_output(attributes) or response
    )
    tools = properties.pop("$ai_tools", None)
    if messages:
        properties["$ai_input"] = messages
    if choices:
        properties["$ai_output_choices"] = choices
    if tools:
        properties["$ai_tools"] = [_tool(tool) for tool in tools] if type(tools) is list else tools


def _messages(value: Any) -> Any:
    return [_message(item) for item in value] if type(value) is list else value


def _message(message: Any) -> Any:
    if type(message) is not dict:
        return message
    if len(message) == 2 and "content" in message and "role" in message:
        return message  # the usual one needs nothing
    if type(parts := message.pop("parts", None) or message.pop("contents", None)) is list:
        parts = [_part(part) for part in parts]
        is_text = len(parts) == 1 and type(parts[0]) is dict and parts[0].get("type") == "text"
        message["content"] = parts[0].get("text") if is_text else parts
    message.pop("vector", None)
    if "user" in message and len(message) == 1:  # older OpenLLMetry, on the completions API
        return {"role": "user", "content": message["user"]}
    return message


def _part(part: Any) -> Any:
    if type(part) is dict and part.get("type") == "text" and "content" in part:
        return {"type": "text", "text": part["content"]}
    return part


def _with_instructions(messages: Any, instructions: Any) -> list[Any]:
    system = _message({"role": "system", "parts" if type(instructions) is list else "content": instructions})
    rest = messages if type(messages) is list else message_items(messages)
    return [system, *(message for message in rest if message != system)]


def _plain_input(value: Any) -> Any:
    """OpenInference's `input.value`: a prompt, a list of messages, or the whole request."""
    if value == HIDDEN:
        return None
    request = parsed(value)
    if type(request) is dict:
        keys = ("messages", "contents", "input", "prompt")
        return _messages(next((request[key] for key in keys if request.get(key)), value))
    return _messages(request)


def _choices(value: Any) -> list[Any]:
    """A list of messages, out of a text, the provider's whole response, or such a list."""
    items = [] if value == HIDDEN else message_items(value)
    return _with_reasoning_attached([_message(_choice(item)) for item in items])


def _with_reasoning_attached(choices: list[Any]) -> list[Any]:
    """Some instrumentations make reasoning a message of its own. Evaluators expect the answer first."""
    if len(choices) < 2 or not all(type(choice) is dict for choice in choices):
        return choices
    thoughts = [_thought(choice) for choice in choices]
    answers = [choice for choice, thought in zip(choices, thoughts, strict=True) if thought is None]
    if answers and (reasoning := "\n".join(filter(None, thoughts))):
        answers[0]["reasoning_content"] = reasoning
    return answers or choices


def _thought(choice: dict[str, Any]) -> str | None:
    """None for a message that holds more than reasoning."""
    message = read_message(choice, "assistant")
    if message.role == "thinking":
        return message.text
    texts = [part.text for part in message.parts if type(part) is Reasoning]
    return "\n".join(texts) if len(texts) == len(message.parts) else None


def _choice(item: Any) -> Any:
    if type(item) is dict and "text" in item and "type" not in item:  # the older completions API
        item = item["text"]
    if type(item) is str:
        return {"role": "assistant", "content": item}
    if type(item) is dict and type(message := item.get("message")) is dict:
        return message
    return item


def _take_vercel_output(attributes: Attributes) -> list[Any]:
    text = attributes.pop("ai.response.text", None) or attributes.pop("ai.response.object", None)
    extras = {
        "reasoning_content": attributes.pop("ai.response.reasoning", None),
        "tool_calls": parsed(attributes.pop("ai.response.toolCalls", None)),
    }
    extras = {key: value for key, value in extras.items() if value}
    return [{"role": "assistant", "content": text, **extras}] if text or extras else []


def _tool(tool: Any) -> Any:
    if type(tool) is dict and "json_schema" in tool:
        return parsed(tool["json_schema"])
    if type(tool) is dict and "parameters" in tool:
        tool["parameters"] = parsed(tool["parameters"])
    return parsed(tool)


def _take_flattened(attributes: Attributes) -> dict[str, Any]:
    """Rebuild lists from attributes such as `gen_ai.prompt.0.tool_calls.1.name`."""
    keys = [key for key in attributes if key.startswith(_FLATTENED_PREFIXES) and len(key) < 200]
    if HIDDEN in attributes.values():
        hidden = {key: attributes.pop(key) for key in keys if attributes[key] == HIDDEN}
        keys = [key for key in keys if key not in hidden]
    layout = (_layout if len(keys) > _MOST_KEYS_TO_CACHE else _usual_layout)(*keys)
    return {name: _filled(branch, attributes.pop) for name, branch in layout.items()}


def _layout(*keys: str) -> dict[str, Any]:
    """The lists and objects that these keys make, with each key in the place of its value."""
    trees: dict[Any, Any] = {}
    for key in keys:
        if path := _path(key):
            node = trees
            for step in path[0]:
                if type(node.get(step)) is not dict:
                    node[step] = {}
                node = node[step]
            node[path[1]] = key
    return {name: _assembled(tree) for name, tree in trees.items()}


# An application's spans come in few layouts.
_usual_layout = lru_cache(maxsize=512)(_layout)


def _assembled(branch: dict[Any, Any]) -> Any:
    """Indices may start anywhere, have gaps and come in any order."""
    children = {step: _assembled(child) if type(child) is dict else child for step, child in branch.items()}
    if type(next(iter(children))) is str:
        return {str(step): child for step, child in children.items()}
    return [children[index] for index in sorted([step for step in children if type(step) is int])]


def _filled(branch: Any, take: Callable[[str], Any]) -> Any:
    if type(branch) is list:
        return [_filled(child, take) for child in branch]
    filled = {}
    for step, child in branch.items():
        filled[step] = take(child) if type(child) is str else _filled(child, take)
    return filled


@lru_cache(maxsize=16_384)
def _path(key: str) -> tuple[tuple[str | int, ...], str] | None:
    """The steps to a flattened attribute's parent, starting with the property, and its own name."""
    found = _FLATTENED_KEY.fullmatch(key)
    if not found or found[1] not in CALL_FLATTENED:
        return None
    *words, leaf = found[3].split(".", _DEEPEST)
    steps = [int(word) if word.isdecimal() else word for word in words if word not in _WRAPPERS]
    return (CALL_FLATTENED[found[1]], int(found[2]), *steps), leaf
