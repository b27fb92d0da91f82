"""The commands of `assay evaluations` that score something now."""

from typing import Any

from assay.cli import CHECK_FAILED
from assay.cli.client import DEFAULT, Client
from assay.cli.files import File, read_objects, text_or_file
from assay.cli.options import (
    Evaluation,
    Fields,
    Hog,
    JudgeModel,
    Prompt,
    Since,
    Until,
    Where,
    conditions,
    evaluator_fields,
    period,
    with_fields,
)
from assay.cli.output import Column, clipped, facts, say, table, verdict, warn
from assay.errors import InvalidInput
from assay.evaluations.kinds import TargetKind


def run(evaluation: Evaluation, generation: str, /, *, client: Client = DEFAULT) -> int:
    """Score one generation now and store the result. Exits with 1 if it fails or is skipped.

    Parameters
    ----------
    generation
        The generation's uuid.
    """
    reply = client.post(
        "evaluation_runs/", evaluation_id=client.evaluation(evaluation)["id"], target_event_id=generation
    )
    result = reply["result"]
    client.show(
        reply,
        lambda _: facts({"Outcome": verdict(result), "Reasoning": result["reasoning"], "Link": reply["url"]}),
    )
    return CHECK_FAILED if result["outcome"] in ("fail", "skipped") else 0


def test(
    hog: Hog | None = None,
    /,
    *,
    prompt: Prompt = None,
    model: JudgeModel = None,
    limit: int = 5,
    where: Where = None,
    id: list[str] | None = None,
    events: File | None = None,
    target: TargetKind | None = None,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> int:
    """Try Hog code or a judge's prompt on recent traffic. Nothing is saved. Exits with 1 if a sample errs.

    Parameters
    ----------
    limit
        How many of the newest targets to take.
    id
        Take exactly this target. Can be repeated.
    events
        Take the events of this JSON file.
    """
    if (hog is None) == (prompt is None):
        raise InvalidInput("Give either Hog code or --prompt.")
    body = evaluator_fields(hog, prompt, model)
    del body["evaluation_type"]
    body |= body.pop("evaluation_config") if hog is not None else {}
    body |= {"sample_count": limit, "conditions": conditions(where), "sample_ids": id, "target": target}
    body["events"] = events and read_objects(events)
    path = "evaluations/test_hog/" if hog is not None else "evaluations/test_on_sample/"
    reply = client.request("POST", path, json=with_fields(body, fields))
    columns: dict[str, Column] = {
        "Target": "sample_id",
        "Outcome": verdict,
        "Reasoning": lambda row: clipped(row["reasoning"]),
        "Output": "output_preview",
    }
    client.show_page(reply, columns, "Nothing was tried.")
    if reply["message"]:
        warn(reply["message"])
    return CHECK_FAILED if any(row["error"] for row in reply["results"]) else 0


def compare(
    evaluation: Evaluation,
    hog: Hog,
    /,
    *,
    since: Since = "7d",
    until: Until = None,
    limit: int = 25,
    client: Client = DEFAULT,
) -> None:
    """List the verdicts that edited Hog code would flip. Nothing is saved."""

    def for_people(reply: dict[str, Any]) -> None:
        part = "" if reply["complete"] else " Time ran out, so only the newest were compared."
        say(f"{reply['flipped']:,} of {reply['compared']:,} verdicts would flip.{part}\n")
        columns: dict[str, Column] = {
            "Target": "sample_id",
            "Saved": lambda row: verdict(row["saved"]),
            "Edited": lambda row: verdict(row["edited"]),
        }
        table(reply["flips"], columns | {"Output": "output_preview"}, "")

    path = client.evaluation_path(evaluation, "compare/")
    source = text_or_file(hog, ".hog")
    client.show(client.post(path, source=source, limit=limit, **period(since, until)), for_people)
