"""A property filter, as a test of one event and as HogQL."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from assay import hog
from assay.evaluations.operators import OPERATORS
from assay.events.event import Event
from assay.model import Editable
from assay.store.clickhouse.driver import literal
from assay.times import from_micros

_METADATA: dict[str, Callable[[Event], object]] = {
    "event": lambda event: event.event,
    "uuid": lambda event: event.uuid,
    "distinct_id": lambda event: event.distinct_id,
    "timestamp": lambda event: from_micros(event.timestamp).isoformat(timespec="microseconds"),
}
_METADATA_HOGQL = {"timestamp": "formatDateTime(timestamp, '%Y-%m-%dT%H:%i:%S.%f+00:00', 'UTC')"}
_GATE_GRADES = ("pass", "fail", "na")
_EXPRESSION_SECONDS = 0.05


class Filter(Editable):
    read_only = frozenset({"label"})

    type: Literal["event", "event_metadata", "hogql", "evaluation"] = "event"
    """`event` tests a property, and `event_metadata` one of event, uuid, distinct_id and timestamp.
    `hogql` takes an expression as its key. `evaluation` takes another evaluation's id as its key, and
    waits for its outcome to be the value: pass, fail or na."""
    key: str = Field(min_length=1, max_length=10_000)
    operator: str = Field("exact", json_schema_extra={"enum": list(OPERATORS)})
    value: JsonValue = None
    """One value, or a list of which any may match."""

    @field_validator("type", mode="before")
    @classmethod
    def _no_person_filters(cls, type: object) -> object:
        if type in ("person", "cohort", "group"):
            raise ValueError(
                f"Assay has no person store, so a `{type}` filter cannot match. Send the value as an event"
                " property and filter on that"
            )
        return type

    @field_validator("operator", mode="before")
    @classmethod
    def _known_operator(cls, name: object) -> object:
        if name is not None and name not in list(OPERATORS):
            raise ValueError(f"Unknown operator. Use one of: {', '.join(OPERATORS)}")
        return name or "exact"

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.type == "evaluation":
            are_grades = self.values and all(value in _GATE_GRADES for value in self.values)
            if self.operator not in ("exact", "in") or not are_grades:
                raise ValueError("An `evaluation` filter takes `exact`, and pass, fail or na as its value")
        elif self.type == "event_metadata" and self.key not in _METADATA:
            raise ValueError(f"An `event_metadata` filter takes one of these keys: {', '.join(_METADATA)}")
        elif self.type != "hogql":
            self._operands(UTC)
        return self

    @property
    def values(self) -> list[JsonValue]:
        return self.value if isinstance(self.value, list) else [self.value]

    def matcher(self, zone: tzinfo) -> Callable[[Event], bool]:
        """Raises HogError if a `hogql` filter is no Hog expression."""
        if self.type == "hogql":
            return _expression_matcher(self.key)
        operator, operands, key = OPERATORS[self.operator], self._operands(zone), self.key
        read = _METADATA[key] if self.type == "event_metadata" else lambda event: event.properties.get(key)

        def matches(event: Event) -> bool:
            if (value := read(event)) is not None:
                for operand in operands:
                    if operator.matches(value, operand):
                        return not operator.negated
            return operator.negated

        return matches if operands else lambda _: True

    def hogql(self, zone: tzinfo) -> str:
        if self.type == "hogql":
            return self.key
        operator = OPERATORS[self.operator]
        field = f"properties[{literal(self.key)}]"
        if self.type == "event_metadata":
            field = _METADATA_HOGQL.get(self.key, self.key)
        if not (tests := " OR ".join(operator.hogql(field, operand) for operand in self._operands(zone))):
            return "true"
        return f"NOT ({tests})" if operator.negated else f"({tests})"

    def _operands(self, zone: tzinfo) -> list[Any]:
        operator = OPERATORS[self.operator]
        values = self.values if operator.takes_list else [self.value]
        return operator.merged([operator.operand(value, zone) for value in values])


def _expression_matcher(source: str) -> Callable[[Event], bool]:
    program = hog.compile_expression(source, globals=["properties", *_METADATA])
    used = [(name, read) for name, read in _METADATA.items() if name in program.globals_used]

    def matches(event: Event) -> bool:
        scope = {"properties": event.properties} | {name: read(event) for name, read in used}
        try:
            run = program.run(scope, now=event.timestamp, seed=event.uuid, time_limit=_EXPRESSION_SECONDS)
        except hog.HogError:
            return False
        return bool(run.result)

    return matches
