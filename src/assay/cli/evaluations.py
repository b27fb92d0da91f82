"""`assay evaluations`: setting them up and trying them."""

from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from assay.cli import CHECK_FAILED, results
from assay.cli.client import DEFAULT, Client
from assay.cli.files import File, read_objects, text_or_file
from assay.cli.options import Evaluation, Fields, Hog, Since, Until, Where, conditions, period, with_fields
from assay.cli.output import Column, clipped, facts, moment, record, say, table, verdict, warn
from assay.errors import InvalidInput

app = App(name="evaluations", help="List, create, edit and try evaluations, and read their results.")
for _command in (results.summary, results.failures, results.results):
    app.command(_command)

Prompt = Annotated[
    str | None, Parameter(help="A judge's rubric, a .txt or .md file, or - for standard input.")
]
JudgeModel = Annotated[str | None, Parameter(help="The judge's model, as PROVIDER/MODEL.")]
Sample = Annotated[float | None, Parameter(help="The per cent of matching generations to score.")]


@app.command(name="list")
def list_(search: str | None = None, /, *, deleted: bool = False, client: Client = DEFAULT) -> None:
    """List evaluations.

    Parameters
    ----------
    search
        Part of the name or description.
    deleted
        List the deleted ones.
    """
    columns = {
        "Name": "name",
        "Type": "evaluation_type",
        "Output": "output_type",
        "Status": "status",
        "Id": "id",
    }
    found = client.all("evaluations/", search=search, deleted=deleted)
    client.show(found, lambda rows: table(rows, columns, "None. `assay evaluations create` adds one."))


