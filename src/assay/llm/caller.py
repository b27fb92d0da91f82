"""Calls one model with one key, and remembers the options that it refuses and the prompts that break it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from time import monotonic
from typing import TYPE_CHECKING

from assay.events.prices import Prices
from assay.llm.budget import Budget, Payer
from assay.llm.failures import ModelFailure, NotReady, Outage, OverCap, Transient, Unanswerable, Withdrawn
from assay.llm.prompts import OWN_CALL, Prompt
from assay.llm.requests import REJECTED, ModelReply, Request, Unsent
from assay.llm.throttle import RATE_LIMITED, Throttle
from assay.llm.usage import Usage, cost_of
from assay.store.accounts.projects import Project

if TYPE_CHECKING:
    from assay.llm.client import ModelClient

STRIKES = 6
"""A prompt is given up after failing so often while the provider answered others in between."""
_REJECTIONS_TO_STOP = 10
_LONG_OUTAGE_SECONDS = 600
_MAX_SUSPECTS = 10_000
_HIDDEN_TOKENS = 1000
"""An allowance for what a provider adds to a prompt, beside the schema."""
_TEST_PROMPT = Prompt(f"{OWN_CALL}\nThis checks that you can be reached.", "Reply with the word OK.")


@dataclass(frozen=True, slots=True)
class Bill:
    """Who pays for the calls of one question, and what they have come to."""

    project: Project
    payer: Payer
    prices: Prices | None
    usage: Usage
    is_withdrawn: Callable[[], Awaitable[bool]]
    """Asked before each call, since a question may wait long for its turn."""

    def highest_cost(self, request: Request) -> float:
        tokens = request.prompt.size + len(str(request.schema)) + _HIDDEN_TOKENS
        return cost_of(self.prices, tokens, request.max_tokens) if self.prices else 0

    def charge(self, request: Request, reply: ModelReply) -> float:
        usage = self.usage
        usage.input_tokens += reply.input_tokens
        usage.output_tokens += reply.output_tokens
        if self.prices is None:
            return 0
        # Some servers report no usage.
        read = reply.input_tokens or request.prompt.likely_tokens
        cost = cost_of(self.prices, read, reply.output_tokens or len(reply.text) / 4, reply.cached_tokens)
        usage.cost_usd = round((usage.cost_usd or 0) + cost, 12)
        return cost


class ModelCaller:
    def __init__(self, client: "ModelClient", budget: Budget, concurrency: int) -> None:
        self._client = client
        self._budget = budget
        self._throttle = Throttle(concurrency)
        self._refused: frozenset[str] = frozenset()
        self._rejections_in_a_row = 0
        self._overrun = 0.0
        """The dearest call that cost more than its limits allow, as on a server that ignores them."""
        self._suspects: dict[int, tuple[int, int]] = {}
        """By prompt: its strikes, and the count of successes when it last failed."""
        self._tested_at = -1
        """The count of successes when the test prompt was last sent."""

    async def ask(self, request: Request, bill: Bill) -> ModelReply:
        """Leaves out, now and later, the options that the model refuses. Raises ModelFailure."""
        wanted = request.options
        is_untried = not self._throttle.successes
        request = replace(request, without=self._refused)
        while True:
            try:
                reply = await self._in_turn(request, bill)
            except Unanswerable as failure:
                if failure.code != REJECTED:
                    raise
                request = self._simplified(request, failure, is_untried)
                continue
            self._refused |= request.without
            self._rejections_in_a_row = 0
            bill.usage.dropped_options = sorted((wanted & request.without) - {"max_tokens"})
            return reply

    async def close(self) -> None:
        await self._client.close()

    def _simplified(self, request: Request, rejection: Unanswerable, is_untried: bool) -> Request:
        if simpler := request.simplified(rejection.provider_said, guess=is_untried):
            return simpler
        self._rejections_in_a_row += 1
        if self._rejections_in_a_row < _REJECTIONS_TO_STOP:
            raise rejection
        raise NotReady("model_not_supported", f"Every request is rejected. {rejection.detail}")

    async def _in_turn(self, request: Request, bill: Bill) -> ModelReply:
        began = await self._throttle.enter()
        try:
            reply = await self._call(request, bill)
        except Transient as failure:
            self._throttle.failed(began, failure)
            await self._count_strike(request, bill, failure)
            raise
        except OverCap as failure:
            # The tries of a long outage may have used up the cap. That must not cost the backlog.
            if self._throttle.failing_seconds > _LONG_OUTAGE_SECONDS:
                raise Outage(failure.code, failure.detail, 60) from None
            raise
        finally:
            self._throttle.leave()
        self._throttle.succeeded(began)
        if self._suspects:
            self._suspects.pop(hash(request.prompt), None)
        return reply

    async def _call(self, request: Request, bill: Bill) -> ModelReply:
        most = bill.highest_cost(request)
        to_reserve = max(most, self._overrun) if most else most  # a free model stays free
        hold = await self._budget.reserve(bill.project, bill.payer, to_reserve)
        cost: float | None = 0  # None while it is unknown, as for a call that was sent and never answered
        sent = False
        try:
            if await bill.is_withdrawn():
                raise Withdrawn
            cost = None
            sent = True
            reply = await self._client.send(request)
            cost = bill.charge(request, reply)
        except ModelFailure as failure:
            sent = not isinstance(failure, Unsent | Withdrawn)
            cost = 0 if failure.was_free or not sent else None
            raise
        finally:
            if sent:
                bill.usage.calls += 1
            self._budget.release(hold, cost, sent=sent)
        if cost > most:
            self._overrun = max(self._overrun, cost)
        return reply

    async def _count_strike(self, request: Request, bill: Bill, failure: Transient) -> None:
        """Tells a prompt that breaks the provider from a provider that is down."""
        if failure.code == RATE_LIMITED or failure.retry_seconds or isinstance(failure, Unsent):
            return
        throttle = self._throttle
        suspect = hash(request.prompt)
        strikes, successes = self._suspects.pop(suspect, (0, -1))
        if successes == throttle.successes or throttle.is_failing:
            await self._send_test_prompt(request, bill)
        # A failure counts against the prompt only if some other call has succeeded since its last one.
        if successes != throttle.successes:
            strikes += 1
        if strikes >= STRIKES:
            detail = f"It failed {STRIKES} times while other calls succeeded. {failure.detail}"
            raise Unanswerable("provider_error", detail)
        if len(self._suspects) < _MAX_SUSPECTS:
            self._suspects[suspect] = strikes, throttle.successes

    async def _send_test_prompt(self, request: Request, bill: Bill) -> None:
        """A harmless prompt, for when no other call shows how the provider is. Once in an outage."""
        if self._tested_at == self._throttle.successes:
            return
        self._tested_at = self._throttle.successes
        test = Request(_TEST_PROMPT, {}, 16, without=request.without | {"schema"})
        began = monotonic()
        try:
            await self._call(test, bill)
        except ModelFailure as failure:
            if not isinstance(failure, Unanswerable):  # a rejection is a sign of life too
                return
        self._throttle.succeeded(began)
