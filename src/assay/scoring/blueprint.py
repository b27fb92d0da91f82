"""An evaluation in a form that can be sent to a worker, and what any process builds from that.

Workers keep no state that matters. Each task brings its blueprints along, and building one is only cached.
"""

import pickle
import pkgutil
from collections.abc import Mapping, Sequence
from datetime import UTC
from functools import cached_property, lru_cache
from typing import NewType
from zoneinfo import ZoneInfo

from assay.errors import AssayError
from assay.evaluations.conditions import Choice, Condition, Selector
from assay.evaluations.definition import EvaluatorSpec
from assay.evaluations.evaluation import Evaluation
from assay.evaluators.protocol import Blocked, LocalEvaluator, LocalOptions
from assay.events.event import Event
from assay.results.rows import ResultEncoder
from assay.store.clickhouse.events import Decision

Blueprint = NewType("Blueprint", bytes)
SelectorBlueprint = NewType("SelectorBlueprint", bytes)

INVALID_DEFINITION = "invalid_definition"
_REMEMBERED = 4096


def blueprint_of(spec: EvaluatorSpec, timezone: str, options: LocalOptions) -> Blueprint:
    """`spec` is an Evaluation where it is saved, and a bare spec in a dry run."""
    return Blueprint(pickle.dumps((spec, timezone, options)))


def selector_blueprint(conditions: Sequence[Condition], salt: str, timezone: str) -> SelectorBlueprint:
    return SelectorBlueprint(pickle.dumps((conditions, salt, timezone)))


@lru_cache(maxsize=_REMEMBERED)
def build_selector(blueprint: SelectorBlueprint) -> Selector:
    conditions, salt, timezone = pickle.loads(blueprint)
    return Selector(conditions, salt, ZoneInfo(timezone))


@lru_cache(maxsize=_REMEMBERED)
def build(blueprint: Blueprint) -> "Built":
    return Built(*pickle.loads(blueprint))


def build_local(spec: EvaluatorSpec, options: LocalOptions) -> LocalEvaluator:
    """Raises InvalidInput where it does not compile."""
    evaluator_class: type[LocalEvaluator] = pkgutil.resolve_name(spec.evaluator_type.evaluator)
    return evaluator_class.build(spec, options)


class Built:
    """What was saved may no longer compile, as after an upgrade. That must stop this evaluation alone."""

    def __init__(self, spec: EvaluatorSpec, timezone: str, options: LocalOptions) -> None:
        self.spec = spec
        self.selector: Selector = _TakesAllForNow()
        self.evaluator: LocalEvaluator | None = None
        """None where it asks a model, which only the owner does, or could not be built."""
        self.obstacle: Blocked | None = None
        try:
            if isinstance(spec, Evaluation):
                self.selector = Selector(spec.conditions, spec.id, ZoneInfo(timezone))
            if not spec.evaluator_type.asks_a_model:
                self.evaluator = build_local(spec, options)
        except Exception as failure:
            self.obstacle = cannot_be_built(failure)

    @property
    def evaluation(self) -> Evaluation:
        assert isinstance(self.spec, Evaluation), "a dry run selects and stores nothing"
        return self.spec

    @cached_property
    def encoder(self) -> ResultEncoder:
        return ResultEncoder(self.evaluation)


def cannot_be_built(failure: Exception) -> Blocked:
    # Only our own errors are written for users.
    why = str(failure) if isinstance(failure, AssayError) else type(failure).__name__
    detail = f"It can no longer run as it was saved, and needs an edit. {why}"
    return Blocked(INVALID_DEFINITION, detail[:1000], retry_seconds=None)


class _TakesAllForNow(Selector):
    """Stands in for conditions that do not compile. They decide once they are mended."""

    def __init__(self) -> None:
        super().__init__([], "", UTC)

    def choose(self, event: Event, target_id: str, grades: Mapping[str, Mapping[str, str]]) -> Choice:
        return Choice(Decision.SELECTED, waits=True) if target_id else Choice(Decision.FILTERED_OUT)
