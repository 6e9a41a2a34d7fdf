import pytest

from reverie import Actor
from reverie.memories import pairs
from reverie.memories.conflicts import add_undecided_pair, close_undecided_pair, list_undecided_pairs
from reverie.relations.classifier import Classification


@pytest.fixture
def undecided_pair(vault, month_start):
    old = vault.remember("Lunch comes from the Quillmarsh deli", observed_at=month_start(1)).memory
    new = vault.remember("Everyone brings food", "decision", scope="shop", observed_at=month_start(2)).memory
    with vault.store.write(vault.actor) as tx:
        add_undecided_pair(tx, old, new)
    return old.id, new.id


def recall_ids(vault, query, scope="shop", **options):
    return [hit.id for hit in vault.recall(query, mode="fast", scope=scope, **options)]


def test_recall_undecided_pair_returns_newer_first(vault, undecided_pair):
    old_id, new_id = undecided_pair
    assert recall_ids(vault, "Quillmarsh") == [new_id, old_id]
    assert recall_ids(vault, "Quillmarsh", limit=1) == recall_ids(vault, "brings food") == [new_id]
    assert not vault.pending()


def test_recall_counterpart_outside_scope_or_filter_is_omitted(vault, undecided_pair, month_start):
    for options in {"scope": "blog"}, {"kind": "fact"}, {"as_of": month_start(1)}:
        assert recall_ids(vault, "Quillmarsh", **options) == [undecided_pair[0]]


def test_recall_judged_pair_returns_one_side(vault, undecided_pair):
    with vault.store.write(vault.actor) as tx:
        close_undecided_pair(tx, *undecided_pair)
    assert recall_ids(vault, "Quillmarsh") == [undecided_pair[0]]


def test_forget_one_side_erases_pair_and_keeps_other_side(vault, undecided_pair):
    vault.forget(undecided_pair[1])
    assert list_undecided_pairs(vault.store, None, 10) == []
    assert recall_ids(vault, "Quillmarsh") == [undecided_pair[0]]
    assert vault.verify().ok


def test_recall_disputed_memory_returns_both_sides(vault):
    old, new = (vault.remember(f"Was born in {year}.").memory for year in (1970, 1972))
    assert recall_ids(vault, "1970") == recall_ids(vault, "1972") == [new.id, old.id]


@pytest.mark.parametrize(("kind", "pair_count"), [("rule", 0), ("decision", 1)])
def test_remember_similar_draft_links_confirmed_memory_only_in_its_network(vault, monkeypatch, kind, pair_count):
    monkeypatch.setattr(pairs, "classify_pair", lambda *_: Classification("unrelated", "undecided", 0.3, "similar"))
    vault.remember("Reinstall the importer after each change", kind)
    vault.acting_as(Actor("agent", "codex")).remember("The importer reads each change from the queue", "decision")
    assert len(list_undecided_pairs(vault.store, None, 10)) == pair_count
