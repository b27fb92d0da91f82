"""Writes evaluations as files, leaving out what is at its default."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from assay.cli.as_code.yaml_text import write_yaml
from assay.errors import InvalidInput
from assay.evaluations.definition import Definition
from assay.evaluations.evaluator_types import HogConfig
from assay.evaluations.kinds import DEFAULT_KIND

_FIRST = ("name", "description", "enabled", "directory")
_DEFAULTS: dict[str, object] = {
    "description": "",
    "conditions": [],
    "output_config": {},
    "target": DEFAULT_KIND,
    "target_config": {},
    "deleted": False,
}


def file_fields(definition: Definition) -> dict[str, Any]:
    fields = definition.written()
    fields["directory"] = fields.pop("directory_id")
    if model := fields["model_configuration"]:
        model["provider_key"] = model.pop("provider_key_id")
        fields["model_configuration"] = _without(model, {})
    fields["output_config"] = _without(
        fields["output_config"], {"allows_na": False, "true_is_failure": False}
    )
    fields["conditions"] = [
        _without(condition, {"id": f"condition-{position}", "rollout_percentage": 100})
        | {"properties": [_without(filter, {}) for filter in condition["properties"]]}
        for position, condition in enumerate(fields["conditions"], start=1)
    ]
    return _without(dict.fromkeys(_FIRST) | fields, _DEFAULTS)


def _without(fields: dict[str, Any], defaults: dict[str, object]) -> dict[str, Any]:
    return {
        name: value for name, value in fields.items() if value is not None and value != defaults.get(name)
    }


def write_folder(definitions: Sequence[Definition], folder: Path, *, force: bool) -> list[Path]:
    contents: dict[Path, str] = {}
    for definition in definitions:
        path = _unused_path(folder, definition.name, contents)
        fields = file_fields(definition)
        if isinstance(definition.evaluation_config, HogConfig):
            hog = path.with_suffix(".hog")
            contents[hog] = fields["evaluation_config"]["source"]
            fields["evaluation_config"] = {"source_file": hog.name}
        contents[path] = write_yaml(fields)
    differing = [
        str(path) for path, text in contents.items() if path.exists() and path.read_bytes() != text.encode()
    ]
    if differing and not force:
        raise InvalidInput(
            f"These files differ from the server: {', '.join(differing)}. --force overwrites them."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        path.write_bytes(text.encode())
    return list(contents)


def _unused_path(folder: Path, name: str, taken: dict[Path, str]) -> Path:
    stem = "-".join(re.findall(r"\w+", name.casefold()))[:60] or "evaluation"
    path = folder / f"{stem}.yaml"
    number = 1
    while path in taken:
        number += 1
        path = folder / f"{stem}-{number}.yaml"
    return path
