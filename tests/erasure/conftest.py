import uuid

import pytest


@pytest.fixture
def secret():
    return f"secret-{uuid.uuid4().hex}"
