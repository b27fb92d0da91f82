"""Encodes outcomes as rows of the `results` table."""

from functools import lru_cache
from typing import Any, NamedTuple, get_args

import msgspec

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import KINDS
from assay.evaluations.outputs import GradedOutput, NumericOutput
from assay.evaluators.outcome import RESULT_STATES, Outcome, State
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

_STATES = {state: bytes([code]) for code, state in enumerate(get_args(State))}
_COPIED_PROPERTIES = ("$session_id", "$ai_prompt_name", "$ai_prompt_version")


class CurrentResult(NamedTuple):
    """A target's current row."""

    target_id: str
    timestamp: int
    state: State
    grade: str
    trigger: Trigger
    counted: bool
    sampling_rate: float
    backfill_id: str
    created_at: int
    first_scored_at: int

    @property
    def is_result(self) -> bool:
        return self.state in RESULT_STATES


class Provenance(NamedTuple):
    """Why a target is scored, which its row records."""

    trigger: Trigger
    sampling_rate: float = 100
    live_decision: Decision = Decision.SELECTED
    counted: bool = True
    backfill_id: str = ""
    first_scored_at: int | None = None
    """Where it is not the time of this result."""
    replaces: CurrentResult | None = None

    def cells(self, created_at: int) -> bytes:
        first_scored_at = self.first_scored_at or created_at
        if old := self.replaces:
            # The newer row wins, and this one is newer, whatever the clock said at the time of the old one.
            created_at = max(created_at, old.created_at + 1)
            if old.counted:
                first_scored_at = old.first_scored_at
        return b"".join(
            (
                string(self.trigger),
                string(self.backfill_id),
                float64(self.sampling_rate),
                bytes([self.live_decision, self.counted]),
                int64(created_at),
                int64(first_scored_at),
            )
        )

    def superseded_by(self, outcome: Outcome) -> CurrentResult | None:
        """The result that goes into the history. A row that only closes queued work is none."""
        is_a_new_result = outcome.state in RESULT_STATES
        return self.replaces if is_a_new_result and self.replaces and self.replaces.is_result else None


_provenance_cells = lru_cache(maxsize=64)(Provenance.cells)


class TargetCells(msgspec.Struct, gc=False):
    """The part of a row that all evaluations of one target share."""

    encoded: bytes
    properties: dict[str, Any] | None

    @classmethod
    def of(cls, target: Target, timestamp: int | None = None) -> "TargetCells":
        event, kind = target.event, KINDS[target.kind]
        properties = None
        if not event.properties.keys().isdisjoint(_COPIED_PROPERTIES):
            properties = {key: event.properties[key] for key in _COPIED_PROPERTIES if key in event.properties}
        if kind.is_group:
            extent = {
                "$ai_evaluation_event_count": len(target.events),
                "$ai_evaluation_partial": target.partial,
            }
            properties = (properties or {}) | extent
        cells = (
            int64(event.timestamp if timestamp is None else timestamp),
            string(target.id),
            string("" if kind.spans_traces else event.text("$ai_trace_id")),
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
                string(evaluation.kind.wire_name),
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

    def encode(self, target: Target, outcome: Outcome, provenance: Provenance, created_at: int) -> bytes:
        # A group's row keeps its time, or it would not replace the old one.
        cells = TargetCells.of(target, provenance.replaces.timestamp if provenance.replaces else None)
        return self.row(cells, outcome, _provenance_cells(provenance, created_at))

    def row(self, target: TargetCells, outcome: Outcome, provenance_cells: bytes) -> bytes:
        """From cells that many rows share."""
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
                provenance_cells,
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
