"""Evaluations as SQL tables. Their rows are few, so they travel to ClickHouse inside the query."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from assay.evaluations.directories import Directories
from assay.evaluations.evaluator_types import EVALUATOR_TYPES
from assay.evaluations.kinds import KINDS
from assay.evaluations.repository import Evaluations
from assay.hogql.sources import Source
from assay.hogql.tables import QueryTable, TableColumn
from assay.hogql.values import ValueKind
from assay.store.clickhouse.driver import literal
from assay.times import to_micros

Record = dict[str, Any]

_CLICKHOUSE_TYPES = {ValueKind.NUMBER: "Int64", ValueKind.TIME: "Int64", ValueKind.BOOL: "Bool"}

_EVALUATOR = (
    TableColumn("evaluation_type", ValueKind.TEXT, f"One of {', '.join(EVALUATOR_TYPES)}."),
    TableColumn("evaluation_config", ValueKind.JSON, "The Hog source or the judge's prompt, as JSON."),
    TableColumn("output_type", ValueKind.TEXT, "boolean, numeric, categorical or sentiment."),
    TableColumn("output_config", ValueKind.JSON, "The output's settings and passing rule, as JSON."),
    TableColumn(
        "model_configuration", ValueKind.JSON, "The judge's provider, model and key, as JSON.", nullable=True
    ),
    TableColumn("provider", ValueKind.TEXT, "The judge's provider.", nullable=True),
    TableColumn("model", ValueKind.TEXT, "The judge's model.", nullable=True),
    TableColumn("target", ValueKind.TEXT, f"One of {', '.join(KINDS)}."),
    TableColumn(
        "target_config", ValueKind.JSON, "When a trace or session counts as complete, as JSON.", nullable=True
    ),
)
_AUTHORSHIP = (
    TableColumn("created_by", ValueKind.TEXT, "The author: the name of an API key."),
    TableColumn("created_at", ValueKind.TIME, "When it was created."),
)
_EVALUATIONS = (
    TableColumn("id", ValueKind.TEXT, "What results give as $ai_evaluation_id."),
    TableColumn("team_id", ValueKind.NUMBER, "The project's id."),
    TableColumn("directory_id", ValueKind.TEXT, "The directory that holds it.", nullable=True),
    TableColumn("name", ValueKind.TEXT, "Its name today."),
    TableColumn("description", ValueKind.TEXT, "What it checks."),
    TableColumn("enabled", ValueKind.BOOL, "Whether it is switched on."),
    TableColumn("status", ValueKind.TEXT, "active, paused (by a user) or error (paused by itself)."),
    TableColumn("status_reason", ValueKind.TEXT, "Why it paused itself.", nullable=True),
    TableColumn("version", ValueKind.NUMBER, "The current version of its evaluator."),
    *_EVALUATOR,
    TableColumn("conditions", ValueKind.JSON, "Which generations it takes, as JSON."),
    TableColumn("fail_predicate", ValueKind.TEXT, "SQL that is true for its failing results.", nullable=True),
    *_AUTHORSHIP,
    TableColumn("updated_at", ValueKind.TIME, "When it was last edited."),
    TableColumn("deleted", ValueKind.BOOL, "Whether it is deleted."),
)
_DIRECTORIES = (
    TableColumn("id", ValueKind.TEXT, "What evaluations give as directory_id."),
    TableColumn("team_id", ValueKind.NUMBER, "The project's id."),
    TableColumn("name", ValueKind.TEXT, "Its name today."),
    *_AUTHORSHIP,
    TableColumn("updated_at", ValueKind.TIME, "When it was last renamed."),
)
_VERSIONS = (
    TableColumn("evaluation_id", ValueKind.TEXT, "The evaluation."),
    TableColumn("version", ValueKind.NUMBER, "What results give as $ai_evaluation_version."),
    *_EVALUATOR,
    *_AUTHORSHIP,
)


def configuration_tables(
    evaluations: Evaluations, directories: Directories, project_id: int
) -> list[QueryTable]:
    def current() -> Iterable[Record]:
        for evaluation in evaluations.all(project_id, deleted=True):
            yield _with_model(evaluation.model_dump()) | {"team_id": project_id}

    def versions() -> Iterable[Record]:
        for version in evaluations.versions(project_id):
            yield _with_model(version.evaluator.model_dump()) | version.model_dump()

    def groups() -> Iterable[Record]:
        return (directory.model_dump() | {"team_id": project_id} for directory in directories.all())

    return [
        _table("evaluations", "The project's evaluations, deleted ones too.", _EVALUATIONS, current),
        _table("evaluation_versions", "Every version of every evaluator.", _VERSIONS, versions),
        _table("evaluation_directories", "The directories that group evaluations.", _DIRECTORIES, groups),
    ]


def _with_model(record: Record) -> Record:
    judge = record["model_configuration"] or {}
    return record | {"provider": judge.get("provider"), "model": judge.get("model")}


def _table(
    name: str, description: str, columns: Sequence[TableColumn], load: Callable[[], Iterable[Record]]
) -> QueryTable:
    def rows() -> str:
        cells = [[_cell(record[column.name], column) for column in columns] for record in load()]
        document = literal(msgspec.json.encode(cells).decode())
        row_type = ", ".join(map(_clickhouse_type, columns))
        return f"(SELECT arrayJoin(JSONExtract({document}, 'Array(Tuple({row_type}))')) AS record)"

    values = {column.name: _read(column, position) for position, column in enumerate(columns, start=1)}
    return QueryTable(name, description, columns, [Source(rows, values)], other_names=[f"system.{name}"])


def _cell(value: object, column: TableColumn) -> object:
    if isinstance(value, datetime):
        return to_micros(value)
    return (
        msgspec.json.encode(value).decode() if column.kind is ValueKind.JSON and value is not None else value
    )


def _clickhouse_type(column: TableColumn) -> str:
    type = _CLICKHOUSE_TYPES.get(column.kind, "String")
    return f"Nullable({type})" if column.nullable else type


def _read(column: TableColumn, position: int) -> str:
    cell = f"tupleElement(record, {position})"
    return f"fromUnixTimestamp64Micro({cell}, 'UTC')" if column.kind is ValueKind.TIME else cell
