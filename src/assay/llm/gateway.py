"""Every model call goes through here, and so under approval, redaction and the caps."""

import json
import re
from asyncio import to_thread
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from assay.events.prices import Prices
from assay.llm.batches import Batches
from assay.llm.budget import Budget, Payer
from assay.llm.caller import Bill, ModelCaller
from assay.llm.caller_pool import CallerPool
from assay.llm.failures import ModelFailure, NotReady, Unanswerable, not_approved
from assay.llm.keys import KeyHealth, Keyring, KeyState, ProviderKey, ProviderKeys, prices_of
from assay.llm.prompts import BYTES_PER_TOKEN, Prompt, PromptSection, render
from assay.llm.redaction import redactor
from assay.llm.replies import objects_in
from assay.llm.requests import OVERFLOW, ModelReply, Request
from assay.llm.usage import Usage
from assay.store.accounts.projects import Project
from assay.store.installation import STANDBY_ADVICE, is_on_standby
from assay.store.store import Store
from assay.store.tombstones import Erasures
from assay.times import now

Value = TypeVar("Value")
Shape = TypeVar("Shape", bound=BaseModel)

MAX_INPUT_TOKENS = 50_000
MAX_OUTPUT_TOKENS = 4096
_LEAST_ROOM = 1000
_OUTPUT_TOKENS_WHEN_TIGHT = 1024
_OUTPUT_LIMIT = re.compile(r"max_\w*tokens|in the completion")
_NOTICEABLE_TOKENS = 500
_KEY_STATES: dict[str, KeyState] = {
    "provider_key_invalid": "invalid",
    "provider_key_permission_denied": "error",
    "provider_key_quota_exceeded": "error",
}


@dataclass(frozen=True)
class ModelChoice:
    provider: str
    model: str
    provider_key_id: str | None = None
    temperature: float | None = None
    seed: int | None = None
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None


def room_for(model: ModelChoice | None) -> int:
    """Bytes for the material."""
    return ((model and model.max_input_tokens) or MAX_INPUT_TOKENS) * BYTES_PER_TOKEN


@dataclass(frozen=True)
class Question(Generic[Value]):
    instructions: str
    """They must describe the reply's form too, for models that take no schema."""
    sections: Sequence[PromptSection]
    schema: dict[str, Any]
    read: Callable[[list[dict[str, Any]]], Value]
    """Gets the reply's JSON objects. If it raises ValueError or Unanswerable, the model is asked again."""
    is_erased: Callable[[Erasures], bool]
    """Whether its text must no longer be sent, given the project's erasures as they stand."""

    def prompt(self, project: Project, room: int) -> Prompt:
        try:
            redact = redactor(tuple(project.redaction_patterns))
        except ValueError as failure:
            raise NotReady("redaction_pattern_invalid", f"Mend `redaction_patterns`: {failure}.") from None
        return render(self.instructions, self.sections, redact, room)


@dataclass(frozen=True)
class Completion(Generic[Value]):
    value: Value
    usage: Usage


class _ProjectState(NamedTuple):
    approved: bool
    on_standby: bool
    project: Project
    keyring: Keyring


class Models:
    """The coroutines run on the background loop, and raise ModelFailure."""

    def __init__(self, store: Store) -> None:
        self._accounts = store.accounts
        self._database = store.database
        self.keys = ProviderKeys(store.database, store.vault)
        self.budget = Budget(store.database)
        # Read afresh for every question, so that a change on any node holds from the next call.
        self._project_states = Batches(self._read_project_states)
        self._tombstones = store.tombstones
        self._erasures = Batches(self._read_erasures)
        self._callers = CallerPool(self.keys, self.budget)

    def default_model(self, project_id: int) -> ModelChoice | None:
        """The `default_model` of the project's active key."""
        key = self.keys.of_project(project_id).active
        return ModelChoice(key.provider, key.default_model, key.id) if key and key.default_model else None

    async def complete(
        self,
        project_id: int,
        instructions: str,
        material: str,
        shape: type[Shape],
        model: ModelChoice,
        erased_before: Erasures,
    ) -> Completion[Shape]:
        """Asks for a reply that fits `shape`. `material` is fenced as data.

        It is not sent once the project has an erasure that `erased_before`, read ahead of it, lacks.
        """
        schema = shape.model_json_schema()
        question = Question(
            f"{instructions}\n\nReply with one JSON object that fits this schema: {json.dumps(schema)}",
            [PromptSection("material", material)],
            schema,
            lambda objects: shape.model_validate(objects[-1]),
            lambda erasures: erasures.project_is_deleted or not erasures.ids <= erased_before.ids,
        )
        return await self.ask(project_id, model, question, Payer())

    async def ask(
        self, project_id: int, model: ModelChoice, question: Question[Value], payer: Payer
    ) -> Completion[Value]:
        state = await self._project_states.submit(project_id)
        if not state.approved:
            raise not_approved()
        if state.on_standby:
            raise NotReady("standby", STANDBY_ADVICE)
        key = state.keyring.key_for(model.provider, model.provider_key_id)
        request, prices = await to_thread(_prepare, state.project, key, model, question)

        async def is_withdrawn() -> bool:
            return question.is_erased(await self._erasures.submit(project_id))

        bill = Bill(state.project, payer, prices, Usage(key.provider, model.model, key.id), is_withdrawn)
        try:
            async with self._callers.using(project_id, state.keyring, key, model.model) as caller:
                value = await _answer(caller, request, question, bill)
        except ModelFailure as failure:
            failure.usage = bill.usage if bill.usage.calls else None
            if failure.code in _KEY_STATES:
                await self._record_use(key, KeyHealth(_KEY_STATES[failure.code], failure.detail))
            raise
        await self._record_use(key, KeyHealth("ok"))
        return Completion(value, bill.usage)

    def _read_project_states(self, project_ids: list[int]) -> list[_ProjectState]:
        approved = self._accounts.organization().is_ai_data_processing_approved
        on_standby = is_on_standby(self._database)
        read = {
            id: _ProjectState(approved, on_standby, self._accounts.project(id), self.keys.of_project(id))
            for id in set(project_ids)
        }
        return [read[id] for id in project_ids]

    def _read_erasures(self, project_ids: list[int]) -> list[Erasures]:
        read = {id: self._tombstones.of(id) for id in set(project_ids)}
        return [read[id] for id in project_ids]

    async def _record_use(self, key: ProviderKey, health: KeyHealth) -> None:
        is_recent = key.last_used_at and now() - key.last_used_at < timedelta(minutes=1)
        if key.source == "stored" and (key.state != health.state or not is_recent):
            key.state, key.last_used_at = health.state, now()  # other questions share this copy
            await to_thread(self.keys.record_use, key, health)


