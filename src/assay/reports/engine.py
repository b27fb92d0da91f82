"""The parts of reporting, put together."""

from assay.evaluations.repository import Evaluations
from assay.evaluators.factory import Evaluators
from assay.scoring.engine import Scoring
from assay.settings import Settings
from assay.store.background import Background
from assay.store.store import Store


class Reporting:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        background: Background,
        evaluations: Evaluations,
        evaluators: Evaluators,
        scoring: Scoring,
    ) -> None:
        pass
