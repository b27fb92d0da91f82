import uuid

import pytest

from tests.support.mail import MailServer
from tests.support.receivers import Receiver, Slack
from tests.support.reporting import PASSES_WHEN_OK
from tests.support.servers import new_project, serving


@pytest.fixture(scope="session")
def mail():
    with MailServer() as running:
        yield running


@pytest.fixture(scope="session")
def slack():
    with Slack() as running:
        yield running


@pytest.fixture
def hook():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="session")
def reporting_server(tmp_path_factory, mail, slack):
    settings = {"smtp_url": mail.url, "slack_api_url": slack.api_url, "allow_private_webhooks": True}
    with serving(tmp_path_factory.mktemp("reports"), sentiment_model="vader", **settings) as running:
        yield running


@pytest.fixture
def assay(reporting_server):
    return new_project(reporting_server.settings.url)


@pytest.fixture
def services(reporting_server):
    return reporting_server.services


@pytest.fixture
def check(assay):
    """An evaluation that passes the reply "ok", and gives the reply as its reasoning."""
    return assay.hog(PASSES_WHEN_OK, name="Reply is fine")


@pytest.fixture
def address():
    return f"{uuid.uuid4().hex[:8]}@example.com"
