import re

from tests.server.web.reader import Reader, home_of
from tests.support.client import Client, generation
from tests.support.providers import Provider
from tests.support.receivers import BOT_TOKEN, Slack
from tests.support.servers import API_KEY, serving


def test_the_time_zone_is_checked_and_then_shows_on_pages(assay, reader):
    assay.send(event := generation() | {"timestamp": "2026-03-01T00:30:00Z"})
    reader.open("/settings").press("Save", 400, name="Kept", timezone="Mars")
    assert "is not a time zone" in reader.error("timezone") and reader.value("name") == "Kept"
    reader.press("Save", timezone="Asia/Tokyo")
    assert ", 09:30" in reader.open(f"/ai-observability/traces/{event['uuid']}").text


def test_a_new_key_is_shown_once_and_can_be_revoked(assay, reader):
    reader.open("/settings/keys").press("Create key", name="ci", access="custom", scopes=["query:read"])
    value = re.search(r"phx_[0-9a-f]{48}", reader.text)[0]
    client = Client(assay.url, value, assay.project_id)
    assert client.sql("SELECT 1") == [[1]]
    client.get("evaluations/", 403)
    assert value not in reader.open("/settings/keys").text
    [reader.page] = [row for row in reader.page.all("tr") if row.text.startswith("ci")]
    reader.press("Revoke")
    client.get("evaluations/", 401)


def test_a_provider_key_is_added_and_edited_without_being_shown(assay, reader):
    secret = "sk-a-long-secret-value"
    with Provider(secret=secret) as provider:
        typed = {"provider": "openai_compatible", "base_url": provider.url}
        reader.open("/settings/models").press("Add key", 400, api_key="sk-wrong-value", **typed)
        assert reader.error("api_key") and "sk-wrong-value" not in reader.response.text
        reader.press("Add key", api_key=secret).press("Save", default_model="judge-1")
        assert "works." in reader.press("Validate").text and secret not in reader.response.text
    assert assay.get("llm_analytics/provider_keys/")["results"][0]["default_model"] == "judge-1"


def test_slack_is_connected_and_then_offered_as_a_target(tmp_path):
    with Slack() as slack, serving(tmp_path, slack_api_url=slack.api_url) as server:
        assay, row = Client(server.settings.url, API_KEY), "delivery_targets__0__"
        reader = Reader(assay)
        assert reader.open("/settings/slack").press("Connect", 400, bot_token="xoxb-wrong").error("bot_token")
        assert "Acme is connected" in reader.press("Connect", bot_token=BOT_TOKEN).text
        reader.open(f"{home_of(assay.hog('return true'))}/alerts/new").press("Add a target")
        reader.press("Create alert", **{f"{row}kind": "channel", f"{row}address": "#quality"})
        assert "reached every target" in reader.press("Send a test").text
        assert list(slack.posted) == ["#quality"]
        assert "posts through it" in reader.open("/settings/slack").press("Disconnect", 400).text


def test_approval_and_caps(assay, reader):
    def is_approved():
        return assay.get("/api/organizations/@current/")["is_ai_data_processing_approved"]

    reader.open("/settings/models").press("Approve")
    assert is_approved()
    reader.press("Withdraw").press("Save caps", daily_cost_cap_usd="2.5")
    assert not is_approved() and assay.get("")["daily_cost_cap_usd"] == 2.5


def test_retention_and_redaction(assay, reader):
    reader.open("/settings/data").press("Save retention", retention_days="30")
    assert reader.press("Save patterns", 400, redaction_patterns="ok\r\n(").error("redaction_patterns")
    reader.press("Save patterns", redaction_patterns="\\d{4}\r\n\r\nsecret")
    project = assay.get("")
    assert (project["retention_days"], project["redaction_patterns"]) == (30, ["\\d{4}", "secret"])
    reader.press("Save retention", retention_days="")
    assert assay.get("")["retention_days"] is None


def test_erasure_counts_first_and_then_deletes(assay, reader):
    assay.send(generation(), generation(), generation() | {"distinct_id": "stays"})
    assert "deletes 2 events" in reader.open("/settings/data").press("See what would go", id="user-1").text
    assert assay.sql("SELECT count() FROM events") == [[3]]
    reader.press("Erase for good")
    assert assay.sql("SELECT distinct_id FROM events") == [["stays"]]


def test_a_new_project_opens_on_its_own_token(assay, reader):
    reader.open("/settings/projects").press("Create project", name="Staging")
    assert "phc_" in reader.text and assay.token not in reader.text


def test_the_theme_is_kept(reader):
    reader.open("/sql").press("Dark")
    assert reader.response.url.path.endswith("/sql")
    assert next(reader.open("/start").page.all("html")).attributes["data-theme"] == "dark"
