"""The peak memory of all the server's processes together, under loads that must stay within its budget.

    python -m benchmarks.memory [--only NAME...] [--memory-mb 4096] [--scale 1] [--corpus FILE...]

Each scenario has a server of its own. Memory is the sum of RSS, sampled every 10 ms, so pages that processes
share count once for each. A server that passes 6 GB is killed.
"""

import argparse
import gzip
import itertools
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks import text
from benchmarks.harness import MemoryWatch, print_table, scratch_folder
from benchmarks.sending import SDK, Sender, Wire
from benchmarks.text import Conversation
from benchmarks.workload import BATCH, describe, sdk_batches
from tests.support.client import generation
from tests.support.providers import Provider, add_key, approve, create_judge
from tests.support.servers import PROJECT_TOKEN, ServerProcess

_EVALUATIONS, _BACKLOG_EVENTS, _EVENTS_IN_ONE_REQUEST = 200, 40_000, 25_000
_BODIES, _EVENTS_IN_A_BODY, _EVENT_BYTES = 24, 60, 1_000_000
_SESSIONS, _TURNS, _SESSION_BYTES = 42, 200, 28_000_000
_PATIENCE_SECONDS = 900

_TOKEN_IN_THE_BODY = Wire("/batch/", "application/json")
"""Here a missing header does not show that a request has no token."""


