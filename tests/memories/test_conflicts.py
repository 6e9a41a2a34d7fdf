import pytest

from reverie.errors import InvalidInput, NotAllowed, NotFound

OLD, NEW = "Kim was born in 1970", "Kim was born in 1972"


@pytest.fixture
def conflict(vault, month_start):
    vault.remember(OLD, observed_at=month_start(1))
    vault.remember(NEW, observed_at=month_start(2))
    (open_conflict,) = vault.conflicts()
    return open_conflict


def get_disputed_texts(vault):
    return {memory.text for memory in vault.memories() if memory.disputed}


def test_remember_contradiction_disputes_both_memories(vault, conflict):
    assert vault.get(conflict.old).text == OLD
    assert vault.get(conflict.new).text == NEW
    assert conflict.relation == "contradiction"
    assert get_disputed_texts(vault) == {OLD, NEW}
    (item,) = vault.pending()
    assert item.id == conflict.id
    assert not item.allows_bulk_action


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"keep": "old"}, {OLD}),
        ({"keep": "new"}, {NEW}),
        ({"keep": "both"}, {OLD, NEW}),
        ({"text": "Kim was born in 1971"}, {"Kim was born in 1971"}),
    ],
)
def test_undo_resolution_reopens_conflict(vault, conflict, get_active_texts, arguments, expected):
    result = vault.resolve(conflict.id, **arguments)
    assert get_active_texts() == {memory.text for memory in result.memories} == expected
    assert not vault.conflicts()
    assert not get_disputed_texts(vault)
    assert not vault.undo(result.decision).skipped
    assert get_active_texts() == get_disputed_texts(vault) == {OLD, NEW}
    assert [open_conflict.id for open_conflict in vault.conflicts()] == [conflict.id]
    assert vault.verify().ok


def test_reject_conflict_keeps_old_memory(vault, conflict, get_active_texts):
    vault.undo(vault.approve(conflict.id).decision)
    vault.reject(conflict.id)
    assert get_active_texts() == {OLD}


@pytest.mark.parametrize(
    "end_memory",
    [
        lambda vault, id: vault.retire(id),
        lambda vault, id: vault.forget(id),
        lambda vault, id: vault.remember("That was about someone else", supersedes=id),
        lambda vault, id: vault.edit(id, "Lou was born in 1972"),
    ],
)
def test_conflict_side_ended_closes_conflict(vault, conflict, end_memory):
    end_memory(vault, conflict.new)
    assert not vault.conflicts()
    assert not vault.pending()
    assert not get_disputed_texts(vault)


def test_conflict_unequal_trust_names_trusted_side(vault, agent):
    confirmed = vault.remember("The manual says the fuse is 5 amps").memory
    agent.remember("The electrician says the fuse is 13 amps")
    (conflict,) = vault.conflicts()
    assert conflict.relation == "source_conflict"
    assert conflict.trusted == confirmed.id
    assert vault.recall("fuse amps", mode="fast")[1].id == confirmed.id


def test_resolve_invalid_arguments_changes_nothing(vault, agent, conflict):
    for arguments in {}, {"keep": "neither"}, {"keep": "old", "text": "x"}, {"text": " "}:
        with pytest.raises(InvalidInput):
            vault.resolve(conflict.id, **arguments)
    with pytest.raises(NotFound):
        vault.resolve(conflict.old, "old")
    with pytest.raises(NotAllowed):
        agent.resolve(conflict.id, "old")
    assert vault.conflicts() == [conflict]


def test_conflicts_other_project_hidden_from_agent(vault, agent):
    for text in OLD, NEW:
        vault.remember(text, scope="blog")
    assert len(vault.conflicts()) == 1
    assert vault.conflicts("shop") == []
    assert agent.conflicts() == []


def test_conflict_commands_list_resolve_show_history(cli):
    assert cli("conflicts", "--json") == []
    assert "--keep" not in cli("conflicts")
    cli("remember", OLD, "--at", "2025-01-01")
    assert "reverie conflicts" in cli("remember", NEW)
    assert f"old: {OLD}" in cli("conflicts")
    (conflict,) = cli("conflicts", "--json")
    assert "--keep" in cli("conflicts", "--keep", "new", code=1)
    assert "reverie undo" in cli("conflicts", conflict["id"], "--keep", "new")
    output = cli("history", conflict["old"])
    assert "status: active → superseded" in output
    assert f"to now: {NEW}" in output
    assert cli("history", conflict["old"], "--json")["versions"][0]["status"] == "active"
    assert "m0" in cli("history", "m0", code=1)
