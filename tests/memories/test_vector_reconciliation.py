"""Reconciliation by vectors, in small and large scopes. None of these statements is in the training data."""

from pathlib import Path

import pytest

from reverie.memories.conflicts import list_undecided_pairs

pytestmark = pytest.mark.usefixtures("embedder")
COMPATIBLE_TEXTS = Path(__file__).with_name("compatible_statements.txt").read_text(encoding="utf-8").splitlines()


@pytest.fixture
def write_and_index(vault, month_start):
    def write_and_index(texts, month=1):
        with vault.store.write(vault.actor):
            for text in texts:
                vault.remember(text, observed_at=month_start(month))
        vault.index()

    return write_and_index


def get_disputed_pairs(vault):
    return {(conflict.old_memory.text, conflict.new_memory.text) for conflict in vault.conflicts()}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("做笔记首选 Notion。", "做笔记更倾向于 Obsidian。"),
        ("报销单还在审批。", "报销单批下来了。"),
        ("The grant report is still unfinished.", "The grant report is finished and sent."),
    ],
)
def test_index_reworded_change_is_recalled_first(vault, write_and_index, old, new):
    write_and_index([old])
    write_and_index([new], month=2)
    assert [hit.text for hit in vault.recall(old, mode="fast")] == [new, old]


@pytest.mark.parametrize(
    "texts",
    [
        ("Orders and payments are stored in Postgres", "Postgres backups run every night and are kept for 30 days"),
        ("Parcels are tracked in MariaDB", "MariaDB was restarted on Sunday"),
    ],
)
def test_index_compatible_facts_both_stay_active(vault, write_and_index, get_active_texts, texts):
    for month, text in enumerate(texts, 1):
        write_and_index([text], month)
    assert get_active_texts() == set(texts)
    assert not get_disputed_pairs(vault)


def test_index_large_scope_detects_changes_with_few_disputes(vault, write_and_index, get_active_texts):
    write_and_index(COMPATIBLE_TEXTS)
    assert get_active_texts() == set(COMPATIBLE_TEXTS)
    assert len(get_disputed_pairs(vault)) <= 0.03 * len(COMPATIBLE_TEXTS)
    changes = {
        "The dishwasher is leaking.": "The dishwasher has been repaired and no longer leaks.",
        "CI takes about twelve minutes.": "CI is down to four minutes.",
        "Has never seen Star Wars.": "Saw Star Wars at the cinema as a child.",
        "喜欢喝茉莉花茶。": "茉莉花茶喝腻了，现在更喜欢乌龙茶。",
    }
    write_and_index(changes.values(), month=2)
    undecided_pairs = {(old.text, new.text) for old, new in list_undecided_pairs(vault.store, None, 1000)}
    assert get_active_texts() >= set(COMPATIBLE_TEXTS)
    assert set(changes.items()) <= get_disputed_pairs(vault) | undecided_pairs


def test_remember_model_loaded_returns_neighbour_in_other_language(vault):
    neighbour = vault.remember("发票每月五号寄给客户", scope="shop").memory
    vault.remember("发票每月八号寄给客户", scope="blog")
    vault.remember("The cat sleeps on the piano", scope="shop")
    result = vault.remember("Invoices are sent to customers on the tenth of each month", scope="shop")
    assert [other.id for other in result.related] == [neighbour.id]


def test_approve_embedded_proposal_is_compared_by_vector(vault, agent):
    vault.remember("包管理器用 yarn", "rule", scope="shop")
    proposal = agent.remember("Install dependencies with pnpm from now on", "rule", scope="shop").memory
    vault.index()
    vault.approve(proposal.id)
    assert vault.recall("yarn", scope="shop", mode="fast")[0].id == proposal.id


def test_index_template_instances_all_stay_active(vault, write_and_index, get_active_texts):
    restaurants = [
        prefix + suffix
        for prefix in ("Bel", "Cor", "Dan", "Fen", "Gal", "Mor")
        for suffix in ("ato", "ino", "usa", "ek")
    ]
    write_and_index(texts := {f"Had supper at {restaurant} in November." for restaurant in restaurants})
    assert get_active_texts() == texts
    assert len(get_disputed_pairs(vault)) <= 1
