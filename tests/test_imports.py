import json
import subprocess
import sys

import pytest

from reverie.interfaces import cli

HEAVY_LIBRARIES = {
    "numpy",
    "onnxruntime",
    "tokenizers",
    "huggingface_hub",
    "mcp",
    "fastapi",
    "psycopg",
    "pydantic",
    "fsrs",
}
WRITE_SCRIPT = """
import reverie
from datetime import UTC, datetime
with reverie.open() as vault:
    vault.ingest([reverie.Message("m1", "s1", datetime.now(UTC), "user", "We deploy from main")])
    vault.edit(vault.remember("Deploys go out from main").memory.id, "Deploys go out from release")
    vault.remember("Deploys go out on Tuesdays")
    assert vault.context(session="s2").text
    assert not vault.context("how do deploys go out?", session="s2", record=False).text
"""
HELP_SCRIPT = """
from contextlib import suppress
from reverie.interfaces.cli import main
with suppress(SystemExit):
    main(["--help"])
"""
HOOK_SCRIPT = """
from reverie.interfaces.hooks import run_hook
run_hook(["claude-code"])
"""
# A hook runs on every prompt, and each module adds to its start-up time. Extend these lists only after measuring it.
HOOK_PACKAGES = ("storage", "text")  # any of their modules
HOOK_MODULES = """
authorization capture_queue config conversations database errors filesystem lazy_import scopes types vault
audit backup context diagnostics dream erasure guidance importers interfaces memories retrieval sharing study sync
context.injections context.queries context.spool context.trigger_files
guidance.generated_files sharing.hub sharing.integration sharing.mount_cache
importers.authorship importers.content interfaces.clients interfaces.clients.base interfaces.clients.declarations
interfaces.hooks.events
interfaces.hooks interfaces.hooks.error_log interfaces.hooks.handler
"""
CAPTURE_MODULES = """
importers.detection
results importers.content importers.files importers.formats importers.ingestion importers.job importers.report
importers.transcript importers.parsers importers.activity
importers.fixes importers.pauses importers.parsers.base importers.parsers.claude_code
"""
QUOTATION_MODULES = """
context.quotations conversations.catalog conversations.excerpts conversations.summaries conversations.questions
conversations.handoff conversations.known_errors conversations.error_signatures
"""
CONTEXT_MODULES = f"""
context.buffer context.builder context.markup context.request context.sections context.selection {QUOTATION_MODULES}
"""
MATCHING_MODULES = """
context.matcher context.background retrieval.arrays retrieval.embedding retrieval.memory_search retrieval.similarity
retrieval.passages text.utterance_types
inference inference.encoders inference.loader inference.model_cache inference.tokenizer
"""
TOOL_CALL_MODULES = """
context context.command_prefixes context.markup context.shell context.spool context.triggers
conversations errors filesystem lazy_import scopes
interfaces interfaces.clients interfaces.clients.base interfaces.clients.declarations
interfaces.hooks interfaces.hooks.events interfaces.hooks.tool_call
"""
EVENT_MODULES = {
    "UserPromptSubmit": f"{CONTEXT_MODULES} {MATCHING_MODULES} dream.invitation",
    "SessionStart": f"{CONTEXT_MODULES} context.triggers {CAPTURE_MODULES}",
    "Stop": CAPTURE_MODULES,
}


def list_loaded_modules(script, stdin=""):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    process = subprocess.run(command, input=stdin, capture_output=True, check=True, text=True)
    assert process.stderr == ""
    return set(process.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("event_name", EVENT_MODULES)
def test_hook_loads_only_listed_modules(vault, home, event_name):
    vault.remember("Deploys go out from the release branch")
    vault.index()
    record = {"type": "user", "uuid": "u1", "sessionId": "s1", "timestamp": "2026-03-01T10:00:00Z"}
    transcript_path = home / "s1.jsonl"
    transcript_path.write_text(json.dumps(record | {"message": {"content": "We deploy on Tuesdays"}}) + "\n", "utf-8")
    prompt = "How do deploys go out here, and when?"
    event = {"hook_event_name": event_name, "transcript_path": str(transcript_path), "prompt": prompt}
    loaded_modules = list_loaded_modules(HOOK_SCRIPT, json.dumps(event))
    names = {name.removeprefix("reverie.") for name in loaded_modules if name.startswith("reverie.")}
    unlisted_names = names - set(HOOK_MODULES.split()) - set(EVENT_MODULES[event_name].split())
    assert "vault" in names
    assert {name for name in unlisted_names if name.partition(".")[0] not in HOOK_PACKAGES} == set()


def test_tool_call_hook_with_denial_loads_no_vault_module(vault):
    vault.remember("Never force-push", "rule", commands=["git push -f"], enforce=True)
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push -f"}}
    loaded_modules = list_loaded_modules(HOOK_SCRIPT, json.dumps(event))
    names = {name.removeprefix("reverie.") for name in loaded_modules if name.startswith("reverie.")}
    assert names == set(TOOL_CALL_MODULES.split())
    assert loaded_modules.isdisjoint({"dataclasses", "typing", "apsw"})


@pytest.mark.parametrize("script", [WRITE_SCRIPT, HELP_SCRIPT], ids=["writes and context", "help"])
def test_script_loads_no_heavy_library(script):
    loaded_modules = list_loaded_modules(script)
    assert "reverie" in loaded_modules
    assert loaded_modules & HEAVY_LIBRARIES == set()


def test_build_app_loads_only_module_of_requested_command():
    from typer.main import get_command

    for commands in cli.COMMANDS_BY_MODULE.values():
        assert set(get_command(cli.build_app(commands[0])).commands) == set(commands)
