"""What an event costs the owner's interpreter and the workers, and the rate that allows on more cores.

    python -m benchmarks.scaling [--seconds 30] [--workers 2] [--only sdk] [--corpus FILE...]

The load is that of the ingestion benchmark. It needs Linux and the right to read another process's memory,
since it uses py-spy, which is installed on first use.

- The owner's Python is, for each of its Python threads, the thread's CPU time multiplied by the share of its
  running samples in which it held the interpreter lock. That leaves out ClickHouse, SQLite and system calls.
  A thread that ends before the load does is missed.
- The workers' Python is all CPU time of the owner's children, with their native code and pipes.
- The inbox's writer is all CPU time of that one thread. Waiting for the disk is left out, since a slower
  fsync is shared by more requests.

The ceilings are calculated, not measured: they take each cost to be the same on more cores.
"""

import argparse
import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from benchmarks import peers, text
from benchmarks.harness import Usage, assay_server, print_table, scratch_folder
from benchmarks.ingestion import saturate, with_evaluations
from benchmarks.sending import OTLP, SDK
from benchmarks.workload import describe, otlp_batches, sdk_batches

_SAMPLES_A_SECOND = 100
_WARM_UP_SECONDS = 3
_INBOX_THREAD = "inbox"
_CORES = (8, 16)
_STACK_LINE = re.compile(r"thread \((?P<id>\d+)\)(?:: (?P<name>[^;]*))?;.* (?P<samples>\d+)")


@dataclass
class Costs:
    """Microseconds of CPU for each event."""

    owner_python: float
    workers: float
    inbox_writer: float
    total: float

    def ceiling(self, cores):
        """Events a second, and what limits them."""
        limits = {
            "the owner's Python": self.owner_python,
            "the inbox's writer": self.inbox_writer,
            "all cores": self.total / cores,
        }
        tightest = max(limits, key=limits.get)
        return f"{1e6 / limits[tightest]:,.0f} ({tightest})"


class Profile:
    """py-spy's samples of running threads, by the id that the system gives the thread."""

    def __init__(self):
        self.samples = Counter()
        self.names = {}

    def read(self, file):
        for line in file.read_text().splitlines():
            if stack := _STACK_LINE.fullmatch(line):
                self.samples[int(stack["id"])] += int(stack["samples"])
                self.names[int(stack["id"])] = stack["name"]


@contextmanager
def profiling(py_spy, pid, *options):
    """The profile is filled when the block ends. The process is never paused for a sample."""
    with scratch_folder() as folder:
        command = [py_spy, "record", "--pid", str(pid), "--rate", str(_SAMPLES_A_SECOND), *options]
        command += ["--nonblocking", "--threads", "--format", "raw", "--output", folder / "stacks"]
        with (folder / "log").open("w") as log:
            recorder = subprocess.Popen(command, stdout=log, stderr=log)
        profile = Profile()
        try:
            yield profile
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.wait()
        assert (folder / "stacks").exists(), f"py-spy failed: {(folder / 'log').read_text()}"
        profile.read(folder / "stacks")


def _thread_seconds(pid):
    return Counter({each.id: each.user_time + each.system_time for each in psutil.Process(pid).threads()})


def costs(py_spy, wire, bodies, seconds, workers):
    with assay_server(ASSAY_WORKERS=str(workers)) as server:
        pid, usage = server.process.pid, Usage(server.process.pid)
        saturate(with_evaluations(server), wire, bodies, _WARM_UP_SECONDS)  # this starts the workers
        with profiling(py_spy, pid) as running, profiling(py_spy, pid, "--gil") as holding:
            threads_before, children_before = _thread_seconds(pid), _children_seconds(usage)
            measured = saturate(server, wire, bodies, seconds)
            threads = _thread_seconds(pid) - threads_before
            children = _children_seconds(usage) - children_before
    # The two recorders sample at different moments, so by chance a share can come out above one.
    owner_python = sum(
        threads[id] * min(1, holding.samples[id] / samples) for id, samples in running.samples.items()
    )
    inbox_writer = sum(threads[id] for id, name in running.names.items() if name == _INBOX_THREAD)
    assert inbox_writer, f"py-spy saw no thread named {_INBOX_THREAD!r} at work. Try more seconds."
    each = 1e6 / measured.events
    return Costs(owner_python * each, children * each, inbox_writer * each, measured.cpu_micros_each)


def _children_seconds(usage):
    return usage.cpu_seconds() - usage.own_cpu_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of each sustained load")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", choices=["sdk", "otlp"])
    text.add_corpus_option(parser)
    options = parser.parse_args()
    conversations = text.load(options.corpus)
    print(describe(conversations, options.corpus), flush=True)
    py_spy = peers.install("py-spy", "py-spy==0.4.3").with_name("py-spy")
    rows = []
    for name, wire, supply in (("sdk", SDK, sdk_batches), ("otlp", OTLP, otlp_batches)):
        if options.only in (None, name):
            each = costs(py_spy, wire, supply(text=conversations), options.seconds, options.workers)
            share = each.owner_python / (each.owner_python + each.workers)
            micros = (
                f"{cost:.1f}" for cost in (each.owner_python, each.workers, each.inbox_writer, each.total)
            )
            rows.append((name, *micros, f"{share:.1%}", *(each.ceiling(cores) for cores in _CORES)))
    columns = [
        "Owner's Python µs",
        "Workers µs",
        "Inbox's writer µs",
        "All CPU µs",
        "Owner's share of Python",
    ]
    print_table(["", *columns, *(f"A second on {cores} cores, calculated" for cores in _CORES)], rows)


if __name__ == "__main__":
    main()
