import os
import subprocess
import sys

import pytest

from reverie import config, filesystem


def test_memory_commands_write_edit_retire(cli):
    id = cli("remember", "Deploys go out from main", "--scope", "shop", "--json")["memory"]["id"]
    assert "--all-scopes" in cli("list")
    cli("edit", id, "Deploys go out from release")
    assert "version 2" in cli("show", id)
    assert [memory["text"] for memory in cli("--json", "list", "-s", "shop")] == ["Deploys go out from release"]
    assert cli("retire", id, "--json")["status"] == "retired"
    assert cli("status", "--json")["memories"] == 0


def test_scope_defaults_to_project_directory_or_short_name(cli, home, monkeypatch):
    subprocess.run(["git", "init", "-q", home / "shop"], check=True)
    monkeypatch.chdir(home / "shop")
    scope = cli("remember", "Use port 7001", "--json")["memory"]["scope"]
    assert scope.startswith("shop-")
    assert cli("remember", "I like tea", "--global", "--json")["memory"]["scope"] is None
    monkeypatch.chdir(home)
    assert "7001" not in cli("list")
    assert "7001" in cli("list", "--scope", "shop")


def test_cli_in_agent_shell_acts_as_agent(cli, vault, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    id = cli("remember", "Use tabs", "--kind", "rule", "--json")["memory"]["id"]
    cli("approve", id, code=1)
    assert vault.get(id).status == "pending"
    cli("config", "autonomy", "high", code=1)
    assert config.load_settings().autonomy != "high"
    cli("approve", id, "--as-person")
    assert vault.store.fetch_value("SELECT actor FROM ledger WHERE action = 'approve'") == "as-person"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["show", "m404"], "m404"),
        (["remember", "A fact", "--at", "01/02/2026"], "2026-03-14"),
        (["list", "--vault", "wrok"], "wrok"),
        (["config", "autonomy", "total"], "medium"),
        (["config", "timezone", "Mars/Olympus"], "Mars/Olympus"),
        (["config", "level", "three"], "level"),
    ],
)
def test_invalid_input_prints_one_line_naming_value(cli, command, cause):
    (line,) = cli(*command, code=1).splitlines()
    assert cause in line
    assert cause in cli(*command, "--json", code=1)["error"]


def test_config_bom_crlf_file_keeps_comments(cli):
    filesystem.write_atomically(config.get_settings_path(), "\ufeff# mine\r\nlevel = 2\r\n")
    cli("config", "autonomy", "low")
    assert "# mine" in config.get_settings_path().read_text(encoding="utf-8")
    assert config.load_settings().level == 2
    assert config.load_settings().autonomy == "low"


def test_output_control_characters_are_replaced(cli):
    assert "\x1b" not in cli("remember", "A title \x1b]0;changed\x07 and [red]markup[/red]")
    assert "[red]markup[/red]" in cli("list")


def test_output_cp1252_stream_writes_utf8():
    command = [sys.executable, "-m", "reverie", "remember", "Đà Nẵng 東京 🎉"]
    process = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Đà Nẵng 東京 🎉" in process.stdout.decode()


def test_usage_error_prints_one_line_with_help_hint(cli):
    (line,) = cli("frget", code=2).splitlines()
    assert "'frget'" in line
    assert "'forget'" in line
    assert "`reverie --help`" in line
    assert "`reverie remember --help`" in cli("remember", "--json", code=2)["error"]


def test_decisions_and_history_print_times_in_configured_zone(cli, vault):
    config.save_settings(timezone="Asia/Kathmandu")
    memory = vault.retire(vault.remember("The cache is cold").memory.id)
    expected_time = f"{vault.decisions()[0].at.astimezone(vault.settings.zone):%Y-%m-%d %H:%M}"
    assert expected_time in cli("decisions")
    assert f"version 2  {expected_time}" in cli("history", memory.id)
