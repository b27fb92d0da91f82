"""For each output type: how a judge is asked for its verdict, and how the reply is read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from assay.evaluations.outputs import BadVerdict, CategoricalOutput, NumericOutput, Output, Verdict
from assay.llm.failures import Unanswerable

_MAX_REASONING = 10_000
_NOT_APPLICABLE = ("null", "n/a", "not applicable", "not_applicable")


@dataclass(frozen=True)
class VerdictFormat:
    output: Output
    field: str
    meaning: str
    value_schema: dict[str, Any]
    normalize: Callable[[object], object]
    """Mends the spelling of a value, such as "false" for false, and never its meaning."""

    @property
    def schema(self) -> dict[str, Any]:
        value = self.value_schema
        if self.output.takes_na:
            value = {"anyOf": [value, {"type": "null"}]}
        # The reasoning comes first, so that the verdict can follow from it.
        fields = {"reasoning": {"type": "string"}, self.field: value}
        return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}

    @property
    def instructions(self) -> str:
        lines = [
            "Reply with one JSON object, with these fields in this order:",
            '- "reasoning": one to three sentences that name the evidence.',
            f'- "{self.field}": {self.meaning}',
        ]
        if self.output.takes_na:
            lines.append(f'Where the criteria do not apply (N/A), set "{self.field}" to null.')
        return "\n".join(lines)

    def read(self, objects: list[dict[str, Any]]) -> tuple[Verdict | None, str]:
        """The verdict and the reasoning. Raises ValueError or Unanswerable."""
        answers = [each for each in objects if self.field in each]
        if not answers:
            raise ValueError(f"The reply has no `{self.field}`.")
        verdicts = [self._verdict(each[self.field]) for each in answers]
        if any(each != verdicts[0] for each in verdicts):
            raise ValueError("The reply holds several verdicts that differ.")
        reasoning = str(answers[-1].get("reasoning") or "")[:_MAX_REASONING]
        return verdicts[0], reasoning.encode(errors="replace").decode()  # JSON can spell half an emoji

    def _verdict(self, given: object) -> Verdict | None:
        try:
            return self.output.check(self.normalize(given))
        except BadVerdict as bad:
            if self.output.takes_na and (given is None or _word(given) in _NOT_APPLICABLE):
                return None
            raise Unanswerable(bad.reason, f"The judge's answer does not fit. {bad}") from None


def format_of(output: Output) -> VerdictFormat:
    if isinstance(output, NumericOutput):
        return _numeric(output)
    if isinstance(output, CategoricalOutput):
        return _categorical(output)
    return VerdictFormat(
        output, "verdict", "true or false, as the criteria say.", {"type": "boolean"}, _boolean
    )


def _numeric(output: NumericOutput) -> VerdictFormat:
    whole = output.step is not None and all(float(n or 0).is_integer() for n in (output.step, output.min))
    schema: dict[str, Any] = {"type": "integer" if whole else "number"}
    meaning = "a number"
    for key, words, bound in (("minimum", "at least", output.min), ("maximum", "at most", output.max)):
        if bound is not None:
            schema[key] = int(bound) if float(bound).is_integer() else bound
            meaning += f", {words} {schema[key]}"
    meaning += f", in steps of {output.step:g}." if output.step else "."
    return VerdictFormat(output, "score", meaning, schema, _number)


def _categorical(output: CategoricalOutput) -> VerdictFormat:
    single = output.selection_mode == "single"
    amount = "exactly one of these keys" if single else "each of these keys that applies, which may be none"
    options = "".join(f"\n  - {option.key}: {option.label}" for option in output.options)
    schema = {
        "type": "array",
        "items": {"type": "string", "enum": output.keys},
        "minItems": int(single),
        "maxItems": 1 if single else len(output.keys),
    }
    return VerdictFormat(output, "categories", f"a list with {amount}.{options}", schema, _keys)


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _boolean(value: object) -> object:
    return word == "true" if (word := _word(value)) in ("true", "false") else value


def _number(value: object) -> object:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _keys(value: object) -> object:
    keys = [value] if isinstance(value, str) else value
    if isinstance(keys, list) and all(isinstance(key, str) for key in keys):
        return list(dict.fromkeys(map(_word, keys)))
    return value
