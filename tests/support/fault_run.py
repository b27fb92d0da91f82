"""Kills a server again and again amid capture, judges, backfills, erasures, retention and backups.

The seed fixes the traffic and the plan of each cycle. What a kill meets also depends on the machine.
"""

import random
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

from tests.support import fault_checks as checks
from tests.support.fault_errands import Errands, set_off_retention
from tests.support.fault_traffic import SECRET, Promises, User
from tests.support.forked_server import ForkedServer
from tests.support.nodes import running_nodes
from tests.support.ports import is_listening
from tests.support.providers import Provider, Reply, add_key, approve, create_judge
from tests.support.stores import Stores

_AIMS = ("nothing", "erasure", "retention", "backup", "inbox rewrite", "backfill")
_ONLY_ON_ONE_MACHINE = ("backup", "inbox rewrite")
_CYCLES_BETWEEN_RESTORES = 15
_CLUSTER_LEASE_SECONDS = 4
_BACKFILLED_PROMPT = "Was the reply polite back then?"


@contextmanager
def fault_run(folder, seed, cluster=False):
    """With `cluster`, two nodes share PostgreSQL and ClickHouse over HTTP, and either is killed."""
    with ExitStack() as running:
        provider = running.enter_context(Provider(_quote_the_secret))
        if cluster:
            settings = running.enter_context(Stores(own=True)).new()
            nodes = running.enter_context(running_nodes(folder, 2, settings, _CLUSTER_LEASE_SECONDS))
        else:
            nodes = [running.enter_context(ForkedServer(folder / "data"))]
        yield FaultRun(folder, seed, nodes, provider)
    if not cluster:
        checks.check_written_once(nodes[0].data, seed)


