"""A project on a server, seen by names in place of ids."""

from collections.abc import Callable
from functools import cached_property
from typing import Any
from unicodedata import normalize

from assay.cli.client import Client, choose
from assay.errors import InvalidInput
from assay.evaluations.conditions import AS_STORED
from assay.evaluations.definition import Definition

Saved = dict[str, Any]
Translate = Callable[[str], str]


class RemoteProject:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.evaluations: list[Saved] = client.all("evaluations/", order_by="created_at")

    def definitions(self) -> list[Definition]:
        for saved in self.evaluations:
            self.named(saved["name"])
        return list(map(self.definition, self.evaluations))

    def named(self, name: str | None) -> Saved | None:
        found = [saved for saved in self.evaluations if saved["name"] == name]
        if not found:
            # Accents and spaces that only look the same must not make a second evaluation.
            wanted = normalize("NFKC", name or "")
            found = [saved for saved in self.evaluations if normalize("NFKC", saved["name"]) == wanted]
        if len(found) > 1:
            raise InvalidInput(
                f"Files go by names, and {len(found)} evaluations are called {name!r}. Rename all but one:"
                f" assay evaluations update {found[-1]['id']} --name NEW"
            )
        return found[0] if found else None

    def definition(self, saved: Saved) -> Definition:
        return _translated(
            Definition.model_validate(saved, context=AS_STORED),
            gate=lambda id: _name_of(id, self.evaluations) or _name_of(id, self._deleted) or id,
            directory=lambda id: _name_of(id, self._directories) or id,
            provider_key=lambda id: _name_of(id, self._provider_keys) or id,
        )

    def directory_spelling(self, name: str) -> str:
        """Directories' names ignore letter case."""
        return next(
            (each["name"] for each in self._directories if each["name"].casefold() == name.casefold()), name
        )

    def provider_key_id(self, name: str) -> str:
        return str(choose(self._provider_keys, name, "provider key")["id"])

    def save(self, definition: Definition, saved: Saved | None) -> None:
        fields = _translated(definition, self._gate_id, self._directory_id, self.provider_key_id).written()
        if saved is None:
            self.evaluations.append(self._client.request("POST", "evaluations/", json=fields))
        else:
            # The server merges these, and null removes one.
            fields["output_config"] = dict.fromkeys(saved["output_config"]) | fields["output_config"]
            saved.update(self._client.request("PATCH", f"evaluations/{saved['id']}/", json=fields))

    def delete(self, saved: Saved) -> None:
        self._client.patch(f"evaluations/{saved['id']}/", deleted=True)

    def _gate_id(self, name: str) -> str:
        return str((self.named(name) or choose(self._deleted, name, "evaluation"))["id"])

    def _directory_id(self, name: str) -> str:
        spelling = self.directory_spelling(name)
        if all(each["name"] != spelling for each in self._directories):
            self._directories.append(self._client.post("evaluation_directories/", name=name))
        return str(choose(self._directories, spelling, "directory")["id"])

    @cached_property
    def _deleted(self) -> list[Saved]:
        return self._client.all("evaluations/", deleted=True)

    @cached_property
    def _directories(self) -> list[Saved]:
        return list(self._client.get("evaluation_directories/"))

    @cached_property
    def _provider_keys(self) -> list[Saved]:
        return self._client.all("llm_analytics/provider_keys/")


def _name_of(id: str, items: list[Saved]) -> str | None:
    return next((item["name"] for item in items if item["id"] == id), None)


def _translated(
    definition: Definition, gate: Translate, directory: Translate, provider_key: Translate
) -> Definition:
    copy = definition.model_copy(deep=True)
    for condition in copy.conditions:
        for filter in condition.properties:
            if filter.type == "evaluation":
                filter.key = gate(filter.key)
    if copy.directory_id:
        copy.directory_id = directory(copy.directory_id)
    if (model := copy.model_configuration) and model.provider_key_id:
        model.provider_key_id = provider_key(model.provider_key_id)
    return copy
