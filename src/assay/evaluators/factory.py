"""Builds the evaluator that a definition describes."""

from collections.abc import Sequence

from assay.errors import InvalidInput
from assay.evaluations.definition import Definition, EvaluatorSpec, HogConfig
from assay.evaluators.hog import HogEvaluator
from assay.evaluators.protocol import Evaluator, Trigger
from assay.evaluators.target import Target
from assay.llm.gateway import Models
from assay.settings import Settings
from assay.store.background import Background
from assay.store.store import Store


class Evaluators:
    def __init__(self, store: Store, settings: Settings, background: Background) -> None:
        self._store, self._settings, self._background = store, settings, background
        self.models = Models(store)

    def build(self, project_id: int, spec: EvaluatorSpec, trigger: Trigger) -> Evaluator:
        """`spec` is an Evaluation where it is saved, and a bare spec in a dry run."""
        match spec.evaluation_config:
            case HogConfig(source=source):
                return HogEvaluator(source, spec.target)
        raise InvalidInput(f"There is no {spec.evaluation_type} evaluator.", attr="evaluation_type")

    def check(self, project_id: int, definition: Definition, before: Definition | None = None) -> None:
        """Refuse, before it is saved, what could not run."""
        self.build(project_id, definition, "live")

    def mean_cost(self, project_id: int, spec: EvaluatorSpec, examples: Sequence[Target]) -> float | None:
        """The expected cost in USD of scoring one target like these. None where it has no known price."""
        return None if spec.evaluation_type == "llm_judge" else 0
