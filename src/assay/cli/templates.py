"""`assay templates`."""

from cyclopts import App

from assay.cli.client import DEFAULT, Client, segment
from assay.cli.evaluations import say_saved, show_fields
from assay.cli.options import Fields, JudgeModel, Sample, Where, conditions, evaluator_fields, with_fields
from assay.cli.output import Column

app = App(name="templates")


@app.command(name="list")
def list_(*, client: Client = DEFAULT) -> None:
    """List the templates."""
    columns: dict[str, Column] = {
        "Template": "key",
        "Type": lambda row: row["evaluation"]["evaluation_type"],
        "Description": lambda row: row["evaluation"]["description"],
    }
    client.show_list(client.all("evaluation_templates/"), columns)


@app.command
def show(template: str, /, *, client: Client = DEFAULT) -> None:
    """Show a template's source or prompt."""
    reply = client.get(f"evaluation_templates/{segment(template)}/")
    client.show(reply, lambda _: show_fields(reply["evaluation"]))


@app.command
def use(
    template: str,
    /,
    *,
    name: str | None = None,
    model: JudgeModel = None,
    where: Where = None,
    sample: Sample = None,
    enabled: bool = False,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Create an evaluation from a template. It is off unless you pass --enabled."""
    body = {"name": name, "enabled": enabled, "conditions": conditions(where, sample)}
    body = with_fields(body | evaluator_fields(None, None, model), fields)
    client.show(
        client.request("POST", f"evaluation_templates/{segment(template)}/use/", json=body), say_saved
    )
