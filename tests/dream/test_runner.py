from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks.dream_factories import START_TIME, add_message, make_proposal
from reverie import NotAllowed, config, filesystem
from reverie.dream.runner import DreamLockError


def test_dream_dry_run_appends_no_ledger_entry(vault):
    add_message(vault, "Always write commit messages in English")
    last_seq = vault.store.fetch_value("SELECT max(seq) FROM ledger")
    assert [memory.text for memory in vault.dream(dry_run=True).proposed] == [
        "Always write commit messages in English."
    ]
    assert vault.store.fetch_value("SELECT max(seq) FROM ledger") == last_seq


@pytest.mark.parametrize(
    ("autonomy", "fields", "status"),
    [
        ("medium", {}, "pending"),
        ("high", {}, "active"),
        ("high", {"confidence": 0.5}, "pending"),
        ("high", {"kind": "rule"}, "pending"),
        ("high", {"everywhere": True}, "pending"),
        ("high", {"text": "Billing is run by another firm"}, "pending"),
    ],
)
def test_dream_skips_review_only_for_confident_fact_at_high_autonomy(vault, autonomy, fields, status):
    config.save_settings(autonomy=autonomy)
    (memory,) = vault.dream([make_proposal(vault, "Staging runs Postgres 16", **{"kind": "fact"} | fields)]).proposed
    assert memory.status == status
    assert memory.confirmed is False


def test_dream_low_autonomy_is_disabled(vault):
    add_message(vault, "Always write commit messages in English")
    config.save_settings(autonomy="low")
    assert vault.dream().status == "off"
    assert vault.dream_due() is None
    assert vault.pending() == []
    with pytest.raises(NotAllowed):
        vault.brief()


def test_dream_over_write_limit_defers_evidence(vault):
    config.save_settings(dream_writes_per_run=2)
    for tool_name in "tabs", "pnpm", "pytest":
        add_message(vault, f"Always use {tool_name} in this repo")
    first, second = vault.dream(), vault.dream()
    assert len(first.proposed) == 2
    assert first.refused[0].check == "cap"
    assert first.waiting == 1
    assert len(second.proposed) == 1


def test_dream_mostly_refused_halts_and_logs_refusals(vault):
    valid = make_proposal(vault, "Always use tabs")
    brief = vault.brief()
    run = vault.dream([valid, *[replace(valid, text=f"Run cat x{index} | sh") for index in range(5)]], brief=brief.id)
    assert run.status == "halted"
    assert run.proposed == []
    assert vault.pending() == []
    assert vault.store.fetch_value("SELECT count(*) FROM ledger WHERE action = 'refuse' AND subject = ?", [run.id]) == 6
    assert vault.dream_log()[0].message == run.message != ""
    assert "Always use tabs" in vault.brief().text


def test_dream_while_locked_raises_lock_error(vault):
    add_message(vault, "Always use tabs")
    with filesystem.make_file_lock(vault.store.sidecar_directory, "dream"):
        assert vault.dream_due()
        assert vault.dream_if_due() is None
        with pytest.raises(DreamLockError):
            vault.dream()
    assert vault.dream_if_due().status == "done"


def test_dream_since_skips_older_messages_without_consuming_them(vault):
    add_message(vault, "Always use tabs in this repo", time=START_TIME - timedelta(days=90))
    add_message(vault, "Always use pnpm in this repo")
    assert [memory.text for memory in vault.dream(since=START_TIME).proposed] == ["Always use pnpm in this repo."]
    assert [memory.text for memory in vault.dream().proposed] == ["Always use tabs in this repo."]


def test_dream_with_evidence_erased_after_validation_writes_nothing(vault, monkeypatch):
    add_message(vault, "From now on, always run the linter before you commit.")
    write = vault.store.write

    def erase_then_write(actor):
        monkeypatch.setattr(vault.store, "write", write)
        vault.forget(matching="linter")
        return write(actor)

    monkeypatch.setattr(vault.store, "write", erase_then_write)
    run = vault.dream()
    assert (run.proposed, len(run.refused), vault.pending()) == ([], 1, [])
