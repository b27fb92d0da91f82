"""An evaluation as its author writes it."""

from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, ValidationInfo, field_validator, model_validator

from assay.evaluations.conditions import Condition, gates_of
from assay.evaluations.evaluator_types import (
    EVALUATOR_TYPES,
    EvaluationType,
    EvaluatorConfig,
    EvaluatorType,
)
from assay.evaluations.kinds import DEFAULT_KIND, KINDS, Kind, TargetKind, single_event_kinds
from assay.evaluations.outputs import OUTPUTS, AnyOutput, OutputType
from assay.evaluations.settling import Settling, settling_for
from assay.model import Editable, Model

EvaluationName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400)]


class ModelConfiguration(Editable):
    read_only = frozenset({"provider_key_name"})

    provider: str = Field(min_length=1, max_length=100)
    model: str = Field(min_length=1, max_length=200)
    provider_key_id: str | None = None
    """Pins one key. Otherwise the project's key for this provider is used."""
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    max_input_tokens: int | None = Field(None, ge=300, le=2_000_000)
    """A longer exchange loses its middle. The default is 50,000."""
    max_output_tokens: int | None = Field(None, ge=16, le=200_000)
    """For the judge's thinking and its reply. The default is 4,096."""


def _chosen_type(info: ValidationInfo) -> EvaluatorType | None:
    """None where `evaluation_type` was refused, which is an error of its own."""
    return EVALUATOR_TYPES.get(info.data.get("evaluation_type", ""))


class EvaluatorSpec(Editable):
    """The part of an evaluation that decides verdicts. Changing any of it makes a new version."""

    evaluation_type: EvaluationType
    evaluation_config: EvaluatorConfig = Field({}, validate_default=True)
    """`{source}` for hog, `{prompt}` for llm_judge, nothing for sentiment."""
    output_type: OutputType = Field(None, validate_default=True)
    """Boolean unless given. It cannot change later."""
    output_config: AnyOutput = Field({}, validate_default=True)
    """The settings of the output type, with its passing rule."""
    model_configuration: ModelConfiguration | None = None
    """The judge's model."""
    target: TargetKind = DEFAULT_KIND
    target_config: Settling = Field({}, validate_default=True)
    """When a trace or session counts as complete."""

    @field_validator("output_type", mode="before")
    @classmethod
    def _default_output_type(cls, given: object, info: ValidationInfo) -> object:
        chosen = _chosen_type(info)
        if chosen is None:
            return given or "boolean"
        if given is None:
            return chosen.output_types[0]
        if given not in chosen.output_types:
            choices = " or ".join(f"`{name}`" for name in chosen.output_types)
            raise ValueError(f"A {chosen.name} evaluation has the output type {choices}")
        return given

    @field_validator("evaluation_config", "output_config", "target_config", mode="wrap")
    @classmethod
    def _config_of_its_type(cls, given: Any, _handler: object, info: ValidationInfo) -> Any:
        """The type field beside a config says which model it is, so errors speak of that one alone."""
        fields = given.model_dump() if isinstance(given, Model) else given
        if fields is None:
            fields = {}
        if not isinstance(fields, dict):
            raise ValueError("Give an object")
        fields = {name: value for name, value in fields.items() if value is not None}
        match info.field_name, info.data:
            case "evaluation_config", {"evaluation_type": kind}:
                return EVALUATOR_TYPES[kind].config.model_validate(fields, context=info.context)
            case "output_config", {"output_type": kind}:
                return OUTPUTS[kind].model_validate(fields, context=info.context)
            case "target_config", {"target": kind}:
                return settling_for(kind, fields)
        return None  # the type field has failed already

    @field_validator("model_configuration")
    @classmethod
    def _has_a_model_only_if_it_asks_one(cls, given: object, info: ValidationInfo) -> object:
        chosen = _chosen_type(info)
        if given is not None and chosen and not chosen.asks_a_model:
            askers = " or ".join(row.name for row in EVALUATOR_TYPES.values() if row.asks_a_model)
            raise ValueError(f"Only an evaluation of type {askers} has a model. Set this to null")
        return given

    @field_validator("target")
    @classmethod
    def _type_takes_the_target(cls, target: TargetKind, info: ValidationInfo) -> TargetKind:
        chosen = _chosen_type(info)
        if chosen and KINDS[target].is_group and not chosen.takes_groups:
            raise ValueError(f"A {chosen.name} evaluation takes {single_event_kinds()} only")
        return target

    @property
    def kind(self) -> Kind:
        return KINDS[self.target]

    @property
    def evaluator_type(self) -> EvaluatorType:
        return EVALUATOR_TYPES[self.evaluation_type]

    @property
    def spec(self) -> "EvaluatorSpec":
        """These fields alone, without a subclass's."""
        return EvaluatorSpec.model_construct(
            **{name: getattr(self, name) for name in EvaluatorSpec.model_fields}
        )


READ_ONLY_FIELDS = frozenset(
    {
        *("id", "project_id", "version", "status", "status_reason", "status_reason_detail", "url"),
        *("created_at", "created_by", "updated_at", "user_access_level", "fail_predicate"),
    }
)


class Definition(EvaluatorSpec):
    read_only = READ_ONLY_FIELDS

    name: EvaluationName
    description: str = Field("", max_length=10_000)
    enabled: bool = False
    """Score live traffic from now on."""
    conditions: list[Condition] = Field([], max_length=100)
    """Which generations to take. None means all of them."""
    directory_id: str | None = None
    daily_cost_cap_usd: float | None = Field(None, ge=0)
    """For a judge: the most it may spend in a day, within the project's cap."""
    daily_call_cap: int | None = Field(None, ge=0, le=10**12)
    """For a judge: the most calls in a day, within the project's cap."""
    deleted: bool = False
    """Hides the evaluation and switches it off. Its results stay, and setting this to false restores it."""

    @model_validator(mode="after")
    def _tidy(self) -> Self:
        self.enabled &= not self.deleted
        for position, condition in enumerate(self.conditions, start=1):
            condition.id = condition.id or f"condition-{position}"
        return self

    @property
    def gates(self) -> set[str]:
        return gates_of(self.conditions)

    def written(self) -> dict[str, Any]:
        """The fields that an author writes, as JSON."""
        return self.model_dump(mode="json", include=set(Definition.model_fields))

    def edited(self, changes: dict[str, Any]) -> "Definition":
        """Apply a PATCH. `output_config` is merged one level deep, and other fields are replaced."""
        fields = self.written()
        if changes.get("target", self.target) != self.target:
            fields["target_config"] = {}
        if isinstance(changes.get("output_config"), dict):
            changes = changes | {"output_config": fields["output_config"] | changes["output_config"]}
        changed = fields | changes
        if changed["conditions"] == fields["conditions"]:
            # Not checked again, so that an evaluation whose conditions no longer compile can be switched off.
            changed["conditions"] = [condition.model_copy(deep=True) for condition in self.conditions]
        return Definition.parse(changed)
