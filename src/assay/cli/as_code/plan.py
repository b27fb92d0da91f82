"""What applying files would change, and changing it."""

import difflib
from dataclasses import dataclass, field
from graphlib import CycleError
from typing import Literal

from assay.cli.as_code.entry import FileEntry, Files
from assay.cli.as_code.project import RemoteProject, Saved
from assay.cli.as_code.writing import file_fields
from assay.cli.as_code.yaml_text import write_yaml
from assay.errors import InvalidInput, NotFound
from assay.evaluations.definition import Definition
from assay.evaluations.evaluator_types import HogConfig
from assay.evaluations.gates import in_gate_order


@dataclass
class PlanStep:
    action: Literal["create", "update", "unchanged", "delete", "keep"]
    name: str
    entry: FileEntry | None = None
    saved: Saved | None = None
    diff: list[str] = field(default_factory=list)
    remark: str | None = None
    failed: bool = False

    def carry_out(self, project: RemoteProject) -> None:
        try:
            if self.entry and self.action != "unchanged":
                self._save(self.entry, project)
            elif self.saved and self.action == "delete":
                project.delete(self.saved)
        except (InvalidInput, NotFound) as failure:
            self.remark = f"not applied. {failure.detail}"
            self.failed = True

    def report(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("action", "name", "diff", "remark", "failed")}

    def _save(self, entry: FileEntry, project: RemoteProject) -> None:
        try:
            project.save(entry.definition, self.saved)
        except InvalidInput as failure:
            switching_on = entry.definition.enabled and not (self.saved and self.saved["enabled"])
            if not (switching_on and failure.attr in ("enabled", "model_configuration")):
                raise
            # A judge may have to wait for approval or a key. Applying again switches it on.
            project.save(entry.definition.edited({"enabled": False}), self.saved)
            self.remark = f"saved, but switched off. {failure.detail}"
            self.failed = not entry.is_moved


def make_plan(files: Files, project: RemoteProject, *, prune: bool) -> list[PlanStep]:
    """Each evaluation comes after its gates."""
    entries = _by_name(files.entries)
    steps = [_step(entries[name], project) for name in _in_order(entries)]
    claimed = [step.saved["id"] for step in steps if step.saved]
    if len(set(claimed)) < len(claimed):
        raise InvalidInput("A `previous_name` names an evaluation that another file describes. Remove it.")
    others = [saved for saved in project.evaluations if saved["id"] not in claimed]
    if prune and files.left_out:
        raise InvalidInput(
            "\n".join([*files.left_out, "--prune would delete what is left out. Nothing was changed."])
        )
    staying = entries.keys() | (() if prune else (saved["name"] for saved in others))
    for step in steps:
        _check_gates(step, staying, project)
    remark = None if prune else "no file names it. It stays, unless you pass --prune."
    return steps + [
        PlanStep("delete" if prune else "keep", each["name"], saved=each, remark=remark) for each in others
    ]


def _by_name(entries: list[FileEntry]) -> dict[str, FileEntry]:
    found: dict[str, FileEntry] = {}
    for entry in entries:
        if (first := found.setdefault(entry.definition.name, entry)) is not entry:
            raise _refusal(entry, f"{first.origin} has an evaluation of this name too. Rename one.")
    return found


def _in_order(entries: dict[str, FileEntry]) -> list[str]:
    try:
        return in_gate_order({name: entry.definition for name, entry in entries.items()})
    except CycleError as cycle:
        names = cycle.args[1]
        raise _refusal(entries[names[0]], f"These would wait for each other: {' → '.join(names)}.") from None


def _step(entry: FileEntry, project: RemoteProject) -> PlanStep:
    wanted = entry.definition
    saved = project.named(wanted.name) or project.named(entry.previous_name)
    current = project.definition(saved) if saved else None
    if current and current.output_type != wanted.output_type:
        raise _refusal(
            entry, f"`output_type` is {current.output_type}, and cannot change. Give it a new name."
        )
    if wanted.directory_id:
        wanted.directory_id = project.directory_spelling(wanted.directory_id.strip())
    diff = list(difflib.unified_diff(_lines(current), _lines(wanted), lineterm="", n=2))[2:]
    if diff and (model := wanted.model_configuration) and model.provider_key_id:
        try:
            project.provider_key_id(model.provider_key_id)
        except NotFound as failure:
            raise _refusal(entry, f"{failure.detail} Add it with `assay providers add`.") from None
    if not saved:
        return PlanStep("create", wanted.name, entry, saved, diff)
    return PlanStep("update" if diff else "unchanged", wanted.name, entry, saved, diff)


def _check_gates(step: PlanStep, staying: set[str], project: RemoteProject) -> None:
    assert step.entry
    # A gate that was deleted long ago is no reason to refuse the evaluation that still names it.
    had = project.definition(step.saved).gates if step.saved else set()
    for name in sorted(step.entry.definition.gates - staying):
        if name not in had or project.named(name):
            raise _refusal(step.entry, f"It waits for {name!r}, and no evaluation would have that name.")


def _lines(definition: Definition | None) -> list[str]:
    if definition is None:
        return []
    fields = file_fields(definition)
    source = []
    if isinstance(definition.evaluation_config, HogConfig):
        # Editors and git change line ends, which is no reason for a new version.
        code = fields.pop("evaluation_config")["source"].replace("\r\n", "\n").replace("\r", "\n").rstrip()
        source = ["source:", *(f"  {line}" for line in code.split("\n"))]
    return write_yaml(fields).splitlines() + source


def _refusal(entry: FileEntry, problem: str) -> InvalidInput:
    return InvalidInput(f"{entry.origin}: {entry.definition.name}: {problem} Nothing was changed.")
