"""Asks the model, and turns each way in which that can fail into a skip, a retry or a pause."""

from asyncio import to_thread
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.evaluations.evaluator_types import JudgeConfig
from assay.evaluations.outputs import Verdict
from assay.evaluators.judge.material import guide_to, sections_of
from assay.evaluators.judge.verdicts import format_of
from assay.evaluators.protocol import Answer, Blocked, ReadAgain, Skip, Trigger, TryLater, refuse_own_call
from assay.evaluators.target import Target
from assay.llm.budget import Payer
from assay.llm.failures import ModelFailure, NotReady, Outage, OverCap, Transient, Withdrawn
from assay.llm.gateway import ModelChoice, Models, Question, room_for
from assay.llm.keys import ProviderKey, prices_of
from assay.llm.prompts import Prompt
from assay.llm.usage import Usage, cost_of
from assay.store.accounts.projects import Project

BACKFILL_SHARE = 0.5
"""Of each daily cap. The rest is kept for live traffic."""
_RETRY_SECONDS = 30
_USUAL_OUTPUT_TOKENS = 300
"""A short reply has about 80. Models that think first use more."""


class Judge:
    def __init__(self, models: Models, project_id: int, spec: EvaluatorSpec, trigger: Trigger) -> None:
        assert isinstance(spec.evaluation_config, JudgeConfig)
        self._models, self._project_id, self._trigger = models, project_id, trigger
        self._model = ModelChoice(**dict(spec.model_configuration)) if spec.model_configuration else None
        self._format = format_of(spec.output_config)
        self.schema = self._format.schema
        criteria = f"The criteria:\n{spec.evaluation_config.prompt}"
        self._instructions = "\n\n".join((guide_to(spec.kind), criteria, self._format.instructions))
        self._payer = Payer()
        if isinstance(spec, Evaluation):
            share = BACKFILL_SHARE if trigger == "backfill" else 1
            self._payer = Payer(spec.id, spec.daily_cost_cap_usd, spec.daily_call_cap, share)

    @property
    def concurrency(self) -> int:
        key = self._key_if_any()
        return key.concurrency if key else 1

    async def evaluate(self, target: Target) -> Answer:
        question = await to_thread(self.question, target)
        try:
            answer = await self._models.ask(self._project_id, self.model(), question, self._payer)
        except ModelFailure as failure:
            raise self._as_evaluator_error(failure) from None
        verdict, reasoning = answer.value
        return Answer(verdict, reasoning, None, answer.usage.cost_usd, _properties(answer.usage))

    def question(self, target: Target) -> Question[tuple[Verdict | None, str]]:
        """Raises Skip where no call would be made."""
        refuse_own_call(target)
        return Question(
            self._instructions,
            sections_of(target),
            self.schema,
            self._format.read,
            lambda erasures: erasures.covers_any(target.events),
        )

    def prompt(self, project: Project, target: Target) -> Prompt:
        return self.question(target).prompt(project, room_for(self._model))

    def model(self) -> ModelChoice:
        if self._model is None:
            raise NotReady(
                "no_default_model",
                'This judge has no model. Set `model_configuration` to {"provider": ..., "model": ...},'
                " or pass --model on the command line.",
            )
        return self._model

    def key(self) -> ProviderKey:
        """Raises NotReady."""
        model = self.model()
        return self._models.keys.of_project(self._project_id).key_for(model.provider, model.provider_key_id)

    def mean_cost(self, project: Project, examples: Sequence[Target]) -> float | None:
        if self._model is None:
            return None
        key, costs = self._key_if_any(), []
        for target in examples:
            try:
                tokens = self.prompt(project, target).likely_tokens
            except Skip:
                costs.append(0.0)
                continue
            if (prices := prices_of(key, self._model.provider, self._model.model, tokens)) is None:
                return None
            costs.append(cost_of(prices, tokens, _USUAL_OUTPUT_TOKENS))
        return fmean(costs) if costs else 0

    def _key_if_any(self) -> ProviderKey | None:
        try:
            return self.key()
        except NotReady:
            return None

    def _as_evaluator_error(self, failure: ModelFailure) -> Exception:
        code, detail, seconds, usage = failure.code, failure.detail, failure.retry_seconds, failure.usage
        if isinstance(failure, NotReady) or (isinstance(failure, OverCap) and self._trigger == "backfill"):
            return Blocked(code, detail, _RETRY_SECONDS if seconds is None else seconds)
        if isinstance(failure, Outage) and self._trigger == "live":
            return Blocked(code, f"{detail} The queue is kept, and is tried again.", seconds, transient=True)
        if isinstance(failure, Withdrawn):
            return ReadAgain(detail, seconds)
        if isinstance(failure, Transient):
            return TryLater(detail, seconds)
        if usage is None:
            return Skip(code, detail)
        return Skip(code, detail, cost_usd=usage.cost_usd, properties=_properties(usage))


def _properties(usage: Usage) -> dict[str, Any]:
    properties = {
        "$ai_model": usage.model,
        "$ai_provider": usage.provider,
        "$ai_evaluation_model": usage.model,
        "$ai_evaluation_provider": usage.provider,
        "$ai_evaluation_key_type": "byok",
        "$ai_evaluation_key_id": usage.key_id,
        "$ai_input_tokens": usage.input_tokens,
        "$ai_output_tokens": usage.output_tokens,
    }
    if usage.truncated_by:
        properties |= {"$ai_evaluation_truncated": True, "$ai_evaluation_truncated_by": usage.truncated_by}
    if usage.dropped_options:
        properties["$ai_evaluation_dropped_options"] = usage.dropped_options
    return properties
