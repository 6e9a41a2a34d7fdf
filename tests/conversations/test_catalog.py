import json
from datetime import timedelta

import pytest

import reverie
from reverie import Actor, Message, NotFound
from reverie.conversations.catalog import find_client
from reverie.importers.activity import make_project_path
from tests.support.transcripts import START_TIME, TranscriptWriter


@pytest.fixture
def writer(vault, project_directory):
    writer = TranscriptWriter(project_directory, "first", branch="feature/pooling")
    writer.add_prompt("hi").add_reply("Hello!").add_prompt("Add connection pooling to the database layer")
    writer.add_edit("src/db.py").add_edit("src/missing.py", "File does not exist").add_edit("../outside.py")
    writer.add_edit("src/zebra_pool.py").add_reply("Pooling works. The retry test is still to be written.")
    vault.import_path(writer.path)
    return writer


def test_list_conversations_after_import_describes_conversation(vault, scope, writer):
    [conversation] = vault.list_conversations(scope)
    assert conversation.title == "Add connection pooling to the database layer"
    assert conversation.ending == "Pooling works. The retry test is still to be written."
    assert (conversation.client, conversation.branch) == ("claude-code", "feature/pooling")
    assert conversation.files == ["src/zebra_pool.py", "src/db.py"]
    assert (conversation.outcome, conversation.ended_at) == ("answered", writer.time)


def test_list_conversations_with_filters_returns_matches_newest_first(vault, scope, project_directory, writer):
    next_day = START_TIME + timedelta(days=1)
    second = TranscriptWriter(project_directory, "second", start_time=next_day)
    vault.import_path(second.add_prompt("Rename the module").add_edit("src/mydb.py").path)

    def list_sessions(**filters):
        return [conversation.session for conversation in vault.list_conversations(scope, **filters)]

    assert list_sessions() == list_sessions(file="src/") == ["second", "first"]
    assert list_sessions(since=next_day) == list_sessions(limit=1) == ["second"]
    assert list_sessions(until=next_day) == list_sessions(file="db.py") == list_sessions(offset=1) == ["first"]


def test_capture_resumed_during_tool_call_records_file(vault, scope, project_directory):
    writer = TranscriptWriter(project_directory, "live").add_prompt("Fix the query").add_edit("db.py")
    lines = writer.path.read_bytes().splitlines(keepends=True)
    for line_count in 1, 2, 3:
        writer.path.write_bytes(b"".join(lines[:line_count]))
        vault.capture(writer.path, "claude-code")
    assert vault.list_conversations(scope)[0].files == ["db.py"]


def test_import_again_with_messages_only_adds_activity_once(vault, scope, writer, tmp_path):
    with reverie.open(tmp_path / "old.db") as old_vault:
        stored_messages = vault.read_conversation("first").messages
        old_vault.ingest(Message(m.ref, m.session, m.time, m.role, m.text, scope=scope) for m in stored_messages)
        assert old_vault.list_conversations(scope)[0].files == []
        for _ in range(2):
            old_vault.import_path(writer.path, again=True)
        assert old_vault.list_conversations(scope)[0].files == ["src/zebra_pool.py", "src/db.py"]
        assert old_vault.store.fetch_value("SELECT count(*) FROM notes WHERE type = 'activity'") == 3


def test_import_again_with_messages_only_reports_activity(vault, scope, writer, cli):
    cli("vault", "create", "old")
    with reverie.open(vault.path.with_name("old.db")) as old_vault:
        stored_messages = vault.read_conversation("first").messages
        old_vault.ingest(Message(m.ref, m.session, m.time, m.role, m.text, scope=scope) for m in stored_messages)
    command = "--vault", "old", "import", writer.path, "--again"
    assert "Imported 3 records of clients, branches, changed files and fixes" in cli(*command)
    assert "Nothing new" in cli(*command)


def test_import_codex_patch_records_files_and_branch(vault, scope, project_directory, tmp_path):
    patch = "*** Begin Patch\n*** Update File: src/db.py\n@@\n*** Add File: README.md\n+x\n*** End Patch"
    records = [
        ("session_meta", {"id": "s", "cwd": str(project_directory), "git": {"branch": "fix"}}),
        ("event_msg", {"type": "user_message", "message": "Patch it"}),
        ("response_item", {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": patch}),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "c", "output": "Exit code: 0\nOutput:\n"}),
    ]
    lines = [json.dumps({"type": kind, "payload": payload}) + "\n" for kind, payload in records]
    (tmp_path / "s.jsonl").write_text("".join(lines), encoding="utf-8")
    vault.import_path(tmp_path / "s.jsonl")
    [conversation] = vault.list_conversations(scope)
    assert (conversation.client, conversation.branch) == ("codex", "fix")
    assert sorted(conversation.files) == ["README.md", "src/db.py"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [(r"c:\shop\src\db.py", "src/db.py"), (r"..\a.py", "a.py"), (r"C:\shop2\a.py", None), (r"..\..\a.py", None)],
)
def test_make_project_path_on_windows_is_relative_to_root(path, expected):
    assert make_project_path(path, r"C:\shop\src", r"C:\shop") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"C:\Users\a\.claude\projects\shop\s.jsonl", "claude-code"),
        ("/home/a/.codex/sessions/rollout-2026-03-02T09-00-00-s.jsonl", "codex"),
        ("/home/a/chat.jsonl", None),
    ],
)
def test_find_client_without_activity_infers_from_source(vault, source, expected):
    vault.ingest([Message("1", "s", START_TIME, "user", "Hello", source=source)])
    assert find_client(vault.store, "s", None) == expected


