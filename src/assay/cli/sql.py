"""`assay sql`."""

from typing import Annotated, Any

from cyclopts import Parameter

from assay.cli.client import DEFAULT, Client
from assay.cli.files import text_or_file
from assay.cli.options import with_fields
from assay.cli.output import Column, grid, say, table, warn
from assay.spreadsheet import csv_text


def sql(
    query: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    value: list[str] | None = None,
    csv: bool = False,
    client: Client = DEFAULT,
) -> None:
    """Run HogQL. Without a query, list the tables and their columns.

    Parameters
    ----------
    query
        One SELECT, a .sql file, or - for standard input.
    value
        NAME=VALUE, for the placeholder {NAME}. Can be repeated.
    csv
        Print CSV.
    """
    if query is None:
        columns: dict[str, Column] = {
            "Table": "name",
            "Columns": lambda row: ", ".join(each["name"] for each in row["columns"]),
        }
        client.show(client.get("query/schema/"), lambda schema: table(schema["tables"], columns))
        return
    reply = client.post(
        "query/", query={"query": text_or_file(query, ".sql"), "values": with_fields({}, value)}
    )
    client.show(reply, lambda _: (_print_csv if csv else grid)(reply["columns"], reply["results"]))
    if reply["hasMore"]:
        warn(f"There are more rows than these {len(reply['results']):,}. Add a LIMIT to get more.")


def _print_csv(columns: list[str], rows: list[list[Any]]) -> None:
    say(csv_text([columns, *rows]).removesuffix("\r\n"))
