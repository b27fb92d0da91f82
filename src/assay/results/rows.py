"""Encodes outcomes as rows of the `results` table."""

from functools import lru_cache
from typing import Any, NamedTuple, get_args

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import TargetKind
from assay.evaluations.outputs import GradedOutput, NumericOutput
from assay.evaluators.outcome import Outcome, State
from assay.evaluators.protocol import Trigger
from assay.evaluators.target import Target
from assay.store.clickhouse.events import Decision
from assay.store.clickhouse.row_binary import (
    NULL,
    NULLABLE_BOOL,
    blob,
    float64,
    int64,
    nullable_float,
    string,
    strings,
    uint32,
)

TARGET_TYPES: dict[TargetKind, str] = {
    "generation": "generation_uuid",
    "trace": "trace_id",
    "session": "session_id",
}
_STATES = {state: bytes([code]) for code, state in enumerate(get_args(State))}
_COPIED_PROPERTIES = ("$session_id", "$ai_prompt_name", "$ai_prompt_version")


class Provenance(NamedTuple):
    trigger: Trigger
    created_at: int
    sampling_rate: float = 100
    live_decision: Decision = Decision.SELECTED
    counted: bool = True
    backfill_id: str = ""
    first_scored_at: int | None = None
    """Where this is not the target's first result."""


class TargetCells(msgspec.Struct, gc=False):
    """The part of a row that all evaluations of one target share."""

    encoded: bytes
    properties: dict[str, Any] | None

    @classmethod
    def of(cls, target: Target, timestamp: int | None = None) -> "TargetCells":
        event, properties = target.event, None
        if not event.properties.keys().isdisjoint(_COPIED_PROPERTIES):
            properties = {key: event.properties[key] for key in _COPIED_PROPERTIES if key in event.properties}
        if target.kind != "generation":
            extent = {
                "$ai_evaluation_event_count": len(target.events),
                "$ai_evaluation_partial": target.partial,
            }
            properties = (properties or {}) | extent
        cells = (
            int64(event.timestamp if timestamp is None else timestamp),
            string(target.id),
            string("" if target.kind == "session" else event.text("$ai_trace_id")),
            string(event.text("$ai_session_id")),
            string(event.distinct_id),
        )
        return cls(b"".join(cells), properties)


class ResultEncoder:
    def __init__(self, evaluation: Evaluation) -> None:
        output = evaluation.output_config
        self._evaluation_cells = b"".join(
            (
                uint32(evaluation.project_id),
                string(evaluation.id),
                string(evaluation.name),
                uint32(evaluation.version),
                string(evaluation.evaluation_type),
                string(evaluation.output_type),
                string(TARGET_TYPES[evaluation.target]),
            )
        )
        self._states_applicability = output.takes_na or evaluation.output_type == "categorical"
        self._properties: dict[str, Any] = {}
        if isinstance(output, GradedOutput):
            self._properties["$ai_evaluation_allows_na"] = output.allows_na
        self._verdict_properties = self._properties.copy()
        if isinstance(output, NumericOutput):
            bounds = {"min": output.min, "max": output.max}
            self._verdict_properties |= {
                f"$ai_evaluation_numeric_result_{name}": bound
                for name, bound in bounds.items()
                if bound is not None
            }
        self._usual_properties = blob(msgspec.json.encode(self._verdict_properties))
        self._booleans = {value: self._verdict_cells(Outcome("scored", value)) for value in (False, True)}

    def row(self, target: TargetCells, outcome: Outcome, provenance: Provenance) -> bytes:
        verdict, properties = outcome.verdict, self._usual_properties
        if verdict is None or target.properties or outcome.properties:
            own = self._properties if verdict is None else self._verdict_properties
            properties = blob(
                msgspec.json.encode({**own, **(target.properties or {}), **(outcome.properties or {})})
            )
        return b"".join(
            (
                self._evaluation_cells,
                target.encoded,
                self._booleans[verdict] if type(verdict) is bool else self._verdict_cells(outcome),
                string(outcome.reasoning) if outcome.reasoning else b"\0",
                NULL if outcome.cost_usd is None else nullable_float(outcome.cost_usd),
                properties,
                _provenance_cells(provenance),
            )
        )

    def _verdict_cells(self, outcome: Outcome) -> bytes:
        verdict = outcome.verdict
        stated = outcome.state == "scored" and self._states_applicability
        return b"".join(
            (
                _STATES[outcome.state],
                NULLABLE_BOOL[verdict if isinstance(verdict, bool) else None],
                nullable_float(verdict if isinstance(verdict, float) else outcome.confidence),
                strings(verdict if isinstance(verdict, list) else ()),
                string(verdict if isinstance(verdict, str) else ""),
                NULLABLE_BOOL[verdict is not None if stated else None],
                string(outcome.skip_reason),
            )
        )


@lru_cache(maxsize=64)
def _provenance_cells(provenance: Provenance) -> bytes:
    return b"".join(
        (
            string(provenance.trigger),
            string(provenance.backfill_id),
            float64(provenance.sampling_rate),
            bytes([provenance.live_decision, provenance.counted]),
            int64(provenance.created_at),
            int64(provenance.first_scored_at or provenance.created_at),
        )
    )