@pytest.mark.parametrize("selector", ["matching", "bounded matching", "session", "scope", "since"])
def test_forget_then_import_again_leaves_no_file_name(vault, scope, writer, selector):
    arguments = {
        "matching": {"matching": "zebra_pool"},
        "bounded matching": {"matching": "zebra_pool", "session": "first"},
        "session": {"session": "first"},
        "scope": {"scope": scope},
        "since": {"since": writer.time - timedelta(minutes=2)},
    }
    vault.forget(**arguments[selector])
    vault.import_path(writer.path, again=True)
    assert not any(b"zebra_pool" in path.read_bytes() for path in vault.path.parent.rglob("*") if path.is_file())
    assert not vault.verify().problems


def test_export_then_import_keeps_conversation(vault, scope, writer, tmp_path):
    vault.export(tmp_path / "export.jsonl")
    with reverie.open(tmp_path / "copy.db") as copy:
        copy.import_export(tmp_path / "export.jsonl")
        assert copy.list_conversations(scope) == vault.list_conversations(scope)


def test_read_conversation_returns_messages_memories_and_injections(vault, scope, writer):
    [conversation] = vault.list_conversations(scope)
    memory = vault.remember("Connections are pooled", scope=scope, quote="connection pooling").memory
    injection_id = vault.context(scope=scope, session="first").id
    transcript = vault.read_conversation(conversation.id)
    assert [transcript.messages[0].text, transcript.messages[-1].text] == ["hi", conversation.ending]
    assert [drawn.id for drawn in transcript.memories] == [memory.id]
    assert [note.id for note in transcript.injections] == [injection_id]


def test_read_conversation_as_agent_of_other_project_finds_nothing(vault, scope, writer):
    agent_vault = vault.acting_as(Actor("agent", "codex", "other"))
    assert agent_vault.list_conversations(scope) == agent_vault.list_conversations(all_scopes=True) == []
    for id in "first", vault.list_conversations(scope)[0].id:
        with pytest.raises(NotFound):
            agent_vault.read_conversation(id)


def test_conversations_command_lists_and_reads(cli, scope, writer):
    [conversation] = cli("conversations", "--scope", scope, "--file", "src/db.py", "--json")
    assert "feature/pooling" in cli("conversations", "--all-scopes")
    assert "Hello!" in cli("conversations", conversation["id"])


def test_list_conversations_with_fork_has_its_client_and_branch(vault, scope, project_directory):
    parent = TranscriptWriter(project_directory, "parent").add_prompt("Add pooling").add_reply("Pooling works.")
    vault.import_path(parent.path)
    fork = TranscriptWriter(project_directory, "fork", start_time=parent.time)
    fork.path.write_text(parent.path.read_text("utf-8").replace('"parent"', '"fork"'), "utf-8")
    vault.import_path(fork.add_prompt("Now add retries").add_reply("Retries work.").path)
    origins = [(item.session, item.client, item.branch) for item in vault.list_conversations(scope)]
    assert origins == [("fork", "claude-code", "main"), ("parent", "claude-code", "main")]


def test_list_conversations_ending_in_client_notice_has_last_real_reply(vault, scope, project_directory):
    writer = TranscriptWriter(project_directory, "only").add_prompt("Add pooling")
    writer.add_reply("Pooling works, but retries don't.").add_reply("API Error: 529 The service is overloaded")
    vault.import_path(writer.path)
    [conversation] = vault.list_conversations(scope)
    assert (conversation.ending, conversation.outcome) == ("Pooling works, but retries don't.", "failed")


LOG = "2026-02-19 14:51:31 [info] Starting the worker\n2026-02-19 14:51:32 [info] Connected to the broker"
QUESTION = "Why does the worker start twice?"


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ([f"{LOG}\n{QUESTION}"], QUESTION),
        ([LOG, QUESTION], QUESTION),
        ([f"```\nworker started twice today\n```\n[Image #1] {QUESTION}"], QUESTION),
        ([f"for (const job of jobs) {{ run(job); }}\n{QUESTION}"], QUESTION),
        ([f"{LOG}\n2026-02-19 14:51:33 OSError: address in use", "Now update the docs too"], "OSError: address in use"),
        ([LOG], LOG.replace("\n", " ")[:30]),
    ],
)
def test_title_with_pasted_output_starts_at_prose(vault, scope, project_directory, prompts, expected):
    writer = TranscriptWriter(project_directory, "pasted")
    for prompt in prompts:
        writer.add_prompt(prompt).add_reply("The supervisor restarts it on each reload.")
    vault.import_path(writer.path)
    assert vault.list_conversations(scope)[0].title.startswith(expected)


def test_ending_with_reply_to_local_command_includes_report(vault, scope, project_directory):
    report = "Pooling works, with ten connections for each worker. " * 4
    writer = TranscriptWriter(project_directory, "local").add_prompt("Add connection pooling").add_reply(report)
    writer.add_prompt("<bash-input>pwd</bash-input>").add_reply("You are in the root of the project.")
    vault.import_path(writer.path)
    assert vault.list_conversations(scope)[0].ending == f"{report}You are in the root of the project."
