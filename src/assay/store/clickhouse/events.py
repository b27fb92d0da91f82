"""Writes events to ClickHouse and reads them back."""

import math
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec

from assay.events.event import HEAVY_PROPERTIES, TRACE_EVENTS, Event, RawEvent
from assay.store.clickhouse.driver import ClickHouse, instant, literal
from assay.store.clickhouse.row_binary import (
    blob,
    int64,
    length,
    nullable_float,
    string,
    uint32,
    uint32s,
    uuid,
)
from assay.times import SECOND

IS_IN_A_TRACE = f"event IN {literal(TRACE_EVENTS)}"

_json = msgspec.json.Encoder().encode
_repeated_string = lru_cache(maxsize=256)(string)
_MAX_TIME_RANGES = 64
_NO_HEAVY = [length(0), b""] * len(HEAVY_PROPERTIES)
_HEAVY_CELLS = [(key, 2 * position) for position, key in enumerate(HEAVY_PROPERTIES)]


class Decision(IntEnum):
    """What live scoring did with a target. For a trace or session, its generations' highest one holds."""

    NOT_ATTEMPTED = 0
    FILTERED_OUT = 1
    SAMPLED_OUT = 2
    SELECTED = 3


def decision_sql(evaluation_number: int) -> str:
    """A row's Decision, as its number."""
    return f"""multiIf(
        has(selected_by, {evaluation_number}), {Decision.SELECTED},
        has(sampled_out_by, {evaluation_number}), {Decision.SAMPLED_OUT},
        has(filtered_out_by, {evaluation_number}), {Decision.FILTERED_OUT},
        {Decision.NOT_ATTEMPTED}
    )"""


