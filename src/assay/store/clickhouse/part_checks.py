"""Finds ClickHouse's damaged and detached parts, and takes them out of the way."""

import re
import threading
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from assay.errors import AssayError, Damaged
from assay.store.clickhouse.driver import ClickHouse, ClickHouseError, literal
from assay.store.clickhouse.part import PART_NAME, Part

Row = TypeVar("Row")

_READ_FAILURES = frozenset(
    """
    ATTEMPT_TO_READ_AFTER_EOF BAD_SIZE_OF_FILE_IN_DATA_PART CANNOT_DECOMPRESS CANNOT_OPEN_FILE
    CANNOT_READ_ALL_DATA CANNOT_READ_FROM_FILE_DESCRIPTOR CANNOT_SEEK_THROUGH_FILE CHECKSUM_DOESNT_MATCH
    CORRUPTED_DATA FILE_DOESNT_EXIST NO_FILE_IN_DATA_PART STD_EXCEPTION TOO_LARGE_SIZE_COMPRESSED UNFINISHED
    UNKNOWN_CODEC
    """.split()  # noqa: SIM905
)
_PART_IN_A_PATH = re.compile(f"/({PART_NAME.pattern})/")
# Under its other reasons, such as "ignored" and "covered-by-broken", ClickHouse keeps spare copies.
_REASONS_OF_A_LOSS = ("", "broken", "broken-on-start")
_OURS = f"database = currentDatabase() AND NOT startsWith(table, '{ClickHouse.COPY_PREFIX}')"

# A check reads a whole part, so the queries that fail on one share a single check.
_one_check_at_a_time = threading.Lock()
_is_checking = ContextVar("is_checking", default=False)


class Detached(NamedTuple):
    part: Part
    folder: str
    may_be_a_loss: bool


def explain(clickhouse: ClickHouse, failure: ClickHouseError) -> AssayError:
    """What a driver raises for a failed statement."""
    if failure.is_full_disk:
        return clickhouse.disk.error()
    if damaged := _find_damaged(clickhouse, failure.name, failure.message):
        return Damaged(describe_damaged(clickhouse, damaged[0]))
    return failure.or_unavailable()


def describe_damaged(clickhouse: ClickHouse, part: Part) -> str:
    return (
        f"{clickhouse.folder_of(part.table)}/{part.name} is damaged. It holds {part.contents}, and queries,"
        " erasures and backups that read it fail. Acknowledging this (`assay problems acknowledge`) takes"
        f" those rows out of the table, so that the rest works again. {part.way_back}"
    )


def check_after_failed_merges(clickhouse: ClickHouse, seen: set[str]) -> None:
    """A merge fails with nobody waiting for it. `seen` remembers the failures that were looked into."""
    latest = "SELECT name, last_error_message FROM system.errors"
    for name, message in _if_granted(clickhouse, latest, tuple[str, str]):
        if name in _READ_FAILURES and message not in seen:
            _find_damaged(clickhouse, name, message)
            seen.add(message)


def active(clickhouse: ClickHouse) -> list[Part]:
    sql = f"SELECT table, name FROM system.parts WHERE {_OURS} AND active"
    rows = _if_granted(clickhouse, sql, tuple[str, str])
    return [Part(table, name) for table, name in rows if PART_NAME.fullmatch(name)]


def detached(clickhouse: ClickHouse) -> list[Detached]:
    sql = f"SELECT table, name, ifNull(reason, '') FROM system.detached_parts WHERE {_OURS} ORDER BY ALL"
    return [
        Detached(
            Part(table, name), f"{clickhouse.folder_of(table)}/detached/{name}", reason in _REASONS_OF_A_LOSS
        )
        for table, name, reason in _if_granted(clickhouse, sql, tuple[str, str, str])
        if PART_NAME.search(name)
    ]


def detached_folders(clickhouse: ClickHouse) -> list[str]:
    """They hold text that no query, erasure or retention reaches. `assay problems discard` deletes them."""
    return [each.folder for each in detached(clickhouse)]


def take_out(clickhouse: ClickHouse, part: Part) -> None:
    """Its files are kept among the detached parts."""
    # It is checked again, since it may have been mended, and a restored server has other parts of its name.
    clickhouse.damaged_parts.discard(part)
    if part in active(clickhouse) and is_damaged(clickhouse, part):
        clickhouse.execute(f"ALTER TABLE `{part.table}` DETACH PART {literal(part.name)}")
    clickhouse.parts_run_into.discard(part)


def delete_detached(clickhouse: ClickHouse, part: Part) -> None:
    clickhouse.execute(
        f"ALTER TABLE `{part.table}` DROP DETACHED PART {literal(part.name)} SETTINGS allow_drop_detached = 1"
    )


def _find_damaged(clickhouse: ClickHouse, error_name: str, message: str) -> list[Part]:
    """A message can quote anything, so it only says where to look. The part's checksums decide."""
    named = _PART_IN_A_PATH.search(message)
    if error_name not in _READ_FAILURES or not named or _is_checking.get():
        return []
    name, partition = named[1], named[2]
    if ClickHouse.COPY_PREFIX in message:  # a backup's copy names its parts anew
        suspects = [part for part in active(clickhouse) if part.partition == partition]
    else:
        suspects = [part for part in active(clickhouse) if part.name == name]
    with _one_check_at_a_time:
        damaged = [
            part for part in suspects if part in clickhouse.damaged_parts or is_damaged(clickhouse, part)
        ]
        clickhouse.damaged_parts.update(damaged)
    clickhouse.parts_run_into.update(damaged)
    return damaged


def is_damaged(clickhouse: ClickHouse, part: Part) -> bool:
    sql = f"CHECK TABLE `{part.table}` PART {literal(part.name)} SETTINGS check_query_single_value_result = 1"
    checking = _is_checking.set(True)  # so that its own failure sets off no further check
    try:
        return clickhouse.rows(sql, tuple[int]) == [(0,)]
    except ClickHouseError as failure:  # or it was merged away meanwhile
        return failure.name in _READ_FAILURES
    finally:
        _is_checking.reset(checking)


def _if_granted(clickhouse: ClickHouse, sql: str, row: type[Row]) -> list[Row]:
    """A server's user may lack the right to read a system table."""
    try:
        return clickhouse.rows(sql, row)
    except ClickHouseError as failure:
        if failure.name != "ACCESS_DENIED":
            raise
        return []
