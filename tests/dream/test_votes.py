from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.dream_factories import add_message, learn_memory, make_proposal


def test_upvote_submitted_twice_is_reviewed_and_counted_once(vault):
    rule = learn_memory(vault, "Use pnpm for installs")
    restatement = make_proposal(vault, "pnpm, please", op="upvote", targets=[rule.id])
    run = vault.dream([restatement, restatement])
    (review_item,) = vault.pending()
    assert review_item.type == "upvote"
    assert review_item.anchors[0].quote == "pnpm, please"
    assert vault.get(rule.id).votes == 2
    assert vault.approve(review_item.id).memory.votes == 3
    assert vault.dream([restatement]).refused[0].check == "known"
    vault.rollback(run.id)
    assert vault.get(rule.id).votes == 2


def test_restated_rule_after_rejected_vote_is_refused(vault):
    rule = learn_memory(vault, "Use pnpm for installs")
    restatement = make_proposal(vault, "use pnpm for installs.")
    (request,) = vault.dream([restatement]).requests
    vault.reject(request)
    assert vault.dream([restatement]).refused[0].check == "known"
    assert vault.get(rule.id).votes == 2


def test_downvote_to_zero_requests_retirement(vault):
    rule = learn_memory(vault, "Use pnpm for installs")
    for quote in "npm is fine here", "just take npm":
        vault.approve(*vault.dream([make_proposal(vault, quote, op="downvote", targets=[rule.id])]).requests)
    (review_item,) = vault.pending()
    assert review_item.type == "retire"
    assert vault.get(rule.id).status == "active"
    vault.approve(review_item.id)
    assert vault.get(rule.id).status == "retired"


def test_edit_rule_adds_vote_and_keeps_condition(vault):
    rule = learn_memory(vault, "Use pnpm for installs", when="adding a package")
    edited = learn_memory(
        vault, "Use pnpm for scripts too", "Use pnpm for installs and scripts", op="edit", targets=[rule.id]
    )
    assert edited.votes == 3
    assert edited.detail["when"] == "adding a package"
    assert vault.get(rule.id).status == "superseded"
    (proposed,) = vault.dream([make_proposal(vault, "Pin image tags")]).proposed
    assert vault.approve(proposed.id, text="Pin all image tags").memory.votes == 3


@pytest.mark.parametrize("is_injected", [True, False])
def test_rules_repetition_after_injection_is_flagged(vault, is_injected):
    rule = learn_memory(vault, "这个仓库用 pnpm 装依赖")
    vault.dream()
    vault.context(scope="shop", session="later" if is_injected else "elsewhere")
    add_message(vault, "I told you, pnpm", session="later", time=datetime.now(UTC) + timedelta(minutes=5))
    (request,) = vault.dream().requests
    assert vault.pending()[0].reason.startswith("not working") == is_injected
    assert vault.rules("shop")[0].not_working == is_injected
    vault.approve(request)
    (statistics,) = vault.rules("shop")
    assert statistics.memory.id == rule.id
    assert statistics.served_by_week[-2:] == [0, 1]
    assert statistics.not_working == is_injected


def test_pending_proposal_takes_vote_and_edit_and_stays_one_item(vault):
    (rule,) = vault.dream([make_proposal(vault, "Do not amend commits")]).proposed
    vault.dream([make_proposal(vault, "no amending, please", session="s2", op="upvote", targets=[rule.id])])
    assert [(item.id, item.repeat_count) for item in vault.pending()] == [(rule.id, 2)]
    vault.dream([make_proposal(vault, "Do not amend pushed commits", session="s3", op="edit", targets=[rule.id])])
    (item,) = vault.pending()
    assert (item.text, item.conversation_count, item.confirmed) == ("Do not amend pushed commits", 3, False)
    assert item.id != rule.id


@pytest.mark.parametrize(("second_condition", "expected"), [("releasing", "committing; releasing"), (None, None)])
def test_merge_applies_wherever_a_target_did(vault, second_condition, expected):
    first = learn_memory(vault, "Run the linter", when="committing")
    second = learn_memory(vault, "Run the tests", when=second_condition)
    merged = learn_memory(vault, "Run the linter and the tests", op="merge", targets=[first.id, second.id])
    assert merged.detail.get("when") == expected


def test_rules_from_rule_file_counts_turns_before_and_after(vault, tmp_path):
    now, path = datetime.now(UTC), tmp_path / "CLAUDE.md"
    add_message(vault, "please don't amend commits", time=now - timedelta(days=30))
    path.write_text("- Never amend commits.\n", encoding="utf-8")
    vault.import_path(path, scope="shop")
    (statistics,) = vault.rules("shop")
    assert (statistics.said_before, statistics.said_after, statistics.remedy) == (1, 0, None)
    add_message(vault, "I told you, never amend commits", session="s2", time=now + timedelta(minutes=5))
    add_message(vault, "how do I amend commits?", session="s2", time=now + timedelta(minutes=6))
    (statistics,) = vault.rules("shop")
    assert (statistics.said_before, statistics.said_after, statistics.remedy) == (1, 1, "trigger")
    assert statistics.said_by_week[-5:] == [1, 0, 0, 0, 1]
    vault.edit(statistics.memory.id, commands=["git commit --amend"])
    assert vault.rules("shop")[0].remedy == "enforce"
