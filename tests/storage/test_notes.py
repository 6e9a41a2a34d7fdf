import pytest

from reverie.storage import notes
from reverie.storage.aliases import AliasResolver


@pytest.mark.parametrize(("note_type", "state", "expected_error"), [("memo", "", "memo"), ("conflict", "ajar", "ajar")])
def test_add_note_with_undeclared_type_or_state_raises(vault, note_type, state, expected_error):
    with pytest.raises(ValueError, match=expected_error), vault.store.write(vault.actor) as tx:
        tx.add_note(note_type, state=state)
    assert notes.list_notes(vault.store) == []


def test_update_note_with_undeclared_state_raises(vault):
    with vault.store.write(vault.actor) as tx:
        note = tx.add_note("unfinished", state="files")
        with pytest.raises(ValueError, match="ajar"):
            tx.update_note(note.id, state="ajar")
    assert notes.find_note(vault.store, note.id).state == "files"


def test_get_body_checks_the_note_type(vault):
    with vault.store.write(vault.actor) as tx:
        note = tx.add_note("reflection", {"tokens": 3})
    assert notes.REFLECTION.get_body(note) == {"tokens": 3}
    with pytest.raises(TypeError):
        notes.CONFLICT.get_body(note)


def test_note_types_that_give_access_are_neither_exported_nor_restored():
    access_types = {"grant", "mount", "publish", "trust"}
    assert access_types <= set(notes.UNEXPORTED_TYPES)
    assert set(notes.UNEXPORTED_TYPES) <= set(notes.KEPT_ON_RESTORE_TYPES)


def test_alias_resolver_follows_chained_aliases(vault):
    vault.alias("Kimmy", "Kim")
    vault.alias("Kim", "Kimberly")
    resolver = AliasResolver(vault.store)
    assert resolver.resolve_token("_kimmy") == "_kimberly"
    assert resolver.resolve_token("_lin") == "_lin"
    assert sorted(resolver.expand_token("_kim")) == ["_kim", "_kimberly", "_kimmy"]
