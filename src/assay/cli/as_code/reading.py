"""Reads evaluations from files, and checks all of them before any is applied."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from assay.cli.as_code import posthog
from assay.cli.as_code.entry import FileEntry, Files, compile_hog
from assay.cli.as_code.yaml_text import read_json, read_yaml
from assay.cli.files import read_text
from assay.errors import InvalidInput
from assay.evaluations.definition import Definition

_SUFFIXES = (".yaml", ".yml", ".json")


def read_paths(paths: Sequence[Path]) -> Files:
    files = Files()
    problems = []
    for path in dict.fromkeys(files_in(paths)):
        try:
            _read_file(path, files)
        except InvalidInput as failure:
            problems.append(f"{path}: {failure.detail}")
    if problems or not files.entries:
        problems = problems or files.left_out or [f"There is no evaluation in {', '.join(map(str, paths))}."]
        raise InvalidInput("\n".join([*problems, "Nothing was changed."]))
    return files


def files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        for found in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in found.relative_to(path).parts)
            if found.suffix.lower() in _SUFFIXES and found.is_file() and not hidden:
                yield found


def _read_file(path: Path, files: Files) -> None:
    content = path.read_bytes()
    # A pipe, as in `curl ... | assay apply /dev/stdin`, has no suffix to go by.
    is_json = path.suffix.lower() == ".json" or (not path.suffix and content.lstrip()[:1] in (b"{", b"["))
    for document in [read_json(content)] if is_json else read_yaml(content):
        if isinstance(document, dict) and "results" in document:
            if document.get("next"):
                files.notes.append(f"{path}: this is one page of several. Also apply the others.")
            document = document["results"]
        if document is None:
            document = []
        items = document if isinstance(document, list) else [document]
        if not all(isinstance(item, dict) for item in items):
            raise InvalidInput(
                "Expected an evaluation, with `name` and `evaluation_type`, or a list of them."
            )
        posthog.add_moved(list(filter(posthog.is_from_an_api, items)), str(path), files)
        files.entries += [_entry(item, path) for item in items if not posthog.is_from_an_api(item)]


def _entry(item: dict[str, Any], path: Path) -> FileEntry:
    fields = dict(item)
    previous_name = fields.pop("previous_name", None)
    try:
        if fields.get("deleted") or not isinstance(previous_name, str | None):
            raise InvalidInput(
                "To delete, remove the file and use --prune. To rename, give one `previous_name`."
            )
        definition = Definition.parse(_with_source(_in_api_spelling(fields), path))
        compile_hog(definition)
    except InvalidInput as failure:
        raise InvalidInput(f"{item.get('name') or 'an evaluation'}: {failure.detail}") from None
    return FileEntry(definition, str(path), previous_name)


def _in_api_spelling(fields: dict[str, Any]) -> dict[str, Any]:
    fields = _renamed(fields, "directory")
    if isinstance(model := fields.get("model_configuration"), dict):
        fields["model_configuration"] = _renamed(model, "provider_key")
    return fields


def _renamed(fields: dict[str, Any], name: str) -> dict[str, Any]:
    if fields.get(f"{name}_id") is not None:
        raise InvalidInput(f"Files hold no ids. Write `{name}` with its name, in place of `{name}_id`.")
    return {key: value for key, value in fields.items() if key != name} | {f"{name}_id": fields.get(name)}


def _with_source(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    config = fields.get("evaluation_config")
    if not isinstance(config, dict) or "source_file" not in config:
        return fields
    file = path.parent / str(config["source_file"])
    if "source" in config:
        raise InvalidInput("Give `source` or `source_file`, not both.")
    if file.suffix != ".hog" or not file.is_file():
        raise InvalidInput(
            f"`source_file` must name a .hog file from the YAML file's folder. {file} is none."
        )
    others = {name: value for name, value in config.items() if name != "source_file"}
    return fields | {"evaluation_config": others | {"source": read_text(file)}}
