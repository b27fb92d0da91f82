"""YAML and JSON, read so that nothing turns into another value unnoticed.

Without quotes, only `true`, `false`, `null` and numbers as JSON writes them are anything but text. So `no`,
`12:30`, `007` and `2027-01-02` stay as they were typed.
"""

import json
import re
from collections import Counter
from typing import Any

import yaml

from assay.errors import InvalidInput

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?|(\.[0-9]+))([eE][-+]?[0-9]+)?\Z")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_TEXT_FIELDS = {"name", "previous_name", "description", "directory", "prompt", "model", "provider_key"}
_TEXT_FIELDS |= {"id", "key", "label", "categories"}
_CUT_BY_COMMENT = re.compile(r"[ \t]+#[^\s#]")
_MOST_VALUES = 1_000_000
_LONGEST_NUMBER = 100


def read_json(content: bytes) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InvalidInput(f"`{key}` is given twice in one object. Keep one.")
        return fields

    try:
        return json.loads(content, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as failure:
        raise InvalidInput(f"This is not valid JSON: {failure}.") from None


def read_yaml(content: bytes) -> list[Any]:
    """Each document of the file."""
    try:
        return [_Reader().value(node, "") for node in yaml.compose_all(content, yaml.BaseLoader)]
    except yaml.MarkedYAMLError as failure:
        raise _refusal(failure.problem_mark, _explained(failure)) from None
    except yaml.YAMLError as failure:
        raise InvalidInput(f"{str(failure).splitlines()[0]}. Save the file as plain text in UTF-8.") from None
    except RecursionError:
        raise InvalidInput("It is nested too deeply, or an alias refers to itself.") from None


def _explained(failure: Any) -> str:
    if "'\\t'" in failure.problem:
        return "Indent with spaces, not tabs."
    if ":\xa0" in failure.problem_mark.buffer[: failure.problem_mark.pointer]:
        return "A no-break space follows a colon, here or above. Type a plain space."
    return f"{failure.problem}. Text that holds `: ` or starts with punctuation needs quotes."


class _Reader:
    def __init__(self) -> None:
        self._values = 0

    def value(self, node: yaml.Node, field: str) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise InvalidInput(f"With its aliases, the file holds over {_MOST_VALUES:,} values.")
        if _text_at(node.start_mark).startswith("!"):
            raise _refusal(node.start_mark, "`!` starts a YAML tag, and none is read. Put text in quotes.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, field) for item in node.value]
        assert isinstance(node, yaml.ScalarNode)
        return node.value if node.style else _unquoted(node, field)

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal(key.start_mark, "A key must be text. Text that starts with `{` needs quotes.")
            if key.value in fields:
                raise _refusal(key.start_mark, f"`{key.value}` is given twice. Keep one.")
            fields[key.value] = self.value(value, key.value)
        merged = fields.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise _refusal(node.start_mark, "`<<` takes the alias of a mapping.")
            fields = base | fields
        return fields


def _unquoted(node: yaml.ScalarNode, field: str) -> Any:
    text: str = node.value
    if _CUT_BY_COMMENT.match(_text_at(node.end_mark)):
        advice = "Put the text in quotes or, for a comment, a space after the `#`."
        raise _refusal(node.end_mark, f"`#` would cut off the rest of this line. {advice}")
    if text in ("", "~", "null"):
        return None
    if field in _TEXT_FIELDS:
        return text
    if not (found := _NUMBER.match(text)) or len(text) > _LONGEST_NUMBER:
        return _WORDS.get(text.lower(), text)
    number = float(text) if any(found.groups()) else int(text)
    # A filter takes either type, and version 1.10 is not 1.1.
    if field == "value" and repr(number) != text:
        raise _refusal(node.start_mark, f'{text} could be text or a number. Write "{text}" or {number!r}.')
    return number


def _text_at(mark: Any) -> str:
    return str(mark.buffer[mark.pointer : mark.pointer + 100])


def _refusal(mark: Any, message: str) -> InvalidInput:
    return InvalidInput(f"line {mark.line + 1}: {message}")


class _Writer(yaml.SafeDumper):
    """Quotes what `read_yaml`, or any other reader, would not take for text."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.ScalarNode:
        style = None
        if text.lower() in _WORDS or _NUMBER.match(text):
            style = "'"  # without quotes it would not be read back as text
        elif "\n" in text:
            style = "|"
        # YAML takes these for line breaks, and keeps them only as escapes.
        style = '"' if re.search("[\x85\u2028\u2029]", text) else style
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def number(self, number: float) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:float", repr(number))


_Writer.add_representer(str, _Writer.text)
_Writer.add_representer(float, _Writer.number)
_Writer.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("-0123456789"))


def write_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=10_000)
