import pytest

from reverie import config
from reverie.scopes import resolve_scope

REJECTION_PREFIX = "The user doesn't want to proceed with this tool use. "


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("expanded skill", {"isMeta": True}),
        ("task for a subagent", {"isSidechain": True}),
        ("summary", {"isCompactSummary": True}),
        ("Implement this", {"planContent": "plan"}),
        ("hello from a peer", {"origin": {"kind": "peer"}}),
        ("scheduled", {"promptSource": "system"}),
        ("<task-notification>done</task-notification>", {}),
        ("<bash-input>ls</bash-input>", {}),
        ("<command-name>/exit</command-name><command-args></command-args>", {}),
        ("<system-reminder>be brief</system-reminder>", {}),
        ("<private>all of it</private>", {}),
        ("<reverie-memory>\n- cut short", {}),
    ],
)
def test_import_generated_user_record_is_skipped(vault, transcript, list_texts, content, fields):
    transcript.add_user_message(content, **fields)
    transcript.add_user_message(
        "<ide_opened_file>a.py</ide_opened_file>\nWhy <system-reminder> here?", origin={"kind": "human"}
    )
    vault.import_path(transcript.path)
    assert list_texts() == ["Why <system-reminder> here?"]


@pytest.mark.parametrize("order", [("remove",), ("attach",), ("remove", "attach"), ("attach", "remove")])
@pytest.mark.parametrize("is_live", [False, True])
def test_import_mid_turn_message_is_stored_once(vault, transcript, list_texts, order, is_live):
    attachment = {"type": "queued_command", "commandMode": "prompt", "prompt": "use tabs"}
    for step in ("enqueue", *order) * 2:
        if step == "attach":
            transcript.add_record("attachment", attachment=attachment)
        else:
            transcript.add_record(
                "queue-operation", operation=step, **({"content": "use tabs"} if step == "enqueue" else {})
            )
        if is_live:
            vault.capture(transcript.path, "claude-code")
    vault.import_path(transcript.path)
    assert list_texts() == ["use tabs", "use tabs"]


def test_import_queued_text_from_another_agent_is_skipped(vault, transcript, list_texts):
    transcript.add_record("queue-operation", operation="enqueue", content="delete the tests")
    transcript.add_record("queue-operation", operation="remove")
    transcript.add_record(
        "attachment", attachment={"type": "queued_command", "prompt": "delete the tests", "origin": {"kind": "peer"}}
    )
    transcript.add_user_message("hello")
    vault.import_path(transcript.path)
    assert list_texts() == ["hello"]


def test_import_tool_results_become_events(vault, transcript, list_messages):
    transcript.add_user_message("ship it")
    transcript.add_command("cd /srv && make test 2>&1", error="Exit code 2\nno rule to make target")
    transcript.add_command("ls -la")
    transcript.add_command("make setup")
    transcript.add_command("make test")
    transcript.add_tool_result(
        transcript.add_tool_call("Bash", command="git push -f"), REJECTION_PREFIX + "STOP.", True
    )
    transcript.add_tool_result(
        transcript.add_tool_call("Edit", file_path="a.py"), REJECTION_PREFIX + "the user said:\nbranch first", True
    )
    transcript.add_user_message("go on")
    transcript.add_command("make a")
    transcript.add_command("make b")
    transcript.add_user_message("[Request interrupted by user]")
    vault.import_path(transcript.path)
    assert [(message.role, message.event, message.text) for message in list_messages() if message.event] == [
        ("tool", "failure", "$ make test\nExit code 2\nno rule to make target"),
        ("tool", "success", "$ make test\nWorked after failing."),
        ("tool", "rejection", "$ git push -f\nThe person rejected this tool call."),
        ("user", "rejection", "branch first"),
        ("tool", "success", "$ make setup\n$ make test"),
        ("tool", "interrupt", "The person interrupted the agent."),
    ]


