"""Evaluations to start from. Each is an ordinary definition, which its user then edits."""

from functools import cache
from importlib.resources import files

from assay.errors import NotFound
from assay.evaluations.definition import Definition
from assay.model import Model


class Template(Model):
    key: str
    evaluation: Definition
    """Ready to be created. A judge also needs `model_configuration`."""


@cache
def all_templates() -> list[Template]:
    import yaml

    written = yaml.safe_load(files(__package__).joinpath("templates.yaml").read_bytes())
    return [Template(key=key, evaluation=Definition.parse(fields)) for key, fields in written.items()]


def template(key: str) -> Template:
    if found := next((each for each in all_templates() if each.key == key), None):
        return found
    keys = ", ".join(each.key for each in all_templates())
    raise NotFound(f"There is no template {key[:40]!r}. The templates are: {keys}.")
