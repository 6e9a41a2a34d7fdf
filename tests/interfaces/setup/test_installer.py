import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from reverie.errors import InvalidInput
from reverie.interfaces.clients import CLIENTS, get_client, list_clients
from reverie.interfaces.setup import gateways, hook_commands
from reverie.interfaces.setup.config_editor import JsonDocument
from reverie.interfaces.setup.installer import (
    connect_client,
    disconnect_client,
    find_skill_path,
    read_hook_commands,
    read_server_entry,
)

JSON_WITH_COMMENTS = """\
// My settings
{
    "theme": "暗い", // easier on the eyes
    /* "mcpServers": {"old": {}}, */
    "mcpServers": {
        "docs": {"url": "https://example.com/a//b", "retries": 1.50} // keep this one
    }
}
"""


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)


def snapshot_files(home):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in home.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", CLIENTS)
def test_connect_supports_dry_run_idempotence_and_disconnect(home, name):
    client = get_client(name)
    preview = connect_client(client, dry_run=True)
    assert snapshot_files(home) == {}

    assert connect_client(client).changes == preview.changes != []
    server = read_server_entry(client)
    assert Path(server["command"]).is_file()
    assert server["args"][:3] == ["mcp", "--agent", name]
    assert server["env"]["REVERIE_HOME"] == str(home / "reverie")
    assert set(read_hook_commands(client)) == set(client.events)

    connected = snapshot_files(home)
    assert connect_client(client).changes == []
    assert disconnect_client(client, dry_run=True).changes != []
    assert snapshot_files(home) == connected

    disconnect_client(client)
    assert not any(b"reverie" in content for content, _ in snapshot_files(home).values())
    assert disconnect_client(client).changes == []


@pytest.mark.parametrize(
    "original",
    [
        JSON_WITH_COMMENTS,
        JSON_WITH_COMMENTS.replace("\n", "\r\n"),
        JSON_WITH_COMMENTS.replace("    ", "\t"),
        '{"theme":"dark","mcpServers":{"docs":{"command":"docs"}}}',
        '{\n  "theme": "dark"\n}',
        "{}\n",
    ],
)
def test_disconnect_json_config_restores_original_bytes(original):
    client = get_client("gemini-cli")
    write_file(client.mcp_file, original)
    connect_client(client)
    connected = JsonDocument(client.mcp_file.read_text(encoding="utf-8")).data
    assert connected["mcpServers"].pop("reverie")
    assert connected.pop("hooks")
    assert connected == {"mcpServers": {}} | JsonDocument(original).data
    disconnect_client(client)
    assert client.mcp_file.read_bytes().decode() == original


@pytest.mark.parametrize(
    "original",
    [
        '# mine\nmodel = "x"  # why\n',
        '[mcp_servers.docs]\r\ncommand = "docs"\r\n\r\n# about profiles\r\n[profiles.fast]\r\nmodel = "y"\r\n',
        'mcp_servers.docs.command = "docs"\nmodel = "x"\n',
        'mcp_servers = { docs = {command="docs"} }\n',
    ],
)
def test_disconnect_toml_config_restores_original_bytes(original):
    client = get_client("codex")
    write_file(client.mcp_file, original)
    connect_client(client)
    connected = tomllib.loads(client.mcp_file.read_text(encoding="utf-8"))
    assert connected["mcp_servers"].pop("reverie")
    assert connected == {"mcp_servers": {}} | tomllib.loads(original)
    disconnect_client(client)
    assert client.mcp_file.read_bytes().decode() == original


def test_disconnect_preserves_tables_added_later():
    client = get_client("codex")
    connect_client(client)
    appended_text = '\n# my projects\n[projects."/shop"]\ntrust_level = "trusted"\n'
    write_file(client.mcp_file, client.mcp_file.read_text(encoding="utf-8") + appended_text)
    disconnect_client(client)
    assert client.mcp_file.read_text(encoding="utf-8") == appended_text


def test_disconnect_edit_affecting_other_setting_is_refused():
    client = get_client("codex")
    write_file(client.mcp_file, 'notes = """\n[mcp_servers.reverie]\nis described here\n[below]\n"""\n')
    connect_client(client)
    connected = client.mcp_file.read_bytes()
    with pytest.raises(InvalidInput, match=r"mcp_servers\.reverie"):
        disconnect_client(client)
    assert client.mcp_file.read_bytes() == connected


