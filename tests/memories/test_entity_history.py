import pytest

from reverie import Actor, NotFound
from tests.support.governance import insert_message


@pytest.fixture
def discussed_vault(vault):
    for day in range(3):
        for role, text in [
            ("user", f"Why does the Tallybook export fail in run {day}? What is its status?"),
            ("assistant", "Let me check the status."),
            ("tool", "$ make\nbuild_helper failed"),
            ("assistant", f"See the Status column of the API. Attempt {day} timed out in invoice_sync.py."),
        ]:
            insert_message(vault, text, session=f"s{day}", day=day, role=role, scope="shop")
    return vault


def test_entities_of_conversations_omit_ordinary_words_and_tool_output(discussed_vault):
    entities = discussed_vault.entities("shop")
    assert [(item.name, item.conversations) for item in entities] == [("Tallybook", 3), ("invoice_sync.py", 3)]


def test_entity_without_memories_lists_exchanges_in_order(discussed_vault):
    discussions = discussed_vault.entity("tallybook", "shop").discussions
    assert [item.session for item in discussions] == ["s0", "s1", "s2"]
    assert "run 1" in discussions[1].request
    assert "Attempt 1 timed out" in discussions[1].reply


def test_entity_after_forget_omits_erased_exchange(discussed_vault):
    discussed_vault.forget(session="s1")
    assert [item.session for item in discussed_vault.entity("Tallybook", "shop").discussions] == ["s0", "s2"]


def test_entity_of_other_project_is_hidden_from_agent(discussed_vault):
    agent = discussed_vault.acting_as(Actor("agent", "codex", "blog"))
    assert agent.entities(all_scopes=True) == []
    with pytest.raises(NotFound):
        agent.entity("Tallybook", all_scopes=True)


def test_reflect_includes_conversations(discussed_vault):
    assert discussed_vault.reflect("Why does the Tallybook export fail?", scope="shop").groups["said"]
