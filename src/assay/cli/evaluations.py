"""`assay evaluations`."""

from typing import Any

from cyclopts import App

from assay.cli import results, trying
from assay.cli.client import DEFAULT, Client
from assay.cli.options import (
    Evaluation,
    Fields,
    Hog,
    JudgeModel,
    Prompt,
    Sample,
    Where,
    changed_fields,
    conditions,
    evaluator_fields,
    with_fields,
)
from assay.cli.output import STATUS_WORDS, Column, facts, say, time_column, warn
from assay.errors import InvalidInput

app = App(name="evaluations")
for _command in (results.summary, results.failures, results.results, trying.run, trying.test, trying.compare):
    app.command(_command)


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
    columns: dict[str, Column] = {
        "Name": "name",
        "Type": "evaluation_type",
        "Output": "output_type",
        "Status": lambda row: STATUS_WORDS[row["status"]],
        "Id": "id",
    }
    found = client.all("evaluations/", search=search, deleted=deleted)
    client.show_list(found, columns, "None. `assay evaluations create` adds one.")


@app.command
def show(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Show an evaluation with its source or prompt."""
    client.show(client.evaluation(evaluation), show_fields)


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
    body: dict[str, Any] = {
        "name": name,
        "evaluation_type": "sentiment" if sentiment else None,
        "enabled": enabled,
        "conditions": conditions(where, sample),
    }
    types_given = [hog is not None, prompt is not None, sentiment].count(True)
    # A type without an option of its own is named with --set.
    body = with_fields(body | evaluator_fields(hog, prompt, model), fields)
    if types_given > 1 or "evaluation_type" not in body:
        raise InvalidInput(
            "Give one of --hog, --prompt and --sentiment, or start from `assay templates list`."
        )
    client.show(client.request("POST", "evaluations/", json=body), say_saved)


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
    changes = changed_fields(body | evaluator_fields(hog, prompt, model), fields)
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
def activity(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """Show who changed what, and when."""
    columns: dict[str, Column] = {
        "When": time_column("created_at"),
        "What": "activity",
        "Who": "actor",
        "Version": "version",
        "Fields": lambda row: ", ".join(change["field"] for change in row["changes"]),
    }
    client.show_list(client.all(client.evaluation_path(evaluation, "activity/")), columns)


@app.command
def roll_back(evaluation: Evaluation, version: int, /, *, client: Client = DEFAULT) -> None:
    """Bring back an earlier version's evaluator, as a new version."""
    client.show(client.post(client.evaluation_path(evaluation, "roll_back/"), version=version), say_saved)


def _edit(client: Client, saved: dict[str, Any], changes: dict[str, Any]) -> None:
    client.show(client.request("PATCH", f"evaluations/{saved['id']}/", json=changes), say_saved)


def say_saved(saved: dict[str, Any]) -> None:
    state = "deleted" if saved["deleted"] else STATUS_WORDS[saved["status"]]
    say(f"{saved['name']}: {state}, version {saved['version']}.")
    if saved["status_reason_detail"]:
        warn(saved["status_reason_detail"])
    if not saved["deleted"]:
        say(saved["url"])


def show_fields(saved: dict[str, Any]) -> None:
    say(saved["name"], "bold")
    hidden = ("name", "evaluation_config", "project_id", "deleted", "enabled", "status_reason")
    shown = {name: value for name, value in saved.items() if name not in hidden}
    if "status" in shown:  # a template has none
        shown["status"] = STATUS_WORDS[shown["status"]]
    facts(shown | saved["evaluation_config"])
