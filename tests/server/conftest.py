import pytest

from tests.support.furnishing import furnish
from tests.support.providers import Provider
from tests.support.servers import serving


@pytest.fixture(scope="session")
def furnished(tmp_path_factory):
    with (
        serving(tmp_path_factory.mktemp("furnished"), sentiment_model="vader") as server,
        Provider() as provider,
    ):
        yield furnish(server, provider)
