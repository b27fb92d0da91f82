import pytest

from tests.support.commands import commands_of


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """A developer's own servers stay out of sight."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(assay):
    return commands_of(assay)
