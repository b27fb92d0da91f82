"""Damage to ClickHouse's files."""

import re
import shutil
from datetime import UTC, datetime

import pytest

from assay.errors import CannotStart
from assay.runtime.memory import Allowance
from assay.store.clickhouse import part_checks
from assay.store.clickhouse.embedded import EmbeddedClickHouse
from tests.support.client import eventually, generation
from tests.support.commands import commands_of
from tests.support.damage import cut_in_half, details, health, overwrite, part_of, started

pytestmark = pytest.mark.one_machine

READ_ALL = (
    "SELECT count(), sum(length(properties.$ai_output_choices)) FROM events WHERE event = '$ai_generation'"
)


def zero_a_block(part):
    overwrite(part / "data.bin", (part / "data.bin").stat().st_size // 2, bytes(4096))


def test_a_cut_part_shows_everywhere_until_it_is_acknowledged(data, caplog):
    part = part_of(data, "events", 202402)
    cut_in_half(part / "data.bin")
    folder = f"clickhouse/data/default/events/detached/broken-on-start_{part.name}"
    with started(data) as assay:
        [detail] = details(assay)
        assert detail.startswith(folder)
        assert "events from February 2024" in detail
        assert caplog.messages.count(detail) == 1
        assert health(assay).status_code == 503
        assert folder in health(assay).text
        assert str(data) not in health(assay).text
        assert assay.http.get("/readyz").status_code == 200
        assert 'assay_problems{kind="damage"} 1.0' in assay.http.get("/metrics").text
        assert folder in commands_of(assay)("status").out.splitlines()[1]
        assert folder in assay.http.get("/sql").text
    with started(data) as assay:
        assert details(assay) == [detail]
        commands_of(assay)("problems", "acknowledge", stdin="y\n")
        eventually(lambda: health(assay).is_success)
        assert folder not in assay.http.get("/sql").text
    with started(data) as assay:
        assert health(assay).is_success
        assert part_checks.detached_folders(assay.store.clickhouse) == [folder]
        assert folder in commands_of(assay)("erase", "--distinct-id", "ann", "--yes").err
        assert "100 results of events that are lost" in commands_of(assay)("problems", "discard", code=1).err
        assert (data / folder).exists()
        commands_of(assay)("problems", "discard", "--yes")
        assert not (data / folder).exists()
        assert assay.sql("SELECT count() FROM events WHERE event = '$ai_evaluation'") == [[200]]


def test_the_advised_backfill_scores_lost_results_again(data):
    cut_in_half(part_of(data, "results", 202402) / "data.bin")
    with started(data) as assay:
        [detail], [evaluation] = details(assay), assay.get("evaluations/")["results"]
        advised = re.search("`assay (backfills.*?)`", detail)[1].replace("EVALUATION", evaluation["id"])
        assert assay.summary(evaluation, date_from="all")["coverage"]["scored"] == 200
        commands_of(assay)(*advised.split(), "--yes")
        eventually(lambda: assay.summary(evaluation, date_from="all")["coverage"]["scored"] == 300, 20)


@pytest.mark.parametrize(
    "harm",
    [
        zero_a_block,
        lambda part: cut_in_half(part / "data.bin"),
        lambda part: (part / "data.bin").unlink(),
        shutil.rmtree,
    ],
    ids=["zeroed", "cut", "file deleted", "folder deleted"],
)
def test_a_query_names_the_damaged_part_and_works_once_that_is_acknowledged(data, harm):
    part = part_of(data, "events", 202402)
    with started(data) as assay:
        harm(part)
        refusal = assay.post("query/", {"query": {"kind": "HogQLQuery", "query": READ_ALL}}, 503)
        assert refusal["code"] == "damaged"
        assert f"events/{part.name} is damaged" in refusal["detail"]
        assert details(assay) == [refusal["detail"]]
        commands_of(assay)("problems", "acknowledge", "--yes")
        assert assay.sql(READ_ALL)[0][0] == 200
        assert details(assay) == []
    with started(data) as assay:
        assert details(assay) == []


@pytest.mark.parametrize("at", [None, datetime(2024, 2, 15, tzinfo=UTC)], ids=["now", "in its month"])
def test_new_events_are_stored_and_scored_beside_a_damaged_part(data, at):
    file = part_of(data, "events", 202402) / "data.bin"
    overwrite(file, 0, bytes(file.stat().st_size))
    with started(data) as assay:
        assay.send(*[generation(at=at) for _ in range(40)])
        assert assay.sql("SELECT count() FROM events WHERE event = '$ai_evaluation'") == [[340]]
        assert "is damaged" in eventually(lambda: details(assay))[0]


def test_a_backup_finds_a_damaged_part_and_works_once_that_is_acknowledged(data, tmp_path):
    part = part_of(data, "events", 202403)
    zero_a_block(part)
    with started(data) as assay:
        cli = commands_of(assay)
        cli("backup", tmp_path / "backup", code=3)
        [detail] = details(assay)
        assert f"events/{part.name} is damaged" in detail
        cli("problems", "acknowledge", "--yes")
        cli("backup", tmp_path / "backup")


def test_a_merge_in_the_background_finds_a_damaged_part(data):
    part = part_of(data, "events", 202402)
    zero_a_block(part)
    clickhouse = EmbeddedClickHouse(data / "clickhouse", 1 << 30, Allowance(1 << 28))
    try:
        clickhouse.execute("ALTER TABLE events MODIFY SETTING min_age_to_force_merge_seconds = 1")
        clickhouse.execute("INSERT INTO events (timestamp) SELECT '2024-02-01'")
        eventually(
            lambda: part_checks.check_after_failed_merges(clickhouse, set()) or clickhouse.parts_run_into
        )
        assert [each.name for each in clickhouse.parts_run_into] == [part.name]
    finally:
        clickhouse.close()


def test_a_part_that_vanished_from_a_stopped_server_is_reported(data):
    part = part_of(data, "events", 202401)
    shutil.rmtree(part)
    with started(data) as assay:
        [detail] = details(assay)
        assert f"events/{part.name} vanished" in detail
        preview = {"distinct_id": "user-1", "dry_run": True}
        assert "files vanished" in assay.post("erasures/", preview)["notes"][0]
        commands_of(assay)("problems", "acknowledge", "--yes")
        assert assay.post("problems/discard/", {}) == {"folders": [], "results": 100}
        assert assay.post("erasures/", preview)["notes"] == []


def test_it_starts_with_any_number_of_broken_parts_and_passes_over_spare_copies(data):
    part = part_of(data, "events", 202401)
    shutil.copytree(part, part.parent / f"detached/ignored_{part.name}")
    for number in range(1000, 1101):
        cut_in_half(shutil.copytree(part, part.with_name(f"202401_{number}_{number}_0")) / "data.bin")
    cut_in_half(part_of(data, "installation", "all") / "data.bin")
    with started(data) as assay:
        assert len(details(assay)) == 102
        assert "See all 102 problems" in assay.http.get("/sql").text
        assert assay.sql(READ_ALL)[0][0] == 300


@pytest.mark.parametrize("harm", [cut_in_half, lambda file: file.unlink()], ids=["cut", "deleted"])
def test_a_damaged_table_definition_is_named_and_a_copy_mends_it(data, harm):
    definition = data / "clickhouse/metadata/default/events.sql"
    copy = definition.read_bytes()
    harm(definition)
    for _ in range(2):
        with pytest.raises(CannotStart, match=r"events\.sql is .* Put back a copy"), started(data):
            pass
    definition.write_bytes(copy)
    with started(data) as assay:
        assert assay.sql(READ_ALL)[0][0] == 300


def test_a_lost_clickhouse_folder_is_named(data):
    shutil.rmtree(data / "clickhouse")
    with pytest.raises(CannotStart, match="clickhouse was emptied or removed"), started(data):
        pass
