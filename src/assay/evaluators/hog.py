"""Hog code as an evaluator."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from assay import hog
from assay.errors import InvalidInput
from assay.evaluations.kinds import TargetKind
from assay.evaluators.hog_globals import GLOBALS
from assay.evaluators.protocol import Answer, Skip, refuse_own_call
from assay.evaluators.target import Target

TIME_LIMIT = 1.0
"""Seconds of CPU for one target."""
LIMIT_HIT = "hog_limit"
MAX_REASONING = 64_000

# Slow programs take turns on one thread, so together they take at most one share of the interpreter.
_slow_programs = ThreadPoolExecutor(1, thread_name_prefix="slow-hog")


class OutOfTime(Skip):
    """With more time the program may still finish."""


class HogEvaluator:
    concurrency = 1

    def __init__(self, source: str, kind: TargetKind) -> None:
        try:
            self._program = hog.compile(source, globals=GLOBALS[kind])
        except hog.HogError as failure:
            raise InvalidInput(
                f"{failure}\n{failure.excerpt}", code="hog_compile_error", attr="evaluation_config"
            ) from None

    def answer(self, target: Target, time_limit: float = TIME_LIMIT) -> Answer:
        refuse_own_call(target)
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

    async def evaluate(self, target: Target) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(_slow_programs, self.answer, target)
