"""`assay serve` for a test that starts it many times. Importing would take most of each start."""

import multiprocessing
import os
import runpy
import sys

from tests.support.servers import ServerProcess

# None of these starts a thread or opens a store. One that is missing only makes a start slower.
_IMPORTED_ONCE = [
    "__main__",
    __name__,
    "alembic.command",
    "openai.resources.chat",
    "pydantic_ai.models.openai",
    "pydantic_ai.providers.openai",
    "assay.llm.client",
]


class ForkedServer(ServerProcess):
    """Each start is a new process, forked from one that has imported the code and done nothing else."""

    def launch(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_IMPORTED_ONCE)
        arguments = ["serve", "--data", str(self.data), "--port", str(self.port)]
        self.log.touch()
        process = context.Process(target=_run_assay, args=(arguments, self.environment, self.log))
        process.start()
        self.process = _AsPopen(process)


class _AsPopen:
    def __init__(self, process):
        self.pid, self.kill, self.terminate, self.wait = (
            process.pid,
            process.kill,
            process.terminate,
            process.join,
        )
        self._process = process

    def poll(self):
        return self._process.exitcode


def _run_assay(arguments, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    sys.argv = ["assay", *arguments]
    runpy.run_module("assay", run_name="__main__")
