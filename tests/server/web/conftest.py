import pytest

from tests.server.web.reader import Reader


@pytest.fixture
def reader(assay):
    return Reader(assay)
