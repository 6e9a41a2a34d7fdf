import pytest

from tests.reference import BUILDERS, REFERENCE_DIRECTORY


@pytest.mark.parametrize("file_name", BUILDERS)
def test_reference_matches_public_surface(file_name):
    committed = (REFERENCE_DIRECTORY / file_name).read_text(encoding="utf-8")
    assert BUILDERS[file_name]() == committed, "the public surface changed; review it and run `make reference`"
