import subprocess

import pytest

from tests.support.client import generation
from tests.support.servers import ServerProcess


class ServerInAUserNamespace(ServerProcess):
    launcher = ("unshare", "--map-root-user")


@pytest.mark.one_machine
def test_queries_work_for_root_in_a_user_namespace(tmp_path):
    if subprocess.run("unshare --map-root-user true", shell=True, capture_output=True).returncode:
        pytest.skip("It needs the right to make a user namespace.")
    with ServerInAUserNamespace(tmp_path / "data") as server:
        assay = server.client()
        assay.send(generation())
        assert [assay.sql("SELECT count(), max(distinct_id) != '' FROM events")[0][0] for _ in "12"] == [1, 1]
