"""Checks definitions before they are saved, and builds the evaluators that ask a model."""

import pkgutil
from collections.abc import Sequence
from datetime import UTC

from assay.errors import InvalidInput
from assay.evaluations.conditions import Selector
from assay.evaluations.definition import Definition, EvaluatorSpec
from assay.evaluators.judge.evaluator import Judge
from assay.evaluators.protocol import LocalOptions, Trigger
from assay.evaluators.target import Target
from assay.llm.failures import NotReady, not_approved
from assay.llm.gateway import Models
from assay.llm.providers import known_provider
from assay.scoring.blueprint import build_local
from assay.settings import Settings
from assay.store.store import Store


class Evaluators:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._accounts = store.accounts
        self.models = Models(store)
        self.options = LocalOptions(settings.sentiment_model)

    def build_model(self, project_id: int, spec: EvaluatorSpec, trigger: Trigger) -> Judge:
        """`spec` is an Evaluation where it is saved, and a bare spec in a dry run."""
        judge_class: type[Judge] = pkgutil.resolve_name(spec.evaluator_type.evaluator)
        return judge_class(self.models, project_id, spec, trigger)

    def require_compiling(self, spec: EvaluatorSpec) -> None:
        """Raises InvalidInput."""
        if not spec.evaluator_type.asks_a_model:
            build_local(spec, self.options)

    def check(self, project_id: int, definition: Definition, before: Definition | None = None) -> None:
        """Refuse, before it is saved, what could not run."""
        if before is not None and definition.enabled and not before.enabled:
            Selector(definition.conditions, "", UTC)  # stored ones may no longer compile
        elif before is not None and definition.spec == before.spec:
            return  # one that no longer compiles can still be renamed or switched off
        self.require_compiling(definition)
        if not definition.evaluator_type.asks_a_model:
            return
        evaluator, model = self.build_model(project_id, definition, "live"), definition.model_configuration
        has_new_model = before is None or model != before.model_configuration
        if model and has_new_model:
            try:
                known_provider(model.provider)
            except ValueError as failure:
                raise InvalidInput(f"{failure}.", attr="model_configuration__provider") from None
        # A judge that is on already may be waiting for approval or a key, and must stay editable.
        was_on = before is not None and before.enabled and before.evaluator_type.asks_a_model
        if definition.enabled and (not was_on or has_new_model):
            try:
                self.require_ready(evaluator, approval=not was_on)
            except NotReady as failure:
                failure.attr = "enabled" if model and not was_on else "model_configuration"
                raise

    def require_ready(self, judge: Judge, *, approval: bool = True) -> None:
        """Raises NotReady."""
        if approval and not self._accounts.organization().is_ai_data_processing_approved:
            raise not_approved()
        judge.key().require_valid()

    def mean_cost(self, project_id: int, spec: EvaluatorSpec, examples: Sequence[Target]) -> float | None:
        """The expected cost in USD of scoring one target like these. None where it has no known price."""
        if not spec.evaluator_type.asks_a_model:
            return 0
        judge = self.build_model(project_id, spec, "manual")
        return judge.mean_cost(self._accounts.project(project_id), examples)