def test_connect_existing_hooks_keep_their_index():
    client = get_client("claude-code")
    foreign_entry = {"matcher": "*", "hooks": [{"type": "command", "command": "notify-send reverie-hook ran"}]}
    original = json.dumps({"hooks": {"Stop": [foreign_entry], "PreToolUse": [foreign_entry]}, "model": "x"}, indent=2)
    write_file(client.hooks_file, original)
    connect_client(client)
    stop_groups = json.loads(client.hooks_file.read_text(encoding="utf-8"))["hooks"]["Stop"]
    assert stop_groups[0] == foreign_entry
    assert len(stop_groups) == 2
    disconnect_client(client)
    assert client.hooks_file.read_text(encoding="utf-8") == original


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_connect_moved_installation_is_updated_in_place(name):
    client = get_client(name)
    old_group = {"hooks": [{"type": "command", "command": f"'/old place/reverie-hook' {name}", "timeout": 99}]}
    write_file(client.hooks_file, json.dumps({"hooks": {"Stop": [old_group]}}))
    server = '[mcp_servers.reverie]\ncommand = "/old/reverie"\ntimeout = 5\n'
    as_json = json.dumps({"mcpServers": tomllib.loads(server)["mcp_servers"]})
    write_file(client.mcp_file, server if name == "codex" else as_json)
    connect_client(client)
    [group] = json.loads(client.hooks_file.read_text(encoding="utf-8"))["hooks"]["Stop"]
    assert "old place" not in group["hooks"][0]["command"]
    assert group["hooks"][0]["timeout"] == 99
    assert Path(read_server_entry(client)["command"]).is_file()
    assert read_server_entry(client)["timeout"] == 5
    assert connect_client(client).changes == []


@pytest.mark.parametrize(
    "invalid_content",
    ['{"hooks": {', '{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', "{}".encode("utf-16")],
)
def test_connect_unparsable_file_writes_nothing(home, invalid_content):
    client = get_client("claude-code")
    write_file(client.hooks_file, invalid_content)
    initial_files = snapshot_files(home)
    with pytest.raises(InvalidInput, match=r"settings\.json"):
        connect_client(client)
    assert snapshot_files(home) == initial_files


def test_connect_foreign_server_and_skill_are_preserved():
    client = get_client("claude-code")
    foreign_entry = '{"mcpServers": {"reverie": {"type": "http", "url": "http://127.0.0.1:1/mcp"}}}'
    write_file(client.mcp_file, foreign_entry)
    write_file(find_skill_path(client), "my own")
    with pytest.raises(InvalidInput, match=r"mcpServers\.reverie"):
        connect_client(client)
    assert disconnect_client(client).changes == []
    client.mcp_file.unlink()
    connect_client(client)
    assert find_skill_path(client).read_text(encoding="utf-8") == "my own"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes, symlinks and quoting")
def test_connect_preserves_symlink_mode_and_special_characters(home, monkeypatch):
    special_directory = home / "my $(memory) 'x'"
    monkeypatch.setenv("REVERIE_HOME", str(special_directory))
    client, symlink_target = get_client("claude-code"), home / "dotfiles.json"
    write_file(symlink_target, "\ufeff{}")
    symlink_target.chmod(0o640)
    client.config_directory.mkdir()
    client.hooks_file.symlink_to(symlink_target)
    connect_client(client)
    assert client.hooks_file.is_symlink()
    assert symlink_target.stat().st_mode & 0o777 == 0o640
    assert shlex.split(read_hook_commands(client)["Stop"])[1:] == ["claude-code", "--home", str(special_directory)]


def test_list_clients_honours_directory_overrides(home, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "a"))
    monkeypatch.setenv("CODEX_HOME", str(home / "b"))
    assert [client for client in list_clients() if client.is_installed] == []
    written = {change.path for name in ("claude", "codex") for change in connect_client(get_client(name)).changes}
    assert {home / "a/.claude.json", home / "a/settings.json", home / "b/config.toml", home / "b/hooks.json"} < written
    assert [client.name for client in list_clients() if client.is_installed] == ["claude-code", "codex"]


def test_connect_codex_mentions_hook_trust_and_writes_valid_skill():
    client = get_client("codex")
    assert "/hooks" in connect_client(client).next_step
    front_matter = yaml.safe_load(find_skill_path(client).read_text(encoding="utf-8").split("---")[1])
    assert front_matter["name"] == find_skill_path(client).parent.name
    assert 0 < len(front_matter["description"]) <= 1024


def test_connect_passes_network_variables_to_mcp_entry(monkeypatch):
    client = get_client("codex")
    connect_client(client)
    variables = {"HF_ENDPOINT": "https://mirror.example", "ALL_PROXY": "socks5://127.0.0.1:1080"}
    for name, value in (variables | {"HF_TOKEN": "hf_private"}).items():
        monkeypatch.setenv(name, value)
    connect_client(client)
    environment = read_server_entry(client)["env"]
    assert environment.items() >= variables.items()
    assert "HF_TOKEN" not in environment


