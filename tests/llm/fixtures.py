import pytest

from tests.support.providers import Provider, add_key, approved


@pytest.fixture
def provider(assay):
    """It says true to everything until a test gives it another `answer`. Model calls are approved."""
    with Provider() as running, approved(assay):
        yield running


@pytest.fixture
def key(assay, provider):
    return add_key(assay, provider)
