"""Argument parsing shared by the commands: scopes, dates, stdin and settings."""

import io
from datetime import datetime

import pytest

import reverie
from reverie import Actor, InvalidInput


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (directory := tmp_path / "shop").mkdir()
    monkeypatch.chdir(directory)
    return directory


def propose_rules(*texts):
    with reverie.open(actor=Actor("agent", "codex", "shop")) as vault:
        return [vault.remember(text, kind="rule", scope="shop").memory.id for text in texts]


def test_scope_option_accepts_printed_global_name(cli):
    assert cli("remember", "I live in Oslo", "--scope", "global", "--json")["memory"]["scope"] is None
    (rule,) = propose_rules("Run the linter first")
    cli("approve", rule, "--scope", "global")
    assert cli("show", rule, "--json")["scope"] is None


def test_remember_accepts_unquoted_words_or_stdin(cli, monkeypatch):
    assert cli("remember", "We", "use", "Redis", "--json")["memory"]["text"] == "We use Redis"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("发票寄到上海\n".encode()), encoding="cp1252"))
    assert cli("remember", "-", "--json")["memory"]["text"] == "发票寄到上海"


def test_approve_with_unknown_id_reports_approved_ids(cli):
    first, second = propose_rules("Run the linter first", "Never push to main")
    cli("approve", first, second, "--text", "Be brief", error=InvalidInput)
    assert first in cli("approve", first, "nope", second, "--json", code=1)["error"]
    assert [item["id"] for item in cli("pending", "--json")] == [second]


def test_grant_with_short_scope_name_allows_reading(cli):
    memory = cli("remember", "Staging is on port 7001", "--json")["memory"]
    cli("config", "grants", "codex:shop")
    with reverie.open(actor=Actor("agent", "codex", "blog")) as vault:
        assert vault.get(memory["id"]).text == memory["text"]


def test_config_with_invalid_value_fails(cli):
    cli("config", "grants", "personal", error=InvalidInput)
    cli("config", "learner", "cluade", error=InvalidInput)
    assert cli("config", "capture", "off", "--json") == {"capture": False}


def test_import_of_markdown_export_fails(cli, tmp_path):
    cli("remember", "The party is at Quillmarsh")
    cli("export", tmp_path / "pages", "--markdown")
    cli("forget", "--matching", "Quillmarsh", "--yes")
    cli("import", tmp_path / "pages", error=InvalidInput)
    assert cli("recall", "Quillmarsh", "--all-scopes", "--mode", "fast", "--json") == []


def test_imported_rule_is_omitted_for_its_own_client(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    (file := tmp_path / "claude" / "CLAUDE.md").parent.mkdir()
    file.write_text("- Always answer briefly.\n", encoding="utf-8")
    cli("import", file)
    assert [rule["votes"] for rule in cli("list", "--json")] == [2]
    with reverie.open() as vault:
        assert "briefly" in vault.context(client="codex").text
        assert vault.context(client="claude-code").text == ""


def test_import_with_global_scope_overrides_recorded_scope(cli, project):
    (file := project / "AGENTS.md").write_text("- Always answer briefly.\n", encoding="utf-8")
    cli("import", file, "--scope", "global")
    assert [rule["scope"] for rule in cli("list", "--json")] == [None]


@pytest.mark.parametrize("day", ["2026-03-02", "2026/03/02", "2026-3-2", "2 March 2026", "2026年3月2日"])
def test_date_option_in_any_format_spans_whole_day(cli, day):
    cli("config", "timezone", "Asia/Shanghai")
    cli("remember", "The office is closed", "--at", day, "--until", day)
    with reverie.open() as vault:
        (memory,) = vault.memories(all_scopes=True, status=None)
    assert memory.valid_from == datetime.fromisoformat("2026-03-02T00:00+08:00")
    assert memory.valid_to == datetime.fromisoformat("2026-03-02T23:59:59.999999+08:00")


@pytest.mark.parametrize("ambiguous_date", ["03/04/2026", "March 3", "yesterday 5pm", "2026-13-45", ""])
def test_date_option_with_ambiguous_value_fails(cli, ambiguous_date):
    assert repr(ambiguous_date) in cli("remember", "The office is closed", "--at", ambiguous_date, error=InvalidInput)


def test_scope_option_accepts_directory_name(cli, tmp_path, monkeypatch):
    (directory := tmp_path / "My_Shop").mkdir()
    monkeypatch.chdir(directory)
    scope = cli("remember", "Use port 7001", "--json")["memory"]["scope"]
    monkeypatch.chdir(tmp_path)
    assert cli("remember", "We use Redis", "--scope", "My_Shop", "--json")["memory"]["scope"] == scope


def test_unknown_scope_warning_suggests_similar_name(cli):
    scope = cli("remember", "Use port 7001", "--json")["memory"]["scope"]
    assert "scope" not in cli("remember", "We use Redis", "--scope", "shop")
    assert f"scope shpo; did you mean {scope}?" in cli("forget", "--scope", "shpo", "--yes")
    assert f"shpo is a new scope; did you mean {scope}?" in cli("remember", "We use Kafka", "--scope", "shpo")
    assert "did you mean global?" in cli("list", "--scope", "Global")
    assert "thesis is a new scope; `reverie status`" in cli("core", "focus", "Chapter two", "--scope", "thesis")


@pytest.mark.parametrize(("answer", "code", "expected_count"), [("n", 1, 0), ("y", 0, 1)])
def test_write_to_misspelled_scope_on_terminal_requires_confirmation(cli, monkeypatch, answer, code, expected_count):
    terminal = io.StringIO(answer + "\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    assert "Start the scope shpo?" in cli("remember", "We use Kafka", "--scope", "shpo", code=code)
    assert cli("status", "--json")["memories"] == expected_count


def test_stdin_in_other_encoding_fails(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("发票寄到上海".encode("gbk")), encoding="utf-8"))
    assert "UTF-8" in cli("remember", "-", error=InvalidInput)
    assert cli("status", "--json")["memories"] == 0


def test_remember_with_future_date_prints_notice(cli):
    assert "--at" in cli("remember", "The dentist is at nine", "--at", "tomorrow")
    assert "--at" not in cli("remember", "The office is closed")


def test_config_exclude_resolves_relative_path(cli, project):
    assert cli("config", "exclude", "clients", "--json") == {"exclude": [str(project.resolve() / "clients")]}


def test_end_date_is_printed_in_local_time(cli):
    cli("config", "timezone", "Europe/Oslo")
    id = cli("remember", "The pool is open", "--at", "2025-07-01", "--until", "2025-12-01", "--json")["memory"]["id"]
    assert "until 2025-12-01" in cli("list")
    assert "from 2025-07-01 until 2025-12-01" in cli("show", id)
