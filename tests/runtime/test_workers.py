"""The pool, with real processes. Its tasks are the functions of `tests.support.worker_tasks`."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import wait
from contextlib import closing

import psutil
import pytest

from assay.errors import InvalidInput
from assay.operations.services import WORKER_MODULES
from assay.runtime import workers as module
from assay.runtime.turns import Account, Turns
from assay.runtime.worker_process import TaskFailed, WorkerDied
from assay.runtime.workers import Workers
from tests.support import worker_tasks as tasks
from tests.support.client import eventually, generation
from tests.support.servers import ServerProcess

OURS, THEIRS = Account(1, "ours"), Account(2, "theirs")


@pytest.fixture(scope="module")
def pool():
    with closing(Workers(2)) as workers:
        yield workers


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child.pid for child in children if is_running(child.pid) and "spawn_main" in str(child.cmdline())]


def run(pool, function, *arguments):
    return pool.submit(OURS, "short", function, *arguments).result(60)


@pytest.mark.parametrize("mishap", ["crash", "run_out_of_memory"])
def test_a_task_whose_worker_dies_is_done_again(pool, tmp_path, mishap):
    assert run(pool, tasks.fail_once, tmp_path / "tried", getattr(tasks, mishap)) == "done"


def test_a_worker_that_hangs_is_ended_and_its_task_is_done_again(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_SECONDS", (0.1, 60, 60))
    task = pool.submit(OURS, "short", tasks.fail_once, tmp_path / "tried", tasks.hang)
    hung = int(eventually(lambda: (tmp_path / "tried").exists() and (tmp_path / "tried").read_text(), 60))
    eventually(lambda: pool.tend() or task.done(), 60)
    assert task.result() == "done"
    assert not is_running(hung)


def test_a_task_that_ends_every_worker_fails_alone(pool):
    bad, good = pool.submit(OURS, "short", tasks.crash), pool.submit(OURS, "short", abs, -1)
    assert isinstance(bad.exception(60), WorkerDied)
    assert good.result(60) == 1


def test_only_an_error_that_is_meant_for_users_keeps_its_words(pool):
    with pytest.raises(InvalidInput, match="Say more"):
        run(pool, tasks.throw, InvalidInput("Say more"))
    with pytest.raises(TaskFailed, match=r"^KeyError$"):
        run(pool, tasks.throw, KeyError("a user's text"))


def test_long_tasks_leave_a_worker_to_short_ones(pool, tmp_path):
    long = [pool.submit(THEIRS, "long", tasks.wait_for, tmp_path / "go") for _ in range(4)]
    try:
        eventually(long[0].running, 60)
        assert run(pool, abs, -1) == 1
        assert [task.running() for task in long] == [True, False, False, False]
    finally:
        (tmp_path / "go").touch()
    assert not wait(long, 60).not_done


def test_whoever_has_used_least_goes_next():
    turns, slow, quick = Turns(), Account(1, "slow"), Account(1, "quick")
    costs = {slow: 0.1, quick: 0.001, THEIRS: 0.0001}
    for account in costs:
        for _ in range(20):
            turns.add(account, account)
    order = []
    while account := turns.take(lambda _: True):
        order.append(account)
        turns.finished(account, costs[account])
    assert order == [slow, *[THEIRS] * 20, *[quick] * 20, *[slow] * 19]


def test_a_worker_loads_neither_a_database_nor_a_web_server():
    program = (
        "import importlib, sys\n"
        "for module in sys.argv[1:]: importlib.import_module(module)\n"
        "print(*{'sqlalchemy', 'chdb', 'starlette', 'uvicorn'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", program, *WORKER_MODULES]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == []


@pytest.mark.one_machine
def test_killed_workers_lose_no_event_and_none_outlives_a_killed_owner(tmp_path):
    with ServerProcess(tmp_path / "data") as server:
        assay = server.client()
        check = assay.hog("return true")
        for _ in range(3):
            assay.post("/batch/", {"api_key": assay.token, "batch": [generation() for _ in range(500)]})
            for worker in eventually(lambda: workers_of(server)):
                os.kill(worker, signal.SIGKILL)
            time.sleep(0.3)
        eventually(lambda: assay.summary(check)["total"] == 1500, 60)
        assay.send(generation())
        children = workers_of(server)
        assert children
        server.kill()
        eventually(lambda: not any(map(is_running, children)))
