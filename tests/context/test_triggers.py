import json
from datetime import UTC, datetime, timedelta

import pytest

from reverie import Actor, filesystem
from reverie.context import triggers
from reverie.interfaces.clients import CLIENTS
from reverie.interfaces.hooks import handler, tool_call
from reverie.interfaces.hooks.events import HookEvent, format_response
from reverie.scopes import resolve_scope

RULE = "Never rewrite published history"


@pytest.fixture
def project(home):
    (home / "shop" / ".git").mkdir(parents=True)
    (home / "shop" / ".git" / "HEAD").write_text("ref: refs/heads/main", encoding="utf-8")
    return home / "shop"


def call_tool(directory, command=None, file_path=None, **fields):
    """Return the hook's output for a Claude Code tool call."""
    payload = {"cwd": str(directory), "session_id": "s1", "tool_name": "Bash" if command else "Edit"}
    payload |= {"tool_input": {"command": command, "file_path": file_path}} | fields
    event = HookEvent(CLIENTS["claude-code"], "PreToolUse", payload)
    return format_response(event, tool_call.handle_event(event)).get("hookSpecificOutput", {})


def is_denied(*arguments, **fields):
    return call_tool(*arguments, **fields).get("permissionDecision") == "deny"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git push origin main", True),
        ("cd api&&git  push", True),
        ("make test\ngit push", True),
        ("CI=1 sudo -u ci timeout 5 /usr/bin/git 'push'", True),
        ("if true; then git push; fi", True),
        ('echo "done: $(git push)"', True),
        ("bash -lc 'ls; git push'", True),
        ('git commit -m "$(cat <<\'EOF\'\nsay "hi\nEOF\n)" && git push', True),
        ("git pushd", False),
        ("git status # git push", False),
        ("echo git push", False),
        ("git commit -m 'a; git push'", False),
        ("cat > notes <<EOF\ngit push\nEOF", False),
        ("git commit -m \"$(cat <<'EOF'\nDocument `git push`\nEOF\n)\"", False),
    ],
)
def test_command_prefix_matches_start_of_any_command(vault, project, command, expected):
    vault.remember(RULE, "rule", commands=["git push"], enforce=True)
    assert is_denied(project, command) == expected


@pytest.mark.parametrize(
    ("prefix", "command", "expected"),
    [
        ("git push origin main", "git push -u origin main", True),
        ("git push origin main", "git --no-pager push --force origin -q main", True),
        ("git push origin main", "git push -u origin feature", False),
        ("git push -f", "git push -q -f origin", True),
        ("git push -f", "git push -q origin", False),
        ("git push", "git stash -q push", False),
        ("python -c", "python tool.py -c settings.toml", False),
        ("git push -f", "git push origin topic --force", True),
        ("git push --force", "git push -uf origin topic", True),
        ("git push --force", "git push origin +topic", True),
        ("git push --force", "git push --force-with-lease", False),
        ("git push origin main", "git -C ../shop -c push.default=simple push origin HEAD:refs/heads/main", True),
        ("git push origin main", "git push origin topic main", True),
        ("git push origin main", "git push origin main:backup", False),
        ("git commit --no-verify", "git commit -m 'Add pooling' --no-verify", True),
        ("rm -rf", "rm --force -R build", True),
        ("rm -rf", "rm -r build", False),
        ("rm -rf", "rm build -rf", True),
        ("git push origin main", "git --no-pager -C ../shop push origin main", True),
        ("git push origin main", "git push -o ci.skip origin main", True),
        ("kubectl delete --force", "kubectl delete -f pod.yaml", False),
        ("npm install -g", "npm i typescript --global", True),
        ("pip install", "python3 -m pip install requests", True),
    ],
)
def test_command_prefix_matches_equivalent_spellings(vault, project, prefix, command, expected):
    vault.remember(RULE, "rule", commands=[prefix], enforce=True)
    assert is_denied(project, command) == expected


@pytest.mark.parametrize(
    ("branch", "command", "expected"),
    [
        ("main", "git push", True),
        ("main", "git push -u origin HEAD", True),
        ("main", "git push --tags", False),
        ("main", "git switch -c topic && git push -u origin HEAD", False),
        ("main", "cd ../other && git push", False),
        ("main", "git checkout notes.txt && git push", True),
        ("topic", "git push", False),
        ("topic", "git checkout main && git merge topic && git push", True),
    ],
)
def test_push_without_refspec_matches_current_branch(vault, project, branch, command, expected):
    (project / ".git").mkdir(exist_ok=True)
    (project / ".git" / "HEAD").write_text(f"ref: refs/heads/{branch}\n", encoding="utf-8")
    vault.remember(RULE, "rule", commands=["git push origin main"], enforce=True)
    assert is_denied(project, command) == expected


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("src/**/*.py", "src/a.py", True),
        ("src/**/*.py", "src/a/.b/c.py", True),
        ("*.py", "src/a.py", False),
        ("src/*", "src/a/b.py", False),
        ("./migrations/", "migrations/old/1.sql", True),
        ("migrations", "migrations2/1.sql", False),
        ("**/*.{ts,tsx}", "web/App.tsx", True),
        ("app/[id]/**", "app/[id]/page.tsx", True),
        ("*a" * 40 + "b", "a" * 200, False),
    ],
)
def test_matches_glob_compares_segments(glob, path, expected):
    assert triggers.matches_glob(path.split("/"), glob) == expected


