"""A running Assay, without its HTTP front."""

from contextlib import ExitStack, closing

from assay.erasure.eraser import Eraser
from assay.evaluations.repository import Evaluations
from assay.evaluators.factory import Evaluators
from assay.reports.engine import Reporting
from assay.scoring.engine import Scoring
from assay.scoring.results import Results
from assay.settings import Settings
from assay.store.background import Background
from assay.store.store import Store


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with ExitStack() as opened:
            self.store = store = opened.enter_context(closing(Store(settings)))
            self.results = opened.enter_context(closing(Results(store.clickhouse, store.tombstones)))
            self.background = background = opened.enter_context(closing(Background()))
            self.evaluations = Evaluations(store.database, store.inbox)
            self.evaluators = Evaluators(store, settings)
            self.scoring = opened.enter_context(
                closing(Scoring(store, background, self.results, self.evaluations, self.evaluators))
            )
            self.reporting = Reporting(
                settings, store, background, self.evaluations, self.evaluators, self.scoring
            )
            self.eraser = opened.enter_context(
                closing(Eraser(store, background, self.evaluations, self.scoring.dispatcher))
            )
            self._opened = opened.pop_all()

    def reconsider(self, project_id: int | None) -> None:
        """A key, a cap or (for all projects) the approval changed: calls stop, and pauses end early."""
        self.evaluations.retry_paused(project_id)
        self.scoring.dispatcher.interrupt(project_id)

    def close(self) -> None:
        self._opened.close()
