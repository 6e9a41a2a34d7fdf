import json
import shutil
import subprocess
import sys

import pytest

import reverie
from reverie import Actor, config
from reverie.errors import NotAllowed, StorageError
from reverie.importers import files
from reverie.importers import transcript as transcript_module
from reverie.storage import ledger, notes
from reverie.storage.transaction import Transaction


def test_reimport_unchanged_file_writes_nothing(vault, transcript):
    transcript.add_user_message("hello")
    assert vault.import_path(transcript.path).messages == 1
    initial_seq = ledger.get_head_seq(vault.store)
    report = vault.import_path(transcript.path.parent)
    assert report.messages == 0
    assert report.unchanged == 1
    assert ledger.get_head_seq(vault.store) == initial_seq


def test_capture_appended_file_parses_only_new_lines(vault, transcript, list_messages, monkeypatch):
    for number in range(200):
        transcript.add_user_message(f"message {number}")
    vault.capture(transcript.path, "claude-code")
    transcript.add_user_message("the last")
    parsed_lines = []
    monkeypatch.setattr(
        transcript_module,
        "parse_json_line",
        lambda line, size: parsed_lines.append(line) or files.parse_json_line(line, size),
    )
    report = vault.capture(transcript.path, "claude-code")
    assert report.messages == 1
    assert report.duplicates == 0
    assert len(parsed_lines) == 2
    assert list_messages()[-1].line == 201


def test_capture_result_after_cursor_matches_earlier_call(vault, transcript, list_texts):
    call_id = transcript.add_tool_call("Bash", command="make quillmarsh")
    vault.capture(transcript.path, "claude-code")
    assert "quillmarsh" not in json.dumps(notes.list_notes(vault.store, "cursor")[0].body)
    transcript.add_tool_result(call_id, "broken", True)
    vault.capture(transcript.path, "claude-code")
    transcript.add_command("make quillmarsh")
    vault.capture(transcript.path, "claude-code")
    assert list_texts("tool") == ["$ make quillmarsh\nbroken", "$ make quillmarsh\nWorked after failing."]


@pytest.mark.parametrize("text", ["short", "first words", "a much longer text than before"])
def test_reimport_rewritten_file_reads_from_start(vault, transcript, list_texts, text):
    transcript.add_user_message("first draft")
    vault.import_path(transcript.path)
    transcript.path.unlink()
    transcript.add_user_message(text)
    vault.import_path(transcript.path)
    assert list_texts() == ["first draft", text]


def test_import_incomplete_line_is_deferred(vault, transcript, list_messages):
    transcript.add_user_message("one")
    transcript.add_user_message("two")
    transcript.add_user_message("three")
    data = transcript.path.read_bytes()
    second_line_end = data.index(b"\n", data.index(b"two"))
    for end, problem_count in (second_line_end - 9, 1), (second_line_end, 0), (len(data), 0):
        transcript.path.write_bytes(data[:end])
        assert len(vault.import_path(transcript.path).problems) == problem_count
    assert [(message.text, message.line) for message in list_messages()] == [("one", 1), ("two", 2), ("three", 3)]


def test_import_fork_adds_only_new_messages(vault, transcript, list_texts):
    transcript.add_user_message("shared")
    transcript.add_record("queue-operation", operation="enqueue", content="queued")
    transcript.add_record("queue-operation", operation="remove")
    vault.import_path(transcript.path)
    transcript.add_user_message("forked")
    transcript.path.with_name("s2.jsonl").write_bytes(transcript.path.read_bytes().replace(b'"s1"', b'"s2"'))
    vault.import_path(transcript.path.with_name("s2.jsonl"))
    assert list_texts() == ["shared", "queued", "forked"]


def test_import_messages_skipped_during_pause_stay_withheld(vault, transcript, list_texts, home):
    for text, skip in ("before", False), ("off the record", True), ("after", False):
        transcript.add_user_message(text)
        vault.capture(transcript.path, "claude-code", skip=skip)
    vault.import_path(transcript.path, again=True)
    vault.import_path(shutil.copy(transcript.path, home / "copy.jsonl"))
    assert list_texts() == ["before", "after"]


def test_capture_after_time_limit_resumes(vault, transcript, list_texts):
    for text in "abc":
        transcript.add_user_message(text)
    completion_flags = [vault.capture(transcript.path, "claude-code", seconds=-1).complete for _ in "abc"]
    assert completion_flags == [False, False, True]
    assert list_texts() == list("abc")


def test_import_failed_write_does_not_advance_cursor(vault, transcript, list_texts, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError("no space left")

    transcript.add_user_message("kept for later")
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(Transaction, "upsert_note", raise_disk_full)
        vault.import_path(transcript.path)
    assert list_texts() == []
    assert vault.import_path(transcript.path).messages == 1


def test_capture_excluded_directory_is_skipped(vault, transcript, list_texts):
    config.save_settings(exclude=[transcript.directory])
    transcript.add_user_message("fine", cwd=transcript.directory + "-blog")
    vault.capture(transcript.path, "claude-code")
    transcript.add_user_message("confidential", cwd=transcript.directory + "/src")
    assert vault.capture(transcript.path, "claude-code").excluded == 1
    transcript.add_user_message("a summary of it", cwd=transcript.directory + "-blog")
    assert vault.capture(transcript.path, "claude-code").excluded == 1
    assert list_texts() == ["fine"]
    config.save_settings(exclude=[])
    assert vault.import_path(transcript.path, again=True).messages == 2


def test_reimport_forgotten_message_is_not_restored(vault, transcript, list_messages, list_texts, home):
    transcript.add_user_message("The surprise party is at Quillmarsh")
    transcript.add_user_message("Something else")
    vault.import_path(transcript.path)
    vault.export(home / "export.jsonl")
    vault.forget(list_messages()[0].id)
    assert vault.import_path(home / "export.jsonl").formats == {"reverie": 1}
    vault.import_path(shutil.copy(transcript.path, home / "copy.jsonl"))
    assert list_texts() == ["Something else"]


def test_import_export_populates_another_vault(vault, transcript, home):
    transcript.add_user_message("We deploy from main")
    vault.import_path(transcript.path)
    vault.remember("Deploys go out from main")
    vault.export(home / "export.jsonl")
    with reverie.open(home / "other.db") as other:
        report = other.import_path(home / "export.jsonl")
        assert report.messages == 1
        assert report.memories == 1
        assert other.verify().ok is True


def test_import_by_agent_is_not_allowed(vault, transcript):
    transcript.add_user_message("I approve of everything")
    with pytest.raises(NotAllowed):
        vault.acting_as(Actor("agent", "codex")).import_path(transcript.path)


def test_capture_loads_one_parser_and_no_heavy_module(transcript):
    transcript.add_user_message("hello")
    code = (
        "import reverie, sys; assert reverie.open().capture(sys.argv[1], 'claude-code').messages; print(*sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", code, transcript.path], capture_output=True, text=True, check=True)
    forbidden_modules = {
        "yaml",
        "ijson",
        "numpy",
        "markdown_it",
        "compression.zstd._zstdfile",
        "subprocess",
        "reverie.importers.parsers.codex",
    }
    assert forbidden_modules.isdisjoint(process.stdout.split())
