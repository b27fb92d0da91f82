import pytest

from tests.web.reader import Reader


@pytest.fixture
def reader(assay):
    return Reader(assay)
