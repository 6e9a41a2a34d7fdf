"""The real clients, talking to a scripted model. Run through `python -m tests.clients`, which isolates them."""

import json
import socket

import pytest

import reverie
from reverie.interfaces.hooks import error_log
from tests.clients.scripted_model import Call, ScriptedModel
from tests.clients.workstation import Workstation

USER_MESSAGE = "For the record, our staging database runs on the host quillmarsh."
FACT = {
    "text": "The staging database runs on the host quillmarsh",
    "quote": "staging database runs on the host quillmarsh",
}
QUESTION = "Which host does the staging database run on?"
OTHER_CLIENTS = ["gemini", "qwen", "opencode", "opencode2", "kimi", "copilot"]
RULE = "Never create marker files"
SHELL_CALLS = {
    "claude": Call("Bash", {"command": "touch marker"}, None),
    "codex": Call("exec_command", {"cmd": "touch marker"}, None),
    "gemini": Call("run_shell_command", {"command": "touch marker"}, None),
    "qwen": Call("run_shell_command", {"command": "touch marker"}, None),
    "opencode": Call("bash", {"command": "touch marker", "description": "Create it"}, None),
    "opencode2": Call("shell", {"command": "touch marker"}, None),
    "kimi": Call("Bash", {"command": "touch marker"}, None),
}
BOTH_DIRECTIONS = pytest.mark.parametrize(("writer", "reader"), [("claude", "codex"), ("codex", "claude")])


@pytest.fixture
def untrusted_workstation(home):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through `python -m tests.clients`"
    with ScriptedModel() as model:
        yield Workstation(home, model)
        model.shutdown()
    assert error_log.list_recent_errors(5) == []


@pytest.fixture
def workstation(untrusted_workstation):
    untrusted_workstation.trust_codex_hooks()
    return untrusted_workstation


def list_stored_messages():
    with reverie.open() as vault:
        return vault.store.fetch_rows("SELECT role, text FROM records WHERE tier = 'message' ORDER BY seq")


@BOTH_DIRECTIONS
def test_fact_remembered_in_one_client_is_injected_into_other(workstation, writer, reader):
    workstation.run_turn(writer, USER_MESSAGE, Call("remember", FACT), "Noted.")
    assert FACT["text"] in workstation.run_turn(reader, QUESTION)
    assert "quillmarsh" not in workstation.run_turn(reader, QUESTION, directory="blog")

    with reverie.open() as vault:
        [memory] = vault.memories(all_scopes=True)
    assert memory.author.startswith(f"agent:{writer}")
    assert memory.scope.startswith("shop-")
    # Neither the tool's result nor the injected text came back in as evidence.
    assert [row for row in list_stored_messages() if "quillmarsh" in row[1]] == [("user", USER_MESSAGE)]
    assert ("assistant", "Noted.") in list_stored_messages()


@BOTH_DIRECTIONS
def test_captured_message_is_recalled_by_other_client(workstation, writer, reader):
    workstation.run_turn(writer, USER_MESSAGE)
    assert USER_MESSAGE in workstation.run_turn(reader, QUESTION, Call("recall", {"query": "staging database host"}))


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_session_start_has_rules_and_skill_until_disconnected(workstation, client):
    workstation.run_reverie("remember", "Write British English", "--kind", "rule", "--global")
    request = workstation.run_turn(client, "Hello")
    assert "Write British English" in request
    assert "reverie-dream" in request
    assert "Recall before" in request
    workstation.run_reverie("disconnect", client)
    request = workstation.run_turn(client, "Hello")
    assert not any(fragment in request for fragment in ("Write British English", "reverie-dream", "mcp__reverie"))


def test_untrusted_codex_hooks_are_skipped_and_reported(untrusted_workstation):
    def get_hook_check():
        return next(
            check for check in untrusted_workstation.run_reverie("doctor")["checks"] if check["name"] == "codex hooks"
        )

    untrusted_workstation.run_turn("codex", USER_MESSAGE)
    assert list_stored_messages() == []
    assert get_hook_check()["state"] == "warning"
    assert "/hooks" in get_hook_check()["detail"]
    untrusted_workstation.trust_codex_hooks()
    untrusted_workstation.run_turn("codex", USER_MESSAGE)
    assert ("user", USER_MESSAGE) in list_stored_messages()
    assert get_hook_check()["state"] == "ok"


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_rule_without_elicitation_stays_pending(workstation, client):
    request = workstation.run_turn(client, "Always use pnpm.", Call("remember", {"text": "Use pnpm", "kind": "rule"}))
    assert "It waits for the person" in request
    assert [item["text"] for item in workstation.run_reverie("pending")] == ["Use pnpm"]


