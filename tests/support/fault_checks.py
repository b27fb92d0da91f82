"""What the fault run checks after each restart, and on each backup that it restores."""

import time
from collections import Counter, defaultdict
from contextlib import closing
from functools import partial
from typing import NamedTuple

from assay.settings import Settings
from assay.store.store import Store
from tests.support.fault_traffic import SECRET
from tests.support.files import contents

_PATIENCE_SECONDS = 90
_ALL_ROWS = "LIMIT 50000"
_BUCKETS = ("not_attempted", "filtered_out", "sampled_out", "queued", "scored", "skipped")


class Stored(NamedTuple):
    uuid: str
    event: str
    trace_id: str
    session_id: str


def wait_until(condition, what):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"waited {_PATIENCE_SECONDS} s in vain until {what}"
        time.sleep(0.15)


def expect_none(found, what):
    assert not found, f"{len(found)} {what}, such as {sorted(found)[:3]}"


def count_backdated(client):
    """Events and results that are older than the retention allows."""
    return client.sql("SELECT count() FROM events WHERE timestamp < now() - INTERVAL 40 DAY")[0][0]


def backfills(client, evaluation):
    return client.get(f"evaluations/{evaluation['id']}/backfills/", limit=3)["results"]


def _coverage_once_scored(client, evaluations):
    coverage = {}

    def has_no_queue(name):
        counts = client.summary(evaluations[name], date_from="all")["coverage"]
        coverage[name] = {bucket: counts[bucket] for bucket in ("seen", *_BUCKETS)}
        return not counts["queued"]

    def no_backfill_runs():
        statuses = {backfill["status"] for backfill in backfills(client, evaluations["backfilled"])}
        assert statuses <= {"running", "completed"}, f"a backfill has ended as one of {statuses}"
        return "running" not in statuses

    wait_until(no_backfill_runs, "the backfill ends")
    for name in evaluations:
        wait_until(partial(has_no_queue, name), f"{name} has no queue")
    return coverage


def check_stored_once(client, promises):
    """Returns the stored events, and those users whose erasure had no answer and has taken place."""
    columns = "uuid, event, properties.$ai_trace_id, properties.$ai_session_id"
    rows = client.sql(f"SELECT {columns} FROM events WHERE event != '$ai_evaluation' {_ALL_ROWS}")
    stored = [Stored(*row) for row in rows]
    expect_none(_repeated(event.uuid for event in stored), "events are stored twice")
    by_user = defaultdict(set)
    for event in stored:
        by_user[SECRET.match(event.session_id)[0]].add(event.uuid)
    expect_none(promises.erased & by_user.keys(), "erased users have events")
    for secret, uuids in by_user.items():
        expect_none(uuids - promises.sent.get(secret, set()), f"stored events of {secret} should not be")
    gone = promises.being_erased - by_user.keys()
    for secret in promises.accepted.keys() - gone:
        state = "half erased" if secret in promises.being_erased else "not erased"
        expect_none(promises.accepted[secret] - by_user[secret], f"events of {secret} ({state}) are lost")
    return stored, gone


def check_scored_once(client, evaluations, stored, backfilled):
    """`backfilled` are the uuids that were accepted before a backfill began. Returns when each was scored."""
    coverage = _coverage_once_scored(client, evaluations)
    columns = "properties.$ai_evaluation_id, properties.$ai_target_id"
    results = client.sql(
        f"SELECT {columns}, created_at FROM events WHERE event = '$ai_evaluation' {_ALL_ROWS}"
    )
    names = {evaluation["id"]: name for name, evaluation in evaluations.items()}
    expect_none(_repeated((names[id], target) for id, target, _ in results), "targets have two results")
    superseded = client.sql(f"SELECT {columns} FROM superseded_results")
    expect_none([(names[id], target) for id, target in superseded], "targets were scored again")

    generations = [event for event in stored if event.event == "$ai_generation"]
    targets_by_kind = {
        "generation": {event.uuid for event in generations},
        "trace": {event.trace_id for event in generations},
        "session": {event.session_id for event in generations},
    }
    for name, evaluation in evaluations.items():
        targets = targets_by_kind[evaluation["target"]]
        scored = {target for id, target, _ in results if id == evaluation["id"]}
        expect_none(scored - targets, f"results of {name} have no target")
        due = {"backfilled": targets & backfilled, "sampled": set()}.get(name, targets)
        expect_none(due - scored, f"targets of {name} have no result")
        expected = dict.fromkeys(_BUCKETS, 0)
        expected |= {"seen": len(targets), "scored": len(scored), "sampled_out": len(targets - scored)}
        assert coverage[name] == expected, f"the coverage of {name} is {coverage[name]}, not {expected}"
    return {(names[id], target): scored_at for id, target, scored_at in results}


def check_written_once(data, seed):
    """Of a stopped server. Queries fold rows that have one key, and would hide a second write."""
    # A trace's or session's result is written again by design, when it turns out to be partial.
    events = "SELECT toString(uuid) FROM events GROUP BY uuid HAVING count() > 1"
    results = """
        SELECT target_id FROM results WHERE target_id IN (SELECT toString(uuid) FROM events)
        GROUP BY evaluation_id, target_id HAVING count() > 1
    """
    with closing(Store(Settings(data=data))) as store:
        for name, sql in {"events": events, "results": results}.items():
            expect_none(store.clickhouse.rows(sql, tuple[str]), f"{name} were written twice with seed {seed}")


def check_files(server, erased, retried, kept=()):
    """No file holds an erased secret. The search proves itself by finding those that are `kept`.

    A client has sent those in `retried` again since, and every request passes through the inbox.
    """
    for _ in range(5):  # a merge may move text from a file that is yet to be read to one that was not listed
        holders = defaultdict(set)
        for file, block in [*contents(server.data), (server.log, server.log.read_bytes())]:
            for secret in set(SECRET.findall(block.decode("latin-1"))):
                if not (secret in retried and file.name.startswith("inbox.db")):
                    holders[secret].add(file)
        left = [(secret, str(file)) for secret in erased for file in holders[secret]]
        expect_none(left, "files hold erased text")
        missed = [secret for secret in kept if not any(file.suffix == ".bin" for file in holders[secret])]
        if not missed:
            return
    expect_none(missed, "stored secrets were not found in ClickHouse's files, so the search is blind")


def check_judge_calls(calls, users):
    erased_at = {user.secret: user.erased_at for user in users if user.erased_at}
    late = []
    for call in calls:
        secrets = set(SECRET.findall(call.user))
        assert secrets, "a call to the judge holds no secret, so this check is blind"
        late += [secret for secret in secrets & erased_at.keys() if call.at > erased_at[secret]]
    expect_none(late, "calls sent the judge a user's text after their erasure")


def check_no_problem(client):
    expect_none([problem["detail"] for problem in client.get("problems/")["results"]], "problems are shown")


def _repeated(items):
    return [item for item, count in Counter(items).items() if count > 1]
