"""What the pages of reports and alerts share: targets, test messages and paging."""

from collections.abc import Sequence

from starlette.responses import Response

from assay.errors import InvalidInput
from assay.operations.integrations import list_integrations
from assay.operations.reports import TestOutcome
from assay.reports.recipients import MASK, Recipient, WebhookRecipient
from assay.reports.subscriptions import Subscription
from assay.server.web.forms import Fields, Posted
from assay.server.web.page_request import PageRequest
from assay.server.web.pages.evaluations import evaluation_of
from assay.store.installation import STANDBY_ADVICE, is_on_standby

PAGE_SIZE = 25
_LATEST = 5


def paging(request: PageRequest) -> Fields:
    """The latest messages of each, or all those of the one that the address names."""
    return {"limit": PAGE_SIZE} | request.given("offset") if request.query("only") else {"limit": _LATEST}


def why_nothing_is_sent(request: PageRequest) -> str | None:
    return STANDBY_ADVICE if is_on_standby(request.context.store.database) else None


def after_test(request: PageRequest, outcome: TestOutcome) -> Response:
    if failures := [f"{each.target}: {each.error}" for each in outcome.results if each.error]:
        raise InvalidInput("\n".join(["The test message did not reach every target.", *failures]))
    return request.redirect(notice="The test message reached every target.")


def tab_url(request: PageRequest, path: str) -> str:
    return request.url(path.format(id=request.path("id")))


def show_form(request: PageRequest, template: str, saved: Subscription | None, **values: object) -> Response:
    sent = request.posted.text("form") == "save"
    targets = saved.delivery_targets if saved else []
    return request.render(
        template,
        evaluation=evaluation_of(request),
        saved=saved,
        targets=_posted_rows(request.posted) if sent else list(map(_row_of, targets)),
        integrations=request.ask(list_integrations).results,
        **values,
    )


def after_saving(request: PageRequest, tab: str, targets: Sequence[Recipient]) -> Response:
    if made := [each for each in targets if isinstance(each, WebhookRecipient) and each.secret != MASK]:
        return request.render("webhook_secrets.html", targets=made, onward=tab_url(request, tab))
    return request.redirect(tab_url(request, tab), "Saved.")


def shared_fields(posted: Posted) -> Fields:
    targets = list(map(_target_of, _posted_rows(posted)))
    return {"name": posted.text("name"), "enabled": "enabled" in posted, "delivery_targets": targets}


def _posted_rows(posted: Posted) -> list[Fields]:
    """In the form, every kind of target is one address."""
    names = ("id", "kind", "address", "integration_id")
    rows = [
        {name: posted.text(f"{row}__{name}") for name in names} for row in posted.rows("delivery_targets")
    ]
    return [*rows, dict.fromkeys(names, "")] if posted.adds_to("delivery_targets") else rows


def _row_of(target: Recipient) -> Fields:
    fields = dict(target)
    address = next(filter(None, map(fields.get, ("value", "channel", "webhook_url", "url"))))
    kind = "channel" if fields.get("channel") else target.type
    return {"id": target.id, "kind": kind, "address": address, "integration_id": fields.get("integration_id")}


def _target_of(row: Fields) -> Fields:
    address = row["address"].strip()
    saved = {"id": row["id"]} if row["id"] else {}
    if row["kind"] == "channel":
        return saved | {"type": "slack", "channel": address, "integration_id": row["integration_id"] or None}
    if row["kind"] == "webhook" and address.endswith(MASK):
        saved["secret"] = MASK
    return saved | {"type": row["kind"], "value" if row["kind"] == "email" else "url": address}
