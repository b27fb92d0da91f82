"""Finds an evaluation's results by outcome, reasoning, version and the properties of what was graded."""

import re
import sys
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec
from pydantic import BeforeValidator, Field

from assay.evaluations.evaluation import Evaluation
from assay.evaluations.filters import Filter
from assay.evaluations.outputs import Grade
from assay.evaluators.protocol import Trigger
from assay.model import Model
from assay.results.period import Period
from assay.results.query import ResultQuery
from assay.results.reading import Result, read_results
from assay.sql.run import events_condition, run_guarded
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.times import from_micros

_OTHER_JSON = re.compile(r"true|false|[-+.\deE]+|[\[{].*", re.DOTALL)


def _posthog_outcome(name: object) -> object:
    return {"passed": "pass", "failed": "fail"}.get(name, name) if isinstance(name, str) else name


class ResultSearch(Model):
    outcome: Annotated[Grade | None, BeforeValidator(_posthog_outcome)] = None
    category: str | None = None
    """A category key or a sentiment label."""
    search: str | None = None
    """Part of the reasoning, in any letter case."""
    properties: list[Filter] | None = None
    version: int | None = Field(None, ge=1, lt=2**32)
    trigger: Trigger | None = None
    by: Literal["timestamp", "created_at"] = "timestamp"
    """Whether the period and the order go by the target's time, or by when it was scored."""
    count_up_to: int | None = Field(None, ge=1)
    """`count` stops here, or just past the page if that is later. In a long period it is much quicker."""


def search_results(
    clickhouse: ClickHouse,
    evaluation: Evaluation,
    search: ResultSearch,
    period: Period,
    zone: ZoneInfo,
    page: range,
) -> tuple[int, list[Result]]:
    """How many results match, and those at the positions `page`, newest first."""
    matching = partial(_matching, evaluation, search, zone)
    enough = max(search.count_up_to, page.stop + 1) if search.count_up_to else sys.maxsize
    # Where no index serves the period, a short stretch of it takes as long to read as the whole.
    is_indexed = search.by == "timestamp" and not (evaluation.kind.is_group and search.properties)
    # Counting also finds how far back the page reaches, so that only that stretch is sorted.
    oldest = f"-arrayMax(groupArraySorted({page.stop})(-toUnixTimestamp64Micro({search.by})))"
    stretches = [*period.endings(), period] if search.count_up_to and is_indexed else [period]
    for stretch in stretches:
        [(count, reach)] = run_guarded(clickhouse, matching(stretch).select(f"count(), {oldest}")).rows
        count = min(count, enough)
        if count == enough:
            break
    if count <= page.start:
        return count, []
    order = f"ORDER BY {search.by} DESC, target_id"
    listing = matching(replace(period, start=from_micros(reach))).select(
        "target_id, toUnixTimestamp64Micro(timestamp)", f"{order} LIMIT {len(page)} OFFSET {page.start}"
    )
    timestamps = dict(run_guarded(clickhouse, listing).rows)
    if not timestamps:
        return count, []
    chosen = ResultQuery.of(evaluation).for_targets(timestamps.keys(), timestamps.values())
    return count, read_results(clickhouse, chosen, [evaluation], order)


def _matching(evaluation: Evaluation, search: ResultSearch, zone: ZoneInfo, period: Period) -> ResultQuery:
    query = ResultQuery.of(evaluation).within(period, search.by).where(*_tests(search))
    if search.outcome:
        query = query.graded(evaluation.output_config, search.outcome)
    if filters := search.properties:
        kind = evaluation.kind
        reach = timedelta(microseconds=kind.reach)
        near = period.widened(reach).sql() if search.by == "timestamp" else "true"
        # A set of hashes is several times quicker to build and probe than one of ids.
        query = query.where(f"""cityHash64(target_id) IN (
            SELECT cityHash64(toString({kind.column})) FROM events
            WHERE project = {evaluation.project_id} AND {kind.trigger_sql} AND {near}
                AND {" AND ".join(map(_quick_test, filters))} AND {events_condition(filters, zone)}
        )""")
    return query


def _quick_test(filter: Filter) -> str:
    """SQL that holds wherever the filter does. It spares parsing the JSON of most other events."""
    # An `$ai_` property may have a column of its own. Text such as "5" or "true" also matches other JSON.
    if filter.type != "event" or filter.operator not in ("exact", "in") or filter.key.startswith("$ai_"):
        return "true"
    if not all(isinstance(value, str) and not _OTHER_JSON.fullmatch(value) for value in filter.values):
        return "true"
    # Properties are stored as compact JSON, so a match holds the text `"key":"value"`.
    members = [msgspec.json.encode({filter.key: value}).decode()[1:-1] for value in filter.values]
    tests = [f"position(properties, {literal(member)}) > 0" for member in members]
    return f"({' OR '.join(tests)})" if tests else "true"


def _tests(search: ResultSearch) -> list[str]:
    tests = []
    if search.category:
        tests.append(f"has(arrayPushBack(categories, sentiment), {literal(search.category)})")
    if search.search:
        tests.append(f"positionCaseInsensitiveUTF8(reasoning, {literal(search.search)}) > 0")
    if search.version:
        tests.append(f"evaluation_version = {search.version}")
    if search.trigger:
        tests.append(f"trigger = {literal(search.trigger)}")
    return tests
