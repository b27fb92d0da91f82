"""`assay templates`."""

from cyclopts import App

from assay.cli.client import DEFAULT, Client, segment
from assay.cli.evaluations import JudgeModel, Sample, describe, evaluator_fields, report
from assay.cli.options import Fields, Where, conditions, with_fields
from assay.cli.output import table

app = App(name="templates", help="Start from a ready-made evaluation.")


@app.command(name="list")
def list_(*, client: Client = DEFAULT) -> None:
    """List the templates."""
    templates = client.all("evaluation_templates/")
    rows = [each["evaluation"] | {"key": each["key"]} for each in templates]
    columns = {"Template": "key", "Type": "evaluation_type", "Description": "description"}
    client.show(templates, lambda _: table(rows, columns))


@app.command
def show(template: str, /, *, client: Client = DEFAULT) -> None:
    """Show a template's source or prompt."""
    client.show(
        client.get(f"evaluation_templates/{segment(template)}/"), lambda found: describe(found["evaluation"])
    )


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
    client.show(client.request("POST", f"evaluation_templates/{segment(template)}/use/", json=body), report)