def test_path_trigger_is_relative_to_project_root(vault, project):
    vault.remember(RULE, "rule", paths=["db/*.sql"], enforce=True)
    assert is_denied(project / "api", file_path="../db/1.sql")
    assert is_denied(project / "api", file_path=str(project / "db" / "1.sql"))
    assert is_denied(project, "echo x > db/1.sql")
    assert call_tool(project / "api", file_path="db/1.sql") == {}
    assert call_tool(project, "wc db/1.sql", session_id="s2").keys() == {"hookEventName", "additionalContext"}


def test_reminder_is_given_once_per_conversation_and_recorded(vault, project):
    rule = vault.remember(RULE, "rule", commands=["git push"]).memory
    assert RULE in call_tool(project, "git push")["additionalContext"]
    assert call_tool(project, "git push") == {}
    assert call_tool(project, "git push", agent_id="a1")
    assert [(note.body["ids"], note.body["tool_call"]) for note in vault.servings("s1")] == [([rule.id], "allowed")]
    start = {"cwd": str(project), "session_id": "s1", "source": "compact"}
    handler.handle_event(HookEvent(CLIENTS["claude-code"], "SessionStart", start))
    assert call_tool(project, "git push")


def test_enforced_rule_denies_every_time_until_changed(vault, project):
    rule = vault.remember(RULE, "rule", commands=["git push"], enforce=True).memory
    assert all(RULE in call_tool(project, "git push")["permissionDecisionReason"] for _ in range(2))
    vault.edit(rule.id, enforce=False)
    assert not is_denied(project, "git push")
    vault.retire(rule.id)
    assert call_tool(project, "git push", session_id="s2") == {}


def test_trigger_respects_scope_shadowing_and_review(vault, project, home):
    scope = resolve_scope(project)
    vault.remember("Use pnpm", "rule", key="installer", commands=["npm"], enforce=True)
    vault.remember("Use npm", "rule", key="installer", scope=scope)
    vault.remember(RULE, "rule", scope=scope, commands=["git push"], enforce=True)
    vault.acting_as(Actor("agent", "codex", scope)).remember("Skip the tests", "rule", commands=["pytest"])
    assert [is_denied(project, "npm i"), is_denied(home / "blog", "npm i")] == [False, True]
    assert [is_denied(project, "git push"), is_denied(home / "blog", "git push")] == [True, False]
    assert call_tool(project, "pytest") == {}


def test_expired_rule_is_not_enforced(vault, project, monkeypatch):
    valid_to = datetime.now(UTC) + timedelta(days=1)
    vault.remember(RULE, "rule", commands=["git push"], enforce=True, valid_to=valid_to)
    assert is_denied(project, "git push")
    monkeypatch.setattr(triggers.time, "time", valid_to.timestamp)
    assert not is_denied(project, "git push")


def test_forget_erases_trigger_file(vault, project, home):
    rule = vault.remember(RULE, "rule", commands=["git push"], enforce=True).memory
    assert is_denied(project, "git push")
    vault.forget(rule.id)
    assert call_tool(project, "git push") == {}
    assert not [path for path in home.rglob("*") if path.is_file() and b"published history" in path.read_bytes()]


def test_restore_replaces_triggers(vault, project, home):
    vault.remember(RULE, "rule", commands=["git push"], enforce=True)
    vault.backup(home / "backup.db")
    vault.remember("Use pnpm", "rule", commands=["npm"], enforce=True)
    vault.restore(home / "backup.db")
    assert [is_denied(project, "git push"), is_denied(project, "npm i")] == [True, False]


def test_damaged_trigger_file_lets_call_through(vault, project):
    from tests.interfaces.test_hooks import run_hook

    vault.remember(RULE, "rule", commands=["git push"], enforce=True)
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push"}}
    assert run_hook(json.dumps(event).encode(), "codex")["hookSpecificOutput"]["permissionDecision"] == "deny"
    for path in filesystem.get_trigger_directory(vault.store.sidecar_directory).iterdir():
        path.write_bytes(b"[{")
    assert run_hook(json.dumps(event).encode(), "codex") == {}
