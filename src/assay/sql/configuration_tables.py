"""Evaluations as SQL tables. Their rows are few, so they travel to ClickHouse inside the query."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from assay.evaluations.directories import Directories
from assay.evaluations.repository import Evaluations
from assay.hogql.tables import Column, Source, Table
from assay.hogql.values import Kind
from assay.store.clickhouse.driver import literal
from assay.times import to_micros

Record = dict[str, Any]

_CLICKHOUSE_TYPES = {Kind.NUMBER: "Int64", Kind.TIME: "Int64", Kind.BOOL: "Bool"}

_EVALUATOR = (
    Column("evaluation_type", Kind.TEXT, "hog, llm_judge or sentiment."),
    Column("evaluation_config", Kind.JSON, "The Hog source or the judge's prompt, as JSON."),
    Column("output_type", Kind.TEXT, "boolean, numeric, categorical or sentiment."),
    Column("output_config", Kind.JSON, "The output's settings and passing rule, as JSON."),
    Column("model_configuration", Kind.JSON, "The judge's provider, model and key, as JSON.", nullable=True),
    Column("provider", Kind.TEXT, "The judge's provider.", nullable=True),
    Column("model", Kind.TEXT, "The judge's model.", nullable=True),
    Column("target", Kind.TEXT, "generation, trace or session."),
    Column("target_config", Kind.JSON, "When a trace or session counts as complete, as JSON.", nullable=True),
)
_AUTHORSHIP = (
    Column("created_by", Kind.TEXT, "The author: the name of an API key."),
    Column("created_at", Kind.TIME, "When it was created."),
)
_EVALUATIONS = (
    Column("id", Kind.TEXT, "What results give as $ai_evaluation_id."),
    Column("team_id", Kind.NUMBER, "The project's id."),
    Column("directory_id", Kind.TEXT, "The directory that holds it.", nullable=True),
    Column("name", Kind.TEXT, "Its name today."),
    Column("description", Kind.TEXT, "What it checks."),
    Column("enabled", Kind.BOOL, "Whether it is switched on."),
    Column("status", Kind.TEXT, "active, paused (by a user) or error (paused by itself)."),
    Column("status_reason", Kind.TEXT, "Why it paused itself.", nullable=True),
    Column("version", Kind.NUMBER, "The current version of its evaluator."),
    *_EVALUATOR,
    Column("conditions", Kind.JSON, "Which generations it takes, as JSON."),
    Column("fail_predicate", Kind.TEXT, "SQL that is true for its failing results.", nullable=True),
    *_AUTHORSHIP,
    Column("updated_at", Kind.TIME, "When it was last edited."),
    Column("deleted", Kind.BOOL, "Whether it is deleted."),
)
_DIRECTORIES = (
    Column("id", Kind.TEXT, "What evaluations give as directory_id."),
    Column("team_id", Kind.NUMBER, "The project's id."),
    Column("name", Kind.TEXT, "Its name today."),
    *_AUTHORSHIP,
    Column("updated_at", Kind.TIME, "When it was last renamed."),
)
_VERSIONS = (
    Column("evaluation_id", Kind.TEXT, "The evaluation."),
    Column("version", Kind.NUMBER, "What results give as $ai_evaluation_version."),
    *_EVALUATOR,
    *_AUTHORSHIP,
)


def configuration_tables(evaluations: Evaluations, directories: Directories, project_id: int) -> list[Table]:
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
    name: str, description: str, columns: Sequence[Column], load: Callable[[], Iterable[Record]]
) -> Table:
    def rows() -> str:
        cells = [[_cell(record[column.name], column) for column in columns] for record in load()]
        document = literal(msgspec.json.encode(cells).decode())
        row_type = ", ".join(map(_clickhouse_type, columns))
        return f"(SELECT arrayJoin(JSONExtract({document}, 'Array(Tuple({row_type}))')) AS record)"

    values = {column.name: _read(column, position) for position, column in enumerate(columns, start=1)}
    return Table(name, description, columns, [Source(rows, values)], other_names=[f"system.{name}"])


def _cell(value: object, column: Column) -> object:
    if isinstance(value, datetime):
        return to_micros(value)
    return msgspec.json.encode(value).decode() if column.kind is Kind.JSON and value is not None else value


def _clickhouse_type(column: Column) -> str:
    type = _CLICKHOUSE_TYPES.get(column.kind, "String")
    return f"Nullable({type})" if column.nullable else type


def _read(column: Column, position: int) -> str:
    cell = f"tupleElement(record, {position})"
    return f"fromUnixTimestamp64Micro({cell}, 'UTC')" if column.kind is Kind.TIME else cell
