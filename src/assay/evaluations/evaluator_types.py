"""The types of evaluator, each with the settings that its author writes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import StringConstraints, field_validator

from assay.evaluations.outputs import OutputType
from assay.model import Editable, Model

Place = Literal["inline", "own_worker", "model_provider"]
"""Where an evaluator runs.

- `inline`: in any worker. It is quick as a rule, so it scores events as they are stored.
- `own_worker`: from the queue, in the one worker that keeps local models loaded.
- `model_provider`: from the queue, in the owner, where it mostly waits for a model's answer.
"""


@dataclass(frozen=True)
class EvaluatorType:
    name: str
    config: type[Model]
    """Its `evaluation_config`."""
    evaluator: str
    """Its class, as `module:name`. That is imported only where it runs."""
    place: Place
    label: str
    """Its name on pages."""
    about: str
    """What it is good for, for someone who chooses a type."""
    invitation: str = ""
    """The heading above `about`, where the label alone is too little."""
    icon: str = "code"
    text_field: str | None = None
    """The field of its config that holds code or prose, which is compared line by line."""
    first_text: str = ""
    """What the editor starts that field with."""
    output_types: tuple[OutputType, ...] = ("boolean", "numeric", "categorical")
    """Those that its answers can have. The first is the default."""
    takes_groups: bool = True
    """Whether it can grade a trace or session as well as a single event."""

    @property
    def asks_a_model(self) -> bool:
        """Then it needs a model, a key and the organisation's approval, and costs money."""
        return self.place == "model_provider"

    @cached_property
    def settings(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each field of its config that leaves the author a choice."""
        fields = self.config.model_json_schema()["properties"]
        return {name: schema for name, schema in fields.items() if "const" not in schema}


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


_FIRST_SOURCE = """\
// Return true to pass. What you print becomes the reasoning.
if (empty(trim(reply_text))) {
    print('The reply is empty')
    return false
}
return true"""

EVALUATOR_TYPES: dict[str, EvaluatorType] = {
    row.name: row
    for row in (
        EvaluatorType(
            "hog",
            HogConfig,
            "assay.evaluators.hog:HogEvaluator",
            "inline",
            label="Hog",
            invitation="Write Hog code",
            about="For whatever code can state: format, length, forbidden words. It costs nothing.",
            text_field="source",
            first_text=_FIRST_SOURCE,
        ),
        EvaluatorType(
            "llm_judge",
            JudgeConfig,
            "assay.evaluators.judge.evaluator:Judge",
            "model_provider",
            label="LLM judge",
            invitation="Write a judge's prompt",
            about=(
                "For what takes judgement: relevance, tone, made-up facts. It calls a model of your choice."
            ),
            icon="spark",
            text_field="prompt",
        ),
        EvaluatorType(
            "sentiment",
            SentimentConfig,
            "assay.evaluators.sentiment.evaluator:Sentiment",
            "own_worker",
            label="Sentiment",
            invitation="Measure sentiment",
            about=(
                "Whether a user's last message sounds positive, neutral or negative."
                " A small model runs on this server, with no key."
            ),
            icon="face",
            output_types=("sentiment",),
            takes_groups=False,
        ),
    )
}

# Requests and schemas take exactly the table's names and configs. A type checker cannot read a table.
if TYPE_CHECKING:
    EvaluationType = str
    EvaluatorConfig = Model
else:
    EvaluationType = Literal[*EVALUATOR_TYPES]
    EvaluatorConfig = Union[*(row.config for row in EVALUATOR_TYPES.values())]