class FaultRun:
    def __init__(self, folder, seed, nodes, provider):
        self.nodes, self.tally = nodes, Counter()
        self._folder, self._seed, self._provider = folder, seed, provider
        self._is_cluster = len(nodes) > 1
        self._aims = [aim for aim in _AIMS if not (self._is_cluster and aim in _ONLY_ON_ONE_MACHINE)]
        self._clients = {node: node.client() for node in nodes}
        self._evaluations = _add_evaluations(nodes[0].client(), provider)
        self._users, self._backfilled, self._scored_at = [], set(), {}
        self._seconds_taken = {"erasure": 0.5, "backup": 0.3, "start": 2}
        self._cycles, self._next_restore = 0, 0

    def kill_and_check(self):
        """One cycle: work, a kill, a restart and every check."""
        aim = self._aims[self._cycles % len(self._aims)]
        draw = random.Random(f"{self._seed} {self._cycles}")
        self._cycles += 1
        node = draw.choice(self.nodes)
        try:
            errands = self._work_until_killed(node, aim, draw)
            self._restart(node, draw)
            self._check(node, errands)
            if errands.promises_of_backup and self._cycles >= self._next_restore:
                self._check_backup(errands.promises_of_backup)
        except Exception as failure:
            where = f"Seed {self._seed}, kill {self._cycles}, aimed at {aim}"
            log = "\n".join(node.log.read_text().splitlines()[-10:])
            raise AssertionError(f"{where}: {failure}\nThe server's log ends:\n{log}") from failure

    def _work_until_killed(self, node, aim, draw):
        errands = Errands(self._users, self._seconds_taken)
        try:
            self._start(errands, self._clients[node], aim, draw)
            self._take_aim(errands, node, aim, draw)
        finally:
            errands.killing.set()
            node.kill()
            errands.join()
        self._backfilled |= errands.backfilled
        self.tally["kills"] += 1
        met = _unfinished_deletions(node)
        met |= {"a backup"} if "backup" in errands.begun - errands.answered else set()
        met |= {"an inbox rewrite"} if _is_rewriting_inbox(node) else set()
        self.tally.update(f"kills during {work}" for work in met)
        # The start cleans up, and must not be needed for an erasure that has answered.
        checks.check_files(node, Promises.to(self._users).erased, self._retried())
        return errands

    def _start(self, errands, client, aim, draw):
        # The first user stays for good, and so do the latest. The stored data thus stays small.
        present = [user for user in self._users[1:] if not (user.erased_at or user.is_of_the_past)]
        to_erase = [user for user in present[:-2] if not user.outbox][:2]
        for user in self._users:
            if user.outbox and not user.is_of_the_past:
                errands.start(errands.catch_up, client, user)
        errands.start(errands.talk, list(self._clients.values()), self._new_user(draw))
        for user in to_erase or [self._new_user(draw)]:
            errands.start(errands.erase, client, user, after=draw.uniform(0, 0.4))
        if aim == "retention" or draw.random() < 0.1:
            errands.start(errands.expire, client, self._new_user(draw, is_of_the_past=True))
        if aim == "backfill" or draw.random() < 0.5:
            errands.start(
                errands.backfill, client, self._evaluations["backfilled"], after=draw.uniform(0, 0.5)
            )
        if not self._is_cluster and (aim in ("backup", "nothing") or draw.random() < 0.3):
            errands.start(errands.back_up, client, self._folder / "backup", after=draw.uniform(0, 0.5))

    def _new_user(self, draw, is_of_the_past=False):
        self._users.append(user := User(draw.getrandbits(64), is_of_the_past))
        return user

    def _take_aim(self, errands, node, aim, draw):
        """Returns at the moment for the kill."""

        def watch(is_under_way, seconds_more, patience=60):
            deadline = time.monotonic() + patience
            while not is_under_way() and time.monotonic() < deadline:
                errands.are_done()
                time.sleep(0.002)
            time.sleep(draw.uniform(0, seconds_more))

        def is_backfilling():
            return any(_BACKFILLED_PROMPT in call.system + call.user for call in self._provider.calls)

        match aim:
            case "nothing":
                watch(errands.are_done, 0.3)
            case "erasure" | "backup":
                watch(lambda: aim in errands.begun, self._seconds_taken[aim] * 0.9)
            case "inbox rewrite":
                watch(lambda: _is_rewriting_inbox(node) or errands.are_done(), 0.01)
            case "backfill":
                watch(is_backfilling, 0.15, patience=10)
            case "retention":
                watch(lambda: "retention" in _unfinished_deletions(node), 0.4, patience=10)

    def _restart(self, node, draw):
        if draw.random() < 0.1:  # once more, while it recovers
            node.launch()
            time.sleep(self._seconds_taken["start"] * draw.uniform(0.6, 1.1))
            node.kill()
            self.tally["further kills during a start"] += 1
        began = time.monotonic()
        node.launch()
        # Asking `is_ready` all the while would take a tenth of a core from the start.
        checks.wait_until(lambda: is_listening(node.port) or node.process.poll() is not None, "it listens")
        checks.wait_until(node.is_ready, "the server is healthy")
        self._seconds_taken["start"] = time.monotonic() - began

    def _check(self, node, errands):
        client = self._clients[node]
        if "running" in {
            each["status"] for each in checks.backfills(client, self._evaluations["backfilled"])
        }:
            self.tally["kills during a backfill"] += 1
        self._settle(node, client, retention_was_asked="retention" in errands.answered)
        promises = Promises.to(self._users)
        stored, gone = checks.check_stored_once(client, promises)
        self._note_outcomes(gone)
        scored_at = checks.check_scored_once(client, self._evaluations, stored, self._backfilled)
        changed = [key for key, at in scored_at.items() if self._scored_at.get(key, at) != at]
        checks.expect_none(changed, "results were written again")
        self.tally["results"] += len(scored_at.keys() - self._scored_at.keys())
        self._scored_at = scored_at

        kept = set() if self._is_cluster else {SECRET.match(event.session_id)[0] for event in stored}
        checks.check_files(node, Promises.to(self._users).erased, self._retried(), kept)
        checks.check_judge_calls(self._provider.calls, self._users)
        self.tally["calls to the judge"] += len(self._provider.calls)
        self._provider.calls.clear()
        checks.check_no_problem(client)

    def _retried(self):
        return {user.secret for user in self._users if user.retried_after_erasure}

    def _settle(self, node, client, retention_was_asked):
        checks.wait_until(lambda: not client.get("capture_status/")["waiting_events"], "the inbox is empty")
        if not retention_was_asked and checks.count_backdated(client):
            set_off_retention(client)
        checks.wait_until(lambda: not checks.count_backdated(client), "retention has deleted what is old")
        checks.wait_until(lambda: not _unfinished_deletions(node), "every deletion has finished")

    def _note_outcomes(self, gone):
        """Of the erasures that had no answer, those in `gone` have finished, and the rest had no effect."""
        for user in self._users:
            if user.is_being_erased and user.erased_at:
                self.tally["erasures that answered"] += 1
            elif user.is_being_erased:
                outcome = "finished by themselves" if user.secret in gone else "had no effect"
                self.tally[f"erasures that were cut off and {outcome}"] += 1
            if not user.erased_at and (user.secret in gone or user.is_of_the_past):
                user.erased_at = time.monotonic()
            user.is_being_erased = False
        self.tally["accepted events"] = sum(len(user.accepted) for user in self._users)

    def _check_backup(self, promises):
        self._next_restore = self._cycles + _CYCLES_BETWEEN_RESTORES
        copy = ForkedServer(self._folder / "restored")
        options = ["--data", copy.data, "--key-file", self.nodes[0].data / "secret.key", "--live"]
        command = [sys.executable, *copy.program, "restore", self._folder / "backup", *options]
        restore = subprocess.run(command, env=copy.environment, capture_output=True, text=True)
        try:
            assert restore.returncode == 0, restore.stderr
            with copy:
                client = copy.client()
                self._settle(copy, client, retention_was_asked=False)
                stored, gone = checks.check_stored_once(client, promises)
                checks.check_scored_once(client, self._evaluations, stored, set())
                checks.check_files(copy, promises.erased | gone, self._retried())
                checks.check_no_problem(client)
        except AssertionError as failure:
            raise AssertionError(f"in the restored backup, {failure}") from failure
        shutil.rmtree(copy.data)
        self._provider.calls.clear()  # later erasures do not reach a backup
        self.tally["backups restored and checked"] += 1