class Trial:
    """What a scenario works with, and what is measured of it."""

    def __init__(self, server, watch, conversations, scale):
        self.server, self.client, self.conversations = server, server.client(), conversations
        self._watch, self._scale = watch, scale
        self.set_up_peak_mb = self.seconds = 0

    def scaled(self, count):
        return max(1, round(count * self._scale))

    @contextmanager
    def measuring(self):
        self.set_up_peak_mb, self._watch.peak_mb = self._watch.peak_mb, 0
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds = time.perf_counter() - began

    def wait_for(self, what, expected, read):
        """Asks rarely, so that asking adds little to the load."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (found := read()) != expected:
            assert time.monotonic() < deadline, f"{found:,} {what}, not {expected:,}"
            time.sleep(1)

    def waiting_events(self):
        return self.client.get("capture_status/")["waiting_events"]

    def wait_until_stored(self):
        self.wait_for("events waiting", 0, self.waiting_events)

    def count(self, event):
        return self.client.sql("SELECT count() FROM events WHERE event = {event}", event=event)[0][0]

    def check_stored(self, expected):
        stored = self.count("$ai_generation")
        assert stored == expected, f"{stored:,} events stored, not {expected:,}"


def backlog(trial, events=_BACKLOG_EVENTS, batch=BATCH, restart=False):
    """Many evaluations on small events, so that a few bytes of input make many rows."""
    evaluations, events = trial.scaled(_EVALUATIONS), trial.scaled(events)
    for number in range(evaluations):
        trial.client.hog(f"return length(reply_text) > {number}", name=f"Check {number}")
    passages = text.passages(trial.conversations, 60)
    small = [Conversation([{"role": "user", "content": next(passages)}], next(passages)) for _ in range(5000)]
    batch = min(batch, events)
    bodies = list(itertools.islice(sdk_batches(batch, text=small), events // batch))
    events = len(bodies) * batch

    def send():
        """Returns the size of the backlog that this leaves."""
        sender = Sender(trial.server.port, SDK)
        for body in bodies:
            sender.send(body)
        return trial.waiting_events()

    if restart:
        waiting = send()
        trial.server.kill()
    with trial.measuring():
        if restart:
            trial.server.start()
        else:
            waiting = send()
        trial.wait_until_stored()
        trial.wait_for("results", events * evaluations, partial(trial.count, "$ai_evaluation"))
    trial.check_stored(events)
    return f"{events:,} events x {evaluations} results; {waiting:,} waited after the last request"


def large_bodies(trial, make_events, token=PROJECT_TOKEN, events_in_a_body=_EVENTS_IN_A_BODY):
    trial.client.hog("return length(reply_text) > 0")
    events, event_count = make_events(trial.conversations), trial.scaled(events_in_a_body)
    bodies = []
    for _ in range(trial.scaled(_BODIES)):
        unpacked = _encode(itertools.islice(events, event_count))
        bodies.append(gzip.compress(unpacked, compresslevel=1))

    def send(body):
        sender = Sender(trial.server.port, SDK if token else _TOKEN_IN_THE_BODY, token, gzipped=True)
        sender.send(body, expected=200 if token else 401)
        return sender.answers

    with trial.measuring(), ThreadPoolExecutor(len(bodies)) as pool:
        answers = sum(pool.map(send, bodies), Counter())
        trial.wait_until_stored()
        expected = len(bodies) * event_count if token else 0
        trial.wait_for("results", expected, partial(trial.count, "$ai_evaluation"))
    trial.check_stored(expected)
    sizes = f"{len(unpacked) / 1e6:.0f} MB ({len(bodies[-1]) / 1e6:.1f} as sent)"
    return f"{len(bodies)} bodies of {sizes}; {expected:,} events scored; answers {dict(answers)}"


def _events_of_text(conversations):
    for passage in _passages_as_json(conversations, _EVENT_BYTES):
        yield generation(question=passage)


def _events_of_one_phrase(conversations):
    """They compress so well that the size as sent says nothing of the cost."""
    phrase = next(text.passages(conversations, 100))
    while True:
        yield generation(question=phrase * (_EVENT_BYTES // len(json.dumps(phrase)[1:-1])))


def _events_of_values(_conversations):
    """A full body has 4.6 million values, just under capture's limit."""
    values = [f"v{number:09}" for number in range(_EVENT_BYTES // len('"v000000000",'))]
    while True:
        yield generation(values=values)


def _events_of_empty_objects(_conversations):
    """Nothing grows more by being decoded."""
    values = [{}] * 2_400_000
    while True:
        yield generation(values=values)


def sessions(trial, create_evaluation):
    """The evaluation comes after all turns but the last, so one request starts every session's clock."""
    count, turns = trial.scaled(_SESSIONS), max(2, trial.scaled(_TURNS))
    # Each turn repeats the history, which grows by two messages.
    message_bytes = _SESSION_BYTES // (_TURNS * (_TURNS + 1))
    passages = _passages_as_json(trial.conversations, message_bytes - len('{"role":"assistant","content":},'))
    sender, last_turns = Sender(trial.server.port, SDK), []
    for number in range(count):
        *earlier, last = _session(f"session-{number}", turns, passages)
        for start in range(0, len(earlier), 20):
            sender.send(_encode(earlier[start : start + 20]))
        last_turns.append(last)
        trial.wait_until_stored()
    session_mb = len(_encode([*earlier, last])) / 1e6
    settling = {"target": "session", "target_config": {"strategy": "fixed_window", "window_seconds": 1}}

    with create_evaluation(trial.client, turns, settling) as evaluation, trial.measuring():

        def graded():
            coverage = trial.client.summary(evaluation)["coverage"]
            return coverage["scored"] + coverage["skipped"]

        sender.send(_encode(last_turns))
        trial.wait_for("sessions graded", count, graded)
    summary = trial.client.summary(evaluation)
    assert summary["coverage"]["scored"] == count, f"Skipped: {summary['coverage']['skip_reasons']}"
    assert summary["pass_rate"] == 100, f"A pass rate of {summary['pass_rate']}, not 100"
    return f"{count} sessions of {turns} turns and {session_mb:.1f} MB scored"


def _session(id, turns, passages):
    history = []
    for question, reply in itertools.islice(zip(passages, passages, strict=True), turns):
        history = [*history, {"role": "user", "content": question}]
        yield generation(reply, properties={"$ai_session_id": id, "$ai_input": history})
        history = [*history, {"role": "assistant", "content": reply}]


@contextmanager
def _session_judge(client, _turns, settling):
    with Provider() as provider:
        approve(client)
        yield create_judge(client, add_key(client, provider), **settling)


@contextmanager
def _session_hog(client, turns, settling):
    yield client.hog(f"return length(evaluation_events) == {turns}", **settling)


def _passages_as_json(conversations, size):
    """Of about this size once encoded. Escapes make a text longer, so each is cut by that proportion."""
    for passage in text.passages(conversations, size):
        yield passage[: size * len(passage) // len(json.dumps(passage))]


def _encode(events):
    return json.dumps({"batch": list(events)}, separators=(",", ":")).encode()


SCENARIOS = {
    "backlog": backlog,
    "backlog-restart": partial(backlog, restart=True),
    "backlog-one-request": partial(backlog, events=_EVENTS_IN_ONE_REQUEST, batch=_EVENTS_IN_ONE_REQUEST),
    "bodies-text": partial(large_bodies, make_events=_events_of_text),
    "bodies-phrase": partial(large_bodies, make_events=_events_of_one_phrase),
    "bodies-values": partial(large_bodies, make_events=_events_of_values),
    "bodies-objects": partial(large_bodies, make_events=_events_of_empty_objects, events_in_a_body=1),
    "no-token-text": partial(large_bodies, make_events=_events_of_text, token=None),
    "no-token-phrase": partial(large_bodies, make_events=_events_of_one_phrase, token=None),
    "no-token-values": partial(large_bodies, make_events=_events_of_values, token=None),
    "sessions-judge": partial(sessions, create_evaluation=_session_judge),
    "sessions-hog": partial(sessions, create_evaluation=_session_hog),
}


def run(name, conversations, scale, environment):
    """Returns a row of the table, and whether the scenario's checks held."""
    with scratch_folder() as folder:
        server = ServerProcess(folder / "data", **environment)
        with MemoryWatch(server) as watch, server:
            trial = Trial(server, watch, conversations, scale)
            try:
                outcome, is_right = SCENARIOS[name](trial), True
            except Exception as failure:  # the other scenarios are still worth running
                cause = f"killed above {watch.LIMIT_MB:,} MB" if watch.has_killed else repr(failure)[:300]
                outcome, is_right = f"FAILED: {cause}", False
                print(*server.log.read_text().splitlines()[-10:], sep="\n")
            server.kill()
    figures = f"{watch.peak_mb:,.0f}", f"{trial.set_up_peak_mb:,.0f}", f"{trial.seconds:.1f}"
    return (name, *figures, outcome), is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--memory-mb", type=int, help="the server's budget, in place of its default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count; 0.05 is a quick try")
    text.add_corpus_option(parser)
    options = parser.parse_args()
    conversations = text.load(options.corpus)
    print(describe(conversations, options.corpus), flush=True)
    environment = {"ASSAY_MEMORY_MB": str(options.memory_mb)} if options.memory_mb else {}
    rows, failures = [], 0
    for name in options.only:
        row, is_right = run(name, conversations, options.scale, environment)
        print(*row, sep=" | ", flush=True)
        rows.append(row)
        failures += not is_right
    print_table(["Scenario", "Peak MB", "Peak MB in its set-up", "Seconds", "Checked"], rows)
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
