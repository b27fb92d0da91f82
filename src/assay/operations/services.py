"""A running Assay, without its HTTP front."""

from contextlib import ExitStack, closing

from assay.erasure.eraser import Eraser
from assay.evaluations.repository import Evaluations
from assay.ingest.drain import Drain
from assay.reports.engine import Reporting
from assay.results.writing import Results
from assay.runtime.background import Background, Loop
from assay.runtime.memory import Memory
from assay.runtime.workers import Workers
from assay.scoring.engine import Scoring
from assay.scoring.evaluators import Evaluators
from assay.scoring.queue.clock_repair import ClockRepair
from assay.settings import Settings
from assay.store.consumer import RENEW_SECONDS
from assay.store.damage import DamageWatch
from assay.store.store import Store

WORKER_MODULES = (
    "assay.capture.request",
    "assay.ingest.batch",
    "assay.scoring.tasks",
    "assay.evaluators.hog",
    "genai_prices.data",
    "genai_prices.data_units",
)
"""What a worker imports before it takes a task."""
_WORKERS_TO_A_WRITER = 4
"""One thread inserts about as many events as four workers parse and score."""


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.memory = Memory.divide(settings)
        with ExitStack() as opened:
            self.store = store = opened.enter_context(closing(Store(settings)))
            memory = self.memory
            self.results = Results(
                store.clickhouse, store.tombstones, max(1, memory.workers // _WORKERS_TO_A_WRITER)
            )
            opened.callback(self.results.close)
            self.workers = Workers(memory.workers, WORKER_MODULES, settings.log_format)
            opened.callback(self.workers.close)
            # A local model is large, so one more worker keeps it loaded, once an evaluation needs it.
            self._model_worker = Workers(min(1, memory.workers), (), settings.log_format)
            opened.callback(self._model_worker.close)
            self.background = background = opened.enter_context(closing(Background()))
            self.evaluations = Evaluations(store.database, store.inbox)
            self.evaluators = Evaluators(store, settings)
            self.scoring = scoring = Scoring(
                store,
                background,
                self.results,
                self.evaluations,
                self.evaluators,
                self.workers,
                self._model_worker,
                memory.targets,
            )
            self.drain = Drain(
                store, self.workers, memory, scoring.compiled, self.results, scoring.dispatcher.wake
            )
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
            Loop.in_thread("tend the model's worker", self._model_worker.tend, seconds=1),
            self.drain.loop,
            Loop.in_thread("renew the inbox's leases", self.drain.held.renew, RENEW_SECONDS),
            # What made them fail may have been the server's own trouble, and have passed.
            Loop.in_thread(
                "retry what is set aside", store.set_aside.retry, seconds=600, starts_with_a_pause=True
            ),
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
