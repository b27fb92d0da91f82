"""The input and output of a chat log, as an SDK would have sent them."""

import ast
import json
from contextlib import suppress
from typing import Any

from assay.capture.files.columns import is_turn
from assay.capture.files.rows import BadRow, shown
from assay.events.messages import as_text, message_items, read_message
from assay.events.strict_json import parse_or_keep

_SPEAKERS = {
    **dict.fromkeys(("human", "customer"), "user"),
    "observation": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "bot", "agent", "function_call"), "assistant"),
}
_PROMPT_KEYS = ("messages", "contents", "input", "prompt")
_REPLY_KEYS = ("choices", "candidates", "output")
_TOKEN_KEYS = {
    **dict.fromkeys(("prompt_tokens", "input_tokens", "promptTokenCount"), "$ai_input_tokens"),
    **dict.fromkeys(("completion_tokens", "output_tokens", "candidatesTokenCount"), "$ai_output_tokens"),
}


def exchange_properties(known: dict[str, Any], *, failed: bool) -> dict[str, Any]:
    """`known` holds the row's values by their purpose."""
    properties: dict[str, Any] = {}
    asked = _turns(_prompt(_with_instruction(known), properties), "user")
    answered = _turns(_reply(_structure(known.get("output")), properties), "assistant")
    if not answered:
        asked, answered, later = _split_at_last_reply(asked)
        properties |= {"unanswered_messages": later} if later else {}
    elif asked[-1:] == answered:
        asked = asked[:-1]
    if not asked and not answered:
        raise BadRow("The row has neither an input nor an output.")
    if all(map(_lacks_content, turns := asked + answered)):
        raise BadRow(f"A message has the keys {shown(', '.join(turns[0]))}. Put its text under `content`.")
    if not answered and "output" not in known and not failed:
        raise BadRow("The row has no output, and no message from the assistant. Name its key with --output.")
    if system := known.get("system"):
        asked = [{"role": "system", "content": system}, *asked]
    return properties | {"$ai_input": asked, "$ai_output_choices": answered}


def created_at(known: dict[str, Any]) -> Any:
    """The time in a provider's response."""
    response = _body(_structure(known.get("output")))
    return (response.get("created") or response.get("created_at")) if type(response) is dict else None


def _with_instruction(known: dict[str, Any]) -> Any:
    """Alpaca's rows split the prompt in two."""
    prompt = known["input"]
    instruction = known.get("instruction")
    if not instruction:
        return _structure(prompt)
    if not prompt or type(prompt) is str:
        return f"{instruction}\n\n{prompt}" if prompt else instruction
    return [{"role": "system", "content": instruction}, *_turns(prompt, "user")]


def _structure(value: Any) -> Any:
    """Messages, a request or a response out of its JSON text. A model's own JSON answer stays text."""
    if type(value) is not str or not value.startswith(("[", "{")):
        return value
    parsed = parse_or_keep(_python_as_json(value))
    is_traffic = any(map(is_turn, map(_message, message_items(_body(parsed))[:1])))
    return parsed if is_traffic else value


def _python_as_json(text: str) -> str:
    """pandas and the csv module write a list or a dict as Python spells it."""
    if text.startswith(("[{'", "{'")):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return json.dumps(ast.literal_eval(text))
    return text


def _body(value: Any) -> Any:
    return value["body"] if type(value) is dict and type(value.get("body")) is dict else value


def _prompt(request: Any, properties: dict[str, Any]) -> Any:
    request = _body(request)
    if type(request) is not dict or not (
        "model" in request or "messages" in request or "contents" in request
    ):
        return request
    if (key := next((key for key in _PROMPT_KEYS if key in request), None)) is None:
        return request
    rest = dict(request)
    prompt = rest.pop(key)
    system = rest.pop("system", None) or rest.pop("instructions", None)
    properties |= {f"$ai_{name}": rest.pop(name) for name in ("model", "tools") if rest.get(name)}
    properties |= {"$ai_model_parameters": rest} if rest else {}
    return [{"role": "system", "content": system}, *_turns(prompt, "user")] if system else prompt


def _reply(response: Any, properties: dict[str, Any]) -> Any:
    response = _body(response)
    if type(response) is not dict:
        return response
    if type(usage := response.get("usage") or response.get("usageMetadata")) is dict:
        properties |= {name: usage[key] for key, name in _TOKEN_KEYS.items() if key in usage}
    if response.keys() == {"error"}:
        properties |= {"$ai_is_error": True, "$ai_error": response["error"]}
        return None
    items = next((response[key] for key in _REPLY_KEYS if type(response.get(key)) is list), None)
    if items is None and not is_turn(_message(response)):
        return response
    properties |= {"$ai_model": response["model"]} if response.get("model") else {}
    if items is None and response.get("type") == "message":
        return {"role": response.get("role"), "content": response.get("content")}
    return _message(response) if items is None else items


def _turns(value: Any, role: str) -> list[Any]:
    if value is None or value == "":
        return []
    if type(value) is list:
        return [_turn(_message(item)) for item in value]
    content = as_text(value) if isinstance(value, int | float) else value
    return [_turn(value)] if is_turn(value) else [{"role": role, "content": content}]


def _message(choice: Any) -> Any:
    return choice["message"] if type(choice) is dict and is_turn(choice.get("message")) else choice


def _turn(item: Any) -> Any:
    if not is_turn(item):
        return item
    if "role" not in item:
        item = {"role": str(item["from"]).lower(), "content": item["value"]}
    role = _SPEAKERS.get(str(item["role"]).lower())
    return item | {"role": role} if role else item


def _lacks_content(turn: Any) -> bool:
    return is_turn(turn) and "content" not in turn and not read_message(turn, "user").parts


def _split_at_last_reply(turns: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    for index in range(len(turns) - 1, -1, -1):
        if read_message(turns[index], "user").role == "assistant":
            return turns[:index], [turns[index]], turns[index + 1 :]
    return turns, [], []
