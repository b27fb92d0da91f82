"""Reads results, and the properties of what they graded, into arrays."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis.measure import Measure
from assay.insights.statistics.observations import Ints, Observations, Property
from assay.results.query import ResultQuery
from assay.results.rates import WEIGHT
from assay.store.clickhouse.driver import ClickHouse, instant, literal
from assay.store.clickhouse.events import text_set
from assay.times import SECOND

MOST_EXAMINED = 100_000
MOST_PROPERTIES = 24
MOST_VALUES = 60
_PROPERTY_SAMPLE = 1500
"""The properties to examine are chosen on this many results."""
_LEAST_SHARE = 0.005
"""Of the commonest value. With less, the property is an id."""
_LONGEST_VALUE = 300

# These come first, so that of two properties that say the same, the one that is more likely a cause is named.
_KNOWN = ("$ai_model", "$ai_prompt_version", "$ai_prompt_name", "$ai_provider", "$ai_span_name")
_ID_OR_MEASURE = re.compile(
    r"\$(ai_)?(trace|session|span|parent)_id|\$ai_(?!max_tokens)\w*(_tokens?|_usd|_price|latency)"
)
_DATE = re.compile(r'"\d{4}-\d\d-\d\d')
_ROW = np.dtype(
    [
        *(("key", "<u8"), ("session", "<u8"), ("person", "<u8"), ("trace", "<u8")),
        *(("time", "<i8"), ("value", "<f8"), ("weight", "<f8"), ("version", "<u4")),
    ]
)


@dataclass(frozen=True)
class Reader:
    clickhouse: ClickHouse
    evaluation: Evaluation
    results: ResultQuery
    """Those of the period."""
    measure: Measure
    graded: int
    """How many of them have a verdict."""

    def observations(self) -> Observations:
        rows = self._rows
        return Observations(
            rows["time"] / SECOND,
            rows["value"].copy(),
            rows["weight"].copy(),
            _conversations(rows),
            rows["version"].astype(np.intp),
            self._properties(rows) if len(rows) else [],
        )

    def target_id(self, position: int) -> str | None:
        """Of one of the observations, unless its result was deleted meanwhile."""
        row = self._rows[position]
        its_rows = self.results.unmerged().where(
            f"timestamp = {instant(row['time'])}", f"{self._result_key} = {row['key']}"
        )
        sql = its_rows.select("target_id")
        return next((id for (id,) in self.clickhouse.rows(sql, tuple[str])), None)

    @cached_property
    def _rows(self) -> np.ndarray:
        """Oldest first. Keys are hashes, so the lowest of them are a random sample."""
        highest_key = min(2**64 * MOST_EXAMINED // max(self.graded, 1), 2**64 - 1)
        sample = self.results.with_verdict().where(f"key <= {highest_key}")
        stored = self.clickhouse.query(
            f"""
            SELECT {self._result_key} AS key,
                if(session_id = '', 0, cityHash64(session_id)), cityHash64(distinct_id),
                cityHash64(if(trace_id = '', target_id, trace_id)), toUnixTimestamp64Micro(timestamp),
                toFloat64({self.measure.sql}), toFloat64({WEIGHT}), evaluation_version
            FROM {sample.source}
            """,
            "RowBinary",
        )
        rows = np.frombuffer(stored, _ROW)
        return rows[np.lexsort((rows["key"], rows["time"]))]

    @property
    def _result_key(self) -> str:
        by_uuid = self.evaluation.kind.id_type == "UUID"
        return "cityHash64(toUUIDOrZero(target_id))" if by_uuid else "cityHash64(target_id)"

    @property
    def _event_key(self) -> str:
        """The key of the result that graded an event, or the group that it is in."""
        return f"cityHash64({self.evaluation.kind.column})"

    def _triggers(self, rows: np.ndarray) -> str:
        """The FROM and WHERE for the events that set these results' targets off."""
        kind = self.evaluation.kind
        first = rows["time"].min()
        last = rows["time"].max() + kind.reach
        return f"""
            FROM {self.clickhouse.events}
            WHERE project = {self.evaluation.project_id} AND {kind.trigger_sql}
                AND timestamp BETWEEN {instant(first)} AND {instant(last)}
                AND {self._event_key} IN {text_set(rows["key"].tolist(), "UInt64")}
        """

    def _properties(self, rows: np.ndarray) -> list[Property]:
        if not (names := self._names(rows)):
            return []
        key = self._event_key
        values = [_shortened(f"fields[{literal(name)}]") for name in names]
        grouping = ""
        if self.evaluation.kind.is_group:
            values = [_all_of(value) for value in values]
            grouping = f"GROUP BY {key}"
        answer = self.clickhouse.query(
            f"""
            WITH CAST(JSONExtractKeysAndValuesRaw(properties), 'Map(String, String)') AS fields
            SELECT {key}, {", ".join(values)} {self._triggers(rows)} {grouping}
            """,
            "JSONCompactColumns",
        )
        keys, *columns = msgspec.json.decode(answer)
        if not keys:
            return []
        at = _positions(np.array(keys, dtype=np.uint64), rows["key"])
        return [self._property(name, column, at) for name, column in zip(names, columns, strict=True)]

    def _names(self, rows: np.ndarray) -> list[str]:
        """The properties whose values recur, judged by a small sample."""
        source = self._triggers(rows[np.argsort(rows["key"])[:_PROPERTY_SAMPLE]])
        seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
        members = f"arrayMap(m -> (m.1, {_shortened('m.2')}), JSONExtractKeysAndValuesRaw(properties))"
        sql = f"SELECT {members} {source} LIMIT {10 * _PROPERTY_SAMPLE}"
        sampled = self.clickhouse.rows(sql, tuple[list[tuple[str, str]]])
        for (fields,) in sampled:
            for name, value in fields:
                seen[name][value] += 1
        useful = [name for name, values in seen.items() if _can_segment(name, values, len(sampled))]
        others = sorted(useful, key=lambda name: (len(seen[name]), name.startswith("$"), name))
        return list(dict.fromkeys([*(name for name in _KNOWN if name in seen), *others]))[:MOST_PROPERTIES]

    def _property(self, name: str, column: list[str], at: Ints) -> Property:
        common = [value for value, count in Counter(column).most_common(MOST_VALUES) if count >= 5]
        codes = defaultdict(lambda: len(common), {value: code for code, value in enumerate(common)})
        # One more entry, for results whose event is gone.
        coded = np.fromiter(map(codes.__getitem__, [*column, ""]), np.intp, len(column) + 1)
        is_read = name in str(self.evaluation.evaluation_config)
        may_be_verdict = name not in _KNOWN and (is_read or len(common) <= 2)
        return Property(name, [value or None for value in common], coded[at], may_be_verdict)


