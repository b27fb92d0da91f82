import pytest

from tests.support.agent import agent_of


@pytest.fixture
def agent(assay):
    with agent_of(assay) as connected:
        yield connected
