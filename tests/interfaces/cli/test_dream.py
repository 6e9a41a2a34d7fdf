from pathlib import Path

from benchmarks.dream_factories import add_message
from reverie import InvalidInput, NotAllowed
from tests.support.dream import respond_with_first_turn


def test_dream_commands_learn_rate_sync_and_roll_back_rule(cli, vault):
    add_message(vault, "Always use tabs in this repo", scope=None)
    assert "Always use tabs" in cli("dream", "--dry-run")
    run = cli("dream", "--json")
    cli("approve", rule_id := run["proposed"][0]["id"])
    assert cli("feedback", "helpful", rule_id, "-g", "--json")["outcome"] == "counted"
    assert cli("rules", "-g", "--json")[0]["memory"]["votes"] == 3
    assert "Always use tabs" in cli("rules", "-g")
    assert "CLAUDE.md: @" in cli("rules", "sync", "-g")
    assert "CLAUDE.md" not in cli("rules", "sync", "-g")
    assert "+- Always use tabs in this repo." in cli("rules", "diff", "-g")
    assert "Always use tabs" in cli("reflect", "use tabs", "-g")
    assert run["id"] in cli("dream", "log")
    assert cli("rollback", run["id"], "--json")["skipped"] == [rule_id]
    assert cli("dream", "--if-due", "--json") is None


def test_dream_submit_answers_brief_and_consumes_evidence(cli, vault):
    add_message(vault, "tabs over spaces")
    brief = cli("dream", "--brief", "--json")
    Path("bad.json").write_text("nothing", encoding="utf-8")
    assert "proposals" in cli("dream", "--submit", "bad.json", error=InvalidInput)
    Path("good.json").write_text(respond_with_first_turn(brief["text"]), encoding="utf-8-sig")
    assert len(cli("dream", "--submit", "good.json", "--brief-id", brief["id"], "--json")["proposed"]) == 1
    assert cli("dream", "--brief", "--json")["text"] == ""


def test_skills_add_crlf_file_is_listed_and_exported(cli):
    Path("SKILL.md").write_bytes(b"---\r\nname: wipe\r\ndescription: Wipe the cache\r\n---\r\nRun it.\r\n")
    cli("skills", "add", "SKILL.md", "-g")
    assert cli("skills", "-g", "--json")[0]["steps"] == "Run it."
    cli("skills", "export", "out", "-g")
    assert Path("out/wipe/SKILL.md").exists()


def test_review_and_schedule_as_agent_are_not_allowed(cli, monkeypatch):
    assert not cli("dream", "schedule", "--dry-run", "--json")["installed"]
    monkeypatch.setenv("CLAUDECODE", "1")
    cli("review", error=NotAllowed)
    cli("dream", "schedule", "--dry-run", error=NotAllowed)
