import base64
import hmac
import json
import logging
import re

import pytest
from markdown_it import MarkdownIt
from pydantic import SecretStr

from tests.support.client import Client, eventually, generation
from tests.support.mail import MailServer, body, self_signed
from tests.support.providers import Provider, add_key, approved, create_judge
from tests.support.receivers import BOT_TOKEN, Receiver
from tests.support.reporting import PASSES_WHEN_OK, REPORTS, add_report, generate, read_run, replies
from tests.support.servers import new_project, serving

MARKUP = (
    '<img src="x.png"> <a href="x">a</a> ![i](x.png) [l](x) <!channel> <@U1> <x|y> *b* `c` _i_ &amp;'
    "\r\nBcc: other@example.com"
)


@pytest.fixture
def workspace(assay):
    return assay.post("integrations/", {"kind": "slack", "bot_token": BOT_TOKEN}, 201)


@pytest.fixture
def channel(workspace, address):
    return {"type": "slack", "integration_id": workspace["id"], "channel": "C" + address[:8]}


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("assay.reports.outbox.RETRY_SECONDS", (0, 0))


def is_over(run):
    return run["content"] and all(each["status"] in ("delivered", "failed") for each in run["deliveries"])


def is_signed(request, key):
    signed = (
        f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    )
    expected = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    return request.headers["webhook-signature"] == f"v1,{expected}"


def try_targets(assay, report):
    return assay.post(f"{REPORTS}{report['id']}/test/")["results"]


def test_one_run_reaches_every_kind_of_target(assay, check, mail, slack, hook, address, channel):
    assay.send(*replies(ok=3, bad=1))
    report = add_report(
        assay,
        check,
        {"type": "email", "value": f"{address}, second-{address}, {address.upper()}"},
        channel | {"channel": f"{channel['channel']}|#quality"},
        {"type": "slack", "webhook_url": f"{slack.url}/services/{address}"},
        {"type": "webhook", "url": f"{hook.url}/in"},
    )
    run = generate(assay, report)
    assert (run["delivery_status"], run["delivery_errors"], len(run["deliveries"])) == ("delivered", [], 5)
    link = run["content"]["citations"][0]["url"]

    [message], [_] = mail.to(address), mail.to(f"second-{address}")
    assert message["Subject"] == "Reply is fine: Pass rate 75.0%"
    assert all(text in body(message, kind) for text in ("Too long", link) for kind in ("plain", "html"))

    [by_bot], [by_webhook] = slack.posted[channel["channel"]], slack.posted[f"/services/{address}"]
    assert by_bot["blocks"] == by_webhook["blocks"]
    assert f"<{link}|" in json.dumps(by_bot)

    [request] = hook.requests
    assert (request.json["type"], request.json["content"]) == ("report", run["content"])
    assert is_signed(
        request, base64.b64decode(report["delivery_targets"][3]["secret"].removeprefix("whsec_"))
    )
    assert assay.get(f"{REPORTS}{report['id']}/")["last_delivered_at"]


def test_each_target_is_retried_alone_under_one_id(
    assay, check, mail, slack, hook, address, channel, quick_retries
):
    mail.refusals = {address: ["451 Busy"], f"gone-{address}": ["550 No such user"]}
    hook.answers["/"] = [(503, "", {})] * 3
    email = {"type": "email", "value": f"{address},gone-{address}"}
    report = add_report(assay, check, email, channel, {"type": "webhook", "url": hook.url})
    run = read_run(assay, generate(assay, report), is_over)
    outcomes = [(each["status"], each["attempts"]) for each in run["deliveries"]]
    assert outcomes == [("delivered", 2), ("failed", 1), ("delivered", 1), ("failed", 3)]
    assert run["delivery_status"] == "partial_failure"
    assert "550 No such user" in run["delivery_errors"][0]
    assert len(mail.to(address)) == len(slack.posted[channel["channel"]]) == 1
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1


def test_slack_is_given_the_time_that_it_asks_for(assay, check, slack, channel, quick_retries):
    slack.answers[channel["channel"]] = [(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 1})]
    run = read_run(assay, generate(assay, add_report(assay, check, channel)), is_over)
    first, second = (each.at for each in slack.requests if channel["channel"].encode() in each.body)
    assert second - first >= 1
    assert run["delivery_status"] == "delivered"


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        ((200, {"ok": False, "error": "not_in_channel"}, {}), "failed", "Invite the bot"),
        ((502, "<html>Bad gateway</html>", {}), "retrying", "502"),
    ],
)
def test_a_refusal_by_slack_is_no_delivery(assay, check, slack, channel, answer, status, said):
    slack.answers[channel["channel"]] = [answer] * 2
    run = generate(assay, add_report(assay, check, channel))
    assert (run["delivery_status"], run["deliveries"][0]["status"]) == ("failed", status)
    assert said in run["delivery_errors"][0]


