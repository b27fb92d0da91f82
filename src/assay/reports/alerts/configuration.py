"""An alert as its author writes it, and as it is saved."""

from datetime import datetime
from typing import Any, Literal, Self

import sqlalchemy as sa
from pydantic import Field, computed_field, model_validator

from assay.errors import InvalidInput
from assay.evaluations.evaluation import Evaluation
from assay.reports.configuration import check_reportable
from assay.reports.messages import DELIVER
from assay.reports.subscriptions import SAVED_FIELDS, SavedSubscription, Subscription, Subscriptions
from assay.store.tables.queues import jobs
from assay.store.tables.reports import alerts, deliveries, messages

READ_ONLY_FIELDS = SAVED_FIELDS | {"state", "firing_since"}


class AlertDefinition(Subscription):
    read_only = READ_ONLY_FIELDS

    kind: Literal["drop", "below", "silence", "skips"] = "drop"
    """`drop`: the pass rate falls from its usual level, or the negative share rises. `below`: the pass rate
    is under `threshold`. `silence`: no result for `silence_minutes`. `skips`: more results are skipped than
    usual. It cannot change later."""
    threshold: float | None = Field(None, gt=0, le=100)
    """For `below`: the lowest acceptable pass rate, in per cent."""
    silence_minutes: int | None = Field(None, ge=1, le=525_600)
    """For `silence`. The default is 60."""

    @model_validator(mode="after")
    def _fields_fit_the_kind(self) -> Self:
        if (self.threshold is None) == (self.kind == "below"):
            raise ValueError("`threshold` goes with `kind: below`, and each needs the other")
        if self.threshold is not None and self.threshold < 1:
            raise ValueError(f"`threshold` is in per cent. Did you mean {100 * self.threshold:g}?")
        if self.kind == "silence":
            self.silence_minutes = self.silence_minutes or 60
        elif self.silence_minutes:
            raise ValueError("`silence_minutes` goes with `kind: silence`")
        return self


class Alert(AlertDefinition, SavedSubscription):
    read_only = frozenset()

    firing_since: datetime | None
    memory: dict[str, Any] | None = Field(exclude=True)
    """What the detector has seen, as `rates.Memory`."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> Literal["ok", "firing", "off"]:
        return "off" if not self.enabled else "firing" if self.firing_since else "ok"


class Alerts(Subscriptions[AlertDefinition, Alert]):
    table, noun, written, stored = alerts, "alert", AlertDefinition, Alert

    def delete(self, alert: Alert) -> None:
        """With its events, and whatever of them is still to be sent."""
        is_its_message = messages.c.source_id == alert.id
        its_messages = sa.select(messages.c.id).where(is_its_message)
        with self._database.write() as connection:
            connection.execute(alerts.delete().where(alerts.c.id == alert.id))
            # The lock keeps a message that is being written from adding deliveries between the next steps.
            connection.execute(its_messages.with_for_update()).all()
            connection.execute(deliveries.delete().where(deliveries.c.message_id.in_(its_messages)))
            connection.execute(jobs.delete().where(jobs.c.kind == DELIVER, jobs.c.subject.in_(its_messages)))
            connection.execute(messages.delete().where(is_its_message))

    def _prepare(self, new: AlertDefinition, evaluation: Evaluation, old: Alert | None) -> dict[str, Any]:
        if old and old.kind != new.kind:
            raise InvalidInput("An alert's `kind` cannot change. Create another alert.", attr="kind")
        if new.kind == "below" and evaluation.output_type == "sentiment":
            raise InvalidInput("Sentiment has no pass rate. Use `kind: drop` to watch it.", attr="kind")
        if new.kind in ("drop", "below") and new.enabled and not (old and old.enabled):
            check_reportable(evaluation)
        return {} if new.enabled else {"firing_since": None, "memory": None}
