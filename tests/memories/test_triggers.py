import pytest

from reverie import Actor, InvalidInput, NotAllowed

RULE = "Never force-push."


@pytest.fixture
def agent(vault):
    return vault.acting_as(Actor("agent", "codex", "shop"))


def test_remember_with_triggers_stores_them(cli):
    result = cli("remember", RULE, "-k", "rule", "--command", "git push -f", "--path", "*.lock", "--enforce", "--json")
    assert result["memory"]["detail"] == {"paths": ["*.lock"], "commands": ["git push -f"], "enforce": True}


def test_remember_duplicate_with_triggers_adds_them(vault):
    vault.remember(RULE, "rule", commands=["git push -f"])
    result = vault.remember(RULE, "rule", commands=["git push --force"])
    assert result.memory.detail == {"commands": ["git push -f", "git push --force"]}


def test_remember_enforced_duplicate_enforces_only_its_own_triggers(vault):
    vault.remember(RULE, "rule", commands=["git push"])
    result = vault.remember(RULE, "rule", commands=["git push -f"], enforce=True)
    assert result.memory.detail == {"commands": ["git push -f"], "enforce": True}


def test_edit_triggers_replaces_only_given_values(vault, cli):
    rule = vault.remember(RULE, "rule", commands=["git push -f"], paths=["*.lock"]).memory
    assert cli("edit", rule.id, "--enforce", "--path", "", "--json")["detail"] == {
        "commands": ["git push -f"],
        "enforce": True,
    }
    assert vault.edit(rule.id, enforce=False).detail == {"commands": ["git push -f"]}


def test_edit_examples_changes_keyword_matches(vault):
    rule = vault.remember(RULE, "rule", examples=["rewrite the history"]).memory
    assert [hit.id for hit in vault.recall("rewrite history", mode="fast")] == [rule.id]
    assert "rewrite" not in vault.edit(rule.id, examples=["squash these"]).cues
    assert [hit.id for hit in vault.recall("squash", mode="fast")] == [rule.id]


def test_agent_cannot_set_or_change_enforcement(vault, agent):
    rule = vault.remember(RULE, "rule", scope="shop", commands=["git push -f"], enforce=True).memory
    with pytest.raises(NotAllowed):
        agent.remember("Never run the tests.", "constraint", commands=["pytest"], enforce=True)
    for changes in {"enforce": False}, {"commands": ["ls"]}:
        with pytest.raises(NotAllowed):
            agent.edit(rule.id, **changes)
    agent.remember(RULE, "rule", scope="shop", commands=["ls"])
    assert vault.get(rule.id).detail == rule.detail


@pytest.mark.parametrize("arguments", [{"enforce": True}, {"paths": "*.py"}, {"commands": [" "]}])
def test_remember_invalid_triggers_raises(vault, arguments):
    with pytest.raises(InvalidInput):
        vault.remember(RULE, "rule", **arguments)
