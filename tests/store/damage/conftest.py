import os
import shutil
from datetime import UTC, datetime

import pytest

from tests.support.client import Client, generation
from tests.support.servers import API_KEY, serving


@pytest.fixture(scope="session")
def whole_folder(tmp_path_factory):
    """Of a stopped server. January to March 2024 each have a part of 100 events and one of their results."""
    data = tmp_path_factory.mktemp("whole") / "data"
    with serving(data) as server:
        assay = Client(server.settings.url, API_KEY)
        evaluation = assay.hog("return true")
        for month in (1, 2, 3):
            at = datetime(2024, month, 15, tzinfo=UTC)
            assay.send(*[generation(os.urandom(400).hex(), at=at) for _ in range(100)])
        assert assay.summary(evaluation, date_from="all")["coverage"]["scored"] == 300
    return data


@pytest.fixture
def data(whole_folder, tmp_path):
    return shutil.copytree(whole_folder, tmp_path / "data", symlinks=True)
