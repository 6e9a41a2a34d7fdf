import json

import pytest

from reverie import Actor, config

TURN_TEXT = "We deploy from the quillmarsh branch"


@pytest.fixture
def claude_vault(vault, tmp_path):
    record = {"type": "user", "uuid": "u1", "sessionId": "s1", "timestamp": "2026-03-01T10:00:00Z"}
    path = tmp_path / "s1.jsonl"
    path.write_text(json.dumps(record | {"message": {"role": "user", "content": TURN_TEXT}}) + "\n", encoding="utf-8")
    vault.import_path(path, scope="shop")
    return vault


@pytest.mark.parametrize(
    ("learner", "grants", "is_sent"),
    [
        ("claude", [], True),
        ("anthropic:model", [], True),
        ("codex", [], False),
        ("codex", ["deepseek:claude-code", "codex:cursor"], False),
        ("codex", ["codex:claude-code"], True),
        ("deepseek:model", ["deepseek:*"], True),
    ],
)
def test_estimate_counts_only_own_vendor_or_granted_turns(claude_vault, monkeypatch, learner, grants, is_sent):
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    config.save_settings(dream_grants=grants)
    estimate = claude_vault.estimate_dream(learner)
    assert (estimate.turns, estimate.withheld) == ((1, {}) if is_sent else (0, {"claude-code": 1}))


def test_estimate_redirected_provider_is_another_vendor(claude_vault, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    assert claude_vault.estimate_dream("anthropic:model").turns == 0


def test_dream_other_vendor_sends_no_turn_or_proposal_until_granted(claude_vault, scripted_model):
    assert claude_vault.dream(learner="local").proposed
    assert "openai-chat:claude-code" in claude_vault.dream().message
    assert claude_vault.dream_due() is None
    claude_vault.reflect("which branch do we deploy from?", scope="shop")
    assert scripted_model.prompts == []
    config.save_settings(dream_grants=["openai-chat:claude-code"])
    claude_vault.dream()
    assert TURN_TEXT in scripted_model.prompts[0]


@pytest.mark.parametrize(("agent_name", "is_sent"), [("claude-code", True), ("codex", False), ("", False)])
def test_brief_for_agent_has_only_its_vendors_turns(claude_vault, agent_name, is_sent):
    brief = claude_vault.acting_as(Actor("agent", agent_name, "shop")).brief()
    assert (TURN_TEXT in brief.text, bool(brief.notice)) == (is_sent, not is_sent)