def _quote_the_secret(call):
    """So that the judge's results hold text to erase. It takes long enough for a kill to meet it."""
    return Reply({"reasoning": " ".join(SECRET.findall(call.user)), "verdict": True}, seconds=0.1)


def _add_evaluations(client, provider):
    approve(client)
    client.patch("", {"daily_call_cap": 10**9, "daily_cost_cap_usd": 10**6})
    key, quoting = add_key(client, provider, concurrency=8), "print(input_text); return reply_text == 'good'"
    soon = {"strategy": "fixed_window", "window_seconds": 1}
    return {
        "inline": client.hog(quoting),
        "traces": client.hog("print(events); return true", target="trace", target_config=soon),
        "sessions": client.hog("return true", target="session", target_config=soon),
        "sampled": client.hog(quoting, conditions=[{"rollout_percentage": 30}]),
        "judge": create_judge(client, key),
        "backfilled": create_judge(
            client,
            key,
            evaluation_config={"prompt": _BACKFILLED_PROMPT},
            conditions=[{"rollout_percentage": 0}],
        ),
    }


def _is_rewriting_inbox(node):
    return (node.data / "inbox.db.new").exists()


def _unfinished_deletions(node):
    """Their kinds. No route tells an erasure that is yet to finish from one that was never recorded."""
    if url := node.environment.get("ASSAY_DATABASE_URL"):
        import psycopg

        connection = psycopg.connect(url)
    else:
        connection = sqlite3.connect(f"file:{node.data / 'assay.db'}?mode=ro", uri=True, timeout=30)
    with closing(connection):
        kinds = connection.execute("SELECT kind FROM deletions WHERE finished_at IS NULL").fetchall()
    return {"retention" if kind == "retention" else "an erasure" for (kind,) in kinds}
