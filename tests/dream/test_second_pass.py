import re

import pytest

from benchmarks.dream_factories import add_message, learn_memory, make_proposal
from reverie import Actor
from reverie.memories import conflicts


def propose_rule(vault, text, **fields):
    return vault.dream([make_proposal(vault, text, **fields)]).proposed[0]


def get_second_pass(vault):
    while (brief := vault.brief()).evidence[0].kind == "turn":
        vault.dream([], brief=brief.id)
    return brief


def get_short_id(brief, memory):
    return re.search(rf"(?m)^(m\d+) .*{re.escape(memory.text)}", brief.text)[1]


def test_second_pass_merges_drops_and_moves_candidates(vault):
    first = propose_rule(vault, "Open a pull request for each change", commands=["git push"])
    second = propose_rule(vault, "Never push straight to main", session="s2")
    reversed_rule = propose_rule(vault, "Indent the templates with tabs")
    personal_rule = propose_rule(vault, "Answer me briefly")
    add_message(vault, "actually, no more tabs in the templates")
    brief = get_second_pass(vault)
    assert "later: actually, no more tabs in the templates" in brief.text
    answer = [
        {"op": "merge", "targets": [get_short_id(brief, first), get_short_id(brief, second)]},
        {"op": "drop", "targets": [get_short_id(brief, reversed_rule)]},
        {"op": "edit", "targets": [get_short_id(brief, personal_rule)], "everywhere": True},
    ]
    run = vault.dream(answer, brief=brief.id)
    assert run.refused == []
    merged, moved = vault.pending()
    assert (merged.text, merged.conversation_count, merged.memory.detail["commands"]) == (first.text, 2, ["git push"])
    assert (moved.text, moved.scope) == (personal_rule.text, None)
    assert vault.brief().text == ""
    vault.rollback(run.id)
    assert {item.id for item in vault.pending()} == {first.id, second.id, reversed_rule.id, personal_rule.id}


def test_drop_active_memory_is_refused(vault):
    rule = learn_memory(vault, "Use pnpm for installs")
    assert vault.dream([{"op": "drop", "targets": [rule.id]}]).refused[0].check == "target"


@pytest.mark.parametrize("is_enforced", [False, True])
def test_annotation_waits_for_review_and_never_widens_enforcement(vault, is_enforced):
    rule = vault.remember(
        "Never edit the lock file", "rule", scope="shop", paths=["*.lock"], enforce=is_enforced
    ).memory
    brief = vault.brief()
    annotation = {"cues": ["upgrade"], "examples": ["bump react"], "paths": ["**"], "commands": ["sed"]}
    (request,) = vault.dream([{"op": "annotate", "targets": ["m1"]} | annotation], brief=brief.id).requests
    assert vault.get(rule.id) == rule
    assert vault.brief().text == ""
    annotated = vault.approve(request).memory
    assert annotated.detail == rule.detail | {"examples": ["bump react"]} | (
        {} if is_enforced else {"commands": ["sed"]}
    )
    assert "upgrade" in annotated.cues


@pytest.mark.parametrize(
    ("relation", "item_types", "remaining_indices"),
    [
        ("replaces", ["supersede"], [1]),
        ("same", ["supersede"], [0]),
        ("contradicts", ["conflict"], [1]),
        ("unrelated", [], [0, 1]),
    ],
)
def test_judged_pair_changes_only_after_approval(vault, relation, item_types, remaining_indices):
    pair = [vault.remember(text, scope="shop").memory for text in ("Ana leads billing", "Invoices go through Bo")]
    with vault.store.write(Actor()) as tx:
        conflicts.add_undecided_pair(tx, *pair)
    brief = vault.brief()
    judgement = {"op": "judge", "targets": [get_short_id(brief, side) for side in pair], "relation": relation}
    assert vault.dream([judgement], brief=brief.id).refused == []
    assert len(vault.memories("shop")) == 2
    assert [item.type for item in vault.pending()] == item_types
    for item in vault.pending():
        vault.approve(item.id)
    assert {memory.id for memory in vault.memories("shop")} == {pair[index].id for index in remaining_indices}
    assert vault.dream([judgement], brief=brief.id).refused[0].check == "target"
