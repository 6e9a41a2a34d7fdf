import json

import pytest

from reverie.importers.authorship import extract_typed_text
from reverie.storage.messages import list_messages_between

LONG_INSTRUCTIONS = "Check each changed file against the conventions of the repository.\n" * 10


def make_rollout(directory, *events, **header):
    records = [("session_meta", {"id": "r1", "cwd": str(directory)} | header), *(("event_msg", e) for e in events)]
    return [{"timestamp": "2026-03-03T09:00:00Z", "type": name, "payload": payload} for name, payload in records]


def make_event(role, text):
    return {"type": f"{role}_message", "message": text}


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("<system_instruction>\nRename the branch.\n</system_instruction>\n\nfix the build", "fix the build"),
        ("fix it\n<ide_selection>x = 1</ide_selection>", "fix it"),
        ("# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request:\nexplain", "explain"),
        ("# Files mentioned by the user:\n\n## a.py\n\n## My request for Codex:\nexplain", "explain"),
        ("# Context from my IDE setup:\n\n## Open tabs:\n- a.py", ""),
        ("<heartbeat>\n<instructions>Push.</instructions>\n</heartbeat>", ""),
        ('{"task_id":"b1","description":"Run tests","task_type":"local_bash"}', ""),
        ("[Image #1] [Image #2]", ""),
        ("Unknown skill: deploy", ""),
    ],
)
def test_extract_typed_text_removes_generated_parts(prompt, expected):
    assert extract_typed_text(prompt) == expected


@pytest.mark.parametrize(
    "prompt",
    [
        "<context>We use pnpm.</context> Add a script.",
        "what does <system_instruction> mean here?",
        "Tool loaded. Why does it keep saying that?",
        "[Image #1] the button is too small",
        "Notes\n\n## My request:\nkeep both parts",
    ],
)
def test_extract_typed_text_keeps_similar_typed_text(prompt):
    assert extract_typed_text(prompt) == prompt


@pytest.mark.parametrize(
    ("prompt", "fields", "expected_role"),
    [
        (f"You are a reviewer.\n{LONG_INSTRUCTIONS}", {}, "tool"),
        (f"=== LOG ===\nUser: hello\nAssistant: hi\n{LONG_INSTRUCTIONS}", {}, "tool"),
        ("<ci-event>The build failed.</ci-event>", {}, "tool"),
        (f"You are a reviewer.\n{LONG_INSTRUCTIONS}", {"origin": {"kind": "human"}}, "user"),
        (f"Why did it answer like this?\nUser: hello\nAssistant: hi\n{LONG_INSTRUCTIONS}", {}, "user"),
        ("You are wrong about the port.", {}, "user"),
    ],
)
def test_import_scripted_prompt_is_kept_under_tool_role(
    vault, transcript, list_messages, prompt, fields, expected_role
):
    transcript.add_user_message(prompt, **fields)
    vault.import_path(transcript.path)
    assert [(message.role, message.text) for message in list_messages()] == [(expected_role, prompt.strip())]


@pytest.mark.parametrize("header", [{"source": {"internal": "guardian"}}, {"thread_source": "memory_consolidation"}])
def test_import_codex_internal_thread_stores_nothing(vault, write_file, list_messages, home, header):
    vault.import_path(write_file("r.jsonl", make_rollout(home, make_event("user", "Assess this."), **header)))
    assert list_messages() == []


def test_import_chat_copied_by_codex_adds_only_new_text(vault, transcript, write_file, list_messages):
    transcript.add_user_message("list the orders")
    vault.import_path(transcript.path)
    events = [
        {"type": "task_started", "turn_id": "external-import-turn-1"},
        make_event("user", "list the orders"),
        make_event("agent", "Two.\n[external_agent_tool_result]\norders.csv\n[/external_agent_tool_result]"),
        make_event("agent", "<EXTERNAL SESSION IMPORTED>"),
        make_event("user", "list the orders"),
    ]
    vault.import_path(write_file("r.jsonl", make_rollout(transcript.directory, *events)))
    assert [message.text for message in list_messages()] == ["list the orders", "Two.", "list the orders"]


def test_import_reused_ids_keeps_each_text_once(vault, write_file, list_texts, home):
    for name in "abc":
        write_file(f"chats/{name}.jsonl", [{"id": 1, "session": "default", "role": "user", "content": f"from {name}"}])
    vault.import_path(home / "chats")
    assert vault.import_path(home / "chats", again=True).messages == 0
    assert sorted(list_texts()) == ["from a", "from b", "from c"]


@pytest.mark.parametrize("field", ["content", "message"], ids=["plain", "cursor"])
def test_import_renamed_transcript_continues_its_conversation(vault, write_file, list_texts, field):
    def make_record(text):
        return {"role": "user", field: text if field == "content" else {"content": text}}

    path = write_file("chat.jsonl", [make_record("first")])
    vault.import_path(path)
    path.unlink()
    path = write_file("chat (1).jsonl", [make_record("first"), make_record("second")])
    vault.import_path(path)
    assert vault.import_path(path, again=True).messages == 0
    assert list_texts() == ["first", "second"]
    assert len({message.session for message in list_messages_between(vault.store)}) == 1


def test_import_copied_json_document_adds_nothing(vault, write_file, list_texts, home):
    for name in "chat", "chat copy":
        write_file(f"chats/{name}.json", json.dumps([{"role": "user", "content": "first"}]))
    vault.import_path(home / "chats")
    assert list_texts() == ["first"]
