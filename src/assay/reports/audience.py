"""Who should still get a message. A retry can come hours later, so this is asked before each attempt."""

from dataclasses import dataclass
from datetime import timedelta

from assay.evaluations.repository import Evaluations
from assay.reports.addresses import AddressBook
from assay.reports.alerts.configuration import Alerts
from assay.reports.configuration import Report, Reports
from assay.reports.messages import Messages, SavedMessage
from assay.reports.subscriptions import SavedSubscription
from assay.times import now

_STALE_AFTER = timedelta(days=1)


class Unwanted(Exception):
    """Its text says why the delivery is cancelled."""


@dataclass(frozen=True)
class Audience:
    evaluations: Evaluations
    reports: Reports
    alerts: Alerts
    messages: Messages
    addresses: AddressBook

    def subscriptions(self, project_id: int, evaluation_id: str | None = None) -> list[SavedSubscription]:
        """Reports and alerts as they are saved now, whether on or off."""
        return [*self.reports.all(project_id, evaluation_id), *self.alerts.all(project_id, evaluation_id)]

    def confirm(self, message: SavedMessage, sealed: str) -> str:
        """The sealed recipient as it is saved now, with any new secret. Raises Unwanted."""
        senders = self._senders(message)
        if self.evaluations.get(message.project_id, message.evaluation_id, deleted=True).deleted:
            raise Unwanted("The evaluation was deleted.")
        # After a long stop, or on a restored server, only the last of what has piled up is worth sending.
        if self.messages.has_successor(message, before=now() - _STALE_AFTER):
            raise Unwanted("A later message has been there for more than a day.")
        saved = [pair for sender in senders for pair in sender.saved_recipients]
        if current := self.addresses.find(sealed, saved):
            return current
        raise Unwanted("This target was removed.")

    def _senders(self, message: SavedMessage) -> list[SavedSubscription]:
        found = self.subscriptions(message.project_id, message.evaluation_id)
        if message.kind == "notice":
            if listeners := [each for each in found if each.active]:
                return listeners
            raise Unwanted("The evaluation has no report or alert that is switched on.")
        noun = "report" if message.kind == "report" else "alert"
        source = next((each for each in found if each.id == message.source_id), None)
        if source is None or (isinstance(source, Report) and source.deleted):
            raise Unwanted(f"The {noun} was deleted.")
        # A report that is switched off can still be sent by hand.
        asked_for_since = message.trigger == "manual" and message.created_at > source.updated_at
        if not source.enabled and not asked_for_since:
            raise Unwanted(f"The {noun} was switched off.")
        return [source]
