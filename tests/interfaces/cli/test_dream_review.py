import sys

import pytest
import typer

from benchmarks.dream_factories import make_proposal
from reverie import Actor
from reverie.interfaces.cli import review


@pytest.fixture
def review_with_keys(cli, vault, monkeypatch):
    """Return a function that reviews three proposed rules with the given keys and returns the output and the rules."""
    texts = "Use tabs", "Pin image tags", "Keep commits small"
    proposed = vault.dream([make_proposal(vault, f"please: {text}", text) for text in texts]).proposed

    def run_review(keys):
        keys = iter(keys)
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        monkeypatch.setattr(typer, "getchar", lambda: next(keys))
        monkeypatch.setattr(typer, "confirm", lambda _: next(keys) == "y")
        monkeypatch.setattr(review, "input", lambda _: "Pin tags", raising=False)
        return cli("review"), [vault.get(memory.id) for memory in proposed]

    return run_review


def test_review_keys_change_scope_edit_and_reject(review_with_keys):
    output, (tabs, tags, commits) = review_with_keys("?gaer")
    assert tabs.scope is None
    assert tabs.confirmed is True
    assert tags.text == "Pin tags"
    assert commits.status == "rejected"
    assert "“please: Use tabs”" in output
    assert "Approved 2, rejected 1; 0 items left" in output


@pytest.mark.parametrize(
    ("keys", "statuses"),
    [("rusAy", "pending active active"), ("aRnq", "active pending pending"), ("uRy", "rejected rejected rejected")],
)
def test_review_undo_skip_and_bulk_keys_set_statuses(review_with_keys, keys, statuses):
    assert [memory.status for memory in review_with_keys(keys)[1]] == statuses.split()


def test_review_without_terminal_requires_json(cli, vault):
    vault.dream([make_proposal(vault, "Use tabs")])
    assert "reverie pending" in cli("review", code=1)
    assert len(cli("review", "--json")) == 1


def test_pending_with_scope_lists_project_and_global_items(cli, vault):
    for scope, text in ("shop", "Use tabs"), ("blog", "Pin image tags"), (None, "Keep commits small"):
        vault.acting_as(Actor("agent", "codex", scope)).remember(text, "rule", scope=scope)
    output = cli("pending", "-s", "shop")
    assert ["Use tabs" in output, "Pin image tags" in output, "Keep commits small" in output] == [True, False, True]
