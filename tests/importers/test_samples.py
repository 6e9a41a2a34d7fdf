"""Real transcripts and exports, checked against their expected.json."""

import json
from collections import Counter

import pytest

import reverie
from reverie.storage.memories import list_memories
from reverie.storage.messages import list_messages_between


def import_sample(path, vault_path):
    with reverie.open(vault_path) as vault:
        report = vault.import_path(path)
        assert vault.import_path(path, again=True).messages == 0
        return report, list_messages_between(vault.store)


def load_expected_results(directory):
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    assert expected
    return expected.items()


@pytest.mark.parametrize("name", ["claude-code", "codex", "cursor", "gemini-cli", "chatgpt", "claude-ai"])
def test_import_samples_matches_expected_user_messages(shared, tmp_path, name):
    directory = shared / "transcripts" / name
    for number, (file, expected) in enumerate(load_expected_results(directory)):
        report, messages = import_sample(directory / file, tmp_path / f"{number}.db")
        assert report.formats == {name: 1}
        if expected["typed"] is None:
            continue
        user_messages = [message for message in messages if message.role == "user"]
        boundary_texts = (user_messages[0].text, user_messages[-1].text) if user_messages else (None, None)
        assert (len(user_messages), *boundary_texts) == (expected["typed"], expected["first"], expected["last"]), file
        if "lines" in expected:
            assert [message.line for message in user_messages] == expected["lines"], file


def test_import_feedback_samples_matches_expected_events(shared, tmp_path):
    directory = shared / "feedback" / "sessions"
    for file, expected in load_expected_results(directory):
        report, messages = import_sample(directory / file, tmp_path / f"{file}.db")
        events = Counter(message.event for message in messages)
        assert [message.text for message in messages if message.role == "user"] == expected["human_texts"]
        assert events["rejection"] == expected["rejections"], file
        assert events["failure"] == expected["failed_tool_calls"], file
        assert events["interrupt"] == expected["interrupts"], file
        assert report.problems == []


def test_import_memory_directory_sample_creates_unconfirmed_memories(shared, vault):
    directory = shared / "transcripts" / "claude-memory"
    topics = {file: expected for file, expected in load_expected_results(directory) if "name" in expected}
    report = vault.import_path(directory / "memory")
    memories = list_memories(vault.store)
    assert report.formats == {"claude-memory": len(topics) + 1}
    assert len(memories) == len(topics) + 3  # three lines of the index link to nothing
    assert not any(memory.confirmed for memory in memories)
    assert not any(message.role == "user" for message in list_messages_between(vault.store))


@pytest.mark.parametrize("name", ["claude-code/midturn-and-rejection", "codex/items-0.148", "codex/events-0.146"])
def test_capture_line_by_line_matches_whole_file_import(shared, tmp_path, vault, list_messages, name):
    sample, growing_path = shared / "transcripts" / f"{name}.jsonl", tmp_path / "growing.jsonl"
    for line in sample.read_bytes().splitlines(keepends=True):
        with growing_path.open("ab") as file:
            file.write(line)
        vault.capture(growing_path, name.partition("/")[0])
    expected_messages = import_sample(sample, tmp_path / "whole.db")[1]
    assert sorted((message.ref, message.text) for message in list_messages() if message.event != "success") == sorted(
        (message.ref, message.text) for message in expected_messages if message.event != "success"
    )
