"""Reading how an evaluation is doing: its summary, its results, and what changed."""

from typing import Any, Literal

from assay.cli.client import DEFAULT, Client, segment
from assay.cli.options import Evaluation, Since, Until, period
from assay.cli.output import (
    STATUS_WORDS,
    Column,
    cell,
    clipped,
    counted,
    facts,
    say,
    table,
    time_column,
    verdict,
    with_interval,
)
from assay.cli.problems import show_problems
from assay.errors import InvalidInput
from assay.percent import percent
from assay.wording import dollars


def summary(
    evaluation: Evaluation, /, *, since: Since = "7d", until: Until = None, client: Client = DEFAULT
) -> None:
    """Show the pass rate, and account for every target."""
    reply = client.get(client.evaluation_path(evaluation, "summary/"), **period(since, until))
    client.show(reply, _show_summary)


def _show_summary(reply: dict[str, Any]) -> None:
    say(reply["name"], "bold")
    facts(
        {
            "Status": ". ".join(filter(None, [STATUS_WORDS[reply["status"]], reply["status_reason_detail"]])),
            "Pass rate": with_interval(reply["pass_rate"], reply["interval"]),
            "Change": reply["change"] and f"{reply['change']:+g} points since the period before",
            "Results": counted(reply["counts"]),
            "Scores": reply["scores"]
            and ", ".join(
                f"{name} {reply['scores'][name]:g}" for name in ("mean", "min", "median", "p95", "max")
            ),
            "Categories": counted(reply["categories"] or reply["sentiment"] or {}),
            "Coverage": counted(reply["coverage"]) or "no traffic in this period",
            "Skipped for": counted(reply["skip_reasons"]),
            "Manual runs": f"{reply['manual_runs']:,}, in no rate" if reply["manual_runs"] else None,
            "Cost": dollars(reply["cost_usd"]) if reply["cost_usd"] else None,
            "Link": reply["url"],
        }
    )
    if reply["gate_warning"]:
        say(f"\n{reply['gate_warning']}")
    if offer := reply["backfill_offer"]:
        start = offer["window_start"][:10]
        say(f"\nTo score the rest: assay backfills start {reply['evaluation_id']} --since {start}")


def results(
    evaluation: Evaluation,
    /,
    *,
    outcome: Literal["pass", "fail", "na", "skipped"] | None = None,
    search: str | None = None,
    since: Since = "7d",
    until: Until = None,
    limit: int = 25,
    client: Client = DEFAULT,
) -> None:
    """List results, newest first.

    Parameters
    ----------
    search
        Part of the reasoning.
    """
    columns: dict[str, Column] = {
        "Time": time_column("timestamp"),
        "Target": "target_id",
        "Outcome": verdict,
        "Reasoning": lambda row: clipped(row["reasoning"]),
    }

    def for_people(page: dict[str, Any]) -> None:
        table(page["results"], columns, "None in this period.")
        if page["results"]:
            say(f"\n{len(page['results'])} of {page['count']:,}. `assay trace TARGET` shows what was said.")

    saved = client.evaluation(evaluation)
    if outcome in ("pass", "fail") and not saved["fail_predicate"]:
        raise InvalidInput(
            f"{saved['name']!r} has no passing rule, so nothing passes or fails. `assay evaluations results`"
            " lists all its results."
        )
    path = f"evaluations/{saved['id']}/results/"
    reply = client.get(path, outcome=outcome, search=search, limit=limit, **period(since, until))
    client.show(reply, for_people)


def failures(
    evaluation: Evaluation,
    /,
    *,
    search: str | None = None,
    since: Since = "7d",
    until: Until = None,
    limit: int = 25,
    client: Client = DEFAULT,
) -> None:
    """List the failures with their reasoning, newest first."""
    results(evaluation, outcome="fail", search=search, since=since, until=until, limit=limit, client=client)


def diagnose(
    evaluation: Evaluation, /, *, since: Since = "7d", until: Until = None, client: Client = DEFAULT
) -> None:
    """Say whether the pass rate changed, when, and why. Include some time before the change."""
    reply = client.get(client.evaluation_path(evaluation, "diagnosis/"), **period(since, until))
    client.show(reply, _show_diagnosis)


def _show_diagnosis(reply: dict[str, Any]) -> None:
    say(reply["headline"], "bold")
    if reply["segments"]:
        say()
        columns: dict[str, Column] = {
            "Segment": lambda row: ", ".join(
                f"{key} = {cell(value)}" for key, value in row["filters"].items()
            ),
            "Its change": _movement,
            "Results": "after_count",
            "Other traffic": lambda row: _movement(row["rest"]),
        }
        table(reply["segments"], columns)
    if reply["failure_groups"]:
        say()
        columns = {
            "Failures": "count",
            "Trend": "trend",
            "Reasoning": lambda row: clipped(row["pattern"]),
            "Example": lambda row: next((each["target_id"] for each in row["examples"]), None),
        }
        table(reply["failure_groups"], columns)


def _movement(row: dict[str, Any]) -> str:
    """Of a rate in per cent, or of a mean score."""
    ends = (row[end] and float(f"{row[end]:.4g}") for end in ("before", "after"))
    return " to ".join(map(cell, ends))


def explain(generation: str, /, *, client: Client = DEFAULT) -> None:
    """Say what happened to one generation under each evaluation.

    Parameters
    ----------
    generation
        The generation's uuid.
    """
    columns: dict[str, Column] = {
        "Evaluation": "name",
        "Outcome": lambda row: verdict(row["result"]) if row["result"] else row["status"].replace("_", " "),
        "Why": lambda row: clipped(row["result"]["reasoning"]) if row["result"] else row["explanation"],
    }
    reply = client.get(f"generations/{segment(generation)}/evaluations/")
    client.show(reply, lambda _: table(reply["evaluations"], columns, "This project has no evaluations."))


def status(*, since: Since = "7d", client: Client = DEFAULT) -> None:
    """Show every evaluation's pass rate, and whether events wait or were refused."""
    problems = client.get("problems/")["results"]
    if problems and not client.json:  # at once, since what follows may fail for the same cause
        show_problems(problems)
        say()
    reply = client.get("evaluations/overview/", **period(since, None))
    saved = {each["id"]: each for each in client.all("evaluations/")}
    reply["results"] = [
        {"name": evaluation["name"], "status": evaluation["status"]} | trend
        for trend in reply["results"]
        if (evaluation := saved.get(trend["evaluation_id"]))
    ]
    reply |= {"capture": client.get("capture_status/"), "problems": problems}
    client.show({"server": client.address} | reply, _show_status)


def _show_status(reply: dict[str, Any]) -> None:
    capture = reply["capture"]
    facts(
        {"Server": reply["server"], "Generations": reply["generations"], "Waiting": capture["waiting_events"]}
    )
    say()
    columns: dict[str, Column] = {
        "Evaluation": "name",
        "Status": lambda row: STATUS_WORDS[row["status"]],
        "Results": "total",
        "Pass rate": lambda row: percent(row["pass_rate"]),
        "Change": "change",
    }
    table(reply["results"], columns, "No evaluations yet. `assay templates list` has some to start from.")
    if capture["refusals"]:
        say("\nRefused at capture", "bold")
        table(capture["refusals"], {name.capitalize(): name for name in capture["refusals"][0]})
