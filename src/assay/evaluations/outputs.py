"""The output types: which verdicts each takes, and its passing rule in Python and in SQL."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StrictBool, StringConstraints, field_validator, model_validator

from assay.model import Model
from assay.store.clickhouse.driver import literal

OutputType = Literal["boolean", "numeric", "categorical", "sentiment"]
Verdict = bool | float | list[str] | str
"""A raw result: a boolean, a score, category keys, or a sentiment label."""
Grade = Literal["pass", "fail", "na", "skipped"]

Number = Annotated[float, Field(strict=True)]
CategoryKey = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=128, pattern=r"^[a-z0-9]+(?:[_-][a-z0-9]+)*$")
]
SENTIMENT_LABELS = ("positive", "neutral", "negative")
HAS_VERDICT = "state = 'scored' AND ifNull(applicable, true)"
"""SQL for a stored result that is neither skipped nor N/A."""


def _absent(value: object) -> bool:
    return value is None


class BadVerdict(Exception):
    """What an evaluator answered does not fit the output type."""

    def __init__(self, detail: str, reason: str = "invalid_result") -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class Spelling:
    """How a query refers to a stored verdict."""

    result: str
    score: str
    categories: str


COLUMNS = Spelling("result", "score", "categories")
HOGQL = Spelling(
    "properties.$ai_evaluation_result",
    "toFloat(properties.$ai_evaluation_numeric_result)",
    "JSONExtract(ifNull(properties.$ai_evaluation_categorical_result, '[]'), 'Array(String)')",
)


class Output(Model):
    @abstractmethod
    def check(self, value: object) -> Verdict:
        """The verdict to store for an evaluator's answer, or BadVerdict. Nothing is coerced or guessed."""

    def fails(self, verdict: Verdict) -> bool | None:
        """None where there is no passing rule."""
        return None

    def fails_sql(self, spelling: Spelling = COLUMNS) -> str | None:
        """The same as `fails`, for rows that hold a verdict."""
        return None

    def grade(self, verdict: Verdict | None) -> Grade | None:
        if verdict is None:
            return "na"
        failed = self.fails(verdict)
        return None if failed is None else "fail" if failed else "pass"

    def has_grade_sql(self, grade: Grade) -> str:
        """The SQL condition for the stored results that have this grade. No row has two."""
        if grade == "skipped":
            return "state = 'skipped'"
        if grade == "na":
            return "state = 'scored' AND NOT ifNull(applicable, true)"
        fails = self.fails_sql()
        if fails is None:
            return "false"
        failed = f"ifNull({fails}, 0)"
        return f"{HAS_VERDICT} AND {failed}" if grade == "fail" else f"{HAS_VERDICT} AND NOT {failed}"

    def grade_sql(self) -> str:
        """A stored row's grade, or '' for none. To count or filter, `has_grade_sql` is quicker."""
        cases = (f"{self.has_grade_sql(grade)}, '{grade}'" for grade in get_args(Grade))
        return f"multiIf({', '.join(cases)}, '')"

    @property
    def has_rule(self) -> bool:
        return self.fails_sql() is not None

    @property
    def takes_na(self) -> bool:
        return False


class GradedOutput(Output):
    allows_na: StrictBool = False
    """The evaluator may answer null, for "does not apply"."""

    @property
    def takes_na(self) -> bool:
        return self.allows_na


class BooleanOutput(GradedOutput):
    true_is_failure: StrictBool = False
    """For detectors, where true means that a problem was found."""

    def check(self, value: object) -> bool:
        if type(value) is not bool:
            raise BadVerdict(f"Expected true or false, but got {_show(value)}.")
        return value

    def fails(self, verdict: Verdict) -> bool:
        return verdict == self.true_is_failure

    def fails_sql(self, spelling: Spelling = COLUMNS) -> str:
        return f"{spelling.result} = '{str(self.true_is_failure).lower()}'"


class Threshold(Model):
    operator: Literal["gte", "lte"]
    """A score passes at or above (gte), or at or below (lte), the threshold."""
    threshold: Number


