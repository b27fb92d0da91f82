"""Evaluations as PostHog's API returns them. What has no counterpart here is dropped, and a note says so."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from assay.cli.as_code.entry import FileEntry, Files, compile_hog
from assay.errors import InvalidInput
from assay.evaluations.definition import Definition
from assay.llm.providers import known_provider

_NEEDS_PERSONS = ("person", "cohort", "group")


def is_from_an_api(item: dict[str, Any]) -> bool:
    return "id" in item and not item.keys().isdisjoint({"created_at", "created_by", "status"})


def add_moved(items: list[dict[str, Any]], origin: str, files: Files) -> None:
    # Oldest first, so that of two with one name, the same one keeps it each time.
    live = sorted(
        (item for item in items if not item.get("deleted")), key=lambda item: str(item.get("created_at"))
    )
    names: dict[str, str] = {}
    for item in live:
        names[str(item["id"])] = _unused(str(item.get("name") or "").strip(), names)
    for item in live:
        name = names[str(item["id"])]
        try:
            definition, notes = _adapt(item, name, names)
        except InvalidInput as failure:
            files.left_out.append(f"{origin}: {name} is left out. {failure.detail}")
        else:
            files.entries.append(FileEntry(definition, origin, is_moved=True))
            files.notes += [f"{name}: {note}" for note in notes]


def _unused(name: str, names: dict[str, str]) -> str:
    candidate = name
    number = 1
    while candidate in names.values():
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def _adapt(item: dict[str, Any], name: str, names: dict[str, str]) -> tuple[Definition, list[str]]:
    if "evaluation_config" not in item:
        raise InvalidInput(
            "It has no `evaluation_config`, as in the MCP tool's list. Save the REST API's reply."
        )
    fields = _without_nulls(item) | {"name": name}
    notes = (
        ["another evaluation has its name, so it is numbered."]
        if name != str(item.get("name")).strip()
        else []
    )
    if fields.pop("directory_id", None):
        notes.append("the file does not name its directory, so it goes to the top level.")
    if fields.get("enabled") and not fields.get("conditions"):
        notes.append("it has no conditions, which here means every generation.")
    notes += [*_adapt_model(fields), *_adapt_filters(fields, names), *_drop_unknown(fields)]
    definition = Definition.parse(fields)
    compile_hog(definition)
    return definition, notes


def _adapt_model(fields: dict[str, Any]) -> Iterator[str]:
    if not isinstance(model := fields.get("model_configuration"), dict):
        return
    if model.pop("provider_key_id", None):
        yield "provider keys do not move, so it uses this project's key for its provider."
    try:
        known_provider(str(model.get("provider")))
    except ValueError:
        fields.update(model_configuration=None, enabled=False)
        yield f"the provider {model.get('provider')!r} is unknown here, so it is off and needs a model."


def _adapt_filters(fields: dict[str, Any], names: dict[str, str]) -> Iterator[str]:
    for condition in _objects(fields.get("conditions")):
        for filter in _objects(condition.get("properties")):
            if filter.get("type") == "evaluation":
                filter["key"] = names.get(str(filter.get("key")), filter.get("key"))
            elif filter.get("type") in _NEEDS_PERSONS:
                condition["properties"].remove(filter)
                fields["enabled"] = False  # it would take more traffic than its author meant
                yield f"its {filter['type']} filter on {filter.get('key')!r} is dropped, so it is off."


def _drop_unknown(fields: dict[str, Any]) -> Iterator[str]:
    try:
        Definition.model_validate(fields)
    except ValidationError as failure:
        for *parents, name in (each["loc"] for each in failure.errors() if each["type"] == "extra_forbidden"):
            holder: Any = fields
            for step in parents:
                holder = holder[step]
            del holder[name]
            yield f"`{'.'.join(map(str, [*parents, name]))}` has no counterpart here, and is dropped."


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _without_nulls(value: Any) -> Any:
    """PostHog writes null where a field has its default."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