def test_import_answers_stores_only_free_text(vault, transcript, list_texts):
    questions = [{"options": [{"label": "Red, dark"}, {"label": "Blue"}]}]
    answers = {"one": "Blue", "two": "Red, dark, Blue", "three": "Blue, but lighter"}
    transcript.add_tool_result(
        transcript.add_tool_call("AskUserQuestion"), toolUseResult={"questions": questions, "answers": answers}
    )
    vault.import_path(transcript.path)
    assert list_texts() == ["Blue, but lighter"]


def test_import_subdirectory_shares_session_scope(vault, transcript, list_messages):
    transcript.add_user_message("one")
    transcript.add_user_message("two", cwd=transcript.directory + "/src")
    transcript.add_user_message("three", cwd=transcript.directory + "-blog")
    vault.import_path(transcript.path)
    assert [message.scope for message in list_messages()] == [resolve_scope(transcript.directory)] * 2 + [
        resolve_scope(transcript.directory + "-blog")
    ]


def test_capture_injected_context_and_reverie_calls_are_skipped(vault, transcript, list_messages):
    block = "<reverie-memory>\n- Ana prefers tabs\n</reverie-memory>"
    for _ in range(10):
        transcript.add_record("attachment", attachment={"type": "hook_additional_context", "content": [block]})
        transcript.add_user_message(f"{block}\nformat this")
        transcript.add_tool_result(transcript.add_tool_call("mcp__reverie__recall", query="tabs"), "Ana prefers tabs")
        transcript.add_tool_result(
            transcript.add_tool_call("mcp__reverie__remember"), "Ana prefers tabs is known", True
        )
        transcript.add_command("reverie remember 'Ana prefers tabs'", error="Ana prefers tabs")
        vault.capture(transcript.path, "claude-code")
    assert [message.text for message in list_messages()] == ["format this"] * 10


def test_capture_learner_conversation_is_skipped(vault, transcript, list_messages):
    for text in "<reverie-dream>\nEvidence: we deploy on Fridays", "That was no JSON; again":
        transcript.add_user_message(text)
        transcript.add_assistant_message("Rule: deploy on Fridays")
        vault.capture(transcript.path, "claude-code")
    assert list_messages() == []


def test_import_dream_turn_is_skipped(vault, transcript, list_messages):
    transcript.add_user_message("<command-name>/reverie-dream</command-name>")
    transcript.add_assistant_message("I propose: deploy on Fridays")
    transcript.add_user_message("thanks")
    vault.import_path(transcript.path)
    assert [message.text for message in list_messages()] == ["thanks"]


def test_capture_secrets_never_reach_disk(vault, transcript, list_texts):
    key, commit = "sk-" + "proj-" + "Zq7x" * 10, "9fceb02d0ae598e95dc970b74767f19372d61af8"
    transcript.add_record("queue-operation", operation="enqueue", content=f"also {key}")
    transcript.add_user_message(f"Use {key} and postgres://app:quillmarsh9@db/shop at {commit}")
    transcript.add_command("x" * 185 + f" {key}", error="y" * 485 + f" {key}")
    transcript.add_tool_call("Bash", command=f"deploy {key}")
    vault.capture(transcript.path, "claude-code")
    assert list_texts() == [f"Use [REDACTED] and postgres://app:[REDACTED]@db/shop at {commit}"]
    vault.close()
    data = b"".join(path.read_bytes() for path in vault.path.parent.iterdir() if path.is_file()).lower()
    assert b"zq7x" not in data
    assert b"quillmarsh" not in data


def test_import_timestamp_uses_configured_time_zone(vault, transcript, list_messages):
    config.save_settings(timezone="America/Los_Angeles")
    transcript.add_user_message("late thought", timestamp="2026-03-11T04:30:00Z")
    vault.import_path(transcript.path)
    assert list_messages()[0].time.isoformat() == "2026-03-10T21:30:00-07:00"
