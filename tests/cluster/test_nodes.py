import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import pytest

from assay.errors import CannotStart
from assay.settings import Settings
from assay.store.new_job import NewJob
from assay.store.store import Store
from assay.store.tables.queues import jobs
from assay.times import now_micros
from tests.support.client import Client, eventually, generation
from tests.support.commands import command
from tests.support.providers import HANG, Provider, add_key, approve, create_judge
from tests.support.servers import API_KEY, serving
from tests.support.stores import as_environment


def opened(data, **settings):
    return closing(Store(Settings(data=data, **settings)))


def job(key, kind="test"):
    return NewJob(kind, "subject", key, 1, b"", now_micros())


@pytest.fixture(scope="module")
def settings(stores):
    return stores.new()


@pytest.fixture(scope="module")
def pair(settings, tmp_path_factory):
    """Two nodes' stores, opened at the same moment on empty databases."""
    folders = [tmp_path_factory.mktemp("node") for _ in range(2)]
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        yield list(pool.map(lambda data: stack.enter_context(opened(data, **settings)), folders))


def test_nodes_that_start_together_set_up_once(pair):
    assert sum(store.first_key is not None for store in pair) == 1
    assert len(pair[0].accounts.projects()) == 1
    assert pair[0].clickhouse.rows("SELECT version FROM format_versions ORDER BY 1", tuple[int]) == [
        (1,),
        (2,),
    ]


def test_nodes_share_jobs_and_never_hold_the_same(pair):
    keys = [str(number) for number in range(400)]

    def add_and_claim(store, keys):
        store.jobs.add([job(key, "shared") for key in keys])
        return [each.key for some in iter(lambda: store.jobs.claim("shared", None, 7), []) for each in some]

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(add_and_claim, pair, [keys, keys[::-1]])
    assert sorted(first + second) == sorted(keys)


def test_a_node_that_lost_its_lease_cannot_touch_the_job(pair):
    slow, other = (store.jobs for store in pair)
    slow.add([job("a", "lost")])
    held = slow.claim("lost", None, 1)
    pair[0].database.change(jobs.update().where(jobs.c.kind == "lost").values(run_at=0))
    taken = other.claim("lost", None, 1)
    slow.finish(held)
    slow.give_back()
    assert (slow.ids_still_held(held), other.ids_still_held(taken)) == (set(), {held[0].id})


def test_a_node_that_joins_and_leaves_ends_only_its_own_leases(pair, settings, tmp_path):
    queue = pair[0].jobs
    queue.add([job("a"), job("b")])
    queue.claim("test", None, 1)
    with opened(tmp_path, **settings) as joined:
        [held] = joined.jobs.claim("test", None, 2)
    assert [(each.key, each.attempts) for each in queue.claim("test", None, 2)] == [(held.key, 1)]


def test_an_erasure_waits_for_the_results_that_another_node_is_writing(pair):
    writer, eraser = (store.tombstones for store in pair)
    with ThreadPoolExecutor() as pool:
        with writer.writing([1]):
            waiting = pool.submit(eraser.wait_for_writes)
            assert not wait([waiting], timeout=0.5).done
        waiting.result(30)


def test_any_text_can_be_a_jobs_key(pair):
    keys = ["a\0b", "a\ufdd00b", "".join(map(chr, range(0x4E00, 0x6E00)))]
    pair[0].jobs.add([job(key, "odd") for key in keys * 2])
    assert sorted(each.key for each in pair[1].jobs.claim("odd", None, 9)) == sorted(keys)


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"secret_key": None}, "Set ASSAY_SECRET_KEY on all of them"),
        ({"secret_key": "another"}, "not the key that this database was set up with"),
        ({"clickhouse_url": None}, "would split them"),
        ({"database_url": None}, "the two would mix"),
        ({"database_url": "mysql://user:hunter2@127.0.0.1/assay"}, "postgresql://user"),
        ({"clickhouse_url": "clickhouse://user:hunter2@127.0.0.1:9000"}, "https://user"),
        ({"clickhouse_url": "http://user:hunter2@127.0.0.1:port"}, "https://user"),
    ],
)
def test_settings_that_would_lose_data_are_refused_with_the_reason(pair, settings, tmp_path, changed, reason):
    with pytest.raises(CannotStart, match=reason) as refusal:
        opened(tmp_path, **settings | changed)
    assert "hunter2" not in str(refusal.value)


def test_a_missing_driver_gives_the_install_command(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("assay.store.postgres.find_spec", lambda module: None)
    for name in ("database_url", "clickhouse_url"):
        with pytest.raises(CannotStart, match=r"pip install '\.\[cluster\]'"):
            opened(tmp_path, **{name: settings[name]})


def test_the_short_spelling_of_postgresql_works_for_key_recovery(pair, settings):
    url = settings["database_url"].replace("postgresql://", "postgres://")
    key = command("keys", "recover", **as_environment({"database_url": url})).out.strip()
    assert pair[1].keys.by_value(key).scopes == ["*"]


@pytest.mark.parametrize("store", ["database", "clickhouse"])
def test_one_node_may_keep_either_store_elsewhere(stores, tmp_path, store):
    settings = {
        "database_url": None,
        "clickhouse_url": None,
        f"{store}_url": getattr(stores, f"new_{store}")(),
    }
    for total in (1, 2):
        with serving(tmp_path, **settings) as server:
            client = Client(server.settings.url, API_KEY)
            client.send(generation())
            assert client.sql("SELECT count() FROM events") == [[total]]


def test_another_node_takes_over_at_once_after_a_clean_shutdown(stores, tmp_path):
    settings = stores.new()
    with Provider(lambda call: HANG) as provider:
        with serving(tmp_path / "first", **settings) as first:
            client = Client(first.settings.url, API_KEY)
            approve(client)
            judge = create_judge(client, add_key(client, provider, api_key="sk-shared"))
            client.send(generation(properties={"$ai_trace_id": "odd\0id"}))
            eventually(lambda: provider.running)
        provider.answer, provider.secret = None, "sk-shared"
        with opened(tmp_path / "look", **settings) as store:
            [left] = store.database.all(jobs.select())
            assert left.lease is None
            assert left.run_at <= time.time() * 1e6
        with serving(tmp_path / "second", **settings) as second:
            assert Client(second.settings.url, API_KEY).settled(judge)["counts"]["pass"] == 1
