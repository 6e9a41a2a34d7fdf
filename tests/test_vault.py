import inspect
from datetime import UTC, datetime, timedelta
from typing import get_type_hints

import pytest

from reverie import Actor, Vault

START_TIME = datetime(2026, 3, 1, tzinfo=UTC)


def get_day(offset):
    return START_TIME + timedelta(offset)


def test_memories_as_of_returns_versions_valid_at_that_time(vault):
    vault.remember("The office is in Porto", key="office", observed_at=get_day(0))
    vault.remember("The office is in Oslo", key="office", observed_at=get_day(10))
    gate = vault.remember("The gate opens at six", observed_at=get_day(2)).memory
    vault.edit(gate.id, "The gate opens at seven", observed_at=get_day(6))
    vault.retire(gate.id, at=get_day(12))
    assert {
        offset: [memory.text for memory in vault.memories(as_of=get_day(offset))] for offset in (-1, 3, 11, 12)
    } == {
        -1: [],
        3: ["The gate opens at six", "The office is in Porto"],
        11: ["The office is in Oslo", "The gate opens at seven"],
        12: ["The office is in Oslo"],
    }


PUBLIC_METHODS = {
    name: member.fget if isinstance(member, property) else member
    for name, member in vars(Vault).items()
    if not name.startswith("_")
}


def test_public_methods_have_resolvable_annotations():
    assert [name for name, method in PUBLIC_METHODS.items() if "return" not in get_type_hints(method)] == []


def test_public_method_docstrings_name_every_parameter():
    undocumented = [
        f"{name}.{parameter}"
        for name, method in PUBLIC_METHODS.items()
        for parameter in inspect.signature(method).parameters
        if parameter != "self" and parameter not in method.__doc__
    ]
    assert undocumented == []


@pytest.mark.parametrize("kind", ["rule", "skill"])
def test_generated_files_follow_supersession_by_direct_store_write(vault, home, kind):
    text = "Indent with tabs"
    memory = vault.remember(text, "rule").memory if kind == "rule" else vault.add_skill(text, "Press the tab key")
    vault.sync_rules()
    vault.export_skills(home / "skills")

    def read_generated_files():
        return "".join(path.read_text(encoding="utf-8") for path in home.rglob("*.md"))

    assert text in read_generated_files()
    with vault.store.write(Actor()) as tx:
        tx.update_memory(memory.id, status="superseded", valid_to=tx.now)
    assert text not in read_generated_files()
