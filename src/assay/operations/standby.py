"""A restored server reaches nobody outside until it is told that it is the live one."""

from assay.model import Model
from assay.operations.context import Context
from assay.operations.operation import operation
from assay.operations.requests import Nothing
from assay.store import installation


class Standby(Model):
    on_standby: bool
    """The server stores events and runs Hog, but calls no model and sends no report or alert."""


@operation("GET /api/standby/", scope="organization:read")
def get_standby(context: Context, request: Nothing) -> Standby:
    """Whether this server was restored from a backup, and waits to be told that it is the live one."""
    return Standby(on_standby=installation.is_on_standby(context.store.database))


@operation("POST /api/standby/go_live/", scope="organization:write", whole_organization=True)
def go_live(context: Context, request: Nothing) -> Standby:
    """End the standby of a restored server: judges catch up, and reports and alerts are sent.

    Stop the original server first, or both will pay for the same targets and send the same reports.
    """
    installation.mark_standby(context.store.database, False)
    context.services.reconsider(None)
    return Standby(on_standby=False)
