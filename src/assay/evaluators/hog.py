"""Hog code as an evaluator."""

from assay import hog
from assay.errors import InvalidInput
from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluator_types import HogConfig
from assay.evaluations.kinds import TargetKind
from assay.evaluators.hog_globals import GLOBALS
from assay.evaluators.protocol import (
    LIMIT_HIT,
    TIME_LIMIT,
    Answer,
    LocalOptions,
    OutOfTime,
    Skip,
)
from assay.evaluators.target import Target

MAX_REASONING = 64_000


class HogEvaluator:
    def __init__(self, source: str, kind: TargetKind) -> None:
        try:
            self._program = hog.compile(source, globals=GLOBALS[kind])
        except hog.HogError as failure:
            raise InvalidInput(
                f"{failure}\n{failure.excerpt}", code="hog_compile_error", attr="evaluation_config"
            ) from None

    @classmethod
    def build(cls, spec: EvaluatorSpec, options: LocalOptions) -> "HogEvaluator":
        assert isinstance(spec.evaluation_config, HogConfig)
        return cls(spec.evaluation_config.source, spec.target)

    def answer(self, target: Target, time_limit: float = TIME_LIMIT) -> Answer:
        try:
            run = self._program.run(
                target.hog_globals, now=target.event.timestamp, seed=target.id, time_limit=time_limit
            )
        except hog.HogLimitError as failure:
            raise (OutOfTime if failure.limit == "time" else Skip)(LIMIT_HIT, str(failure)) from None
        except hog.HogError as failure:
            raise Skip("hog_input_error", str(failure)) from None
        printed = run.stdout
        return Answer(run.result, "\n".join(printed)[:MAX_REASONING] if printed else "")
