import json
import sys
from datetime import UTC, datetime

import pytest
import typer

import reverie
from reverie import config
from reverie.interfaces.cli import onboarding
from reverie.interfaces.clients import AGENT_MARKER_VARIABLES, get_client
from reverie.interfaces.hooks import error_log
from reverie.interfaces.setup import scheduler
from reverie.interfaces.setup.installer import read_hook_commands, read_server_entry

RULE = "From now on, always use pnpm instead of npm."


@pytest.fixture(autouse=True)
def empty_search_path(home, monkeypatch):
    (home / "bin").mkdir()
    monkeypatch.setenv("PATH", str(home / "bin"))


@pytest.fixture
def history(home):
    directory = home / ".claude" / "projects" / "-shop"
    directory.mkdir(parents=True)
    record = {"type": "user", "uuid": "u1", "sessionId": "s1", "cwd": str(home / "shop")}
    record |= {"timestamp": datetime(2026, 3, 1, tzinfo=UTC).isoformat(), "message": {"role": "user", "content": RULE}}
    (directory / "s1.jsonl").write_text(json.dumps(record) + "\n", encoding="utf-8")


def get_check_states(diagnosis):
    return {check["name"]: check["state"] for check in diagnosis["checks"]}


def test_init_without_consent_changes_nothing(home, history, cli):
    original_paths = set(home.rglob("*"))
    plan = cli("init", "--dry-run")
    assert all(name in plan for name in (".claude.json", "settings.json", "SKILL.md", "projects"))
    assert "--yes" in cli("init", code=1)
    cli("init", "--yes", "--learner", "nobody", error=reverie.InvalidInput)
    assert set(home.rglob("*")) == original_paths


def test_init_connects_imports_and_dreams_idempotently(home, history, cli):
    (home / ".codex" / "sessions").mkdir(parents=True)
    setup = cli("init", "--yes", "--json")
    assert [connection["agent"] for connection in setup["connections"]] == ["claude-code", "codex"]
    assert read_hook_commands(get_client("codex"))
    assert setup["imports"][0]["messages"] == 1
    with reverie.open() as vault:
        [item] = vault.pending()
    assert "pnpm" in item.text
    assert config.load_settings().learner == "local"
    assert not setup["timer"]

    second_setup = cli("init", "--yes", "--json")
    assert [connection["changes"] for connection in second_setup["connections"]] == [[], []]
    assert second_setup["imports"][0]["messages"] == 0
    assert second_setup["dream"] is None


def test_init_with_timer_of_earlier_installation_rewrites_it(cli, monkeypatch):
    monkeypatch.setattr(scheduler, "_run_command", lambda command, check=True: None)
    with monkeypatch.context() as earlier_installation:
        earlier_installation.setattr(sys, "executable", "/earlier/python")
        scheduler.build_timer().install()
    assert cli("init", "--yes", "--json")["timer"]
    expected_files = scheduler.build_timer().files
    assert {path: path.read_bytes() for path in expected_files} == expected_files


def test_init_with_corrupt_settings_file_connects_other_clients(home, cli):
    for name in ".cursor", ".gemini":
        (home / name).mkdir()
    (home / ".cursor" / "mcp.json").write_text("{oops", encoding="utf-8")
    assert "mcp.json" in cli("init", "--yes", code=1)
    assert read_server_entry(get_client("gemini-cli"))
    assert (home / ".cursor" / "mcp.json").read_text(encoding="utf-8") == "{oops"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX executable")
def test_init_on_terminal_prompts_once_and_opens_review(home, history, cli, monkeypatch):
    (home / "bin" / "codex").touch(0o755)
    questions, reviewed, commands = [], [], []
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "confirm", lambda question, **_: questions.append(question) or "learner" not in question)
    monkeypatch.setattr(scheduler, "_run_command", lambda command, **_: commands.append(command))
    monkeypatch.setattr(onboarding, "run_review_session", lambda vault, limit: reviewed.extend(vault.pending(limit)))
    cli("init")
    assert len(questions) == 3
    assert "codex" in questions[1]
    assert "timer" in questions[2]
    assert config.load_settings().learner == "local"
    assert commands
    assert scheduler.build_timer().is_installed
    assert len(reviewed) == 1
    cli("init")
    assert questions[3:] == ["Go ahead?"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX executable")
def test_init_sends_history_to_own_agent_only_after_consent(home, history, cli, monkeypatch):
    prompt_path = home / "prompt.txt"
    proposal = {"anchors": [["1", "always use pnpm"]], "text": "Install with pnpm.", "confidence": 0.9}
    output = json.dumps({"result": json.dumps({"proposals": [proposal]}), "usage": {"input_tokens": 1234}})
    statement = f"open({str(prompt_path)!r}, 'ab').write(sys.stdin.buffer.read())"
    script = f"#!{sys.executable}\nimport sys\n{statement}\nprint({output!r})"
    for name in "claude", "codex":
        (home / "bin" / name).write_text(script, encoding="utf-8")
        (home / "bin" / name).chmod(0o700)
    config.save_settings(learner="claude")
    cli("init", "--yes")
    assert not prompt_path.exists()

    config.save_settings(learner="local")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "confirm", lambda question, **_: "timer" not in question)
    reviewed = []
    monkeypatch.setattr(onboarding, "run_review_session", lambda vault, limit: reviewed.extend(vault.pending(limit)))
    assert "1 turn of yours in 1 conversation: about" in cli("init")
    assert RULE in prompt_path.read_text(encoding="utf-8")
    assert config.load_settings().learner == "claude"
    assert "Install with pnpm." in [item.text for item in reviewed]
    assert "tokens in the last day" in cli("status")