def test_a_redirect_is_not_followed(assay, check, hook):
    hook.answers["/a"] = [(307, "", {"Location": f"{hook.url}/b"})]
    [outcome] = try_targets(assay, add_report(assay, check, {"type": "webhook", "url": f"{hook.url}/a"}))
    assert (outcome["status"], hook.at("/b")) == ("failed", [])
    assert "redirects are not followed" in outcome["error"]


def test_evaluated_text_stays_text(assay, mail, slack, address, channel):
    check = assay.hog(PASSES_WHEN_OK, name=f"=?utf-8?q?a=0D=0AX-Extra:_1?= 检查 {MARKUP}")
    assay.send(generation(MARKUP))
    run = generate(assay, add_report(assay, check, {"type": "email", "value": address}, channel))
    assert run["delivery_status"] == "delivered"
    [message], [posted] = mail.to(address), slack.posted[channel["channel"]]
    assert not {"Bcc", "X-Extra"} & set(message)
    assert "检查" in message["Subject"]
    rendered = MarkdownIt().render("\n\n".join(each["content"] for each in run["content"]["sections"]))
    for page in (body(message, "html"), rendered):
        assert "&lt;img" in page
        assert not re.search("<(img|em|code)", page)
        assert all(url.startswith(assay.url) for url in re.findall('<a href="(.*?)"', page))
    sections = [block["text"] for block in posted["blocks"] if block["type"] == "section"]
    assert all(each["verbatim"] for each in sections)
    assert not re.search(r"\*b\*|`c`|_i_", str(sections))
    assert all(sign.startswith(assay.url) for sign in re.findall("<(.*?)>", json.dumps(posted)))


def test_a_long_report_fits_into_slack(assay, slack, channel):
    check = assay.hog(PASSES_WHEN_OK, name="&<" * 200)
    words = ["apple", "brick", "cloud", "drum", "eagle", "fern", "grape", "hill", "ink", "jade", "kite"]
    traced = {"$ai_trace_id": "é" * 190}
    assay.send(*(generation(f"{word} " + "&" * 900, properties=traced) for word in words * 2))
    assert generate(assay, add_report(assay, check, channel))["delivery_status"] == "delivered"
    assert "The rest is in Assay" in str(slack.posted[channel["channel"]])


def test_secrets_are_masked_sealed_and_never_logged(assay, check, services, slack, hook, channel, caplog):
    caplog.set_level(logging.DEBUG)
    hook.answers["/path-s3cret"] = [(404, "Cannot POST /path-s3cret", {})]
    url = hook.url.replace("//", "//user:login-s3cret@") + "/path-s3cret"
    incoming = {"type": "slack", "webhook_url": f"{slack.url}/slack-s3cret"}
    report = add_report(
        assay, check, {"type": "webhook", "url": url, "secret": "key-s3cret"}, incoming, channel
    )
    shown = [report, generate(assay, report), assay.get(REPORTS), assay.get("integrations/"), caplog.text]
    stored = [path.read_bytes() for path in services.store.folder.path.glob("assay.db*")]
    assert not re.search(f"s3cret|{BOT_TOKEN}", str(shown + stored))
    assert base64.b64decode(hook.requests[0].headers["authorization"].split()[1]) == b"user:login-s3cret"

    # Masked targets that are sent back keep their secrets, also when one field changes.
    webhook, *others = report["delivery_targets"]
    changed = [*others, webhook | {"secret": "another"}]
    assay.patch(f"{REPORTS}{report['id']}/", {"delivery_targets": changed})
    assert [each["status"] for each in try_targets(assay, report)] == ["delivered"] * 3
    assert is_signed(hook.at("/path-s3cret")[-1], b"another")
    assay.patch(f"{REPORTS}{report['id']}/", {"delivery_targets": [{"type": "webhook", "url": url}]})
    try_targets(assay, report)
    assert is_signed(hook.at("/path-s3cret")[2], b"another")
    assert "masked" in add_report(assay, check, webhook, status=400)["detail"]


def test_a_target_can_become_one_of_another_type(assay, check, hook, address):
    report = add_report(assay, check, {"type": "email", "value": address})
    changed = {"id": report["delivery_targets"][0]["id"], "type": "webhook", "url": hook.url}
    [saved] = assay.patch(f"{REPORTS}{report['id']}/", {"delivery_targets": [changed]})["delivery_targets"]
    assert saved["secret"].startswith("whsec_")


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"type": "email", "value": "a@example.com\nBcc: b@example.com"}, "not an e-mail address"),
        ({"type": "email", "value": " , "}, "not an e-mail address"),
        ({"type": "slack", "channel": "#quality"}, "integration_id"),
        ({"type": "slack", "integration_id": 99999, "channel": "#quality"}, "no Slack integration"),
        ({"type": "webhook", "url": "hooks/in"}, "whole address"),
        ({"type": "pager"}, "'email', 'slack', 'webhook'"),
    ],
)
def test_a_target_that_cannot_work_is_refused(assay, check, target, said):
    refusal = add_report(assay, check, target, status=400)
    assert said in refusal["detail"]
    assert refusal["attr"].startswith("delivery_targets__0")


