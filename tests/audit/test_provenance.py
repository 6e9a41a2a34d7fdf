from reverie import Actor, Anchor
from tests.support.governance import insert_memory, insert_message


def test_trace_lists_readable_origins_and_dependents(vault):
    message_id = insert_message(vault, "From now on, use pnpm.", source="talk.jsonl", line=7, scope="shop")
    agent = vault.acting_as(Actor("agent", "codex", "shop"))
    rule_id = agent.remember("Use pnpm", kind="rule", scope="shop", anchors=[(message_id, "use pnpm")]).memory.id
    decision_id = vault.approve(rule_id, everywhere=True).decision
    private_id = insert_memory(vault, "A private conclusion", Anchor(rule_id), scope="personal")
    context_id = vault.context().id

    origins = vault.trace(context_id).origins
    assert [(step.id, step.depth) for step in origins] == [(rule_id, 1), (None, 2), (decision_id, 2), (message_id, 2)]
    assert origins[-1].quote == "use pnpm"
    assert (origins[-1].source, origins[-1].line) == ("talk.jsonl", 7)
    assert [step.id for step in vault.trace(message_id).dependents] == [rule_id, private_id]
    assert [step.id for step in vault.trace(rule_id).dependents] == [private_id, context_id]

    other_scope_agent = vault.acting_as(Actor("agent", "codex", "blog"))
    restricted_trace = other_scope_agent.trace(rule_id)
    assert {step.id for step in restricted_trace.origins + restricted_trace.dependents} == {None, context_id}
    assert vars(other_scope_agent.trace(message_id)) == vars(other_scope_agent.trace("t0")) | {"id": message_id}

    vault.forget(rule_id)
    assert [step.type for step in vault.trace(context_id).origins] == ["erased"]
