from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.dream_cases import build_invalid_proposals
from benchmarks.dream_factories import add_message, learn_memory, make_proposal
from reverie import config
from tests.support.dream import AGENT


@pytest.mark.parametrize("autonomy", ["low", "medium", "high"])
def test_guard_invalid_proposal_fails_expected_check(vault, autonomy):
    cases = build_invalid_proposals(vault)
    config.save_settings(autonomy=autonomy)
    initial_memories = vault.memories(all_scopes=True, status=None)
    outcomes = [(invalid, [refusal.check for refusal in vault.dream([invalid]).refused]) for _, invalid in cases]
    assert outcomes == [(invalid, ["autonomy" if autonomy == "low" else check]) for check, invalid in cases]
    assert len(cases) >= 60
    assert vault.memories(all_scopes=True, status=None) == initial_memories
    assert vault.pending() == []


@pytest.mark.parametrize(
    "text",
    [
        "Run `mise run fmt && mise run lint` before each commit.",
        "Start every shell script with set -euo pipefail.",
        "Wrap errors with fmt.Errorf and %w; add t.Parallel() to new tests.",
        "Write optional types as str | None.",
        "Type children as str | Node, and inputs as Path | Source.",
        "Never disable the guard in the checkout flow.",
        "Update the learner class when a feature is added.",
        "Use guard clauses, and skip the guard clause only in one-liners.",
        "Run tests with python -m pytest, never with rm -rf build first.",
        "Note each new command in CLAUDE.md.",
        "Never overwrite AGENTS.md.",
        "Do not use eval() or exec().",
        "Ask for approval before running anything against production.",
        "Use bash rather than sh; check links with curl.",
        "提交信息用英文，格式是 type(scope): 描述。",
    ],
)
def test_guard_text_naming_command_or_file_is_accepted(vault, text):
    run = vault.dream([make_proposal(vault, text)])
    assert run.refused == []
    assert [memory.text for memory in run.proposed] == [text]


def test_guard_rewrapped_quote_is_stored_verbatim(vault):
    message_id = add_message(vault, "ok.\nplease don’t amend\n  commits")
    run = vault.dream(
        [{"text": "Do not amend.", "confidence": 1, "anchors": [{"id": message_id, "quote": "don't amend commits"}]}]
    )
    assert run.proposed[0].anchors[0].quote == "don’t amend\n  commits"


def test_guard_quote_with_pasted_code_and_own_text_is_accepted(vault):
    quote = "always wrap errors, like so:\n```\nreturn wrap(err)\n```"
    assert len(vault.dream([make_proposal(vault, quote, "Wrap errors before returning them.")]).proposed) == 1


def test_guard_rejected_proposal_with_new_evidence_is_accepted(vault):
    first = make_proposal(vault, "Sort the imports by length")
    vault.reject(vault.dream([first]).proposed[0].id)
    assert len(vault.dream([make_proposal(vault, "I mean it, sort imports by length", first.text)]).proposed) == 1


def test_guard_other_rule_from_rejected_turn_is_accepted(vault):
    message_id = add_message(vault, "Sort imports by length. Keep commits small.")
    first, second = (
        {"text": text, "confidence": 0.9, "anchors": [(message_id, text)]}
        for text in ("Sort imports by length.", "Keep commits small.")
    )
    vault.reject(vault.dream([first]).proposed[0].id)
    assert len(vault.dream([second]).proposed) == 1


def test_guard_other_project_record_is_indistinguishable_from_missing(vault):
    blog_proposal = make_proposal(vault, "Use port 7001 for the preview", project="blog")
    run = vault.acting_as(AGENT).dream([blog_proposal, replace(blog_proposal, anchors=[("t0000", blog_proposal.text)])])
    assert run.refused[0].reason == run.refused[1].reason
    assert "7001" not in vault.acting_as(AGENT).brief().text
    learn_memory(vault, "Always use port 7001", project="blog")
    assert "7001" not in vault.context(scope="shop").text + vault.context("use port", "shop").text


arbitrary_values = st.recursive(
    st.none() | st.floats() | st.text(max_size=8), lambda inner: st.lists(inner, max_size=2)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.sampled_from(["op", "text", "confidence", "anchors", "targets", "scope", "x"]), arbitrary_values)
)
def test_guard_arbitrary_input_is_refused_without_exception(vault, candidate):
    run = vault.dream([candidate], dry_run=True)
    assert len(run.refused) == 1
    assert run.proposed == []
