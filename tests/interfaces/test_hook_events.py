"""Each client's own payloads and transcripts, through the hook."""

import io
import json
import sys

import pytest

from reverie import config
from reverie.interfaces.clients import get_client
from reverie.interfaces.hooks import error_log, events, handler, tool_call
from reverie.interfaces.setup.installer import connect_client
from reverie.scopes import resolve_scope
from reverie.storage.messages import list_messages_between

RULE, FACT, QUESTION = (
    "Answer in British English",
    "Deploys go out from the release branch",
    "Which branch do deploys go out from?",
)
TIME = "2026-03-02T09:00:00Z"
TRANSCRIPTS = {
    "cursor": [
        {"role": "user", "message": {"content": "<user_query>hello</user_query>"}},
        {"role": "assistant", "message": {"content": "hi"}},
    ],
    "gemini-cli": [
        {"sessionId": "s1", "projectHash": "abc", "startTime": TIME},
        {"id": "1", "type": "user", "content": [{"text": "hello"}, {"text": "<hook_context>rules</hook_context>"}]},
        {"id": "2", "type": "gemini", "content": "hi"},
    ],
    "qwen-code": [
        {"uuid": "1", "type": "user", "provenance": "real_user", "message": {"parts": [{"text": "hello"}]}},
        {"uuid": "2", "type": "user", "provenance": "system", "message": {"parts": [{"text": "a reminder"}]}},
        {"uuid": "3", "type": "assistant", "message": {"parts": [{"text": "hm", "thought": True}, {"text": "hi"}]}},
    ],
    "kimi-code": [
        {"type": "turn.prompt", "input": [{"type": "text", "text": "hello"}], "origin": {"kind": "user"}},
        {"type": "turn.steer", "input": [{"type": "text", "text": "a timer"}], "origin": {"kind": "cron_job"}},
        {
            "type": "context.append_loop_event",
            "event": {"type": "content.part", "part": {"type": "text", "text": "hi"}},
        },
    ],
    "copilot": [
        {"type": "session.start", "id": "0", "timestamp": TIME, "data": {"sessionId": "s1"}},
        {"type": "user.message", "id": "1", "data": {"content": "hello", "transformedContent": "hello and rules"}},
        {"type": "user.message", "id": "2", "data": {"content": "a skill's text", "source": "skill-pdf"}},
        {"type": "assistant.message", "id": "3", "data": {"content": "hi"}},
    ],
    "antigravity": [
        {
            "step_index": 0,
            "source": "USER_EXPLICIT",
            "type": "USER_INPUT",
            "content": "<USER_REQUEST>hello</USER_REQUEST>",
        },
        {"step_index": 1, "source": "SYSTEM", "type": "EPHEMERAL_MESSAGE", "content": "a reminder"},
        {"step_index": 2, "source": "MODEL", "type": "PLANNER_RESPONSE", "content": "hi"},
    ],
}


@pytest.fixture
def project(vault, home):
    (home / "shop").mkdir()
    vault.remember(RULE, "rule")
    return home / "shop"


@pytest.fixture
def send_event(project, monkeypatch):
    def send_event(client_name, event_name, **fields):
        payload, arguments = {"session_id": "s1", "cwd": str(project), "hook_event_name": event_name}, [client_name]
        if client_name == "copilot":
            payload, arguments = {"sessionId": "s1", "cwd": str(project)}, [client_name, event_name]
        elif client_name == "cursor" or "cursor_version" in fields:
            payload = {"conversation_id": "s1", "workspace_roots": [str(project)], "hook_event_name": event_name}
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(payload | fields).encode()), encoding="utf-8")
        )
        hook = handler.HookHandler(event := events.read_event(arguments))
        hook.handle_event()
        assert error_log.list_recent_errors(1) == []
        return events.format_response(event, hook.response)

    return send_event


def write_transcript(home, name):
    path = home / "transcript.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in TRANSCRIPTS[name]), encoding="utf-8")
    return path


def list_turns(vault):
    return [(message.role, message.text) for message in list_messages_between(vault.store)]


