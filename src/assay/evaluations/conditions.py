"""Which targets an evaluation takes. Live scoring, dry runs and backfills all ask one Selector."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from pydantic import Field, ValidationError, ValidationInfo, ValidatorFunctionWrapHandler, field_validator

from assay import hog
from assay.errors import InvalidInput
from assay.evaluations.filters import Filter
from assay.events.event import Event
from assay.model import Editable
from assay.store.clickhouse.events import Decision

AS_STORED = {"stored": True}
"""The validation context for what was saved earlier. It must load even if it would be refused today."""

WAITING = "waiting"
"""Stands in for the grade of a gate that is queued."""


class Condition(Editable):
    """A generation is taken if all filters of any one condition match it, and it falls in the sample."""

    read_only = frozenset({"bytecode", "bytecode_error"})

    id: str = Field("", max_length=100)
    rollout_percentage: float = Field(100, ge=0, le=100)
    """The share of matching targets to score."""
    properties: list[Filter] = Field([], max_length=100)

    @field_validator("properties", mode="wrap")
    @classmethod
    def _filters_can_run(
        cls, given: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> list[Filter]:
        if info.context and info.context.get("stored"):
            try:
                return list(validate(given))
            except ValidationError:  # building a Selector will say what is wrong
                return [Filter.model_construct(**fields) for fields in given]
        filters: list[Filter] = validate(given)
        for filter in filters:
            try:
                if filter.type == "hogql":
                    filter.matcher(UTC)
            except hog.HogError as failure:
                raise ValueError(f"A `hogql` filter runs as a Hog expression here. {failure}") from None
        return filters


class Choice(NamedTuple):
    decision: Decision
    sampling_rate: float = 100
    waits: bool = False
    """Selected for now: a gate has not answered yet."""


_EVERYTHING = Choice(Decision.SELECTED)
_FILTERED_OUT = Choice(Decision.FILTERED_OUT)
_SAMPLED_OUT = Choice(Decision.SAMPLED_OUT)


@dataclass(frozen=True, slots=True)
class _Branch:
    tests: list[Callable[[Event], bool]]
    gates: list[Filter]
    taken: Choice


class Selector:
    def __init__(self, conditions: Sequence[Condition], salt: str, zone: tzinfo) -> None:
        """Raises InvalidInput for stored conditions that no longer compile."""
        self._salt = salt
        # One draw serves all conditions, so a target's chance is the highest rate that matches it.
        self._branches = [
            _Branch(
                [_matcher(filter, zone) for filter in condition.properties if filter.type != "evaluation"],
                [filter for filter in condition.properties if filter.type == "evaluation"],
                Choice(Decision.SELECTED, condition.rollout_percentage),
            )
            for condition in sorted(conditions, key=lambda condition: -condition.rollout_percentage)
        ]
        self.gates = gates_of(conditions)
        self.reads_properties = any(branch.tests for branch in self._branches)

    def choose(self, event: Event, target_id: str, grades: Mapping[str, Mapping[str, str]]) -> Choice:
        """`grades` holds each gate's grade, or WAITING, by evaluation id and then by generation."""
        if not target_id:
            return _FILTERED_OUT
        for branch in self._branches:
            for test in branch.tests:
                if not test(event):
                    break
            else:
                waits = False
                for gate in branch.gates:
                    grade = grades[gate.key].get(event.uuid)
                    waits |= grade == WAITING
                    if grade != WAITING and grade not in gate.values:
                        break
                else:
                    return self._sample(
                        branch.taken._replace(waits=True) if waits else branch.taken, target_id
                    )
        return _FILTERED_OUT if self._branches else _EVERYTHING

    def _sample(self, taken: Choice, target_id: str) -> Choice:
        if taken.sampling_rate == 100:
            return taken
        draw = hashlib.blake2b(f"{self._salt}/{target_id}".encode(), digest_size=6).digest()
        return taken if int.from_bytes(draw) / 2**48 * 100 < taken.sampling_rate else _SAMPLED_OUT


def _matcher(filter: Filter, zone: tzinfo) -> Callable[[Event], bool]:
    try:
        return filter.matcher(zone)
    except (hog.HogError, ValueError, LookupError) as failure:
        detail = f"The filter on {filter.key[:100]!r} in its conditions cannot run: {failure}"
        raise InvalidInput(detail, attr="conditions") from None


def gates_of(conditions: Sequence[Condition]) -> set[str]:
    """The ids of the evaluations that these conditions wait for."""
    return {
        filter.key
        for condition in conditions
        for filter in condition.properties
        if filter.type == "evaluation"
    }
