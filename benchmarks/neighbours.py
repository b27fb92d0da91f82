"""How long a quiet project's single events wait, alone and beside a project that would take the whole server.

    python -m benchmarks.neighbours [--only NAME...] [--samples 200] [--corpus FILE...]

Events are sent on a fixed schedule, whether or not the earlier ones were answered. Both times start when the
event is sent. An event counts as scored when the list of results shows it, which is asked for ten times a
second, so that time is up to 0.1 s and one query too long. A trace's time leaves out its window.
"""

import argparse
import itertools
import json
import math
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import httpx2

from benchmarks import noisy, text
from benchmarks.harness import MemoryWatch, assay_server, print_table
from benchmarks.sending import SDK, Sender
from benchmarks.workload import EVALUATORS, describe
from tests.support.client import eventually, generation
from tests.support.servers import new_project

_SECONDS_BETWEEN_EVENTS = 0.097
"""No divisor of a second, so that events meet the server's timers at every phase."""
_SECONDS_BETWEEN_POLLS = 0.1
_HEAD_START_SECONDS = 5
_PATIENCE_SECONDS = 60
_WINDOW_SECONDS = 1
_PAGE = 100

NEIGHBOURS = {
    "alone": noisy.nobody,
    "hog-1.5ms": partial(noisy.slow_hog, run_seconds=0.0015, event_bytes=30_000),
    "hog-12ms": partial(noisy.slow_hog, run_seconds=0.012, event_bytes=300_000),
    "hog-500ms": partial(noisy.slow_hog, run_seconds=0.5),
    "flood": noisy.flood,
    "flood-60mb": noisy.flood,
    "queries": partial(noisy.slow_queries, count=60),
}
_SETTINGS = {"flood-60mb": {"ASSAY_MAX_BACKLOG_MB": "60"}}


@dataclass
class Sample:
    """One event. The times are monotonic, and infinite for what has not happened."""

    target_id: str
    timestamp: str
    sent_at: float
    status: int | str | None = None
    answered_at: float = math.inf
    scored_at: float = math.inf


class QuietProject:
    """A project with one quick evaluation, of generations or of traces."""

    def __init__(self, server, conversations, target):
        self.target = target
        self._port, self._conversations = server.port, itertools.cycle(conversations)
        self._client = new_project(server.url, name=f"Quiet, by {target}")
        self._token = self._client.token
        if target == "trace":
            self._window = _WINDOW_SECONDS
            settling = {"strategy": "fixed_window", "window_seconds": self._window}
            self._evaluation = self._client.hog("return true", target=target, target_config=settling)
        else:
            self._window = 0
            self._evaluation = self._client.hog(EVALUATORS["No apology"])
        self._client.send(generation())  # so that no sample pays for the first use of anything
        eventually(lambda: self._client.results(self._evaluation))

    def measure(self, count):
        """Returns the cells of a row: the time to acknowledge, the time to score, and what was lost."""
        samples = []
        with ThreadPoolExecutor(count + 1) as pool:
            sending = pool.submit(self._send_all, pool, count, samples)
            deadline = time.monotonic() + count * _SECONDS_BETWEEN_EVENTS + _PATIENCE_SECONDS
            while time.monotonic() < deadline and (not sending.done() or _unscored(samples)):
                with suppress(httpx2.TimeoutException):  # a result that cannot be read is not scored yet
                    self._look_for_results(_unscored(samples))
                time.sleep(_SECONDS_BETWEEN_POLLS)
            sending.result()
        accepted = [each for each in samples if each.status == 200]
        busy = sum(each.status == 503 for each in samples)
        return (
            _percentiles([each.answered_at - each.sent_at for each in accepted]),
            _percentiles([each.scored_at - each.sent_at - self._window for each in accepted]),
            f"{busy}, {count - len(accepted) - busy}, {len(_unscored(accepted))}",
        )

    def _send_all(self, pool, count, samples):
        began, requests = time.monotonic(), []
        for number, (messages, reply) in enumerate(itertools.islice(self._conversations, count)):
            time.sleep(max(0, began + number * _SECONDS_BETWEEN_EVENTS - time.monotonic()))
            event = generation(reply, properties={"$ai_input": messages})
            id = event["properties"]["$ai_trace_id"] if self.target == "trace" else event["uuid"]
            samples.append(sample := Sample(id, event["timestamp"], sent_at=time.monotonic()))
            requests.append(pool.submit(self._send, event, sample))
        for request in requests:
            request.result()

    def _send(self, event, sample):
        body = json.dumps({"batch": [event]}).encode()
        sample.status = Sender(self._port, SDK, self._token, timeout=_PATIENCE_SECONDS).try_once(body)
        sample.answered_at = time.monotonic()

    def _look_for_results(self, unscored):
        if not unscored or time.monotonic() < unscored[0].sent_at + self._window:
            return
        by_id = {sample.target_id: sample for sample in unscored}
        for offset in itertools.count(step=_PAGE):
            page = {"date_from": unscored[0].timestamp, "limit": _PAGE, "offset": offset}
            results = self._client.results(self._evaluation, **page)
            for result in results:
                if (sample := by_id.pop(result["target_id"], None)) and not result["skip_reason"]:
                    sample.scored_at = time.monotonic()
            if len(results) < _PAGE:
                return


def _unscored(samples):
    """Those that were not refused, oldest first."""
    return [each for each in samples if each.status in (None, 200) and each.scored_at == math.inf]


def _percentiles(seconds):
    """By nearest rank, so that an event that was never scored counts as infinitely late."""
    if not seconds:
        return "none accepted"
    ordered = sorted(seconds)
    p50, p99 = (ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.99))
    return f"{p50:.3f}, {p99:.3f}"


def beside(name, conversations, sample_count):
    """A row for each kind of target, on a server of their own."""
    with assay_server(**_SETTINGS.get(name, {})) as server, MemoryWatch(server) as watch:
        projects = [QuietProject(server, conversations, target) for target in ("generation", "trace")]
        with NEIGHBOURS[name](server, conversations) as describe_load:
            time.sleep(_HEAD_START_SECONDS)
            for project in projects:
                figures = project.measure(sample_count)
                yield name, project.target, *figures, f"{watch.peak_mb:,.0f}", describe_load()
        server.kill()  # it need not work off the neighbour's backlog


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NEIGHBOURS, default=list(NEIGHBOURS))
    parser.add_argument("--samples", type=int, default=200, help="events for each kind of target")
    text.add_corpus_option(parser)
    options = parser.parse_args()
    conversations = text.load(options.corpus)
    print(describe(conversations, options.corpus), flush=True)
    rows, failures = [], []
    for name in options.only:
        try:
            for row in beside(name, conversations, options.samples):
                print(*row, sep=" | ", flush=True)
                rows.append(row)
        except Exception:  # the other neighbours are still worth measuring
            traceback.print_exc()
            failures.append(name)
    times = ["Acknowledged: p50, p99 s", "Scored: p50, p99 s"]
    print_table(
        ["Beside", "Target", *times, "503, other error, never scored", "Peak MB", "Load so far"], rows
    )
    if failures:
        raise SystemExit(f"Not measured in full: {', '.join(failures)}")


if __name__ == "__main__":
    main()
