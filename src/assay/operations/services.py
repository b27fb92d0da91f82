"""A running Assay, without its HTTP front."""

from contextlib import ExitStack, closing

from assay.erasure.eraser import Eraser
from assay.evaluations.repository import Evaluations
from assay.evaluators.factory import Evaluators
from assay.ingest.drain import Drain
from assay.reports.engine import Reporting
from assay.results.writing import Results
from assay.runtime.background import Background, Loop
from assay.runtime.memory import Memory
from assay.runtime.workers import Workers
from assay.scoring.engine import Scoring
from assay.scoring.queue.clock_repair import ClockRepair
from assay.settings import Settings
from assay.store.damage import DamageWatch
from assay.store.store import Store

_WORKER_MODULES = ("assay.ingest.batch",)
"""What a worker imports before it takes a task."""


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.memory = Memory.divide(settings)
        with ExitStack() as opened:
            self.store = store = opened.enter_context(closing(Store(settings)))
            self.results = opened.enter_context(closing(Results(store.clickhouse, store.tombstones)))
            self.workers = Workers(self.memory.workers, _WORKER_MODULES, settings.log_format)
            opened.callback(self.workers.close)
            self.background = background = opened.enter_context(closing(Background()))
            self.evaluations = Evaluations(store.database, store.inbox)
            self.evaluators = Evaluators(store, settings)
            self.scoring = Scoring(store, background, self.results, self.evaluations, self.evaluators)
            self.drain = Drain(store, self.scoring.compiled, self.results, self.scoring.dispatcher.wake)
            opened.callback(self.drain.close)
            self.reporting = Reporting(
                settings, store, background, self.evaluations, self.evaluators, self.scoring
            )
            self.eraser = opened.enter_context(
                closing(Eraser(store, self.evaluations, self.scoring.dispatcher))
            )
            self.damage_watch = DamageWatch(store)
            background.start(self._loops())
            self._opened = opened.pop_all()

    def _loops(self) -> list[Loop]:
        """All that happens without a request. Nothing else starts work of its own accord."""
        store = self.store
        return [
            Loop.in_thread("tend the workers", self.workers.tend, seconds=1),
            self.scoring.dispatcher.loop,
            self.scoring.backfill_consumer.loop,
            Loop.in_thread("free delayed jobs", ClockRepair(store.database, self.evaluations).run, seconds=5),
            *self.reporting.loops,
            self.eraser.consumer.loop,
            Loop.in_thread("apply retention", self.eraser.retention.check, seconds=3),
            Loop.in_thread("repeat erasures", store.tombstones.repeat_overtaken_erasures, seconds=3),
            Loop.in_thread("look for damage", self.damage_watch.look, seconds=5),
        ]

    def reconsider(self, project_id: int | None) -> None:
        """A key, a cap or (for all projects) the approval changed: calls stop, and pauses end early."""
        self.evaluations.retry_paused(project_id)
        self.scoring.dispatcher.interrupt(project_id)

    def close(self) -> None:
        self._opened.close()
