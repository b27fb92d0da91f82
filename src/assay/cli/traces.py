"""`assay trace`."""

from textwrap import indent
from typing import Any

from assay.cli.client import DEFAULT, Client, segment
from assay.cli.options import Since, Until, Where, filters, period
from assay.cli.output import Column, cell, clipped, facts, say, table, time_column, verdict
from assay.wording import dollars

_LONGEST_MESSAGE = 2000


def trace(
    id: str | None = None,
    /,
    *,
    full: bool = False,
    since: Since = "7d",
    until: Until = None,
    where: Where = None,
    limit: int = 25,
    client: Client = DEFAULT,
) -> None:
    """Show a trace with its messages and results. Without an id, list the newest traces.

    Parameters
    ----------
    id
        A trace's id, or the uuid of one of its generations.
    full
        Do not shorten long messages.
    """
    if id is not None:
        client.show(client.get(f"traces/{segment(id)}/"), lambda found: _show(found, full))
        return
    query = {
        "kind": "TracesQuery",
        "dateRange": period(since, until),
        "properties": filters(where),
        "limit": limit,
    }
    columns: dict[str, Column] = {
        "Time": time_column("createdAt"),
        "Trace": "id",
        "User": "distinctId",
        "Errors": "errorCount",
        "Failed": lambda row: sum(result["outcome"] == "fail" for result in row["evaluations"]),
    }
    client.show_page(client.post("query/", query=query), columns, "None in this period.")


def _show(trace: dict[str, Any], full: bool) -> None:
    say(trace["traceName"] or f"Trace {trace['id']}", "bold")
    facts(
        {"Time": trace["createdAt"], "User": trace["distinctId"], "Models": ", ".join(trace["models"])}
        | {"Took": _time_and_cost(trace["totalLatency"], trace["totalCost"]), "Link": trace["url"]}
    )
    events = {event["id"]: event for event in trace["events"]}
    for node in trace["tree"]:
        _show_step(node, events, "", full)
    if trace["_truncated"]:
        say("\nThe trace is too long to show whole.")
    if trace["evaluations"]:
        say()
        columns: dict[str, Column] = {
            "Evaluation": "evaluation_name",
            "Target": "target_id",
            "Outcome": verdict,
        }
        table(trace["evaluations"], columns | {"Reasoning": lambda row: clipped(row["reasoning"])})


def _show_step(node: dict[str, Any], events: dict[str, Any], margin: str, full: bool) -> None:
    parts = [
        node["name"] or node["event"],
        node["id"],
        _time_and_cost(node["latency"], node["cost"]),
        "error" if node["isError"] else "",
    ]
    say(f"\n{margin}{'  '.join(filter(None, parts))}", "bold")
    event = events.get(node["id"], {})
    for message in event.get("inputMessages", []) + event.get("outputMessages", []):
        text = "\n".join(part.get("text") or cell(part) for part in message["parts"])
        # The bar keeps a message from passing for another speaker's.
        say(f"{margin}  {message['role']}")
        say(indent(text if full else clipped(text, _LONGEST_MESSAGE), f"{margin}  │ ", lambda _: True))
    for child in node["children"]:
        _show_step(child, events, margin + "  ", full)


def _time_and_cost(seconds: float | None, cost: float | None) -> str:
    parts = []
    if seconds is not None:
        parts.append(f"{seconds:.2f} s")
    if cost is not None:
        parts.append(dollars(cost))
    return ", ".join(parts)
