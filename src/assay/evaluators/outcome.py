"""Any evaluator's answer or failure becomes an outcome, and an error never a verdict."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from assay.evaluations.outputs import BadVerdict, Grade, Output, Verdict
from assay.evaluators.protocol import (
    Answer,
    Blocked,
    LocalEvaluator,
    ModelEvaluator,
    OutOfTime,
    Skip,
    TryLater,
    refuse_own_call,
)
from assay.evaluators.target import Target

log = logging.getLogger(__name__)

State = Literal["not_attempted", "filtered_out", "sampled_out", "skipped", "scored"]
RESULT_STATES: tuple[State, ...] = ("scored", "skipped")
"""The other states close queued work that was called off."""


class Outcome(msgspec.Struct, gc=False):
    state: State
    verdict: Verdict | None = None
    """None when scored means "does not apply"."""
    reasoning: str = ""
    confidence: float | None = None
    cost_usd: float | None = None
    properties: Mapping[str, Any] | None = None
    skip_reason: str = ""

    def grade(self, output: Output) -> Grade | None:
        return output.grade(self.verdict) if self.state == "scored" else "skipped"


async def run_model(evaluator: ModelEvaluator, output: Output, target: Target) -> Outcome:
    """Raises TryLater or Blocked where the target should stay queued."""
    try:
        return _checked(output, await evaluator.evaluate(target))
    except (TryLater, Blocked):
        raise
    except Exception as failure:
        return skipped(failure)


def run_local(evaluator: LocalEvaluator, output: Output, target: Target) -> Outcome:
    """Raises Blocked where the target should stay queued."""
    try:
        refuse_own_call(target)
        return _checked(output, evaluator.answer(target))
    except Blocked:
        raise
    except Exception as failure:
        return skipped(failure)


def try_local(evaluator: LocalEvaluator, output: Output, target: Target, seconds: float) -> Outcome | None:
    """None if it must run from the queue, as when it needs more than these seconds."""
    try:
        refuse_own_call(target)
        return _checked(output, evaluator.answer(target, seconds))
    except (OutOfTime, Blocked):
        return None
    except Exception as failure:
        return skipped(failure)


def skipped(failure: Exception) -> Outcome:
    if not isinstance(failure, Skip):
        # The message is left out of the log, because it may quote the evaluated text.
        name = type(failure).__name__
        log.error("An evaluator failed", exc_info=(type(failure), Exception(name), failure.__traceback__))
        failure = Skip("internal_error", f"Assay failed with {name}. The server's log has the traceback.")
    return Outcome("skipped", None, str(failure), None, failure.cost_usd, failure.properties, failure.reason)


def _checked(output: Output, answer: Answer) -> Outcome:
    if answer.value is not None:
        try:
            verdict = output.check(answer.value)
        except BadVerdict as bad:
            raise Skip(bad.reason, str(bad), cost_usd=answer.cost_usd, properties=answer.properties) from None
    elif output.takes_na:
        verdict = None
    else:
        raise Skip("invalid_result", "Got null. Return a verdict, or set `allows_na` so that null means N/A.")
    return Outcome("scored", verdict, answer.reasoning, answer.confidence, answer.cost_usd, answer.properties)
