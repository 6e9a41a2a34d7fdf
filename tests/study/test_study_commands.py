import os
import subprocess
import sys

import pytest


def test_card_commands_import_edit_remove_and_export(cli, samples_directory, home):
    assert cli("study", "import", samples_directory / "cards.csv", "--json")["added"] == 6
    assert "0 added, 0 updated, 6 unchanged" in cli("study", "import", samples_directory / "cards.csv")
    assert cli("study", "due", "--json")["new"] == 6
    assert "Archimedes" not in cli("study", "due")
    (card,) = cli("study", "add", "2 + 2?", "5", "-c", "Maths", "--json")
    cli("study", "edit", card["id"], "--answer", "four")
    assert "2 + 2?" in cli("study", "search", "FOUR")
    assert "--yes" in cli("study", "remove", card["id"], code=1)
    assert cli("study", "remove", card["id"], "--yes", "--json")[0]["answer"] == "four"
    assert "6: 6 new" in cli("study", "progress")
    assert "6 cards" in cli("study", "export", home / "a.apkg")
    assert "--force" in cli("study", "export", home / "a.apkg", code=1)


def test_concept_inbox_and_history_commands_update_study(cli, vault):
    item = vault.suggest_learning("Limits", "They came up")
    assert "They came up" in cli("study", "inbox")
    cli("study", "add", "q", "a", "--from", item.id)
    assert cli("study", "inbox", "--dismiss", vault.suggest_learning("Other", "why").id, "--json") == []
    cli("study", "concept", "Limits", "--requires", "Algebra")
    assert "cycle" in cli("study", "concept", "Algebra", "--requires", "Limits", code=1)
    assert "requires Algebra" in cli("study", "concepts")
    vault.study.review(1, "hard")
    assert "hard" in cli("study", "history", 1)
    assert cli("study", "undo", "--json")["state"] == "new"


def test_study_command_in_agent_shell_is_rejected(cli, vault, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    cli("study", "add", "q", "a", code=1)
    assert vault.study.search() == []


def test_interactive_review_with_undo_records_final_rating(vault):
    pty = pytest.importorskip("pty", reason="needs a POSIX terminal")
    import termios

    vault.study.add("First \x1b]0;title\x07question?", "One")
    vault.study.add("Second question?", "Two")
    controller_fd, terminal_fd = pty.openpty()
    command = [sys.executable, "-c", "from reverie.interfaces.cli import main; main()", "study"]
    full_output = b""
    with subprocess.Popen(command, stdin=terminal_fd, stdout=terminal_fd, stderr=terminal_fd) as process:
        os.close(terminal_fd)
        script = [("First", " "), ("4 easy", "1"), ("Second", "u"), ("First", " "), ("4 easy", "4"), ("Second", "q")]
        for expected, key in script:
            output = b""
            while expected.encode() not in output or b"q quit" not in output:
                output += os.read(controller_fd, 4096)
            while termios.tcgetattr(controller_fd)[3] & termios.ICANON:
                assert process.poll() is None  # keys count only once the terminal is raw
            os.write(controller_fd, key.encode())
            full_output += output
    os.close(controller_fd)
    assert process.returncode == 0
    assert b"\x1b]0;" not in full_output
    assert b"Two" not in full_output
    assert [[review.rating for review in vault.study.history(id)] for id in (1, 2)] == [["easy"], []]
