import pytest

from tests.hogql.known import EVENTS, RESULTS, insert_results
from tests.support.servers import new_project


def _filled(server, **settings):
    client = new_project(server.settings.url, **settings)
    client.send(*EVENTS)
    insert_results(server.services.store.clickhouse, client.project_id, RESULTS)
    return client


@pytest.fixture(scope="session")
def in_tokyo(server):
    return _filled(server, timezone="Asia/Tokyo")


@pytest.fixture(scope="session")
def known(server, in_tokyo):
    """Another project holds the same events, so a leak between projects doubles every count."""
    return _filled(server)


@pytest.fixture
def ask(known):
    def ask(query, status=200, client=known, **fields):
        return client.post("query/", {"query": {"kind": "HogQLQuery", "query": query} | fields}, status)

    return ask