@pytest.mark.parametrize(
    ("name", "file_name", "original"),
    [
        ("hermes", "config.yaml", "# mine\nmodel: x  # why\n"),
        ("hermes", "config.yaml", "hooks:\r\n  pre_llm_call:\r\n  - command: date\r\n\r\n# more\r\nmodel: x\r\n"),
        ("hermes", "config.yaml", "mcp_servers:\n    docs:\n        args:\n          - a\nnote: |\n  two\n  lines\n"),
        ("kimi-code", "config.toml", '[[hooks]]\nevent = "Stop"\ncommand = "date"\n\n# mine\n[models.x]\nsize = 1\n'),
        ("kimi-code", "config.toml", 'hooks = []\nmodel = "x"\n'),
        ("opencode", "opencode.jsonc", '{\n  // mine\n  "mcp": {\n    "docs": {"command": ["a",],},\n  },\n}\n'),
        ("opencode", "opencode.json", '{"mcp": {"servers": {"docs": {},}}}'),
        ("cursor", "hooks.json", '{"version": 1, "hooks": {"stop": [{"command": "date"}]}}'),
    ],
)
def test_disconnect_other_layouts_restores_original_bytes(name, file_name, original):
    client = get_client(name)
    write_file(client.config_directory / file_name, original)
    connect_client(client)
    assert read_server_entry(client)["args"][0] == "mcp"
    assert set(read_hook_commands(client)) == set(client.events)
    assert connect_client(client).changes == []
    disconnect_client(client)
    assert (client.config_directory / file_name).read_bytes().decode() == original


@pytest.mark.parametrize("original", ["hooks: {}\nmodel: x\n", "hooks:\nmodel: x", "{model: x, hooks: {a: [b]}}"])
def test_connect_yaml_with_empty_or_flow_values_keeps_other_settings(home, monkeypatch, original):
    client = get_client("hermes")
    write_file(client.mcp_file, original)
    connect_client(client)
    monkeypatch.setenv("REVERIE_HOME", str(home / "moved: #1"))
    connect_client(client)
    assert shlex.split(read_hook_commands(client)["post_llm_call"])[-1].endswith("moved: #1")
    disconnect_client(client)
    settings = yaml.safe_load(client.mcp_file.read_text(encoding="utf-8"))
    assert settings == {key: value for key, value in yaml.safe_load(original).items() if value}


def test_disconnect_keeps_skill_that_another_client_reads():
    codex, qwen = get_client("codex"), get_client("qwen-code")
    connect_client(codex)
    connect_client(qwen)
    disconnect_client(codex)
    assert find_skill_path(qwen).exists()
    disconnect_client(qwen)
    assert not find_skill_path(qwen).exists()


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("claude-code", "command", "C:/O'Brien $x/reverie-hook.exe"),
        ("copilot", "exec", "C:/O'Brien $x/reverie-hook.exe"),
        ("codex", "commandWindows", "& 'C:/O''Brien $x/reverie-hook.exe' codex"),
        ("gemini-cli", "command", "& 'C:/O''Brien $x/reverie-hook.exe' gemini-cli"),
        ("kimi-code", "command", '"C:/O\'Brien $x/reverie-hook.exe" kimi-code'),
    ],
)
def test_build_command_on_windows_quotes_for_client_shell(monkeypatch, name, key, expected):
    client = get_client(name)
    monkeypatch.setattr(sys, "platform", "win32")
    fields = hook_commands.build_command_fields(client, ["C:/O'Brien $x/reverie-hook.exe", name])
    assert fields[key] == expected
    assert client.is_hook_command(hook_commands.get_command_line(client, fields))


def test_claude_desktop_on_windows_prefers_package_directory(home, monkeypatch):
    package_directory = home / "Packages/Claude_abc/LocalCache/Roaming/Claude"
    package_directory.mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", "win32")
    assert get_client("claude-desktop").mcp_file.parent == package_directory


@pytest.mark.parametrize(
    ("channel", "is_refused"),
    [
        ({"dmPolicy": "allowlist", "allowFrom": ["1"], "groupPolicy": "disabled"}, False),
        ({"enabled": False}, False),
        ({"dmPolicy": "allowlist", "allowFrom": ["1", "2"], "groupPolicy": "disabled"}, True),
        ({"dmPolicy": "allowlist", "allowFrom": ["1"]}, True),
        ({"dmPolicy": "disabled", "groupPolicy": "disabled", "accounts": {"a": {"dmPolicy": "open"}}}, True),
    ],
)
def test_find_refusal_reason_with_other_senders_refuses_openclaw(channel, is_refused):
    write_file(get_client("openclaw").mcp_file, json.dumps({"channels": {"telegram": channel}}))
    assert bool(gateways.find_refusal_reason("openclaw")) == is_refused