def test_an_integration_is_tried_first_and_kept_while_in_use(assay, check, workspace, channel):
    assert workspace["display_name"] == "Acme"
    assert "invalid_auth" in assay.post("integrations/", {"bot_token": "xoxb-wrong"}, 400)["detail"]
    path = f"integrations/{workspace['id']}/"
    assert assay.patch(path, {"bot_token": BOT_TOKEN, "name": "Ours"})["display_name"] == "Ours"
    stranger = new_project(assay.url)
    add_report(stranger, stranger.hog("return true"), channel, status=400)
    stranger.delete(path, 404)
    report = add_report(assay, check, channel)
    assert assay.delete(path, 400)["code"] == "in_use"
    assay.patch(f"{REPORTS}{report['id']}/", {"enabled": False})
    assay.delete(path, 204)


def test_by_default_there_is_no_mail_and_no_private_webhook(tmp_path, hook):
    target = {"type": "webhook", "url": hook.url}
    with serving(tmp_path, allow_private_webhooks=True) as server:
        assay = new_project(server.settings.url)
        check = assay.hog("return true")
        report = add_report(assay, check, target)
    with serving(tmp_path) as server:
        assay = Client(server.settings.url, assay.key, assay.project_id)
        email = {"type": "email", "value": "ada@example.com"}
        assert "ASSAY_SMTP_URL" in add_report(assay, check, email, status=400)["detail"]
        for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"):
            for kind, field in (("webhook", "url"), ("slack", "webhook_url")):
                private = {"type": kind, field: f"http://{host}:{hook.port}"}
                assert "PRIVATE_WEBHOOKS" in add_report(assay, check, private, status=400)["detail"]
        assert "private or loopback" in generate(assay, report)["delivery_errors"][0]
    assert hook.requests == []


def test_a_webhooks_certificate_must_fit_its_name(assay, check, tmp_path, monkeypatch):
    with Receiver(self_signed(tmp_path / "tls.pem", "localhost")) as hook:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.pem"))
        urls = [f"https://localhost:{hook.port}/", hook.url]
        report = add_report(assay, check, *({"type": "webhook", "url": url} for url in urls))
        assert [each["status"] for each in try_targets(assay, report)] == ["delivered", "failed"]
    assert hook.requests[0].headers["host"] == f"localhost:{hook.port}"


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_mail_goes_over_tls_with_a_login(assay, check, services, tmp_path, monkeypatch, address, scheme):
    report = add_report(assay, check, {"type": "email", "value": address})
    tls = self_signed(tmp_path / "tls.pem")
    with MailServer(login=("bot@example.com", "p/w#1"), tls=tls, implicit_tls=scheme == "smtps") as mail:

        def attempt(password):
            url = f"{scheme}://bot%40example.com:{password}@127.0.0.1:{mail.port}"
            monkeypatch.setattr(services.settings, "smtp_url", SecretStr(url))
            return try_targets(assay, report)[0]["error"]

        assert "certificate" in attempt("p%2Fw%231").lower()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.pem"))
        assert "refused the login" in attempt("wrong")
        assert "percent-encoded" in attempt("p/w#1")
        assert attempt("p%2Fw%231") is None
    assert [message["From"] for message in mail.to(address)] == ["Assay <bot@example.com>"]


@pytest.mark.parametrize(
    ("cap", "secret", "subject", "waits"),
    [
        (1, None, "Daily call cap reached", False),
        (None, "new", "Scoring has paused (provider key invalid)", True),
    ],
)
def test_targets_hear_once_of_a_cap_or_a_pause(assay, services, mail, address, cap, secret, subject, waits):
    with Provider() as provider, approved(assay):
        judge = create_judge(assay, add_key(assay, provider), name="Polite", daily_call_cap=cap)
        provider.secret = secret
        for _ in range(2):
            add_report(assay, judge, {"type": "email", "value": address})
        assay.send(*replies(ok=3))
        [message] = eventually(lambda: mail.to(address))
        assay.send(*replies(ok=3))
        [notice] = services.reporting.messages.page(judge["id"], 10, 0)[1]
        assay.edit(judge, enabled=False)
    assert len(notice.deliveries) == 1
    assert message["Subject"] == f"Polite: {subject}"
    assert ("waits in the queue" in body(message)) == waits


@pytest.mark.one_machine
def test_after_a_change_of_the_secret_key_a_target_says_so_and_can_be_entered_again(tmp_path, hook):
    target = {"type": "webhook", "url": hook.url}
    with serving(tmp_path, allow_private_webhooks=True, secret_key="old") as server:
        assay = new_project(server.settings.url)
        report = add_report(assay, assay.hog("return true"), target)
    with serving(tmp_path, allow_private_webhooks=True, secret_key="new") as server:
        assay = Client(server.settings.url, assay.key, assay.project_id)
        assert "ASSAY_SECRET_KEY" in generate(assay, report)["delivery_errors"][0]
        assay.patch(f"{REPORTS}{report['id']}/", {"delivery_targets": [target]})
        assert generate(assay, report)["delivery_status"] == "delivered"
