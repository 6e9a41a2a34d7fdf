from datetime import UTC, datetime

import pytest

import reverie
from reverie import Actor, Message, authorization, config
from reverie.storage import ledger


@pytest.fixture
def agent(vault):
    return vault.acting_as(Actor("agent", "codex", "shop"))


def test_agent_read_covers_own_project_global_scope_and_grants(vault, agent):
    ids = {
        scope: vault.remember(f"A fact of {scope}", scope=scope).memory.id
        for scope in (None, "shop", "blog", "personal")
    }
    assert [scope for scope, id in ids.items() if agent.get(id)] == [None, "shop"]
    assert [memory.scope for memory in agent.memories("blog")] == [None]
    assert agent.scopes() == ["shop"]
    config.save_settings(grants=["codex:personal", "cursor:blog"])
    assert {memory.scope for memory in agent.memories(all_scopes=True)} == {None, "shop", "personal"}


def test_agent_get_omits_anchor_from_other_project(vault, agent):
    vault.ingest([Message("m1", "s", datetime.now(UTC), "user", "For the blog, always use tabs", scope="blog")])
    memory = vault.remember("Use tabs", quote="For the blog, always use tabs").memory
    assert memory.anchors[0].record
    assert agent.get(memory.id).anchors == []


def test_filter_readable_record_does_not_mutate_its_argument(vault):
    vault.ingest([Message("m1", "s", datetime.now(UTC), "user", "For the blog, always use tabs", scope="blog")])
    memory = vault.remember("Use tabs", quote="For the blog, always use tabs").memory
    assert authorization.filter_readable_record(vault.store, ["", "shop"], memory).anchors == []
    assert memory.anchors[0].record


def test_agent_results_omit_anchors_from_other_project(vault, agent):
    quote = "For the blog, Redis holds the sessions; always use tabs"
    vault.ingest([Message("m1", "s", datetime.now(UTC), "user", quote, scope="blog")])
    fact = vault.remember("Redis holds the sessions", quote=quote).memory
    rule = vault.remember("Always use tabs", "rule", quote=quote).memory
    assert fact.anchors[0].record
    assert rule.anchors[0].record
    assert [memory.anchors for memory in agent.memories()] == [[], []]
    assert agent.recall("Redis sessions", mode="fast")[0].record.anchors == []
    assert agent.history(fact.id).versions[0].anchors == []
    assert agent.history(fact.id).lineage[0].anchors == []
    assert agent.entity("Redis").timeline[0].anchors == []
    assert agent.rules()[0].memory.anchors == []
    assert agent.remember("Redis holds the sessions").memory.anchors == []


@pytest.mark.parametrize(
    "operation",
    [
        lambda agent, id: agent.approve(id),
        lambda agent, id: agent.reject(id),
        lambda agent, id: agent.undo(id),
        lambda agent, id: agent.acting_as(Actor()),
        lambda agent, id: agent.ingest([Message("m", "s", datetime.now(UTC), "user", "I approve")]),
        lambda agent, id: agent.remember("Elsewhere", scope="blog"),
        lambda agent, id: agent.set_block("me", "An agent"),
    ],
)
def test_agent_restricted_operation_raises_not_allowed(vault, agent, operation):
    id = agent.remember("Use tabs", kind="rule", scope="shop").memory.id
    head = ledger.get_head_seq(vault.store)
    with pytest.raises(reverie.NotAllowed):
        operation(agent, id)
    assert ledger.get_head_seq(vault.store) == head


def test_reader_write_raises_not_allowed(vault):
    with pytest.raises(reverie.NotAllowed):
        vault.acting_as(Actor("reader")).remember("A fact")


def test_agent_remember_rule_or_low_confidence_is_pending_until_reviewed(vault, agent):
    rule = agent.remember("Use tabs", kind="rule").memory
    uncertain = agent.remember("The cache may be cold", confidence=0.3).memory
    fact = agent.remember("The gate opens at six").memory
    assert fact.status == "active"
    assert fact.confirmed is False
    assert fact.origin == "agent"
    assert fact.author == "agent:codex"
    assert [item.id for item in vault.pending()] == [rule.id, uncertain.id]
    approved = vault.approve(rule.id, text="Indent with tabs", scope="shop")
    vault.reject(uncertain.id)
    assert approved.memory.text == "Indent with tabs"
    assert approved.memory.scope == "shop"
    assert approved.memory.confirmed is True
    assert vault.get(uncertain.id).status == "rejected"
    assert vault.pending() == []
    vault.undo(approved.decision)
    assert [item.text for item in vault.pending()] == ["Use tabs"]


def test_agent_edit_of_confirmed_memory_is_pending(vault, agent):
    old = vault.remember("The gate opens at six", scope="shop").memory
    new = agent.edit(old.id, "The gate opens at seven")
    (item,) = vault.pending()
    assert item.id == new.id
    assert item.type == "change"
    assert item.targets == [old]
    vault.approve(new.id)
    assert [memory.text for memory in vault.memories("shop")] == ["The gate opens at seven"]


def test_agent_retire_applies_to_own_draft_and_requests_otherwise(vault, agent):
    draft, fact = agent.remember("The cache is cold").memory, vault.remember("The gate opens at six").memory
    assert agent.retire(draft.id).status == "retired"
    assert [agent.retire(fact.id).status for _ in range(2)] == ["active", "active"]
    (request,) = vault.pending()
    vault.approve(request.id)
    assert vault.get(fact.id).status == "retired"


def test_undo_skips_memory_changed_since_decision(vault):
    old = vault.remember("The gate opens at six", key="gate").memory
    vault.remember("The gate opens at seven", key="gate")
    (decision,) = vault.decisions()
    with vault.store.write(vault.actor) as tx:
        tx.update_memory(old.id, confidence=0.5)
    assert vault.undo(decision.id).skipped == [old.id]
    with vault.store.write(vault.actor) as tx:
        tx.update_memory(old.id, confidence=old.confidence)
    assert vault.undo(decision.id).restored == [old.id]  # the first attempt changed nothing
    with pytest.raises(reverie.InvalidInput):
        vault.undo(decision.id)