def _can_segment(name: str, values: Counter[str], events: int) -> bool:
    commonest, count = values.most_common(1)[0]
    if _ID_OR_MEASURE.fullmatch(name) or _DATE.match(commonest) or count == events:
        return False
    return count >= max(3, values.total() * _LEAST_SHARE)


def _shortened(value: str) -> str:
    """JSON text, or '' for null. Long values that differ only late, as prompts do, stay different."""
    text = f"""if(startsWith({value}, '"'), JSONExtractString({value}), {value})"""
    short = f"toJSONString(concat(leftUTF8({text}, 100), '… ', hex(cityHash64({value}))))"
    return f"multiIf({value} = 'null', '', length({value}) > {_LONGEST_VALUE}, {short}, {value})"


def _all_of(value: str) -> str:
    """A trace or session has the value that its generations share, or else the list of theirs."""
    listed = f"arraySort(groupUniqArrayIf({value}, {value} != ''))"
    return f"if(length({listed}) > 1, concat('[', arrayStringConcat({listed}, ','), ']'), {listed}[1])"


def _positions(keys: np.ndarray, wanted: np.ndarray) -> Ints:
    """Where each wanted key is among `keys`, or `len(keys)`."""
    order = np.argsort(keys)
    nearest = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    return np.where(keys[nearest] == wanted, nearest, len(keys))


def _conversations(rows: np.ndarray) -> Ints:
    """The session, or else the person where the app tells people apart, or else the trace."""
    people = len(np.unique(rows["person"]))
    traces = len(np.unique(rows["trace"]))
    tells_people_apart = max(10, len(rows) / 200) <= people <= traces
    fallback = rows["person"] if tells_people_apart else rows["trace"]
    return np.where(rows["session"] != 0, rows["session"], fallback).astype(np.intp)
