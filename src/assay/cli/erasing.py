"""`assay erase`."""

from typing import Any

from assay.cli import CHECK_FAILED
from assay.cli.asking import Yes, confirmed
from assay.cli.client import DEFAULT, Client
from assay.cli.output import counted, say, warn
from assay.errors import InvalidInput


def erase(
    *,
    distinct_id: str | None = None,
    trace_id: str | None = None,
    dry_run: bool = False,
    yes: Yes = False,
    client: Client = DEFAULT,
) -> int:
    """Delete the events of one user or one trace for good, with their results, labels and report quotations.

    Parameters
    ----------
    distinct_id
        The user.
    trace_id
        The trace.
    dry_run
        Only count what would go.
    """
    if bool(distinct_id) == bool(trace_id):
        raise InvalidInput("Give either --distinct-id or --trace-id.")
    whose = {"distinct_id": distinct_id or None, "trace_id": trace_id or None}
    if dry_run or not yes:
        found = client.post("erasures/", dry_run=True, **whose)
        if dry_run or not _counts(found):
            client.show(found, lambda _: _tell("This would erase", found))
            return 0
        if not confirmed(f"Erase {_counts(found)}? This cannot be undone."):
            return CHECK_FAILED
    erased = client.post("erasures/", **whose)
    client.show(erased, lambda _: _tell("Erased", erased))
    return 0


def _counts(outcome: dict[str, Any]) -> str:
    return counted({name: total for name, total in outcome.items() if name != "notes"})


def _tell(verb: str, outcome: dict[str, Any]) -> None:
    say(f"{verb}: {_counts(outcome) or 'nothing'}.")
    for note in outcome["notes"]:
        warn(note)