@app.command
def show(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Show an evaluation with its source or prompt."""
    client.show(client.evaluation(evaluation), describe)


@app.command
def create(
    name: str,
    /,
    *,
    hog: Hog | None = None,
    prompt: Prompt = None,
    model: JudgeModel = None,
    sentiment: bool = False,
    where: Where = None,
    sample: Sample = None,
    enabled: bool = False,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Create an evaluation: Hog code, a judge or sentiment.

    Parameters
    ----------
    sentiment
        Classify the sentiment of users' messages.
    enabled
        Score live traffic from now on.
    """
    if [hog is not None, prompt is not None, sentiment].count(True) != 1:
        raise InvalidInput(
            "Give one of --hog, --prompt and --sentiment, or start from `assay templates list`."
        )
    body: dict[str, Any] = {
        "name": name,
        "evaluation_type": "sentiment",
        "enabled": enabled,
        "conditions": conditions(where, sample),
    }
    body = with_fields(body | evaluator_fields(hog, prompt, model), fields)
    client.show(client.request("POST", "evaluations/", json=body), report)


@app.command
def update(
    evaluation: Evaluation,
    /,
    *,
    name: str | None = None,
    hog: Hog | None = None,
    prompt: Prompt = None,
    model: JudgeModel = None,
    where: Where = None,
    sample: Sample = None,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Change an evaluation. --where replaces its conditions, and --sample alone keeps their filters."""
    saved = client.evaluation(evaluation)
    body = {"name": name, "conditions": _edited_conditions(saved["conditions"], where, sample)}
    if not (changes := with_fields(body | evaluator_fields(hog, prompt, model), fields)):
        raise InvalidInput("Nothing to change. `assay evaluations update --help` lists the options.")
    if isinstance(edits := changes.get("model_configuration"), dict) and saved["model_configuration"]:
        changes["model_configuration"] = _edited_model(saved["model_configuration"], edits)
    _edit(client, saved, changes)


def _edited_conditions(
    saved: list[dict[str, Any]], where: list[str] | None, sample: float | None
) -> list[dict[str, Any]] | None:
    if saved and where and sample is None:
        # A new filter must not turn a sampled judge loose on all traffic.
        return conditions(where, min(condition["rollout_percentage"] for condition in saved))
    if saved and not where and sample is not None:
        return [condition | {"rollout_percentage": sample} for condition in saved]
    return conditions(where, sample)


def _edited_model(saved: dict[str, Any], edits: dict[str, Any]) -> dict[str, Any]:
    """The API replaces the whole object. A pinned key stays as long as its provider does."""
    is_same_provider = edits.get("provider", saved["provider"]) == saved["provider"]
    return saved | ({} if is_same_provider else {"provider_key_id": None}) | edits


@app.command
def enable(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Score live traffic from now on."""
    _edit(client, client.evaluation(evaluation), {"enabled": True})


@app.command
def disable(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Stop scoring."""
    _edit(client, client.evaluation(evaluation), {"enabled": False})


@app.command
def delete(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Switch an evaluation off and hide it. Its results stay, and `restore` brings it back."""
    _edit(client, client.evaluation(evaluation), {"deleted": True})


@app.command
def restore(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Bring back a deleted evaluation."""
    _edit(client, client.evaluation(evaluation, deleted=True), {"deleted": False})


@app.command
def history(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Show who changed what, and when."""
    columns: dict[str, Column] = {
        "When": moment("created_at"),
        "What": "activity",
        "Who": "actor",
        "Version": "version",
    }
    columns["Fields"] = lambda row: ", ".join(change["field"] for change in row["changes"])
    client.show(client.all(client.under(evaluation, "activity/")), lambda rows: table(rows, columns))


@app.command
def roll_back(evaluation: Evaluation, version: int, /, *, client: Client = DEFAULT) -> None:
    """Bring back an earlier version's evaluator, as a new version."""
    client.show(client.post(client.under(evaluation, "roll_back/"), version=version), report)


@app.command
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


@app.command
def test(
    hog: Hog | None = None,
    /,
    *,
    prompt: Prompt = None,
    model: JudgeModel = None,
    count: int = 5,
    where: Where = None,
    id: list[str] | None = None,
    events: File | None = None,
    target: Literal["generation", "trace", "session"] | None = None,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> int:
    """Try Hog code or a judge's prompt on recent traffic. Nothing is saved. Exits with 1 if a sample errs.

    Parameters
    ----------
    count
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
    body |= {"sample_count": count, "conditions": conditions(where), "sample_ids": id, "target": target}
    body["events"] = events and read_objects(events)
    path = "evaluations/test_hog/" if hog is not None else "evaluations/test_on_sample/"
    reply = client.request("POST", path, json=with_fields(body, fields))
    columns: dict[str, Column] = {
        "Target": "sample_id",
        "Outcome": verdict,
        "Reasoning": lambda row: clipped(row["reasoning"]),
        "Output": "output_preview",
    }
    client.show(reply, lambda _: table(reply["results"], columns, "Nothing was tried."))
    if reply["message"]:
        warn(reply["message"])
    return CHECK_FAILED if any(row["error"] for row in reply["results"]) else 0


@app.command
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

    path, source = client.under(evaluation, "compare/"), text_or_file(hog, ".hog")
    client.show(client.post(path, source=source, limit=limit, **period(since, until)), for_people)


def evaluator_fields(hog: str | None, prompt: str | None, model: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if hog is not None:
        fields |= {"evaluation_type": "hog", "evaluation_config": {"source": text_or_file(hog, ".hog")}}
    if prompt is not None:
        fields |= {
            "evaluation_type": "llm_judge",
            "evaluation_config": {"prompt": text_or_file(prompt, ".txt", ".md")},
        }
    if model is not None:
        provider, slash, name = model.partition("/")
        if not slash:
            raise InvalidInput("Write --model as PROVIDER/MODEL. `assay providers models` lists them.")
        fields["model_configuration"] = {"provider": provider, "model": name}
    return fields


def _edit(client: Client, saved: dict[str, Any], changes: dict[str, Any]) -> None:
    client.show(client.request("PATCH", f"evaluations/{saved['id']}/", json=changes), report)


def report(saved: dict[str, Any]) -> None:
    state = "deleted" if saved["deleted"] else "on" if saved["enabled"] else "off"
    say(f"{saved['name']} is {state}, at version {saved['version']}.")
    if saved["status_reason_detail"]:
        warn(saved["status_reason_detail"])
    if not saved["deleted"]:
        say(saved["url"])


def describe(saved: dict[str, Any]) -> None:
    say(saved["name"], "bold")
    hidden = ("name", "evaluation_config", "project_id", "deleted", "enabled", "status_reason")
    record({name: value for name, value in saved.items() if name not in hidden} | saved["evaluation_config"])
