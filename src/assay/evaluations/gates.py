"""Gates make one evaluation wait for another's outcome."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from assay.errors import InvalidInput
from assay.evaluations.definition import Definition
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.kinds import single_event_kinds


def check_gates(id: str, definition: Definition, before: set[str], saved: Mapping[str, Evaluation]) -> None:
    """`before` holds the gates that the evaluation had already, which may have been deleted since."""
    if definition.gates and definition.kind.is_group:
        raise _refusal(f"Only an evaluation of {single_event_kinds()} can wait for another evaluation.")
    for gate_id in definition.gates - before - {id}:
        gate = saved.get(gate_id)
        if gate is None or gate.deleted:
            raise _refusal(f"A condition waits for evaluation {gate_id[:40]!r}, which does not exist.")
        if flaw := _why_no_gate(gate, definition):
            raise _refusal(flaw)
    try:
        in_gate_order({**saved, id: definition})
    except CycleError as cycle:
        names = [repr(definition.name if each == id else saved[each].name) for each in cycle.args[1]]
        raise _refusal(
            f"These evaluations would wait for each other in a cycle: {' → '.join(names)}."
        ) from None


def _why_no_gate(gate: Definition, waiter: Definition) -> str | None:
    if gate.target != waiter.target:
        return f"{gate.name!r} grades a {gate.target}, so it has no outcome for a {waiter.target}."
    if not gate.output_config.has_rule:
        return f"{gate.name!r} has no passing rule, so it neither passes nor fails."
    return None


def gate_warning(evaluation: Evaluation, saved: Mapping[str, Evaluation]) -> str | None:
    """Names the gates that let nothing through, as they are now. `saved` includes the deleted ones."""
    reasons = []
    for gate in (saved[id] for id in sorted(evaluation.gates)):
        if flaw := _why_no_gate(gate, evaluation):
            reasons.append(flaw)
        elif not gate.enabled:
            reasons.append(f"{gate.name!r} is {'deleted' if gate.deleted else 'switched off'}.")
    if not reasons:
        return None
    return f"A condition waits for an evaluation that lets nothing through: {' '.join(reasons)}"


def in_gate_order(evaluations: Mapping[str, Definition]) -> list[str]:
    """Their ids, each after the gates that it waits for."""
    graph = {id: evaluation.gates & evaluations.keys() for id, evaluation in evaluations.items()}
    return list(TopologicalSorter(graph).static_order())


def _refusal(detail: str) -> InvalidInput:
    return InvalidInput(detail, attr="conditions")