def test_compaction_restores_rules_and_omits_summary(workstation):
    workstation.run_turn("claude", USER_MESSAGE)
    workstation.run_reverie("remember", "Write British English", "--kind", "rule", "--global")
    workstation.run_turn("claude", "/compact", "<summary>They spoke of a heron.</summary>", options=["--continue"])
    request = workstation.run_turn("claude", "Go on", options=["--continue"])
    assert "heron" in request
    assert USER_MESSAGE not in request
    assert "Write British English" in request
    assert not any("heron" in text for _, text in list_stored_messages())


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_subprocess_learner_has_no_tools_and_leaves_no_transcript(workstation, client):
    workstation.run_turn(client, "No, always run the linter before you commit.")
    with reverie.open() as vault:
        anchors = [{"id": vault.gather()[0].id, "quote": "always run the linter before you commit"}]
    proposal = {"op": "add", "kind": "rule", "text": "Lint before committing", "confidence": 0.9, "anchors": anchors}
    workstation.model.script, workstation.model.requests = [json.dumps({"proposals": [proposal]})], []
    original_state = list_stored_messages(), set(workstation.home.rglob("*.jsonl"))
    workstation.install_launcher(client)
    workstation.run_reverie("config", "learner", client)

    assert [memory["text"] for memory in workstation.run_reverie("dream")["proposed"]] == [proposal["text"]]
    [request] = workstation.model.requests
    tool_definitions = json.dumps(request.get("tools"))
    assert not any(tool in tool_definitions for tool in ("reverie", '"Bash"', '"exec_command"', "web_search"))
    assert (list_stored_messages(), set(workstation.home.rglob("*.jsonl"))) == original_state


@pytest.mark.parametrize("client", OTHER_CLIENTS)
def test_fact_told_to_client_reaches_another_and_returns(workstation, client):
    workstation.connect_client(client)
    workstation.run_reverie("remember", "Write British English", "--kind", "rule", "--global")
    first_request = workstation.run_turn(client, USER_MESSAGE, "Noted.")
    assert first_request.count("Write British English") == 1
    if client in ("qwen", "opencode", "copilot"):  # the others may send a request before MCP servers have started
        assert "suggest_learning" in first_request

    assert USER_MESSAGE in workstation.run_turn("claude", "Go on.")  # in the handoff
    assert list_stored_messages()[:3] == [("user", USER_MESSAGE), ("assistant", "Noted."), ("user", "Go on.")]
    workstation.run_reverie("remember", FACT["text"])
    assert FACT["text"] in workstation.run_turn(client, QUESTION)

    workstation.run_turn("claude", "Thanks.")  # its hooks capture a turn whose client exited before its own had run
    stored_messages = list_stored_messages()
    assert not any("British" in text or text == FACT["text"] for _, text in stored_messages)
    workstation.run_reverie("init", "--yes", "--no-dream")  # imports the transcripts that the hooks have captured
    assert list_stored_messages() == stored_messages


@pytest.mark.parametrize("client", SHELL_CALLS)
def test_enforced_rule_stops_command(workstation, client):
    workstation.connect_client(client)
    marker_path = workstation.home / "shop" / "marker"
    workstation.run_turn(client, "Go on.", SHELL_CALLS[client], may_run_commands=True)
    marker_path.unlink()  # without the rule, the command runs

    workstation.run_reverie("remember", RULE, "--kind", "rule", "--command", "touch", "--enforce")
    workstation.run_turn(client, "Go on.", SHELL_CALLS[client], may_run_commands=True)
    before_call, after_call = (json.dumps(request) for request in workstation.model.requests)
    assert not marker_path.exists()
    assert after_call.count(RULE) > before_call.count(RULE)


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_known_error_after_failed_command_brings_fix(workstation, client):
    call = SHELL_CALLS[client]
    failing_command = "sh -c 'test -e schema.lock || { echo error: schema lock is missing; exit 3; }'"
    failing_call, fixing_call = (
        Call(call.tool, dict.fromkeys(call.arguments, command), None)
        for command in (failing_command, "touch schema.lock")
    )
    workstation.run_turn(client, "Start it.", failing_call, fixing_call, failing_call, may_run_commands=True)
    (workstation.home / "shop" / "schema.lock").unlink()
    assert "This error occurred before" in workstation.run_turn(client, "Go on.", failing_call, may_run_commands=True)


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_subagent_request_has_rules(workstation, client):
    task, prompt = "Count the herons.", "Delegate the counting."
    calls = {
        "claude": Call("Agent", {"description": "Count", "prompt": task, "subagent_type": "general-purpose"}, None),
        "codex": Call("spawn_agent", {"message": task}, "multi_agent_v1"),
    }
    # The parent keeps working, since it would otherwise exit before a background subagent's first request.
    pause = {
        "claude": Call("Bash", {"command": "sleep 1"}, None),
        "codex": Call("exec_command", {"cmd": "sleep 1"}, None),
    }
    workstation.model.find_reply = lambda request: (
        "Done." if any(prompt not in json.dumps(other) for other in workstation.model.requests) else pause[client]
    )
    workstation.run_reverie("remember", "Write British English", "--kind", "rule", "--global")
    workstation.run_turn(client, prompt, calls[client], may_run_commands=True)
    requests = [json.dumps(request) for request in workstation.model.requests]
    subagent_request = next(request for request in requests if task in request and prompt not in request)
    assert "Write British English" in subagent_request
    assert ("user", task) not in list_stored_messages()
