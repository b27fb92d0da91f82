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
from assay.results.rates import has_grade
from assay.results.reading import Result, read_results
from assay.results.writing import IS_RESULT, of_evaluation
from assay.scoring.stored_targets import ID_COLUMNS, IS_GENERATION, REACH
from assay.sql.run import events_condition, run_guarded
from assay.store.clickhouse.driver import ClickHouse, literal
from assay.store.clickhouse.events import text_set, timestamp_among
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
    is_indexed = search.by == "timestamp" and (evaluation.target == "generation" or not search.properties)
    # Counting also finds how far back the page reaches, so that only that stretch is sorted.
    oldest = f"-arrayMax(groupArraySorted({page.stop})(-toUnixTimestamp64Micro({search.by})))"
    for stretch in [*period.endings(), period] if search.count_up_to and is_indexed else [period]:
        [(count, reach)] = run_guarded(clickhouse, f"SELECT count(), {oldest} {matching(stretch)}").rows
        if (count := min(count, enough)) == enough:
            break
    if count <= page.start:
        return count, []
    order = f"ORDER BY {search.by} DESC, target_id"
    listing = f"""
        SELECT target_id, toUnixTimestamp64Micro(timestamp)
        {matching(replace(period, start=from_micros(reach)))} {order} LIMIT {len(page)} OFFSET {page.start}
    """
    if not (found := dict(run_guarded(clickhouse, listing).rows)):
        return count, []
    chosen = f"target_id IN {text_set(found)} AND {timestamp_among(found.values())}"
    return count, read_results(clickhouse, evaluation.project_id, {evaluation.id: evaluation}, chosen, order)


def _matching(evaluation: Evaluation, search: ResultSearch, zone: ZoneInfo, period: Period) -> str:
    tests = [of_evaluation(evaluation), IS_RESULT, period.sql(search.by), *_tests(evaluation, search)]
    if filters := search.properties:
        reach = timedelta(microseconds=REACH[evaluation.target])
        near = period.widened(reach).sql() if search.by == "timestamp" else "true"
        # A set of hashes is several times quicker to build and probe than one of ids.
        tests.append(f"""cityHash64(target_id) IN (
            SELECT cityHash64(toString({ID_COLUMNS[evaluation.target]})) FROM events
            WHERE project = {evaluation.project_id} AND {IS_GENERATION} AND {near}
                AND {" AND ".join(map(_quick_test, filters))} AND {events_condition(filters, zone)}
        )""")
    return f"FROM results FINAL WHERE {' AND '.join(tests)}"


def _quick_test(filter: Filter) -> str:
    """SQL that holds wherever the filter does. It spares parsing the JSON of most other generations."""
    # An `$ai_` property may have a column of its own. Text such as "5" or "true" also matches other JSON.
    if filter.type != "event" or filter.operator not in ("exact", "in") or filter.key.startswith("$ai_"):
        return "true"
    if not all(isinstance(value, str) and not _OTHER_JSON.fullmatch(value) for value in filter.values):
        return "true"
    members = (msgspec.json.encode({filter.key: value}).decode()[1:-1] for value in filter.values)
    return f"({' OR '.join(f'position(properties, {literal(member)}) > 0' for member in members) or 'true'})"


def _tests(evaluation: Evaluation, search: ResultSearch) -> list[str]:
    tests = []
    if search.outcome:
        tests.append(has_grade(evaluation.output_config, search.outcome))
    if search.category:
        tests.append(f"has(arrayPushBack(categories, sentiment), {literal(search.category)})")
    if search.search:
        tests.append(f"positionCaseInsensitiveUTF8(reasoning, {literal(search.search)}) > 0")
    if search.version:
        tests.append(f"evaluation_version = {search.version}")
    if search.trigger:
        tests.append(f"trigger = {literal(search.trigger)}")
    return tests
