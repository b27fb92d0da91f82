import os

import pytest
from hypothesis import settings

pytest_plugins = ["tests.hogql.fixtures", "tests.llm.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own settings and provider keys must not reach a test's server.
for name in list(os.environ):
    if name.startswith("ASSAY_") or name.endswith("_API_KEY"):
        del os.environ[name]
# Without bytecode, each of the many processes that tests start would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="run on PostgreSQL and ClickHouse over HTTP")


def pytest_configure(config):
    config.addinivalue_line("markers", "one_machine: about the stores in the data folder")


def _takes_minutes(item):
    timeout = item.get_closest_marker("timeout")
    return timeout is not None and timeout.args[0] > float(item.config.getini("timeout"))


def pytest_collection_modifyitems(config, items):
    # The longest tests go first. Started last, one would leave the other worker idle until it ends.
    items.sort(key=_takes_minutes, reverse=True)
    if config.getoption("--cluster"):
        config.hook.pytest_deselected(
            items=[item for item in items if item.get_closest_marker("one_machine")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("one_machine")]


@pytest.fixture(scope="session", autouse=True)
def stores(request):
    """PostgreSQL and ClickHouse servers, which start when they are first needed."""
    from tests.support.stores import Stores

    with Stores() as servers:
        if request.config.getoption("--cluster"):
            from tests.support.servers import DefaultStores

            DefaultStores.servers = servers
        yield servers


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests. `server.services` reaches its stores."""
    from tests.support.servers import serving

    with serving(
        tmp_path_factory.mktemp("data"), sentiment_model="vader", allow_private_webhooks=True, workers=3
    ) as running:
        yield running


@pytest.fixture
def assay(server):
    """A client of a project of this test's own."""
    from tests.support.servers import new_project

    return new_project(server.settings.url)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a test may not skip: {report.longrepr}"
    return report
