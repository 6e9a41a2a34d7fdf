import os
import subprocess
import sys

import apsw
import pytest

import reverie
from reverie import InvalidInput, NotAllowed, NotFound, config
from reverie.erasure import purge
from tests.support.governance import SECRET_TEXT, find_files_containing, insert_message


@pytest.fixture
def memory_id(cli):
    return cli("remember", "--global", SECRET_TEXT, "--json")["memory"]["id"]


def test_forget_dry_run_prints_text_and_erases_nothing(cli, memory_id):
    assert SECRET_TEXT in cli("forget", memory_id, "--dry-run")
    assert find_files_containing("quillmarsh")


def test_forget_with_invalid_arguments_erases_nothing(cli, memory_id, monkeypatch):
    assert "--yes" in cli("forget", "--matching", "quillmarsh", error=InvalidInput)
    cli("forget", "m000", "--yes", error=NotFound)
    cli("forget", "--yes", error=InvalidInput)
    assert "--scope" in cli("forget", "--scope", "", "--since", "2000-01-01", "--yes", error=InvalidInput)
    assert cli("forget", "--matching", "zanzibar", "--json")["items"] == []
    monkeypatch.setenv("CLAUDECODE", "1")
    cli("forget", memory_id, "--yes", error=NotAllowed)
    assert find_files_containing("quillmarsh")


def test_forget_after_confirmation_erases_and_signs_receipt(cli, memory_id, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: True)
    receipt = cli("forget", "--matching", "quillmarsh", "--json")
    assert receipt["erased"] == [memory_id]
    assert not find_files_containing("quillmarsh")
    assert receipt["id"] in cli("receipt")
    cli("receipt", receipt["id"], "--save", "receipt.json")
    assert cli("receipt", "receipt.json", "--json")["ok"]
    assert "erase" in cli("log", memory_id)


def test_forget_by_conversation_or_date_selects_matching_messages(cli, vault):
    first_id, second_id = insert_message(vault, "One", day=0), insert_message(vault, "Two", day=1)
    third_id = insert_message(vault, "Three", day=2, session="s2")
    assert set(cli("forget", "--conversation", first_id, "--dry-run", "--json")["erased"]) == {first_id, second_id}
    assert cli("forget", "--since", "2026-03-02", "--until", "2026-03-02", "--yes", "--json")["erased"] == [second_id]
    assert vault.get(third_id)


def test_forget_with_yes_and_closed_stdout_erases(vault):
    message_id = insert_message(vault, SECRET_TEXT)
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    subprocess.run([sys.executable, "-m", "reverie", "forget", message_id, "--yes"], stdout=write_fd, check=False)
    os.close(write_fd)
    assert vault.get(message_id) is None


def test_forget_blocked_by_reader_waits_for_the_purge(cli, vault, monkeypatch):
    message_id = insert_message(vault, SECRET_TEXT)
    reader = apsw.Connection(str(vault.path))
    reader.execute("BEGIN; SELECT count(*) FROM records").fetchall()
    is_purge_complete = purge.is_purge_complete

    def close_reader_and_poll(store):
        reader.close()
        return is_purge_complete(store)

    monkeypatch.setattr(purge, "READER_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(purge, "is_purge_complete", close_reader_and_poll)
    receipt = cli("forget", message_id, "--yes", "--json")
    assert receipt["complete"]
    assert receipt["warnings"] == []
    assert not find_files_containing("quillmarsh")


def test_forget_preview_states_that_messages_are_erased_in_full(cli, vault):
    insert_message(vault, f"{SECRET_TEXT}. Also fix the cart.")
    assert "erased in full" in cli("forget", "--matching", "quillmarsh", "--dry-run")


def test_vault_commands_create_list_and_remove_a_vault(cli):
    cli("vault", "create", "work")
    cli("vault", "create", "work", error=InvalidInput)
    cli("--vault", "work", "remember", "Quillmarsh")
    cli("--vault", "work", "checkpoint")
    assert not cli("recall", "Quillmarsh", "--mode", "fast", "--json")
    assert [vault["name"] for vault in cli("vault", "list", "--json")] == ["default", "work"]
    cli("vault", "remove", "work", error=InvalidInput)
    cli("vault", "remove", "work", "--yes")
    assert not list(config.get_home_directory().rglob("work*"))
    cli("vault", "remove", "work", "--yes", error=NotFound)


def test_restore_over_unreadable_vault_quarantines_it(cli, memory_id):
    cli("backup", "backup.db")
    cli("export", "all.jsonl")
    config.get_vault_path().write_bytes(b"garbage" * 1000)
    cli("restore", "all.jsonl", "--yes", error=InvalidInput)
    assert config.get_vault_path().read_bytes().startswith(b"garbage")
    output = cli("restore", "backup.db", "--yes")
    with reverie.open() as vault:
        (quarantine_path,) = vault.store.sidecar_directory.glob("*.damaged")
        assert str(quarantine_path) in output
        assert vault.get(memory_id)
        assert vault.verify().ok
        assert "damaged" in " ".join(vault.forget(memory_id).out_of_reach)


@pytest.mark.usefixtures("memory_id")
def test_import_export_with_scope_option_imports_nothing(cli):
    cli("export", "all.jsonl")
    cli("vault", "create", "work")
    assert "scope" in cli("import", "all.jsonl", "--scope", "old", "--vault", "work", error=InvalidInput)
    assert cli("status", "--vault", "work", "--json")["memories"] == 0