class Decisions(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What live scoring decided for one event, as evaluation numbers."""

    selected: tuple[int, ...] = ()
    sampled_out: tuple[int, ...] = ()
    filtered_out: tuple[int, ...] = ()

    def of(self, evaluation_number: int) -> Decision:
        if evaluation_number in self.selected:
            return Decision.SELECTED
        if evaluation_number in self.sampled_out:
            return Decision.SAMPLED_OUT
        return Decision.FILTERED_OUT if evaluation_number in self.filtered_out else Decision.NOT_ATTEMPTED

    def encode(self) -> bytes:
        return uint32s(self.selected) + uint32s(self.sampled_out) + uint32s(self.filtered_out)


UNDECIDED = Decisions().encode()


class StoredEvent(msgspec.Struct, array_like=True, gc=False):
    event: Event
    decisions: Decisions


class RawStoredEvent(msgspec.Struct, array_like=True, gc=False):
    event: RawEvent
    decisions: Decisions
    trace_id: str
    session_id: str

    @property
    def uuid(self) -> str:
        return self.event.uuid

    @property
    def distinct_id(self) -> str:
        return self.event.distinct_id


def encode_events(project_id: int, events: Iterable[Event], decisions: Iterable[bytes]) -> bytes:
    """Rows for the `events` table. `decisions` holds `Decisions.encode()` for each event."""
    project = uint32(project_id)
    cells: list[bytes] = []
    for event, decided in zip(events, decisions, strict=True):
        text, number = event.text, event.number
        light = event.properties.copy()
        heavy = _NO_HEAVY.copy()
        for key, cell in _HEAVY_CELLS:
            if key in light and light[key] is not None:
                payload = _json(light.pop(key))
                heavy[cell], heavy[cell + 1] = length(len(payload)), payload
        cells += (
            project,
            _repeated_string(event.event),
            int64(event.timestamp),
            uuid(event.uuid),
            string(event.distinct_id),
            int64(event.received_at),
            _repeated_string(event.origin),
            string(text("$ai_trace_id")),
            string(text("$ai_session_id")),
            _repeated_string(text("$ai_model")),
            _repeated_string(text("$ai_provider")),
            nullable_float(number("$ai_latency")),
            nullable_float(number("$ai_total_cost_usd")),
            nullable_float(number("$ai_input_tokens")),
            nullable_float(number("$ai_output_tokens")),
            b"\1" if event.is_error else b"\0",
            blob(_json(light)),
            *heavy,
            decided,
        )
    return b"".join(cells)


# ClickHouse joins the stored JSON texts into one line per event, so nothing is escaped and parsed twice.
_HEAVY_MEMBERS = ", ".join(
    f"""if({column} = '', '', ',"{key}":'), {column}"""
    for key, column in ((key, key.removeprefix("$ai_")) for key in HEAVY_PROPERTIES)
)
_AS_JSON = f"""concat(
    '[["', toString(uuid), '",', toJSONString(event), ',', toJSONString(distinct_id), ',',
    toString(toUnixTimestamp64Micro(timestamp)), ',', left(properties, -1),
    substring(concat({_HEAVY_MEMBERS}), if(properties = '{{}}', 2, 1)), '}},',
    toString(toUnixTimestamp64Micro(received_at)), ',"', origin, '"],',
    toString([selected_by, sampled_out_by, filtered_out_by]), ',',
    toJSONString(trace_id), ',', toJSONString(session_id), ']\\n'
)"""
_decode = msgspec.json.Decoder(RawStoredEvent).decode_lines

_LEAST_ROW_SIZE = 500
_TEXT_COLUMNS = ["properties", *(key.removeprefix("$ai_") for key in HEAVY_PROPERTIES)]
SIZE_OF_A_ROW = " + ".join([*(f"length({column})" for column in _TEXT_COLUMNS), str(_LEAST_ROW_SIZE)])
"""ClickHouse keeps the lengths apart, so this reads no text."""
_PIECE_SIZE = 8 << 20


class _Listed(NamedTuple):
    event: str
    timestamp: int
    uuid: str
    size: int


def read_events(
    clickhouse: ClickHouse, project_id: int, where: str, tail: str = "", *, max_size: int = 0
) -> list[StoredEvent]:
    """Whole events. `where` and `tail` (ORDER BY, LIMIT) are our own SQL.

    With `max_size`, the list ends early once it holds about that many bytes.
    """
    rows = read_raw_events(clickhouse, project_id, where, tail, max_size=max_size)
    return [StoredEvent(row.event.decoded(), row.decisions) for row in rows]


def read_raw_events(
    clickhouse: ClickHouse, project_id: int, where: str, tail: str = "", *, max_size: int = 0
) -> list[RawStoredEvent]:
    """As `read_events`, for callers that use the events one by one.

    ClickHouse would hold the text of every row that it sorts, and each row of a result several times. So the
    events are first listed without their text, and then read a few megabytes at a time.
    """
    ours = f"FROM {clickhouse.events} WHERE project = {project_id}"
    listing = f"""
        SELECT event, toUnixTimestamp64Micro(timestamp), uuid, {SIZE_OF_A_ROW} {ours} AND ({where}) {tail}
        SETTINGS max_result_rows = {-(-max_size // _LEAST_ROW_SIZE)}, result_overflow_mode = 'break'
    """
    rows: list[RawStoredEvent] = []
    # An empty list means that there are none, so it is listed again if all were deleted in between.
    while not rows and (listed := clickhouse.rows(listing, _Listed)):
        for piece in _pieces(listed, max_size or math.inf):
            lines = clickhouse.query(f"SELECT {_AS_JSON} {ours} AND {_among(piece)}", "RawBLOB")
            found = {(row.event.event, row.event.timestamp, row.event.uuid): row for row in _decode(lines)}
            rows += filter(None, (found.get(each[:3]) for each in piece))
    return rows


def _pieces(listed: Iterable[_Listed], max_size: float) -> Iterator[list[_Listed]]:
    """They end with the event that reaches `max_size`."""
    piece: list[_Listed] = []
    total = full_at = 0
    for event in listed:
        if not piece:
            full_at = total + _PIECE_SIZE
        piece.append(event)
        total += event.size
        if total >= max_size:
            break
        if total >= full_at:
            yield piece
            piece = []
    if piece:
        yield piece


def _among(listed: Sequence[_Listed]) -> str:
    names, timestamps, uuids, _ = zip(*listed, strict=True)
    return f"event IN {literal(set(names))} AND {timestamp_among(timestamps)} AND {uuid_in(uuids)}"


def uuid_in(uuids: Iterable[str]) -> str:
    return f"uuid IN {text_set(uuids, 'UUID')}"


def text_set(texts: Iterable[str], type: str = "String") -> str:
    """The right side of an IN. One long literal parses much faster than thousands of short ones."""
    return f"(SELECT arrayJoin(JSONExtract({literal(_json(list(texts)).decode())}, 'Array({type})')))"


def timestamp_among(timestamps: Iterable[int]) -> str:
    """A few ranges that cover these instants, so that one stray old event does not widen a scan."""
    ordered = sorted(set(timestamps))
    gaps = [
        (later - earlier, index)
        for index, (earlier, later) in enumerate(pairwise(ordered), start=1)
        if later - earlier > 10 * SECOND
    ]
    cuts = sorted(index for _, index in sorted(gaps)[-_MAX_TIME_RANGES:])
    ranges = zip([0, *cuts], [*cuts, len(ordered)], strict=True)
    return "({})".format(
        " OR ".join(
            f"timestamp BETWEEN {instant(ordered[start])} AND {instant(ordered[end - 1])}"
            for start, end in ranges
        )
    )


def read_sound_events(clickhouse: ClickHouse, columns: str, where: str, tail: str, format: str) -> bytes:
    """Passes over damaged parts, so that they do not keep new events from being stored."""

    def read(is_sound: str) -> bytes:
        return clickhouse.query(f"SELECT {columns} FROM events WHERE {is_sound} AND {where} {tail}", format)

    return clickhouse.around_damage("events", read)


def stored_uuids(clickhouse: ClickHouse, where: str, settings: str) -> set[str]:
    tail = f"SETTINGS use_query_condition_cache = 0, {settings}"
    return set(read_sound_events(clickhouse, "uuid", where, tail, "TabSeparated").decode().split())
