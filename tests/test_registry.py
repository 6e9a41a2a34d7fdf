import pytest

from reverie import InvalidInput, registry


@pytest.mark.parametrize("operation", [registry.create_vault, registry.remove_vault])
@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "", ".", "Work", "work.", "work ", "con", "ｗork", "x" * 65])
def test_registry_rejects_name_that_escapes_directory_or_aliases_another(operation, name):
    with pytest.raises(InvalidInput):
        operation(name)
