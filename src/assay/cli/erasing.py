"""`assay erase`."""

from assay.cli import CHECK_FAILED
from assay.cli.asking import Yes, confirmed
from assay.cli.client import DEFAULT, Client
from assay.cli.output import counted, say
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
        if dry_run:
            client.show(found, lambda _: say(f"This would erase: {counted(found) or 'nothing'}."))
            return 0
        if not counted(found):
            client.show(found, lambda _: say("This project holds nothing under that id."))
            return 0
        if not confirmed(f"Erase {counted(found)}? This cannot be undone."):
            return CHECK_FAILED
    erased = client.post("erasures/", **whose)
    client.show(erased, lambda _: say(f"Erased: {counted(erased) or 'nothing'}."))
    return 0
