import pytest

from benchmarks.dream_factories import learn_memory
from reverie import InvalidInput, NotFound
from tests.support.dream import AGENT


def test_feedback_repeated_counts_once_per_injection(vault):
    rule = learn_memory(vault, "Use pnpm for installs")
    outcomes = []
    for _ in range(2):
        vault.context(scope="shop")
        outcomes += [vault.feedback("helpful", rule.id).outcome for _ in range(2)]
    assert outcomes == ["counted", "counted before"] * 2
    assert vault.get(rule.id).votes == 4


def test_feedback_from_agent_leaves_confirmed_memory_unchanged(vault):
    rule, agent = learn_memory(vault, "Use pnpm for installs"), vault.acting_as(AGENT)
    agent.feedback("helpful", rule.id)
    vault.context(scope="shop")
    assert agent.feedback("harmful", rule.id).outcome == "waits for review"
    assert agent.feedback("correct", rule.id, text="Use yarn for installs").outcome == "waits for review"
    assert vault.get(rule.id) == rule
    change, downvote = vault.pending()
    assert vault.approve(downvote.id).memory.votes == 1
    with pytest.raises(InvalidInput):
        agent.feedback("approve", change.id)
    with pytest.raises(NotFound):
        agent.feedback("helpful", learn_memory(vault, "Use port 7001", project="blog").id)


def test_feedback_correction_becomes_rule_only_from_person(vault):
    vault.acting_as(AGENT).feedback("correct", text="Always use yarn in this repo", scope="shop")
    vault.feedback("correct", text="Always use pnpm in this repo", scope="shop")
    assert {evidence.kind for evidence in vault.gather()} == {"report", "correction"}
    assert [rule.text for rule in vault.dream().proposed] == ["Always use pnpm in this repo."]


@pytest.mark.parametrize("signal", ["great", "helpful", "correct"])
def test_feedback_invalid_or_incomplete_raises_invalid_input(vault, signal):
    with pytest.raises(InvalidInput):
        vault.feedback(signal)
