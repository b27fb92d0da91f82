"""What workers do with stored targets. Each function stops after a short turn, and says how far it came."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from assay.evaluations.conditions import Choice
from assay.evaluations.kinds import TargetKind
from assay.evaluators.hog_globals import SINGLE_KINDS
from assay.evaluators.outcome import Outcome, run_local
from assay.evaluators.protocol import LIMIT_HIT, Blocked
from assay.evaluators.target import Target
from assay.events.event import RawEvent
from assay.results.rows import Provenance
from assay.scoring.blueprint import Blueprint, SelectorBlueprint, build, build_selector
from assay.times import now_micros

TURN_SECONDS = 0.1
_MOST_REASONING_IN_A_TURN = 4 << 20


class RawTarget(msgspec.Struct, array_like=True, gc=False):
    """A target whose events' properties are still JSON text, as ClickHouse gave them."""

    kind: TargetKind
    id: str
    events: list[RawEvent]
    cut_short: bool = False
    """It was still growing when its longest wait ended."""

    def decoded(self) -> Target:
        if self.kind in SINGLE_KINDS:
            return Target.of(self.events[0].decoded(), self.kind)
        return Target.of_group(self.kind, self.id, [each.decoded() for each in self.events], self.cut_short)


# JSON carries the properties along as they are. Pickle could not.
pack_targets = msgspec.json.Encoder().encode
_unpack_targets = msgspec.json.Decoder(list[RawTarget]).decode


class Turn(NamedTuple):
    outcomes: list[Outcome]
    """Of the first targets."""
    rows: list[bytes]
    """For each outcome, unless it is a dry run."""
    blocked: Blocked | None


def score_targets(blueprint: Blueprint, targets: bytes, provenances: Sequence[Provenance] | None) -> Turn:
    """Each target is decoded, scored, encoded and freed before the next is touched."""
    built = build(blueprint)
    if built.evaluator is None:
        return Turn([], [], built.obstacle)
    outcomes: list[Outcome] = []
    rows: list[bytes] = []
    output, scored_at = built.spec.output_config, now_micros()
    turn_ends, reasoning = time.perf_counter() + TURN_SECONDS, 0
    for position, raw in enumerate(_unpack_targets(targets)):
        target = raw.decoded()
        try:
            outcome = run_local(built.evaluator, output, target)
        except Blocked as cause:
            return Turn(outcomes, rows, cause)
        outcomes.append(outcome)
        if provenances:
            rows.append(built.encoder.encode(target, outcome, provenances[position], scored_at))
        reasoning += len(outcome.reasoning)
        is_turn_over = time.perf_counter() > turn_ends or reasoning > _MOST_REASONING_IN_A_TURN
        if is_turn_over or outcome.skip_reason == LIMIT_HIT:  # the owner may want to pause the evaluation
            break
    return Turn(outcomes, rows, None)


def choose_targets(
    blueprint: SelectorBlueprint, targets: bytes, grades: Mapping[str, Mapping[str, str]]
) -> list[Choice]:
    """For the first targets. Each holds only events that set it off, and is taken if any of them is."""
    selector, choices = build_selector(blueprint), []
    turn_ends = time.perf_counter() + TURN_SECONDS
    for target in _unpack_targets(targets):
        choices.append(max(selector.choose(event.decoded(), target.id, grades) for event in target.events))
        if time.perf_counter() > turn_ends:
            break
    return choices
