import errno
import re
from datetime import UTC, datetime

import pytest

import reverie
from reverie import capture_queue, config, filesystem
from reverie.scopes import resolve_scope

SENTENCE = "The settlement with Harrowgate was forty thousand."


def create_record(text, **fields):
    return {"role": "user", "content": text, **fields}


def get_timestamp():
    return datetime.now(UTC).isoformat()


@pytest.fixture
def erase_sentence(vault, write_file):
    vault.import_path(write_file("original.jsonl", [create_record(SENTENCE)]))
    assert vault.forget(matching="Harrowgate").erased


@pytest.mark.parametrize(
    "copy",
    [
        SENTENCE,
        "the **settlement** with Harrowgate\nwas forty thousand",
        "Remember that the settlement with Harrowgate was fifty thousand in the end.",
    ],
)
def test_import_edited_copy_of_erased_text_keeps_only_the_rest(copy, erase_sentence, vault, write_file, list_texts):
    vault.import_path(write_file("copy.jsonl", [create_record(f"Buy paper.\n{copy}", time=get_timestamp())]))
    [text] = list_texts()
    assert re.fullmatch(r"Buy paper\.(\n\[…\])+", text)


def test_import_erased_chinese_text_is_skipped(vault, write_file, list_messages, list_texts):
    vault.import_path(write_file("a.jsonl", [create_record("我下个月要去杭州面试。")]))
    vault.forget(list_messages()[0].id)
    vault.import_path(write_file("b.jsonl", [create_record("对了，我下个月要去杭州面试。记得买纸。")]))
    assert list_texts() == ["[…]记得买纸。"]


def test_import_erased_rule_in_another_file_is_skipped(erase_sentence, vault, write_file):
    report = vault.import_path(write_file("shop/AGENTS.md", f"- {SENTENCE}\n- Use tabs in every Makefile.\n"))
    assert report.memories == 1


@pytest.mark.parametrize("text", ["yes", "go ahead", "好的"])
def test_import_after_erasing_short_message_stores_it(text, vault, write_file, list_texts):
    vault.import_path(write_file("a.jsonl", [create_record(text)]))
    assert vault.forget(matching=text).erased
    vault.import_path(write_file("b.jsonl", [create_record("Shall we?"), create_record(text)]))
    assert list_texts() == ["Shall we?", text]


def test_capture_restated_erased_text_is_stored_only_for_the_person(erase_sentence, vault, transcript, list_messages):
    transcript.add_user_message(SENTENCE, timestamp=get_timestamp())
    transcript.add_assistant_message(SENTENCE)
    vault.capture(transcript.path, "claude-code")
    assert [message.role for message in list_messages()] == ["user"]
    assert vault.remember(SENTENCE).memory.text == SENTENCE


def test_export_carries_content_tombstones(erase_sentence, vault, write_file, home):
    vault.export(home / "export.jsonl")
    assert "harrowgate" not in (home / "export.jsonl").read_text(encoding="utf-8").lower()
    with reverie.open(home / "other.db") as other_vault:
        other_vault.import_path(home / "export.jsonl")
        assert other_vault.import_path(write_file("copy.jsonl", [create_record(SENTENCE)])).messages == 0


def test_restore_keeps_content_tombstones(vault, write_file, home, cli):
    cli("backup", home / "backup.db")
    vault.forget(vault.remember(SENTENCE).memory.id)
    cli("restore", home / "backup.db", "--yes")
    assert vault.import_path(write_file("copy.jsonl", [create_record(SENTENCE)])).messages == 0


def test_forget_queued_transcript_is_captured_first(vault, transcript):
    transcript.add_user_message(SENTENCE)
    capture_queue.enqueue_transcript(str(transcript.path), "claude-code")
    assert len(vault.forget(matching="Harrowgate").erased) == 1


def test_forget_unknown_conversation_is_an_error(cli):
    cli("forget", "--session", "missing", "--yes", error=reverie.NotFound)


def test_forget_text_in_card_concept_and_scope_is_incomplete_until_everywhere(vault, home):
    vault.remember("Invoices are due monthly", scope="harrowgate-case")
    vault.study.add("Who sued?", "Harrowgate", concept="Harrowgate case")
    receipt = vault.forget(matching="Harrowgate")
    assert not receipt.complete
    assert {item.type for item in receipt.items if item.effect == "offer"} == {"card", "concept", "scope"}
    assert vault.forget(matching="Harrowgate", everywhere=True).complete
    vault.close()
    assert not any(b"harrowgate" in path.read_bytes().lower() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        ("my password is Winter2027", "Logging in with Winter2027.", "Logging in with [REDACTED]."),
        ("<private>Ana is leaving in May, tell nobody</private>", "As ana is leaving in May.", "As [private]."),
        ("DB_PASSWORD=postgres", "Start postgres first.", "Start postgres first."),
    ],
)
def test_capture_repeat_in_later_capture_is_redacted(prompt, reply, expected, vault, transcript, list_texts):
    transcript.add_user_message("Hello")
    transcript.add_user_message(prompt)
    vault.capture(transcript.path, "claude-code")
    transcript.add_user_message("Continue")
    vault.capture(transcript.path, "claude-code")
    transcript.add_assistant_message(reply)
    vault.capture(transcript.path, "claude-code")
    assert list_texts("assistant") == [expected]


def test_import_message_dated_in_pause_is_skipped_without_the_settings(cli, vault, write_file, list_texts):
    records = [create_record("before", time=get_timestamp())]
    cli("pause")
    records.append(create_record("during", time=get_timestamp()))
    cli("resume")
    records.append(create_record("after", time=get_timestamp()))
    config.get_settings_path().unlink()
    assert vault.import_path(write_file("chat.jsonl", records)).paused == 1
    assert list_texts() == ["before", "after"]


@pytest.mark.parametrize(("names", "is_identified"), [(["花园"], True), (["花园", "书店"], False), ([], False)])
def test_import_slug_of_chinese_directory_is_not_global(names, is_identified, vault, home, write_file, list_messages):
    for name in names:
        write_file(f"{name}/.git/HEAD", "ref: refs/heads/main")
    slug = re.sub(r"[^A-Za-z0-9]+", "-", str(home / "花园")).strip("-")
    record = {"role": "user", "message": {"content": [{"type": "text", "text": "<user_query>Hello</user_query>"}]}}
    vault.import_path(write_file(f".cursor/projects/{slug}/agent-transcripts/1/1.jsonl", [record]))
    [message] = list_messages()
    assert message.scope
    assert (message.scope == resolve_scope(home / "花园")) == is_identified


def test_enqueue_on_full_disk_is_captured_later(vault, transcript, list_texts, monkeypatch):
    def raise_disk_full(path, _content):
        filesystem.create_private_directory(path.parent)
        raise OSError(errno.ENOSPC, "No space left on device")

    transcript.add_user_message("kept for later")
    with monkeypatch.context() as patch:
        patch.setattr(filesystem, "write_atomically", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            capture_queue.enqueue_transcript(str(transcript.path), "claude-code")
    capture_queue.process_queue(vault, skip=False)
    assert list_texts() == ["kept for later"]
