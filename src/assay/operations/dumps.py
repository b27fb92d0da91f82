"""All events or results of a period, a page at a time."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import msgspec
from pydantic import Field, SkipValidation

from assay.errors import InvalidInput
from assay.events.event import EVALUATION
from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import InPeriod
from assay.results.query import ResultQuery
from assay.sql import event_properties
from assay.store.clickhouse.driver import instant, literal
from assay.store.clickhouse.events import read_events
from assay.times import from_micros

_PAGE_SIZE = 8 << 20


class _Cursor(NamedTuple):
    """The last row of a page, in the order that its table is stored in."""

    group: str
    timestamp: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    id: str

    def encode(self) -> str:
        return urlsafe_b64encode(msgspec.json.encode(self)).decode()


class Dump(InPeriod):
    date_from: str = "all"
    """ISO 8601, a distance back such as -24h or -30d, or `all`."""
    cursor: str | None = None
    """The `next_cursor` of the page before."""
    limit: int = Field(5000, ge=1, le=10_000)
    """A page of large events ends sooner."""

    def where(self, context: Context, group_column: str, id_column: str) -> str:
        period = self.period(context).sql()
        if self.cursor is None:
            context.catch_up()
            return period
        try:
            last = msgspec.json.decode(urlsafe_b64decode(self.cursor), type=_Cursor)
            id = literal(str(UUID(last.id)) if id_column == "uuid" else last.id)
        except ValueError:
            raise InvalidInput("`cursor` must be a page's `next_cursor`, unchanged.", attr="cursor") from None
        group, at = literal(last.group), instant(last.timestamp)
        return f"""{period} AND ({group_column} > {group} OR ({group_column} = {group}
            AND timestamp >= {at} AND (timestamp > {at} OR {id_column} > {id})))"""


class DumpPage(Model):
    results: SkipValidation[list[dict[str, Any]]]
    """Each has `uuid`, `event`, `distinct_id`, `timestamp` and `properties`."""
    next_cursor: str | None
    """Null on the last page, which is empty."""


@operation("GET dump/events/", scope="query:read")
def dump_events(context: Context, request: Dump) -> DumpPage:
    """Every captured event, whole, by name and then oldest first. `imports/` takes them as they are."""
    where = request.where(context, "event", "uuid")
    order = f"ORDER BY project, event, timestamp, uuid LIMIT {request.limit}"
    stored = read_events(context.clickhouse, context.project.id, where, order, max_size=_PAGE_SIZE)
    events = [each.event for each in stored]
    last = events[-1] if events else None
    return DumpPage(
        results=[_line(e.uuid, e.event, e.distinct_id, e.timestamp, e.properties) for e in events],
        next_cursor=_Cursor(last.event, last.timestamp, last.uuid).encode() if last else None,
    )


class DumpResults(Dump):
    evaluation_id: str | None = None
    """The default is every evaluation."""


class _Result(NamedTuple):
    evaluation_id: str
    timestamp: int
    target_id: str
    uuid: str
    distinct_id: str
    properties: str


@operation("GET dump/results/", scope="query:read")
def dump_results(context: Context, request: DumpResults) -> DumpPage:
    """Every current result as an $ai_evaluation event, by evaluation and then oldest first."""
    results = ResultQuery.of_project(context.project.id).where(
        request.where(context, "evaluation_id", "target_id")
    )
    if request.evaluation_id is not None:
        results = results.for_evaluations([context.evaluation(request.evaluation_id).id])
    as_event = event_properties.results(str)
    sql = f"""
        SELECT evaluation_id, toUnixTimestamp64Micro(timestamp), target_id, {as_event.columns["uuid"]},
            distinct_id, {as_event.whole_object()}
        FROM {results.source}
        ORDER BY project, evaluation_id, timestamp, target_id LIMIT {request.limit}
        SETTINGS max_result_bytes = {_PAGE_SIZE}, result_overflow_mode = 'break', max_block_size = 1024
    """
    rows = context.clickhouse.rows(sql, _Result)
    return DumpPage(
        results=[
            _line(row.uuid, EVALUATION, row.distinct_id, row.timestamp, msgspec.json.decode(row.properties))
            for row in rows
        ],
        next_cursor=_Cursor(*rows[-1][:3]).encode() if rows else None,
    )


def _line(uuid: str, event: str, distinct_id: str, timestamp: int, properties: object) -> dict[str, Any]:
    return {
        "uuid": uuid,
        "event": event,
        "distinct_id": distinct_id,
        "timestamp": from_micros(timestamp),
        "properties": properties,
    }
