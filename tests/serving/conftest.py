import pytest

from tests.folder import Folder


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """A project with two versions, which no test changes."""
    registry = Folder(tmp_path_factory.mktemp("registry"))
    registry.do("backfill", "--through", "2021Q1")
    return registry
