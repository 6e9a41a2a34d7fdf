from dataclasses import replace

import pytest

from reverie import Actor
from tests.support.sync import START_TIME, assert_converged, connect_machines, converge, deliver_files, make_message


def propose_rule(machine, text="Always use uv to install packages"):
    return machine.vault.acting_as(Actor("agent", "bot", "shop")).remember(text, "rule", scope="shop").memory.id


def test_sync_approved_rule_is_served_on_other_machine(pair):
    laptop, desktop = pair
    id = propose_rule(laptop)
    converge(*pair)
    assert "uv" not in laptop.vault.context(scope="shop").text
    decision = desktop.vault.approve(id).decision
    converge(*pair)
    assert "Always use uv" in laptop.vault.context(scope="shop").text
    assert laptop.vault.undo(decision).restored == [id]
    converge(*pair)
    assert [item.id for item in desktop.vault.pending()] == [id]
    assert_converged(*pair)


def test_sync_same_transcript_is_stored_once_with_its_anchors(pair):
    laptop, desktop = pair
    for machine in pair:
        machine.vault.ingest([make_message(0, "Deploy only on Tuesdays, please.")])
    id = laptop.vault.remember("Releases go out on Tuesdays", scope="shop", quote="only on Tuesdays").memory.id
    converge(*pair)
    [anchor] = desktop.vault.get(id).anchors
    assert (anchor.record, anchor.quote) == (desktop.find_message_id("Deploy"), "only on Tuesdays")
    assert anchor.record != laptop.find_message_id("Deploy")
    assert len(desktop.list_messages()) == 1
    assert_converged(*pair)


@pytest.mark.parametrize("key", [None, "port"])
def test_sync_same_statement_on_both_machines_leaves_one_active(pair, key):
    for machine in pair:
        machine.vault.remember("The API listens on port 8080", scope="shop", key=key, observed_at=START_TIME)
    converge(*pair)
    assert pair[0].list_memories() == ["The API listens on port 8080"]
    assert_converged(*pair)


@pytest.mark.parametrize("operation", ["edit", "supersede", "key"])
def test_sync_concurrent_changes_go_to_review(pair, operation):
    laptop, desktop = pair
    key = "port" if operation == "key" else None
    id = laptop.vault.remember("The API listens on port 8080", scope="shop", key=key).memory.id
    converge(*pair)
    texts = ["The API listens on port 8081", "The API listens on port 8082"]
    for machine, text in zip(pair, texts, strict=True):
        if operation == "edit":
            machine.vault.edit(id, text)
        else:
            machine.vault.remember(text, scope="shop", key=key, supersedes=None if key else id)
    converge(*pair)
    assert laptop.list_memories() == desktop.list_memories() == texts
    [conflict] = desktop.vault.conflicts("shop")
    assert laptop.vault.count_pending() == 1
    desktop.vault.resolve(conflict.id, "old")
    converge(*pair)
    assert laptop.list_memories() == [conflict.old_memory.text]
    assert laptop.vault.count_pending() == 0
    assert_converged(*pair)


def test_sync_opposite_resolutions_reopen_conflict(pair):
    id = pair[0].vault.remember("The API listens on port 8080", scope="shop").memory.id
    converge(*pair)
    for machine in pair:
        machine.vault.edit(id, f"The API listens on the {machine.name}")
    converge(*pair)
    for machine, keep in zip(pair, ("old", "new"), strict=True):
        machine.vault.resolve(machine.vault.conflicts("shop")[0].id, keep)
    converge(*pair)
    assert len(pair[0].list_memories()) == 2
    assert len(pair[0].vault.conflicts("shop")) == 1
    assert_converged(*pair)


def test_sync_approval_and_rejection_return_rule_to_review(pair):
    id = propose_rule(pair[0])
    converge(*pair)
    pair[0].vault.approve(id)
    pair[1].vault.reject(id)
    converge(*pair)
    assert [item.id for item in pair[0].vault.pending()] == [id]
    assert_converged(*pair)


def test_sync_edit_and_vote_are_combined(pair):
    id = pair[0].vault.remember("Tests use pytest", scope="shop").memory.id
    converge(*pair)
    pair[0].vault.edit(id, "Tests use pytest with xdist")
    pair[1].vault.vote(id, reference="review 7")
    converge(*pair)
    memory = pair[0].vault.get(id)
    assert (memory.text, memory.votes, pair[0].vault.count_pending()) == ("Tests use pytest with xdist", 1, 0)
    assert_converged(*pair)


def test_sync_excluded_scope_is_neither_sent_nor_received(pair):
    laptop, desktop = pair
    laptop.vault.sync_exclude("work")
    laptop.vault.ingest([make_message(0, "The payroll export is quarterly.", scope="work")])
    laptop.vault.remember("Exports are periodic", anchors=[(laptop.find_message_id("payroll"), "payroll export")])
    desktop.vault.remember("Standup is at nine", scope="work")
    converge(*pair)
    assert b"payroll" not in desktop.read_all_bytes()
    assert "Standup is at nine" not in laptop.list_memories()
    laptop.vault.sync_exclude("work", stop=True)
    converge(*pair)
    assert_converged(*pair)