def _prepare(
    project: Project, key: ProviderKey, model: ModelChoice, question: Question[Value]
) -> tuple[Request, Prices | None]:
    prompt = question.prompt(project, room_for(model))
    max_tokens = model.max_output_tokens or MAX_OUTPUT_TOKENS
    request = Request(prompt, question.schema, max_tokens, model.temperature, model.seed)
    return request, prices_of(key, key.provider, model.model, prompt.likely_tokens)


async def _answer(caller: ModelCaller, request: Request, question: Question[Value], bill: Bill) -> Value:
    """A reply that cannot be used gets one more try, in which the model is told what was wrong."""
    request, reply = await _ask_until_it_fits(caller, request, question, bill)
    try:
        return _read(reply, question)
    except Unanswerable as failure:
        hint = f"Your last reply could not be used ({failure.code}). Reply with the JSON object alone."
    prompt = request.prompt._replace(system=f"{request.prompt.system}\n\n{hint}")
    _, reply = await _ask_until_it_fits(caller, replace(request, prompt=prompt), question, bill)
    return _read(reply, question)


async def _ask_until_it_fits(
    caller: ModelCaller, request: Request, question: Question[Value], bill: Bill
) -> tuple[Request, ModelReply]:
    """Cuts the material until the model's context holds it."""
    try:
        reply = await caller.ask(request, bill)
    except Unanswerable as failure:
        if failure.code != OVERFLOW:
            raise
        smaller = await to_thread(_smaller, request, question, bill.project, failure.provider_said)
        if smaller == request:
            raise
        return await _ask_until_it_fits(caller, smaller, question, bill)
    if reply.input_tokens and request.prompt.fewest_tokens - reply.input_tokens > _NOTICEABLE_TOKENS:
        bill.usage.truncated_by = "provider"
    elif request.prompt.truncated:
        bill.usage.truncated_by = "assay"
    if reply.finish_reason == "content_filter":
        raise Unanswerable("content_filtered", "The model refused, or its provider filtered the reply.")
    if reply.finish_reason == "length":
        raise Unanswerable(
            "output_limit_exceeded",
            f"The model used all {request.max_tokens:,} output tokens before it finished. Raise"
            " `model_configuration.max_output_tokens`, or choose a model that thinks less.",
        )
    return request, reply


def _smaller(request: Request, question: Question[Value], project: Project, complaint: str) -> Request:
    """Less room for the reply and, unless that alone was the complaint, less material."""
    smaller = replace(request, max_tokens=min(request.max_tokens, _OUTPUT_TOKENS_WHEN_TIGHT))
    if smaller != request and _OUTPUT_LIMIT.search(complaint):
        return smaller
    prompt = question.prompt(project, max(_LEAST_ROOM, len(request.prompt.user.encode()) * 2 // 5))
    return replace(smaller, prompt=prompt) if prompt.size < request.prompt.size else smaller


def _read(reply: ModelReply, question: Question[Value]) -> Value:
    try:
        return question.read(objects_in(reply.text, question.schema["properties"]))
    except ValueError as failure:
        detail = f"{str(failure)[:300]} The model replied: {reply.text[:300]!r}"
        raise Unanswerable("unparsable_response", detail) from None