class NumericOutput(GradedOutput):
    min: Number | None = Field(None, exclude_if=_absent)
    max: Number | None = Field(None, exclude_if=_absent)
    step: Number | None = Field(None, gt=0, exclude_if=_absent)
    """A hint to a judge. Scores are not rounded to it."""
    passing_rule: Threshold | None = Field(None, exclude_if=_absent)

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="after")
    def _bounds_make_sense(self) -> Self:
        low, high = self.bounds
        if low > high:
            raise ValueError("`min` is above `max`")
        if self.passing_rule and not low <= self.passing_rule.threshold <= high:
            raise ValueError("The passing rule's threshold must lie between `min` and `max`")
        return self

    def check(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not -1e308 < value < 1e308:
            raise BadVerdict(f"Expected a finite number, but got {_show(value)}.")
        low, high = self.bounds
        if low <= value <= high:
            return float(value)
        # One step outside is rounding error, as in 0.1 + 0.2 against a maximum of 0.3.
        bound = low if value < low else high
        if math.nextafter(value, bound) == bound:
            return bound
        raise BadVerdict(f"The score {value} is outside {low:g} to {high:g}.", "score_out_of_bounds")

    def fails(self, verdict: Verdict) -> bool | None:
        if not (rule := self.passing_rule) or not isinstance(verdict, int | float):
            return None
        return verdict < rule.threshold if rule.operator == "gte" else verdict > rule.threshold

    def fails_sql(self, spelling: Spelling = COLUMNS) -> str | None:
        if not (rule := self.passing_rule):
            return None
        return f"{spelling.score} {'<' if rule.operator == 'gte' else '>'} {literal(rule.threshold)}"


class Option(Model):
    key: CategoryKey
    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]


class PassingCategories(Model):
    categories: list[CategoryKey]
    """A result passes when it is not empty and has only these keys. An empty list passes only `[]`."""

    @field_validator("categories")
    @classmethod
    def _distinct_and_sorted(cls, keys: list[str]) -> list[str]:
        if len(set(keys)) < len(keys):
            raise ValueError("A key is listed twice")
        return sorted(keys)


class CategoricalOutput(GradedOutput):
    options: list[Option] = Field(min_length=1, max_length=100)
    selection_mode: Literal["single", "multiple"] = "single"
    passing_rule: PassingCategories | None = Field(None, exclude_if=_absent)

    @property
    def keys(self) -> list[str]:
        return [option.key for option in self.options]

    @model_validator(mode="after")
    def _rule_fits_options(self) -> Self:
        if len(set(self.keys)) < len(self.options):
            raise ValueError("Two options have the same key")
        if self.passing_rule is None:
            return self
        if unknown := sorted(set(self.passing_rule.categories) - set(self.keys)):
            raise ValueError(f"The passing rule names {', '.join(unknown)}, which is not among the options")
        if not self.passing_rule.categories and self.selection_mode == "single":
            raise ValueError("An empty passing rule needs `selection_mode: multiple`")
        return self

    def check(self, value: object) -> list[str]:
        single, known = self.selection_mode == "single", self.keys
        keys = [value] if single and isinstance(value, str) else value
        if not isinstance(keys, list | tuple):
            raise BadVerdict(f"Expected {'a key' if single else 'a list of keys'}, but got {_show(value)}.")
        for key in keys:
            if key not in known:
                raise BadVerdict(f"{_show(key)} is not a category. The keys are: {', '.join(known)}.")
        if len(set(keys)) < len(keys):
            raise BadVerdict("A category is given twice.")
        if single and len(keys) != 1:
            raise BadVerdict(f"Expected exactly one category, but got {len(keys)}.")
        return list(keys)

    def fails(self, verdict: Verdict) -> bool | None:
        if not self.passing_rule or not isinstance(verdict, list):
            return None
        passing = self.passing_rule.categories
        return not (verdict and set(verdict) <= set(passing)) if passing else bool(verdict)

    def fails_sql(self, spelling: Spelling = COLUMNS) -> str | None:
        if not self.passing_rule:
            return None
        passing, picked = self.passing_rule.categories, spelling.categories
        if not passing:
            return f"notEmpty({picked})"
        return f"NOT (notEmpty({picked}) AND hasAll({literal(passing)}, {picked}))"


class SentimentOutput(Output):
    def check(self, value: object) -> str:
        if not isinstance(value, str) or value not in SENTIMENT_LABELS:
            raise BadVerdict(f"{_show(value)} is not a sentiment label.")
        return value


AnyOutput = BooleanOutput | NumericOutput | CategoricalOutput | SentimentOutput

OUTPUTS: dict[OutputType, type[Output]] = {
    "boolean": BooleanOutput,
    "numeric": NumericOutput,
    "categorical": CategoricalOutput,
    "sentiment": SentimentOutput,
}


def _show(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        return "an object" if isinstance(value, dict) else "an array"
    return str(value).lower() if isinstance(value, bool) else f"{value!r:.80}"
