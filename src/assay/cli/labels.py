"""`assay labels`: people's verdicts, and how well an evaluator agrees with them."""

import csv
import io
from pathlib import Path
from typing import Any, Literal

from cyclopts import App

from assay.cli import CHECK_FAILED
from assay.cli.client import DEFAULT, Client
from assay.cli.files import File, objects_in, read_text
from assay.cli.options import Evaluation, Hog, JudgeModel, Prompt, Since, Until, evaluator_fields, period
from assay.cli.output import Column, cell, clipped, facts, say, table, warn, with_interval
from assay.percent import percent
from assay.wording import dollars

app = App(name="labels")


@app.command
def queue(
    evaluation: Evaluation, /, *, since: Since = "7d", limit: int = 10, client: Client = DEFAULT
) -> None:
    """Draw targets at random to label, without the evaluator's verdict. Only these correct the pass rate."""

    def for_people(reply: dict[str, Any]) -> None:
        for item in reply["results"]:
            facts({"Target": item["target_id"], "Input": item["input"], "Output": item["output"]})
            say()
        say(f"{reply['labelled']:,} labelled so far. Label one with `assay labels set`.")

    reply = client.post(
        client.evaluation_path(evaluation, "label_queue/"), limit=limit, **period(since, None)
    )
    client.show(reply, for_people)


@app.command(name="set")
def set_(
    evaluation: Evaluation,
    target: str,
    label: Literal["pass", "fail", "unsure"],
    /,
    *,
    note: str = "",
    reviewed: bool = False,
    client: Client = DEFAULT,
) -> None:
    """Say what one target's outcome should be.

    Parameters
    ----------
    reviewed
        You have seen the evaluator's verdict, so the corrected pass rate keeps your earlier label.
    """
    labels = [{"target_id": target, "label": label, "note": note}]
    reply = client.post(client.evaluation_path(evaluation, "labels/"), labels=labels, reviewed=reviewed)
    client.show(reply, lambda _: say("Saved."))


@app.command(name="import")
def import_(
    evaluation: Evaluation, file: File, /, *, random_sample: bool = False, client: Client = DEFAULT
) -> int:
    """Import labels. Exits with 1 if some targets are not found; the others are saved.

    Parameters
    ----------
    file
        CSV, TSV or JSON Lines, with `target_id`, `label` and, if wanted, `note`.
    random_sample
        The targets were picked at random from the evaluation's traffic.
    """
    path = client.evaluation_path(evaluation, "import_labels/")
    reply = client.post(path, csv=_as_sheet(file), random_sample=random_sample)
    client.show(reply, lambda _: say(f"Saved: {reply['saved']:,}."))
    if missing := reply["not_found"]:
        warn(f"Not found in this project: {len(missing):,}, such as {', '.join(missing[:5])}")
    return CHECK_FAILED if missing else 0


def _as_sheet(file: Path) -> str:
    """JSON goes as a sheet too, so that both take the same column names and spellings of a label."""
    text = read_text(file)
    if not text.lstrip().startswith(("{", "[")):
        return text
    rows = objects_in(text, file)
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items() if value is not None} for row in rows)
    return sheet.getvalue()


@app.command(name="list")
def list_(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """List an evaluation's labels, newest first."""
    columns = {
        "Target": "target_id",
        "Label": "label",
        "Random": "is_random",
        "By": "created_by",
        "Note": "note",
    }
    client.show_list(client.all(client.evaluation_path(evaluation, "labels/")), columns)


@app.command
def delete(evaluation: Evaluation, target: str, /, *, client: Client = DEFAULT) -> None:
    """Delete one target's label."""
    client.delete(client.evaluation_path(evaluation, "labels/"), target_id=target)
    client.show_done("Deleted.")


@app.command
def disagreements(evaluation: Evaluation, /, *, limit: int = 25, client: Client = DEFAULT) -> None:
    """List the targets whose result contradicts their label."""
    columns: dict[str, Column] = {
        "Target": "target_id",
        "Label": "label",
        "Outcome": "outcome",
        "Reasoning": lambda row: clipped(row["reasoning"]),
    }
    page = client.get(client.evaluation_path(evaluation, "disagreements/"), limit=limit)
    client.show_page(page, columns)


@app.command
def calibration(
    evaluation: Evaluation, /, *, since: Since = "7d", until: Until = None, client: Client = DEFAULT
) -> None:
    """Show each version's agreement with the labels, and the pass rate that people would give."""
    columns: dict[str, Column] = {
        "Version": "version",
        "Labels": "labelled",
        "Agreement": lambda row: _share(row["accuracy"]),
        "Kappa": "kappa",
        "Pass rate": lambda row: percent(row["pass_rate"]),
        "Corrected": lambda row: _share(row["corrected"]),
    }

    def for_people(reply: dict[str, Any]) -> None:
        say(f"{reply['headline']}\n", "bold")
        table(reply["versions"], columns, "")

    reply = client.get(client.evaluation_path(evaluation, "calibration/"), **period(since, until))
    client.show(reply, for_people)


@app.command
def test(
    evaluation: Evaluation,
    /,
    *,
    hog: Hog | None = None,
    prompt: Prompt = None,
    model: JudgeModel = None,
    limit: int = 100,
    client: Client = DEFAULT,
) -> None:
    """Try an edited source or prompt on the labelled targets, saving nothing. A judge's calls cost money."""

    def for_people(reply: dict[str, Any]) -> None:
        agreement = {
            f"{name.capitalize()} agrees": _share(reply[name]["accuracy"]) for name in ("saved", "edited")
        }
        facts(
            agreement
            | {"Fixed": reply["fixed"], "Broken": reply["broken"], "Cost": dollars(reply["cost_usd"])}
        )
        say()
        columns: dict[str, Column] = {"Target": "sample_id", "Label": "expected", "Edited": "outcome"}
        table(reply["results"], columns | {"Reasoning": lambda row: clipped(row["reasoning"])}, "")

    edits = evaluator_fields(hog, prompt, model) | {"evaluation_type": None}
    reply = client.post(client.evaluation_path(evaluation, "test_on_labels/"), limit=limit, **edits)
    client.show(reply, for_people)


def _share(share: dict[str, Any] | None) -> str:
    return with_interval(share["rate"], share["interval"]) if share else cell(None)
