"""The types of evaluator, each with the settings that its author writes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import StringConstraints, field_validator

from assay.model import Editable, Model

EvaluationType = Literal["hog", "llm_judge", "sentiment"]

Place = Literal["inline", "own_worker", "model_provider"]
"""Where an evaluator runs.

- `inline`: in any worker. It is quick as a rule, so it scores events as they are stored.
- `own_worker`: from the queue, in the one worker that keeps local models loaded.
- `model_provider`: from the queue, in the owner, where it mostly waits for a model's answer.
"""


@dataclass(frozen=True)
class EvaluatorType:
    name: EvaluationType
    config: type[Model]
    """Its `evaluation_config`."""
    evaluator: str
    """Its class, as `module:name`. That is imported only where it runs."""
    place: Place

    @property
    def asks_a_model(self) -> bool:
        """Then it needs a model, a key and the organisation's approval, and costs money."""
        return self.place == "model_provider"


class HogConfig(Editable):
    read_only = frozenset({"bytecode"})

    source: str
    """Hog code that returns the verdict. What it prints becomes the reasoning."""

    @field_validator("source")
    @classmethod
    def _not_blank(cls, source: str) -> str:
        if not source.strip():
            raise ValueError("Write Hog code that returns the verdict, such as `return true`")
        return source


class JudgeConfig(Model):
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]
    """The rubric. The exchange to grade is added after it."""


class SentimentConfig(Model):
    source: Literal["user_messages"] = "user_messages"


EVALUATOR_TYPES: dict[EvaluationType, EvaluatorType] = {
    row.name: row
    for row in (
        EvaluatorType("hog", HogConfig, "assay.evaluators.hog:HogEvaluator", "inline"),
        EvaluatorType("llm_judge", JudgeConfig, "assay.evaluators.judge.evaluator:Judge", "model_provider"),
        EvaluatorType(
            "sentiment", SentimentConfig, "assay.evaluators.sentiment.evaluator:Sentiment", "own_worker"
        ),
    )
}
