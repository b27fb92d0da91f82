import io
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from assay.backup import format, restore, snapshot, watchdog
from assay.capture.posthog import read_event
from assay.cli import local
from assay.errors import AssayError, CannotStart, Unavailable
from assay.events.packing import pack
from assay.settings import Settings
from assay.store.store import Store, open_parts
from assay.store.tables.accounts import sign_ins
from assay.store.tables.nodes import uuid_claims
from assay.store.tables.queues import inbox
from assay.times import now
from tests.support.client import Client, eventually, generation
from tests.support.commands import command, commands_of
from tests.support.providers import HANG, Provider, Reply, add_key, approve, create_judge
from tests.support.reporting import add_report
from tests.support.servers import API_KEY, PROJECT_TOKEN, serving
from tests.support.stores import as_environment

pytestmark = pytest.mark.one_machine
COPIES = "SHOW TABLES LIKE 'backup%'"


def keep_sending(client, accepted, stop):
    headers = {"Authorization": f"Bearer {PROJECT_TOKEN}"}
    while not stop.wait(0.02) and len(accepted) < 1000:
        batch = [generation() for _ in range(5)]
        client.request("POST", "/i/v1/ai/events", 200, json={"batch": batch}, headers=headers)
        accepted += [event["uuid"] for event in batch]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup made under traffic, with events in the inbox, jobs under way and a superseded result."""
    folder = tmp_path_factory.mktemp("backup")
    with (
        pytest.MonkeyPatch.context() as patch,
        Provider(lambda call: Reply(seconds=0.2), secret="sk-kept") as provider,
    ):
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.setattr(snapshot, "PAGE_SIZE", 20_000)
        with serving(folder / "data") as server, ThreadPoolExecutor() as pool:
            client, accepted, stop = Client(server.settings.url, API_KEY), [], threading.Event()
            approve(client)
            check, key = client.hog("return true"), add_key(client, provider, api_key="sk-kept")
            judge = create_judge(client, key, conditions=[{"rollout_percentage": 10}])
            add_report(client, check, {"type": "webhook", "url": "https://example.com/hook"}, enabled=False)
            client.send(first := generation())
            client.run(check, first)
            sending = pool.submit(keep_sending, client, accepted, stop)
            try:
                eventually(lambda: len(accepted) > 100)
                before = [first["uuid"], *accepted]
                with local.announce(local.LocalServer(client.url, API_KEY, folder / "data")):
                    commands_of(client)("backup", folder / "assay.backup")
            finally:
                stop.set()
            sending.result()
            assert server.services.store.clickhouse.rows(COPIES, list) == []
        yield SimpleNamespace(file=folder / "assay.backup", accepted=before, check=check, judge=judge)


@pytest.mark.parametrize("machines", ["one", "several"])
def test_a_restored_backup_holds_every_accepted_event_and_goes_on_scoring(saved, stores, tmp_path, machines):
    settings = stores.new() if machines == "several" else {}
    command("restore", saved.file, "--data", tmp_path, "--live", **as_environment(settings))
    with serving(tmp_path, **settings) as server:
        client = Client(server.settings.url, API_KEY)
        added = client.hog("return false")
        client.send(generation())
        [[stored]] = client.sql(
            "SELECT groupArray(toString(uuid)) FROM events WHERE event = '$ai_generation'"
        )
        assert set(saved.accepted) < set(stored)
        assert len(set(stored)) == len(stored) == client.settled(saved.check)["coverage"]["seen"]
        assert client.summary(saved.check)["counts"]["pass"] == len(stored)
        coverage = client.settled(saved.judge)["coverage"]
        assert coverage["scored"] + coverage["sampled_out"] == coverage["seen"] == len(stored)
        assert client.summary(added)["counts"]["fail"] == 1
        assert server.services.store.clickhouse.count("result_history") == 2
        assert client.post("/api/projects/", {"name": "Next"})["id"] == 2
    again = command("restore", saved.file, "--data", tmp_path, code=2, **as_environment(settings))
    assert "overwrites nothing" in again.err


def test_the_secret_key_is_kept_apart_and_a_restore_asks_for_it(saved, tmp_path):
    key_file, moved = saved.file.with_name("assay.backup.key"), tmp_path / "moved"
    content = format.zstd.decompress(saved.file.read_bytes())
    assert not any(secret.encode() in content for secret in (key_file.read_text(), "sk-kept", API_KEY))
    assert {stat.S_IMODE(file.stat().st_mode) for file in (saved.file, key_file)} == {0o600}
    moved.write_bytes(saved.file.read_bytes())
    assert "--key-file" in command("restore", moved, "--data", tmp_path / "data", code=2).err
    assert not (tmp_path / "data").exists()
    command("restore", moved, "--data", tmp_path / "data", "--without-secrets")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"text",
        lambda data: data[:-2],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    ],
)
def test_a_damaged_backup_is_refused_before_anything_is_written(saved, tmp_path, damage):
    (tmp_path / "file").write_bytes(damage(saved.file.read_bytes()))
    refused = command("restore", tmp_path / "file", "--data", tmp_path / "data", "--without-secrets", code=2)
    assert "damaged" in refused.err or "not a whole file" in refused.err
    assert not (tmp_path / "data").exists()


def test_a_restore_that_falls_short_keeps_the_server_out_and_can_be_done_again(saved, tmp_path):
    with open_parts(Settings(data=tmp_path)) as parts, saved.file.open("rb") as file:
        manifest, pages = format.read(file)
        with pytest.raises(AssayError, match="rows of results, but 0 arrived"):
            restore.load(parts, manifest, (page for page in pages if page.table != "results"), None)
    with pytest.raises(CannotStart, match="has not finished"):
        Store(Settings(data=tmp_path))
    assert "counts agree" in command("restore", saved.file, "--data", tmp_path).out


def test_a_restore_onto_a_full_disk_asks_to_be_run_again(saved, tmp_path, monkeypatch):
    def fill_up(parts, *_):
        raise parts.database.disk.error()

    with monkeypatch.context() as full:
        full.setattr(restore, "_insert", fill_up)
        told = command("restore", saved.file, "--data", tmp_path, code=3).err
    assert "run the same command again" in told and "by itself" not in told
    assert "counts agree" in command("restore", saved.file, "--data", tmp_path).out


def test_an_empty_server_can_be_backed_up_and_sweeps_up_after_a_broken_backup(tmp_path):
    with closing(Store(Settings(data=tmp_path))) as store:
        manifest, _ = format.read(io.BytesIO(b"".join(snapshot.back_up(store))))
        assert (manifest.counts["projects"], manifest.counts["events"], manifest.secrets) == (1, 0, 0)
        store.clickhouse.execute("CREATE TABLE backup_0123abcd_events AS events")
    with closing(Store(Settings(data=tmp_path))) as store:
        assert store.clickhouse.rows(COPIES, list) == []


def test_a_backup_needs_every_scope_and_leaves_nothing_when_given_up(assay, server):
    assay.with_scopes("*").get("/api/backup/", 403)
    assay.send(generation())
    with assay.http.stream("GET", "/api/backup/") as given_up:
        assert given_up.status_code == 200
    eventually(lambda: server.services.store.clickhouse.rows(COPIES, list) == [])


def test_a_restored_server_pays_no_judge_until_it_goes_live_and_then_catches_up(tmp_path):
    with Provider(lambda call: HANG) as provider:
        with serving(tmp_path / "old") as server:
            client = Client(server.settings.url, API_KEY)
            approve(client)
            judge = create_judge(client, add_key(client, provider))
            client.send(*(generation() for _ in range(5)))
            assert client.get("/api/standby/") == {"on_standby": False}
            commands_of(client)("backup", tmp_path / "file")
        restored = command("restore", tmp_path / "file", "--data", tmp_path / "new", "--without-secrets")
        assert "assay go-live" in restored.out
        eventually(lambda: provider.connections == 0)
        provider.answer, provider.calls = None, []

        with serving(tmp_path / "new") as server:
            client = Client(server.settings.url, API_KEY)
            client.send(generation())
            eventually(lambda: client.get(f"evaluations/{judge['id']}/")["status_reason"] == "standby")
            assert client.get("/api/standby/") == {"on_standby": True}
            assert (client.summary(judge)["coverage"]["queued"], provider.calls) == (6, [])

            client.with_scopes("*").post("/api/standby/go_live/", status=403)
            assert "is live" in commands_of(client)("go-live").out
            assert client.settled(judge)["coverage"]["scored"] == len(provider.calls) == 6
            assert client.get("/api/standby/") == {"on_standby": False}


@pytest.mark.parametrize("machines", ["one", "several"])
def test_a_restore_keeps_counters_but_no_sign_in_and_no_claim(stores, tmp_path, machines):
    def number_of_a_new_request(store):
        store.inbox.appender.append(1, [pack([read_event(generation(), 1)])]).result()
        return store.inbox.database.all(sa.select(sa.func.max(inbox.c.id)))[0][0]

    uuid = generation()["uuid"]
    old = {"database_url": stores.new_database()} if machines == "several" else {}
    with closing(Store(Settings(data=tmp_path / "old", **old))) as store:
        assert [number_of_a_new_request(store) for _ in range(3)] == [1, 2, 3]
        store.inbox.database.change(inbox.delete())
        session = {"digest": "d", "kind": "session", "key_id": store.first_key.id}
        store.database.change(sign_ins.insert().values(**session, created_at=now(), expires_at=now()))
        store.database.change(uuid_claims.insert().values(project_id=1, uuid=uuid, variant=1, claimed_at=1))
        (tmp_path / "file").write_bytes(b"".join(snapshot.back_up(store)))
    new = stores.new() if machines == "several" else {}
    command("restore", tmp_path / "file", "--data", tmp_path / "new", **as_environment(new))
    with closing(Store(Settings(data=tmp_path / "new", **new))) as store:
        assert number_of_a_new_request(store) == 4
        assert store.database.all(sign_ins.select()) == []
        assert store.database.all(uuid_claims.select()) == []


def test_a_backup_whose_reader_stalls_lets_go_of_its_snapshot_and_does_not_pass_for_whole(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 0.05)
    with closing(Store(Settings(data=tmp_path))) as store:
        chunks = snapshot.back_up(store)
        next(chunks)
        eventually(lambda: store.clickhouse.rows(COPIES, list) == [])
        store.database.scrub()  # which an open snapshot prevents
        with pytest.raises(Unavailable, match="stalled"):
            next(chunks)
