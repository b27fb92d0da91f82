from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from assay.errors import CannotStart
from assay.runtime.cancellation import Cancellation, current_cancellation
from assay.runtime.memory import Allowance
from assay.store.clickhouse import remote
from assay.store.clickhouse.driver import ClickHouseError, literal
from assay.store.clickhouse.remote import Address, RemoteClickHouse
from assay.store.clickhouse.schema import FORMAT_VERSIONS, MIGRATIONS, replicated
from assay.store.migrations import clickhouse_steps
from tests.support.clickhouse_front import ClickHouseFront
from tests.support.client import eventually
from tests.support.mail import self_signed


def connected(url, reader_url=None):
    reader = reader_url and Address.parse(reader_url, "READER")
    return closing(RemoteClickHouse(Address.parse(url, "URL"), reader, 1 << 30, Allowance(1 << 28)))


@pytest.fixture(scope="module")
def clickhouse(stores):
    with connected(stores.new_clickhouse()) as opened:
        clickhouse_steps.create(opened, clickhouse_steps.newest_version())
        yield opened


def test_a_users_query_can_neither_write_nor_lift_its_limits(clickhouse):
    for sql in ("TRUNCATE TABLE events", "SELECT 1 SETTINGS max_execution_time = 0"):
        with pytest.raises(ClickHouseError) as failure:
            clickhouse.run_untrusted(sql)
        assert failure.value.name == "READONLY"


def test_a_query_stops_when_its_request_is_cancelled(clickhouse):
    cancellation, endless = Cancellation(), "SELECT sum(number) FROM system.numbers"

    def ask():
        current_cancellation.set(cancellation)
        clickhouse.run_untrusted(endless)

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        running = f"SELECT 1 FROM system.processes WHERE startsWith(query, {literal(endless)})"
        eventually(lambda: clickhouse.rows(running, list))
        cancellation.cancel()
        assert "QUERY_WAS_CANCELLED" in str(asking.exception(30))


def test_replicated_tables_and_quorum_settings_are_in_clickhouses_language(clickhouse):
    for statement in [FORMAT_VERSIONS, *MIGRATIONS[0]]:
        sql = f"SELECT formatQuerySingleLine({literal(replicated(statement, literal('main')))})"
        [(parsed,)] = clickhouse.rows(sql, tuple[str])
        assert " ON CLUSTER main " in parsed
        assert "MergeTree('/clickhouse/tables/{database}/{table}', '{replica}'" in parsed
        assert ("ReplicatedReplacing" in parsed) == ("Replacing" in statement)
        assert ("'{replica}', precedence)" in parsed) == ("MergeTree(precedence)" in statement)
    settings = ", ".join(f"{name} = {literal(value)}" for name, value in remote.QUORUM_SETTINGS.items())
    assert clickhouse.rows(f"SELECT 1 SETTINGS {settings}", list) == [[1]]


def test_an_insert_waits_for_the_quorum_of_the_one_before(clickhouse, monkeypatch):
    from clickhouse_connect.driver.exceptions import DatabaseError

    insert, tokens = clickhouse._writer.raw_insert, []

    def busy_twice(*arguments, **options):
        tokens.append(options["settings"]["insert_deduplication_token"])
        if len(tokens) < 3:
            raise DatabaseError(
                "Quorum is not satisfied yet. (UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE)", code=286
            )
        insert(*arguments, **options)

    monkeypatch.setattr(clickhouse._writer, "raw_insert", busy_twice)
    clickhouse.insert("installation", [b"\1a"])
    clickhouse.insert("installation", [b"\1a"])
    assert clickhouse.rows("SELECT id FROM installation", list) == [["a"], ["a"]]
    assert tokens[0] == tokens[2] != tokens[3]


def test_tls_logins_and_the_cluster_are_checked_at_start(tmp_path):
    self_signed(certificate := tmp_path / "server.pem")
    with ClickHouseFront(certificate) as front:
        url, reader_url = (f"{each}?ca_cert={certificate}" for each in (front.url, front.reader_url))
        with connected(url, reader_url) as clickhouse:
            assert clickhouse.run_untrusted("SELECT currentDatabase()").rows == [["assay"]]
            assert clickhouse._reader is not clickhouse._writer
        for urls, reason in (
            ([front.url], "CERTIFICATE_VERIFY_FAILED"),
            ([url.replace("p%40ss", "hunter2")], "Check URL.*AUTHENTICATION_FAILED"),
            ([url, reader_url.replace("only", "hunter2")], "Check READER.*AUTHENTICATION_FAILED"),
            ([f"{url}&cluster=main"], "0 shards of the cluster 'main'"),
        ):
            with pytest.raises(CannotStart, match=reason) as refusal:
                connected(*urls)
            assert "hunter2" not in str(refusal.value)