@pytest.mark.parametrize(
    ("name", "start_event", "prompt_event", "prompt", "output_key"),
    [
        ("gemini-cli", "SessionStart", "BeforeAgent", QUESTION, "hookSpecificOutput"),
        ("cursor", "sessionStart", "beforeSubmitPrompt", QUESTION, "additional_context"),
        ("qwen-code", "SessionStart", "UserPromptSubmit", QUESTION, "hookSpecificOutput"),
        ("kimi-code", "SessionStart", "UserPromptSubmit", [{"type": "text", "text": QUESTION}], "hookSpecificOutput"),
        ("copilot", "sessionStart", "userPromptTransformed", QUESTION, "modifiedTransformedPrompt"),
        ("opencode", "SessionStart", "UserPromptSubmit", QUESTION, "hookSpecificOutput"),
    ],
)
def test_hook_injects_in_client_format(vault, project, send_event, name, start_event, prompt_event, prompt, output_key):
    assert RULE in str(send_event(name, start_event))
    vault.remember(FACT, scope=resolve_scope(project))
    assert FACT in str(send_event(name, prompt_event, prompt=prompt)[output_key])


@pytest.mark.parametrize("name", [name for name in TRANSCRIPTS if name != "antigravity"])
def test_hook_captures_transcript_in_project_of_event(vault, home, project, send_event, name):
    event_name = next(event for event, kind in get_client(name).events.items() if kind == "capture")
    send_event(name, event_name, transcript_path=str(write_transcript(home, name)))
    assert list_turns(vault) == [("user", "hello"), ("assistant", "hi")]
    assert {message.scope for message in list_messages_between(vault.store)} == {resolve_scope(project)}


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_import_recognizes_transcript_by_content(vault, home, name):
    report = vault.import_path(write_transcript(home, name))
    assert (report.formats, report.problems) == ({name: 1}, [])
    assert list_turns(vault) == [("user", "hello"), ("assistant", "hi")]
    assert all(message.scope for message in list_messages_between(vault.store))


def test_hook_run_by_other_client_captures_by_content(vault, home, send_event):
    send_event("claude-code", "Stop", transcript_path=str(write_transcript(home, "copilot")))
    assert list_turns(vault) == [("user", "hello"), ("assistant", "hi")]


def test_hook_run_by_cursor_is_silent_once_cursor_is_connected(send_event):
    assert RULE in send_event("claude-code", "sessionStart", cursor_version="3")["additional_context"]
    connect_client(get_client("cursor"))
    assert send_event("claude-code", "sessionStart", cursor_version="3") == {}


def test_hermes_turn_is_served_and_captured_once(vault, send_event):
    extra = {"platform": "cli", "turn_id": "t1", "user_message": "hello", "assistant_response": "hi"}
    assert RULE in send_event("hermes", "pre_llm_call", extra=extra | {"is_first_turn": True})["context"]
    for _ in range(2):
        send_event("hermes", "post_llm_call", extra=extra)
    assert list_turns(vault) == [("user", "hello"), ("assistant", "hi")]
    assert list((config.get_home_directory() / "hooks" / "turns").iterdir()) == []


@pytest.mark.parametrize("platform", ["telegram", "cron", ""])
def test_hermes_gateway_turn_is_neither_served_nor_captured(vault, send_event, monkeypatch, platform):
    monkeypatch.setenv("_HERMES_GATEWAY", "" if platform else "1")
    extra = {"platform": platform, "is_first_turn": True, "user_message": "hello", "assistant_response": "hi"}
    assert send_event("hermes", "pre_llm_call", extra=extra) == {}
    send_event("hermes", "post_llm_call", extra=extra)
    assert list_turns(vault) == []


@pytest.mark.parametrize(("tool_name", "is_denied"), [("Edit", True), ("Read", False)])
def test_enforced_path_rule_denies_only_writes(vault, project, tool_name, is_denied):
    vault.remember("Never edit generated files", "rule", paths=["generated/**"], enforce=True)
    payload = {"cwd": str(project), "tool_name": tool_name, "tool_input": {"file_path": "generated/api.py"}}
    response = tool_call.handle_event(events.HookEvent(get_client("claude-code"), "PreToolUse", payload))
    assert (bool(response.denial), bool(response.context)) == (is_denied, not is_denied)


def test_kimi_session_without_stop_event_is_captured_later(vault, home, send_event):
    directory = home / ".kimi-code/sessions/shop/s1/agents/main"
    directory.mkdir(parents=True)
    (directory / "wire.jsonl").touch()
    send_event("kimi-code", "SessionStart")
    write_transcript(home, "kimi-code").replace(directory / "wire.jsonl")
    send_event("claude-code", "SessionStart")
    assert list_turns(vault) == [("user", "hello"), ("assistant", "hi")]
