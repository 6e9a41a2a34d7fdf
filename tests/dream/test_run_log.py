from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.dream_factories import learn_memory, make_proposal
from reverie import InvalidInput, NotAllowed, NotFound, Proposal
from reverie.memories import writer
from reverie.storage import journal
from tests.support.dream import AGENT


def test_rollback_undoes_run_and_skips_later_changes(vault):
    old_rule = learn_memory(vault, "Use British spelling")
    run = vault.dream(
        [
            make_proposal(vault, "Use US spelling", op="supersede", targets=[old_rule.id]),
            make_proposal(vault, "Keep commits small"),
            make_proposal(vault, "Pin image tags"),
            make_proposal(vault, "what is a CRDT, actually?", "CRDTs", op="study"),
        ]
    )
    spelling_rule, commit_rule, tag_rule = run.proposed
    vault.approve(spelling_rule.id)
    vault.approve(tag_rule.id, text="Pin every image tag")
    assert len(run.worth_learning) == 1
    result = vault.rollback(run.id)
    assert set(result.undone) == {old_rule.id, spelling_rule.id, commit_rule.id}
    assert result.skipped == [tag_rule.id]
    assert {memory.text for memory in vault.memories("shop")} == {"Use British spelling", "Pin every image tag"}
    assert vault.pending() == []
    assert vault.dream_log()[0].status == "rolled back"
    assert vault.study.inbox() == []
    with pytest.raises(InvalidInput):
        vault.rollback(run.id)
    with pytest.raises(NotFound):
        vault.rollback(old_rule.id)
    with pytest.raises(NotAllowed):
        vault.acting_as(AGENT).rollback(run.id)


def test_merge_is_validated_atomic_and_reversible(vault, monkeypatch):
    originals = [
        learn_memory(vault, "Run the linter before a push"),
        learn_memory(vault, "Run the tests before a push"),
    ]
    merge = Proposal("merge", confidence=0.9, anchors=[(originals[0].id, "Run the linter")])
    merge.targets = [memory.id for memory in originals]
    assert vault.dream([replace(merge, text="Be careful")]).refused[0].check == "merge"
    merge.text = "Run the linter and the tests before a push"
    with monkeypatch.context() as patch:
        remember = writer.write_memory
        patch.setattr(writer, "write_memory", lambda *args: (remember(*args), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            vault.dream([merge])
    assert vault.pending() == []
    run = vault.dream([merge])
    merged = vault.approve(run.proposed[0].id).memory
    assert {anchor.record for anchor in merged.anchors} == set(merge.targets)
    assert merged.votes == 3
    assert [vault.get(memory.id).status for memory in originals] == ["superseded"] * 2
    vault.rollback(run.id)
    assert {memory.id for memory in vault.memories("shop")} == set(merge.targets)


def test_dream_unused_draft_retires_until_rollback(vault, monkeypatch):
    agent = vault.acting_as(AGENT)
    with monkeypatch.context() as patch:
        patch.setattr(journal, "get_current_time", lambda: datetime.now(UTC) - timedelta(days=100))
        unused_draft = agent.remember("The cache is warmed at night", scope="shop").memory
        agent.remember("Invoices are numbered by year", "decision", scope="shop")
        vault.remember("The office is in Porto", scope="shop")
    vault.context(scope="shop", topic="decision")
    run = vault.dream()
    assert run.retired == [unused_draft.id]
    assert vault.get(unused_draft.id).status == "retired"
    vault.rollback(run.id)
    assert vault.get(unused_draft.id).status == "active"


def test_undo_of_rollback_reopens_only_the_suggestions_that_it_dismissed(vault):
    run = vault.dream(
        [make_proposal(vault, f"what is a {topic}, actually?", topic, op="study") for topic in ("CRDT", "WAL")]
    )
    vault.study.dismiss(run.worth_learning[1])
    vault.undo(vault.rollback(run.id).decision)
    assert [suggestion.topic for suggestion in vault.study.inbox()] == ["CRDT"]
    vault.rollback(run.id)
    vault.dream_again(run.id)
    outcomes = [vault.suggest_learning(topic, "It came up again").outcome for topic in ("CRDT", "WAL")]
    assert outcomes == ["created", "duplicate"]


def test_undo_of_rollback_after_the_same_proposal_recurred_is_refused(vault):
    proposal = make_proposal(vault, "Keep commits small")
    decision = vault.rollback(vault.dream([proposal]).id).decision
    vault.dream([proposal])
    with pytest.raises(InvalidInput, match="already has this text"):
        vault.undo(decision)
    assert [item.text for item in vault.pending()] == ["Keep commits small"]