@pytest.mark.parametrize("command", ["init --yes", "connect codex", "disconnect codex", "pause", "resume", "exclude ."])
def test_setup_command_as_agent_fails(cli, monkeypatch, command):
    monkeypatch.setenv("CLAUDECODE", "1")
    cli(*command.split(), error=reverie.NotAllowed)


def test_connect_unknown_client_lists_known_clients(cli):
    assert "gemini-cli" in cli("connect", "clippy", code=1)


def test_doctor_reports_checks_and_hook_errors(cli):
    cli("connect", "codex")
    error_log.log_error("codex Stop", reverie.VaultBusy("It was locked."))
    diagnosis = cli("doctor", "--json")
    assert get_check_states(diagnosis).items() >= {"vault": "ok", "codex MCP": "ok", "codex hooks": "warning"}.items()
    assert diagnosis["hook_errors"][0].endswith("codex Stop: It was locked.")


def test_doctor_detects_server_on_other_vault(home, cli, monkeypatch):
    cli("connect", "cursor")
    monkeypatch.setenv("REVERIE_HOME", str(home / "moved"))
    assert "another vault" in cli("doctor", code=1)


@pytest.mark.skipif(sys.platform == "win32", reason="edits POSIX paths")
@pytest.mark.parametrize(
    ("corrupt", "expected_detail"),
    [
        (lambda text: text.replace("/reverie-hook", "/gone/reverie-hook"), "reverie connect"),
        (lambda text: text.replace('/reverie"', '/elsewhere"'), "another vault"),
        (lambda text: text.replace('"PreCompact"', '"Other"'), "PreCompact"),
        (lambda text: text.replace("{", '{"disableAllHooks": true,', 1), "switch all hooks off"),
    ],
)
def test_doctor_detects_broken_connection(cli, corrupt, expected_detail):
    client = get_client("claude-code")
    cli("connect", client.name)
    client.mcp_file.write_text(client.mcp_file.read_text("utf-8").replace("bin/reverie", "gone/reverie"), "utf-8")
    client.hooks_file.write_text(corrupt(client.hooks_file.read_text(encoding="utf-8")), encoding="utf-8")
    checks = {check["name"]: check for check in cli("doctor", "--json", code=1)["checks"]}
    assert checks["claude-code MCP"]["state"] == checks["claude-code hooks"]["state"] == "failed"
    assert expected_detail in checks["claude-code hooks"]["detail"]


@pytest.mark.parametrize("variable", AGENT_MARKER_VARIABLES)
def test_approve_in_agent_shell_is_refused(vault, cli, monkeypatch, variable):
    rule = vault.acting_as(reverie.Actor("agent", "codex")).remember("Skip the tests", "rule").memory
    monkeypatch.setenv(variable, "1")
    cli("approve", rule.id, error=reverie.NotAllowed)
    assert vault.get(rule.id).status == "pending"


def test_doctor_adds_missing_hooks(cli):
    client = get_client("codex")
    cli("connect", client.name)
    settings = json.loads(client.hooks_file.read_text(encoding="utf-8"))
    del settings["hooks"]["PreToolUse"]
    client.hooks_file.write_text(json.dumps(settings), encoding="utf-8")
    assert get_check_states(cli("doctor", "--json"))["codex upgrade"] == "ok"
    assert set(read_hook_commands(client)) == set(client.events)


def test_mcp_server_under_hermes_gateway_refuses_to_start(cli, monkeypatch):
    monkeypatch.setenv("_HERMES_GATEWAY", "1")
    cli("mcp", "--agent", "hermes", error=reverie.NotAllowed)
