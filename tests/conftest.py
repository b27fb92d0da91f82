import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own settings and provider keys must not reach a test's server.
for name in list(os.environ):
    if name.startswith("ASSAY_") or name.endswith("_API_KEY"):
        del os.environ[name]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests. `server.services` reaches its stores."""
    from tests.support.servers import serving

    with serving(
        tmp_path_factory.mktemp("data"), sentiment_model="vader", allow_private_webhooks=True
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
