"""What the benchmarks share: a server of their own, its use of the machine, and the table they print."""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from rich.console import Console
from rich.table import Table

from tests.support.servers import ServerProcess


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="assay-benchmark-") as folder:
        yield Path(folder)


@contextmanager
def assay_server(**environment):
    """`assay serve` on an empty folder."""
    with scratch_folder() as folder, ServerProcess(folder / "data", **environment) as server:
        yield server


class Usage:
    """The CPU time and memory of a process and its children."""

    def __init__(self, pid):
        self._root = psutil.Process(pid)

    def cpu_seconds(self):
        """A child that has ended counts too: once it is waited for, its parent's times include it."""
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def own_cpu_seconds(self):
        """Without the children."""
        return sum(self._root.cpu_times()[:2])

    def memory_mb(self):
        return self._sum(lambda process: process.memory_info().rss) / 2**20

    def wait_until_quiet(self, seconds=120):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            before = self.cpu_seconds()
            time.sleep(2)
            if self.cpu_seconds() - before < 0.2:
                return

    def _sum(self, measure):
        return _total([self._root, *self._root.children(recursive=True)], measure)


class MemoryWatch:
    """Samples the summed RSS of a server's processes, through restarts, and kills them above a limit."""

    LIMIT_MB = 6144
    _SECONDS_BETWEEN_SAMPLES = 0.01
    _SAMPLES_BETWEEN_SEARCHES = 10
    """Finding children reads the whole process table, and a new worker takes longer than this to grow."""

    def __init__(self, server):
        self.peak_mb = 0
        self.has_killed = False
        self._server = server
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _watch(self):
        while not self._stop.is_set():
            processes = self._processes()
            for _ in range(self._SAMPLES_BETWEEN_SEARCHES):
                self._sample(processes)
                time.sleep(self._SECONDS_BETWEEN_SAMPLES)

    def _processes(self):
        owner = self._server.process
        if owner is not None and owner.returncode is None:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(owner.pid)
                return [root, *root.children(recursive=True)]
        return []

    def _sample(self, processes):
        megabytes = _total(processes, lambda process: process.memory_info().rss) / 2**20
        self.peak_mb = max(self.peak_mb, megabytes)
        if megabytes > self.LIMIT_MB:
            self.has_killed = True
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _total(processes, measure):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def folder_size(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def print_table(columns, rows):
    table = Table(*columns, caption=f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=150).print(table)


def run_parts(description, *parts):
    """Each part takes its seconds, and gives rows of a name and a figure."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--minutes", type=float, default=0.3, help="for each measurement")
    parser.add_argument("--only", choices=[part.__name__ for part in parts])
    options = parser.parse_args()
    chosen = [part for part in parts if options.only in (None, part.__name__)]
    print_table(["", "Measured"], [row for part in chosen for row in part(options.minutes * 60)])