def test_sync_local_notes_do_not_travel(pair):
    laptop, desktop = pair
    laptop.vault.remember("Tests use pytest", scope="shop")
    laptop.vault.context(scope="shop", session="s1")
    laptop.vault.grant(desktop.vault.path, "shop")
    converge(*pair)
    assert desktop.vault.servings() == desktop.vault.sharing_status().grants == []


def test_sync_after_restore_keeps_other_machines_records(pair, tmp_path):
    laptop, desktop = pair
    laptop.vault.backup(tmp_path / "backup.db")
    laptop.vault.ingest([make_message(0, "Deploy only on Tuesdays, please.")])
    id = laptop.vault.remember("Releases go out on Tuesdays", scope="shop", quote="only on Tuesdays").memory.id
    converge(*pair)
    laptop.vault.restore(tmp_path / "backup.db")
    converge(*pair)
    assert [anchor.quote for anchor in desktop.vault.get(id).anchors] == ["only on Tuesdays"]
    assert_converged(*pair)


def test_forget_erases_on_offline_machine_with_its_derived_records(pair):
    laptop, desktop = pair
    laptop.vault.ingest([make_message(0, "Hello there. My landlord is Quillfeather from Porto.")])
    converge(*pair)
    desktop.vault.remember("Rent goes to Quillfeather", scope="shop", quote="landlord is Quillfeather")
    desktop.vault.ingest([make_message(1, "Noted. My landlord is Quillfeather from Porto.", "s2", role="assistant")])
    desktop.vault.sync()
    receipt = laptop.vault.forget(matching="Quillfeather")
    assert receipt.complete
    assert receipt.unconfirmed == ["desktop"]
    assert any("version history" in line for line in receipt.out_of_reach)

    desktop.send_files(laptop)
    laptop.vault.sync()
    assert "Quillfeather" not in str(laptop.dump_state())
    assert laptop.vault.check_receipt(receipt.id).unconfirmed == ["desktop"]
    converge(*pair)
    assert laptop.vault.check_receipt(receipt.id).unconfirmed == []
    for machine in pair:
        assert b"quillfeather" not in machine.read_all_bytes().lower()
        assert [text[:5] for text in machine.list_messages()] == ["Noted"]
    assert_converged(*pair)


def test_forget_before_first_sync_erases_only_that_message(make_machine):
    laptop, desktop = machines = make_machine("laptop"), make_machine("desktop")
    for machine in machines:
        machine.vault.ingest([make_message(0, "PIN 4417")])
    desktop.vault.ingest([make_message(0, "The same ref and time in another conversation", "s2")])
    laptop.vault.forget(session="s1")
    connect_machines(*machines)
    assert laptop.list_messages() == ["The same ref and time in another conversation"]
    assert_converged(*machines)


def test_forget_different_parts_of_one_message_keeps_remainder(pair):
    pair[0].vault.ingest([make_message(0, "Ask Quillfeather. The build is green. Pay Brambleton.")])
    ids = [
        pair[0].vault.remember(text, scope="shop", quote=text).memory.id
        for text in ("Ask Quillfeather", "Pay Brambleton")
    ]
    converge(*pair)
    for machine, id in zip(pair, ids, strict=True):
        machine.vault.forget(id)
    converge(*pair)
    [text] = pair[0].list_messages()
    assert "The build is green" in text and "Quill" not in text and "Bramble" not in text
    assert_converged(*pair)


def test_remember_after_forget_travels(pair):
    pair[0].vault.forget(pair[0].vault.remember("The staging database is called heron").memory.id)
    converge(*pair)
    pair[1].vault.remember("The staging database is called heron")
    converge(*pair)
    assert pair[0].list_memories() == ["The staging database is called heron"]


def test_forget_covers_records_that_await_merging(pair):
    laptop, desktop = pair
    desktop.vault.remember("Rent goes to Quillfeather")
    desktop.vault.sync()
    deliver_files(*pair)
    assert len(laptop.vault.forget(matching="Quillfeather").erased) == 1


def test_sync_same_message_with_another_time_is_stored_once(pair):
    laptop, desktop = pair
    first, second = make_message(0, "Deploy on Tuesdays."), make_message(1, "Never on Fridays.")
    laptop.vault.ingest([first, second])
    desktop.vault.ingest([replace(first, time=START_TIME.replace(year=2024))])
    converge(*pair)
    desktop.vault.ingest([replace(second, time=START_TIME.replace(year=2024))])
    converge(*pair)
    assert laptop.list_messages() == desktop.list_messages() == [first.text, second.text]


def test_sync_same_proposal_on_both_machines_is_reviewed_once(pair):
    for machine in pair:
        propose_rule(machine)
    converge(*pair)
    assert pair[0].vault.count_pending() == 1
    assert_converged(*pair)
