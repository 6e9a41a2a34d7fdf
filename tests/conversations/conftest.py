import pytest

from reverie.scopes import resolve_scope


@pytest.fixture
def project_directory(tmp_path):
    directory = tmp_path / "shop"
    directory.mkdir()
    return directory


@pytest.fixture
def scope(project_directory):
    return resolve_scope(project_directory)
