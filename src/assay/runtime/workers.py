"""The pool of worker processes, which parse, run Hog and encode rows for the owner.

A task is a plain function and its arguments. It writes nothing, so one whose worker dies is simply done
again. Workers start when there is work for them, and all but one stop when there is none.
"""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, TypeVarTuple

from assay.errors import Unavailable
from assay.runtime.turns import Account, Turns
from assay.runtime.worker_process import Reply, WorkerDied, WorkerProcess, call

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

Length = Literal["short", "long"]
"""A short task takes about a twentieth of a second. Long ones always leave a worker to the short."""

PATIENCE_SECONDS = (15.0, 45.0, 120.0)
"""For each try of a task, the time after which its worker counts as hung."""
_START_SECONDS = 120
_IDLE_SECONDS = 120
_THREADS_WITHOUT_WORKERS = 3


@dataclass
class _Task:
    account: Account
    length: Length
    function: Callable[..., Any]
    arguments: Sequence[Any]
    result: Future[Any] = field(default_factory=Future)
    deaths: int = 0


_Order = _Task | Literal["start", "stop", "end"]


@dataclass
class _Slot:
    """The place of one worker, with the owner's thread that talks to it."""

    state: Literal["stopped", "starting", "idle", "short", "long"]
    orders: "queue.SimpleQueue[_Order]" = field(default_factory=queue.SimpleQueue)
    process: WorkerProcess | None = None
    deadline: float = 0
    """When it is hung if it is busy, and needless if it is idle."""


class Workers:
    def __init__(self, count: int, modules: Sequence[str] = (), log_format: str | None = None) -> None:
        """With a count of 0, threads of this process call the same functions."""
        self._has_processes = count > 0
        self._modules, self._log_format = modules, log_format
        self.size = count or _THREADS_WITHOUT_WORKERS
        self._slots = [_Slot("stopped" if count else "idle") for _ in range(self.size)]
        self._turns = Turns[_Task]()
        self._lock = threading.Lock()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._obey, args=[slot], name="worker", daemon=True)
            for slot in self._slots
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self,
        account: Account,
        length: Length,
        function: Callable[[*Arguments], Result],
        *arguments: *Arguments,
    ) -> Future[Result]:
        """Fails with WorkerDied if it has ended its worker at every try, or with what the function raised."""
        task = _Task(account, length, function, arguments)
        with self._lock:
            if self._closed:
                raise _stopping()
            self._turns.add(account, task)
            self._hand_out()
        return task.result

    async def run(
        self,
        account: Account,
        length: Length,
        function: Callable[[*Arguments], Result],
        *arguments: *Arguments,
    ) -> Result:
        return await asyncio.wrap_future(self.submit(account, length, function, *arguments))

    def tend(self) -> None:
        """Call it every second. It ends the workers that hang, and those that are no longer needed."""
        with self._lock:
            for slot in reversed(self._slots):
                if slot.process is None or time.monotonic() < slot.deadline:
                    continue
                if slot.state != "idle":
                    log.warning("A worker process has not answered in time, and is ended.")
                    slot.process.kill()
                elif self._count("idle") > 1:
                    slot.state = "stopped"
                    slot.orders.put("stop")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._fail_waiting(_stopping())
            for slot in self._slots:
                slot.orders.put("end")
                if slot.process:
                    slot.process.kill()
        for thread in self._threads:
            thread.join()

    def _hand_out(self) -> None:
        """With the lock held, after anything has changed."""
        for slot in self._slots:  # always from the first, so that the last ones fall idle
            if slot.state == "idle" and (task := self._turns.take(self._may_start)):
                slot.state = task.length
                slot.deadline = time.monotonic() + PATIENCE_SECONDS[task.deaths]
                slot.orders.put(task)
        if stopped := [slot for slot in self._slots if slot.state == "stopped"]:
            for slot in stopped[: self._workers_lacking()]:
                slot.state, slot.deadline = "starting", time.monotonic() + _START_SECONDS
                slot.orders.put("start")

    def _may_start(self, task: _Task) -> bool:
        return task.length == "short" or self.size == 1 or self._count("idle", "short") > 1

    def _workers_lacking(self) -> int:
        waiting = self._turns.waiting()
        has_long_ones = any(task.length == "long" for task in waiting)
        needs_one_to_spare = has_long_ones and not self._count("idle", "short")
        return max(0, len(waiting) + needs_one_to_spare - self._count("starting"))

    def _count(self, *states: str) -> int:
        return sum(slot.state in states for slot in self._slots)

    def _obey(self, slot: _Slot) -> None:
        while (order := slot.orders.get()) != "end":
            if isinstance(order, _Task):
                self._carry_out(slot, order)
            elif order == "start":
                self._start(slot)
            else:
                self._stop(slot)
            del order  # a finished task must not keep its arguments and result in memory
        self._stop(slot)

    def _start(self, slot: _Slot) -> None:
        try:
            slot.process = WorkerProcess(self._modules, self._log_format)
            slot.process.wait_until_ready()
        except (WorkerDied, OSError) as failure:
            self._stop(slot)
            if not self._closed:
                log.error("Could not start a worker process. %s", failure)
                time.sleep(1)
        with self._lock:
            if slot.process is None and not self._count("idle", "short", "long"):
                self._fail_waiting(Unavailable("No worker process could be started. See the server's log."))
            self._set_free(slot)

    def _stop(self, slot: _Slot) -> None:
        with self._lock:
            process, slot.process = slot.process, None
        if process:
            process.close()

    def _carry_out(self, slot: _Slot, task: _Task) -> None:
        reply = None
        if not task.result.running() and not task.result.set_running_or_notify_cancel():
            reply = Reply(None, None, 0)
        elif slot.process and slot.process.has_died:  # between tasks, so through no fault of this one
            self._stop(slot)
        else:
            reply = self._call(slot, task)
        with self._lock:
            self._turns.finished(task.account, reply.cpu_seconds if reply else 0)
            if reply is None and self._closed:
                reply = Reply(None, _stopping(), 0)
            if reply is None:
                self._turns.add(task.account, task, first=True)
            self._set_free(slot)
        if reply and not task.result.cancelled():
            _settle(task.result, reply)

    def _call(self, slot: _Slot, task: _Task) -> Reply | None:
        """None if the task is to be done again."""
        try:
            return (slot.process.call if slot.process else call)(task.function, task.arguments)
        except WorkerDied as death:
            self._stop(slot)
            task.deaths += 1
            if self._closed:
                return None
            log.warning("%s That was try %d of %d.", death, task.deaths, len(PATIENCE_SECONDS))
            return None if task.deaths < len(PATIENCE_SECONDS) else Reply(None, death, 0)
        except Exception as failure:
            # On our side: the task or its reply did not fit in memory, or in a pickle.
            self._stop(slot)
            return Reply(None, failure, 0)

    def _set_free(self, slot: _Slot) -> None:
        slot.state = "stopped" if self._has_processes and slot.process is None else "idle"
        slot.deadline = time.monotonic() + _IDLE_SECONDS
        self._hand_out()

    def _fail_waiting(self, failure: Exception) -> None:
        while task := self._turns.take(lambda _: True):
            self._turns.finished(task.account, 0)
            if task.result.running() or task.result.set_running_or_notify_cancel():
                task.result.set_exception(failure)


def _settle(result: Future[Any], reply: Reply) -> None:
    if reply.failure:
        result.set_exception(reply.failure)
    else:
        result.set_result(reply.value)


def _stopping() -> Unavailable:
    return Unavailable("The server is stopping. Try again shortly.", code="stopping")
