"""Neighbours that would take the whole server. Each sends from a process of its own, to project 1.

Each is a context manager. It gives a function that checks that the load was real, and describes it.
"""

import multiprocessing
import os
import threading
import time
from collections import Counter
from contextlib import contextmanager

import httpx2

from benchmarks.harness import Usage
from benchmarks.ingestion import with_evaluations
from benchmarks.sending import SDK, Sender
from benchmarks.workload import BATCH, mean_event_size, sdk_batches
from tests.support.client import Client, eventually, generation
from tests.support.servers import API_KEY

_SLOW_BATCH = 20
_WORK_AHEAD_SECONDS = 3 * os.cpu_count()
"""The CPU time that waits for a slow evaluation. It is topped up every second."""
_FLOODERS = 4
_SLOW_QUERY = "SELECT sum(cityHash64(number)) FROM numbers(1000000000000)"


@contextmanager
def nobody(_server, _conversations):
    yield lambda: ""


@contextmanager
def slow_hog(server, conversations, run_seconds, event_bytes=0):
    client = server.client()
    turns = round(run_seconds / _seconds_a_turn(server))
    evaluation = client.hog(_loop(turns))
    joined = max(1, round(event_bytes / mean_event_size(conversations)))
    runs_ahead = _WORK_AHEAD_SECONDS / run_seconds
    with _generating(_feed, server.port, conversations, joined, evaluation, runs_ahead) as tally:

        def describe():
            status = client.get(f"evaluations/{evaluation['id']}/")["status"]
            coverage, counts = client.summary(evaluation)["coverage"], tally()
            assert status == "active", f"The slow evaluation's status is {status}"
            assert not coverage["skipped"], f"The slow evaluation skipped {coverage['skip_reasons']}"
            assert not counts["ran dry"], f"The slow evaluation ran out of events {counts['ran dry']} times"
            return f"{turns:,} turns a run; active, {coverage['scored']:,} of {counts['sent']:,} scored"

        yield describe


@contextmanager
def flood(server, conversations):
    with_evaluations(server)
    with _generating(_flood, server.port, conversations) as tally:

        def describe():
            counts, waiting = tally(), server.client().get("capture_status/")["waiting_events"]
            assert counts[200], f"No batch of the flood was accepted: {dict(counts)}"
            return f"batches of {BATCH} answered {dict(counts)}; {waiting:,} events wait"

        yield describe


@contextmanager
def slow_queries(server, _conversations, count):
    with _generating(_ask, server.url, count) as tally:

        def describe():
            counts = tally()
            assert not counts["ended early"], f"The queries were not slow: {dict(counts)}"
            return f"{count} clients: {dict(counts)}"

        yield describe


def _loop(turns):
    return f"let n := 0; for (let i := 0; i < {turns}; i := i + 1) {{ n := n + i }} return true"


def _seconds_a_turn(server):
    """By the server's CPU time for dry runs of a long loop, less that for an empty one."""
    client, usage, turns, runs = server.client(), Usage(server.process.pid), 200_000, 10

    def cpu_seconds(source):
        before = usage.cpu_seconds()
        for _ in range(runs):
            answer = client.post("evaluations/test_hog/", {"source": source, "events": [generation()]})
            assert not answer["results"][0]["error"], answer
        return usage.cpu_seconds() - before

    cpu_seconds(_loop(0))  # the first runs pay for imports, and for starting a worker
    return (cpu_seconds(_loop(turns)) - cpu_seconds(_loop(0))) / (turns * runs)


@contextmanager
def _generating(load, *arguments):
    """Runs `load(count, *arguments)` in a process, and gives a function that reads what it has counted."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_generate, args=(theirs, load, arguments), daemon=True)
    process.start()
    theirs.close()

    def tally():
        ours.send("tally")
        counts = ours.recv()
        assert not counts["failed"], "The load generator failed. Its traceback is above."
        return counts

    try:
        eventually(tally, seconds=180)  # its first count shows that the load has begun
        yield tally
    finally:
        process.kill()
        process.join()


def _generate(connection, load, arguments):
    counts, lock = Counter(), threading.Lock()

    def count(what, number=1):
        with lock:
            counts[what] += number

    def report(failure):
        count("failed")
        threading.__excepthook__(failure)

    threading.excepthook = report
    _start_threads(1, load, count, *arguments)
    while connection.recv():
        with lock:
            connection.send(counts)


def _start_threads(number, function, *arguments):
    for _ in range(number):
        threading.Thread(target=function, args=arguments, daemon=True).start()


def _feed(count, port, conversations, joined, evaluation, runs_ahead):
    client, sender = Client(f"http://127.0.0.1:{port}", API_KEY), Sender(port, SDK)
    bodies, sent = sdk_batches(_SLOW_BATCH, joined, conversations), 0
    while True:
        scored = client.summary(evaluation)["coverage"]["scored"]
        if sent and scored == sent:
            count("ran dry")
        while sent - scored < runs_ahead:
            sender.send(next(bodies))
            sent += _SLOW_BATCH
            count("sent", _SLOW_BATCH)
        time.sleep(1)


def _flood(count, port, conversations):
    bodies, lock = sdk_batches(text=conversations), threading.Lock()

    def send():
        sender = Sender(port, SDK)
        while True:
            with lock:
                body = next(bodies)
            status = sender.try_once(body)
            count(status)
            if status != 200:
                time.sleep(0.05)  # far less than Retry-After asks, so it takes any room at once

    _start_threads(_FLOODERS, send)


def _ask(count, url, clients):
    http = httpx2.Client(
        base_url=url,
        headers={"Authorization": f"Bearer {API_KEY}"},
        timeout=None,
        limits=httpx2.Limits(max_connections=clients),
    )
    question = {"query": {"kind": "HogQLQuery", "query": _SLOW_QUERY}}

    def ask():
        while True:
            began = time.monotonic()
            count("asked")
            status = http.post("/api/projects/1/query/", json=question).status_code
            count(status)
            if status in (429, 503):
                time.sleep(1)
            elif time.monotonic() - began < 5:
                count("ended early")
                return

    _start_threads(clients, ask)
