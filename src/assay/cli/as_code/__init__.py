"""Evaluations as files: `assay export` and `assay apply`."""

from collections import Counter
from pathlib import Path

from assay.cli import CHECK_FAILED
from assay.cli.client import DEFAULT, Client
from assay.cli.output import counted, print_json, say, say_diff, warn
from assay.wording import plural


def export(folder: Path = Path("evaluations"), /, *, force: bool = False, client: Client = DEFAULT) -> None:
    """Write the project's evaluations as YAML, with Hog in .hog files.

    Parameters
    ----------
    folder
        Where the files go.
    force
        Overwrite files that differ from the server.
    """
    from assay.cli.as_code.project import RemoteProject
    from assay.cli.as_code.reading import files_in
    from assay.cli.as_code.writing import write_folder

    definitions = RemoteProject(client).definitions()
    written = write_folder(definitions, folder, force=force)
    summary = f"Exported {plural(len(definitions), 'evaluation')} to {folder}."
    client.show({"files": list(map(str, written))}, lambda _: say(summary))
    # The file of a renamed or deleted evaluation would bring it back.
    for path in sorted(set(files_in([folder])) - set(written)):
        warn(f"{path} is not from this export, and `assay apply` would read it. Remove it if it is outdated.")


def apply(*paths: Path, dry_run: bool = False, prune: bool = False, client: Client = DEFAULT) -> int:
    """Make the project's evaluations match files, and show what changes. Evaluations are matched by name.

    Parameters
    ----------
    paths
        YAML files, folders of them, or JSON from PostHog's evaluations API. The default is ./evaluations.
    dry_run
        Only show the differences.
    prune
        Also delete the evaluations that no file names. Their results stay, and they can be restored.
    """
    from assay.cli.as_code.plan import make_plan
    from assay.cli.as_code.project import RemoteProject
    from assay.cli.as_code.reading import read_paths

    files = read_paths(paths or [Path("evaluations")])
    project = RemoteProject(client)
    steps = make_plan(files, project, prune=prune)
    for note in files.notes + files.left_out:
        warn(note)
    for step in steps:
        if not client.json and step.action not in ("unchanged", "keep"):
            say(f"{step.action.capitalize()}: {step.name}", "bold")
            say_diff(step.diff)
        if not dry_run:
            step.carry_out(project)
        if step.remark:
            warn(f"{step.name}: {step.remark}")
    if client.json:
        print_json({"dry_run": dry_run, "results": [step.report() for step in steps]})
    else:
        totals = counted(Counter("failed" if step.failed else step.action for step in steps))
        say(f"{'Dry run, nothing was changed' if dry_run else 'Applied'}: {totals}.")
    is_incomplete = files.left_out or any(step.failed for step in steps)
    return CHECK_FAILED if is_incomplete else 0
