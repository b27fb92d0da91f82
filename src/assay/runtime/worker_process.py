"""One worker: a process that calls the functions it is sent, and keeps nothing that matters.

It is spawned and not forked, because a fork would copy the owner's threads and ClickHouse in mid-stride.
`ProcessPoolExecutor` would not do: it fails every task when one worker dies, and cannot end one that hangs.
"""

import gc
import importlib
import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from assay.errors import AssayError, SafeToLog
from assay.runtime.logs import start_logging
from assay.runtime.memory import MEGABYTE, give_back_free_memory

log = logging.getLogger(__name__)

_LARGE_TASK = 8 * MEGABYTE
_NICENESS = 6
"""Every event passes through the owner in many short steps, and each would else queue behind busy workers."""


class WorkerDied(SafeToLog):
    """It crashed, ran out of memory, or was ended because it hung."""


class TaskFailed(SafeToLog):
    """Stands for an exception that the worker did not expect, and has logged."""


class Reply(NamedTuple):
    value: Any
    failure: Exception | None
    cpu_seconds: float


def call(function: Callable[..., Any], arguments: Sequence[Any]) -> Reply:
    began = time.thread_time()
    try:
        return Reply(function(*arguments), None, time.thread_time() - began)
    except MemoryError:
        raise
    except Exception as failure:
        return Reply(None, failure, time.thread_time() - began)


class WorkerProcess:
    def __init__(self, modules: Sequence[str], log_format: str | None) -> None:
        """It imports `modules` before it counts as ready, so that no task waits for that."""
        context = multiprocessing.get_context("spawn")
        self._connection, its_end = context.Pipe()
        with its_end:  # once ours is closed, its death shows here as the end of the stream
            self._process = context.Process(
                target=_serve, args=(its_end, modules, log_format), name="assay-worker", daemon=True
            )
            self._process.start()

    def wait_until_ready(self) -> None:
        self.call(os.getpid, ())

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Reply:
        try:
            self._connection.send((function, arguments))
            reply: Reply = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerDied("A worker process ended in the middle of its task.") from None
        return reply

    @property
    def has_died(self) -> bool:
        """Ask between tasks, when a living worker has nothing to say."""
        return self._connection.poll()

    def kill(self) -> None:
        """Any thread may call this. A `call` that is under way then raises WorkerDied."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.join()
        self._connection.close()


def _serve(connection: Connection, modules: Sequence[str], log_format: str | None) -> None:
    # A terminal or a service manager signals every process, but the owner needs us to finish its batch.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_owner, daemon=True).start()
    with suppress(OSError):  # if the machine runs out of memory, Linux should end a worker and not the owner
        Path("/proc/self/oom_score_adj").write_text("500")
    os.nice(_NICENESS)
    start_logging(log_format)
    gc.set_threshold(50_000, 10, 10)  # imports and batches make many objects and few cycles
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    with suppress(EOFError, ConnectionError):
        while True:
            if _answer_one(connection) > _LARGE_TASK:
                give_back_free_memory()


def _answer_one(connection: Connection) -> int:
    """Returns the size of the task and its reply."""
    message = connection.recv_bytes()
    size, (function, arguments) = len(message), pickle.loads(message)
    del message
    reply = call(function, arguments)
    del arguments
    if reply.failure and not isinstance(reply.failure, AssayError):
        log.error("A worker's task failed", exc_info=reply.failure)
        reply = reply._replace(failure=TaskFailed(type(reply.failure).__name__))
    message = pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)
    del reply
    connection.send_bytes(message)
    return size + len(message)


def _end_with_the_owner() -> None:
    owner = multiprocessing.parent_process()
    assert owner
    owner.join()
    os._exit(1)
