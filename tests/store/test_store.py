import stat
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.errors import CannotStart
from assay.events.event import HEAVY_PROPERTIES, Event
from assay.settings import Settings
from assay.store.clickhouse.driver import literal
from assay.store.clickhouse.events import Decisions, encode_events, read_events, timestamp_among, uuid_in
from assay.store.store import Store
from assay.store.tables import all_tables
from tests.support.client import Client, eventually, generation
from tests.support.servers import API_KEY, serving, settings_for

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(), values, max_size=3),
    max_leaves=6,
)
property_names = st.sampled_from([*HEAVY_PROPERTIES, "$ai_trace_id", "$ai_latency", "$ai_model"]) | st.text()
events = st.builds(
    Event,
    uuid=st.uuids().map(str),
    event=st.text(min_size=1),
    distinct_id=st.text(),
    timestamp=st.integers(1, 2 * 10**15),
    properties=st.dictionaries(property_names, json_values, max_size=6),
    received_at=st.just(1),
    origin=st.just("sdk"),
    stamped_on_arrival=st.just(False),
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(Store(settings_for(tmp_path_factory.mktemp("store")))) as opened:
        yield opened


@settings(max_examples=25)
@given(st.lists(events, min_size=1, max_size=4, unique_by=lambda event: event.uuid))
def test_events_read_back_as_they_were_written(store, written):
    store.clickhouse.execute("TRUNCATE TABLE events")
    decisions = Decisions((1, 300), (), (7,))
    store.clickhouse.insert("events", [encode_events(1, written, [decisions.encode()] * len(written))])
    where = (
        f"{uuid_in(each.uuid for each in written)} AND {timestamp_among(each.timestamp for each in written)}"
    )
    read = read_events(store.clickhouse, 1, where)
    assert {each.event.uuid: each.event for each in read} == {each.uuid: each for each in written}
    assert {each.decisions for each in read} == {decisions}


@given(st.lists(st.text(alphabet=st.sampled_from("\\'\"\0\n\t{}%_ab日😀")), min_size=1))
def test_text_in_a_query_stays_text(store, texts):
    assert store.clickhouse.rows(f"SELECT {literal(texts)}", tuple[list[str]]) == [(texts,)]


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), all_tables()) == []


@pytest.mark.one_machine
def test_clickhouse_keeps_no_log_tables(store):
    tables = store.clickhouse.rows(
        "SELECT database, name FROM system.tables WHERE engine LIKE '%MergeTree'", list
    )
    assert [name for database, name in tables if database == "system"] == []


def test_a_second_server_on_one_folder_is_refused(store):
    command = [sys.executable, "-m", "assay", "serve", "--data", store.folder.path, "--port", "0"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert refused.returncode != 0
    assert "Another Assay server is using" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_folder_from_a_newer_format_is_refused_untouched(tmp_path):
    (tmp_path / "format").write_text("999\n")
    with pytest.raises(CannotStart, match="Upgrade Assay"):
        Store(Settings(data=tmp_path))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("format", "999\n")]


@pytest.mark.one_machine
def test_keys_are_stored_hashed_and_the_secret_key_is_private(store):
    key = store.first_key.value
    assert store.keys.by_value(key).name == "admin"
    assert not any(key.encode() in file.read_bytes() for file in store.folder.path.glob("assay.db*"))
    assert stat.S_IMODE((store.folder.path / "secret.key").stat().st_mode) == 0o600


@pytest.mark.one_machine
def test_the_inbox_gives_its_disk_space_back_once_traffic_pauses(tmp_path):
    with serving(tmp_path) as server:
        Client(server.settings.url, API_KEY).send(*(generation("x" * 100_000) for _ in range(50)))
        eventually(lambda: (tmp_path / "inbox.db").stat().st_size < 500_000)
        assert server.services.store.clickhouse.count("events") == 50
