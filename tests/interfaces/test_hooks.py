import json
import os
import shutil
import subprocess
import sys
import sysconfig
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest

import reverie
from reverie import Actor, capture_queue, config, filesystem
from reverie.interfaces.hooks import error_log
from reverie.scopes import resolve_scope

HOOK_EXECUTABLE = shutil.which("reverie-hook", path=sysconfig.get_path("scripts"))
EVENTS = ["SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd"]


def run_hook(stdin, *arguments, **options):
    process = subprocess.run([HOOK_EXECUTABLE, *arguments], input=stdin, capture_output=True, timeout=60, **options)
    assert process.returncode == 0, process.stderr
    output = json.loads(process.stdout or "{}")
    assert output.keys() <= {"hookSpecificOutput", "systemMessage"}  # nothing that could veto
    return output


class FakeSession:
    """A Claude Code session: its transcript, and the events that the client would send."""

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.id = directory, str(uuid4())
        self.transcript = Path.home() / f"{self.id}.jsonl"

    def append_message(self, text, role="user", **fields):
        record = {"type": role, "uuid": str(uuid4()), "sessionId": self.id, "cwd": str(self.directory)}
        record |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"role": role, "content": text}}
        with self.transcript.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record | fields, ensure_ascii=False) + "\n")

    def encode_event(self, name, **fields):
        common_fields = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": str(self.directory)}
        return json.dumps({"hook_event_name": name} | common_fields | fields, ensure_ascii=False).encode()

    def send_event(self, name, **fields):
        return run_hook(self.encode_event(name, **fields), "claude-code")

    def get_injected_context(self, name="UserPromptSubmit", **fields):
        output = self.send_event(name, **fields).get("hookSpecificOutput")
        assert output is None or output["hookEventName"] == name
        return output["additionalContext"] if output else ""


@pytest.fixture
def session(home):
    return FakeSession(home / "shop" / "api")


def list_message_texts(vault):
    return vault.store.fetch_column("SELECT text FROM records WHERE tier = 'message' ORDER BY seq")


def test_prompt_hook_injects_new_memory_once(vault, session):
    vault.remember("Answer in British English", "rule")
    assert "British English" in session.get_injected_context("SessionStart", source="startup")
    vault.remember("Deploys go out from the release branch", scope=resolve_scope(session.directory))
    prompt = "Which branch do deploys go out from?"
    assert session.get_injected_context(prompt="What is the capital of Peru?") == ""
    assert session.get_injected_context(prompt=f"<task-notification>{prompt}</task-notification>") == ""
    assert "release branch" in session.get_injected_context(prompt=prompt)
    assert session.get_injected_context(prompt=prompt) == ""
    assert "release branch" in session.get_injected_context("SessionStart", source="compact")


def test_prompt_hook_reads_short_prompt_with_uncaptured_previous_turn(vault, session):
    vault.remember("Back up the database before running a migration", "rule")
    assert session.get_injected_context(prompt="go ahead") == ""
    session.append_message("Add a column for nicknames")
    session.append_message("I wrote the migration. Shall I run it against the database?", "assistant")
    assert "Back up" in session.get_injected_context(prompt="go ahead")


def test_prompt_hook_invites_remember_only_for_correction_that_is_captured(vault, session, cli):
    assert "`remember`" in session.get_injected_context(prompt="no, don't mock the database")
    assert session.get_injected_context(prompt="add a search box to the header") == ""
    cli("pause")
    assert session.get_injected_context(prompt="no, don't mock the database") == ""


def test_session_start_with_pending_item_notifies_person_once_a_day(vault, session):
    assert "systemMessage" not in session.send_event("SessionStart")
    vault.acting_as(Actor("agent", "codex")).remember("Use pnpm", "rule")
    assert "1 waiting for you in `reverie review`" in session.send_event("SessionStart")["systemMessage"]
    assert "systemMessage" not in session.send_event("SessionStart")


def test_subagent_start_injects_rules_without_resetting_parent_session(vault, session):
    vault.remember("Answer in British English", "rule")
    session.send_event("SessionStart")
    vault.remember("Deploys go out from the release branch")
    assert "British English" in session.get_injected_context("SubagentStart", agent_id="a1")
    assert "release branch" in session.get_injected_context(prompt="Which branch do deploys go out from?")


def test_prompt_hook_omits_memory_of_other_project(vault, session, home):
    vault.remember("The dev server uses port 7001", scope=resolve_scope(session.directory))
    prompt = "Which port does the dev server use?"
    assert "7001" in session.get_injected_context(prompt=prompt)
    assert FakeSession(home / "blog" / "api").get_injected_context(prompt=prompt) == ""


def test_capture_events_store_new_messages_without_output(vault, session):
    for name in "Stop", "PreCompact", "SessionEnd":
        session.append_message(f"Said before {name} <private>my salary is 123</private>")
        assert session.send_event(name) == {}
    assert [text.split()[2] for text in list_message_texts(vault)] == ["Stop", "PreCompact", "SessionEnd"]
    assert not any("salary" in text for text in list_message_texts(vault))
    assert error_log.list_recent_errors(1) == []


def test_capture_anchors_agent_quote_and_enables_injection(vault, session):
    agent = vault.acting_as(Actor("agent", "codex", scope := resolve_scope(session.directory)))
    session.append_message("By the way, we keep invoices in the Lisbon bucket.")
    draft = agent.remember("Invoices are kept in the Lisbon bucket", scope=scope, quote="invoices in the Lisbon bucket")
    prompt = "Which bucket are the invoices kept in?"
    assert session.get_injected_context(prompt=prompt) == ""
    session.send_event("Stop")
    assert any(anchor.record for anchor in vault.get(draft.memory.id).anchors)
    assert "Lisbon" in session.get_injected_context(prompt=prompt)


@pytest.mark.parametrize(
    ("stdin", "arguments"),
    [
        (b"", ["codex"]),
        (b"\xff{nope", ["claude-code"]),
        (b"[]", ["codex"]),
        (b"[" * 100_000, ["codex"]),
        (b'{"hook_event_name": "UserPromptSubmit", "prompt": 5, "cwd": null}', ["codex"]),
        (b'{"hook_event_name": "Stop", "transcript_path": {}}', ["codex"]),
        (b"{}", []),
        (b"{}", ["--unknown", "flag"]),
    ],
    ids=range(8),
)
def test_hook_with_invalid_input_logs_error_and_exits_zero(stdin, arguments):
    assert run_hook(stdin, *arguments) == {}
    assert len(error_log.list_recent_errors(5)) == 1


def test_hook_with_damaged_vault_keeps_transcript_queued(session):
    filesystem.write_atomically(config.get_vault_path(), b"not a database" * 100)
    session.append_message("We deploy on Tuesdays")
    outputs = [session.send_event(name, prompt="when do we deploy?") for name in EVENTS]
    assert "reverie doctor" in outputs[0]["systemMessage"]
    assert outputs[1:] == [{}] * 4
    assert len(error_log.list_recent_errors(10)) == 5

    config.get_vault_path().unlink()
    FakeSession(session.directory).send_event("SessionStart")
    with reverie.open() as vault:
        assert list_message_texts(vault) == ["We deploy on Tuesdays"]


def test_hook_with_locked_vault_injects_context_and_defers_capture(vault, session):
    vault.remember("Deploys go out from the release branch")
    session.append_message("We deploy on Tuesdays")
    with vault.store.write(Actor()):
        assert "release branch" in session.get_injected_context(prompt="Which branch do deploys go out from?")
        assert [session.send_event(name) for name in EVENTS[2:]] == [{}] * 3
    assert list_message_texts(vault) == []
    assert str(vault.path) in error_log.list_recent_errors(1)[0]
    FakeSession(session.directory).send_event("Stop")
    assert list_message_texts(vault) == ["We deploy on Tuesdays"]


def test_hook_with_full_disk_defers_capture(vault, session):
    resource = pytest.importorskip("resource", reason="needs a limit on the size of files")
    session.send_event("SessionStart")
    session.append_message("We deploy on Tuesdays")
    for name in EVENTS:
        limit_file_size = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # noqa: E731
        run_hook(session.encode_event(name, prompt="deploy"), "claude-code", preexec_fn=limit_file_size)
    assert list_message_texts(vault) == []
    FakeSession(session.directory).send_event("SessionStart")
    assert list_message_texts(vault) == ["We deploy on Tuesdays"]


def test_process_queue_captures_and_dequeues_inactive_transcript(vault, session):
    session.get_injected_context(prompt="We deploy on Tuesdays")
    session.append_message("We deploy on Tuesdays")
    os.utime(session.transcript, (0, 0))
    capture_queue.process_queue(vault, skip=False)
    assert list_message_texts(vault) == ["We deploy on Tuesdays"]
    assert list((config.get_home_directory() / "hooks" / "backlog").iterdir()) == []


def test_capture_discards_messages_written_while_paused(vault, session, cli):
    session.get_injected_context(prompt="before")
    session.append_message("Said before the pause")
    cli("pause")
    session.append_message("Said in the pause")
    session.send_event("Stop")
    session.append_message("Said in the pause, with no hook after it")
    cli("resume")
    session.append_message("Said after the pause")
    session.send_event("Stop")
    vault.import_path(session.transcript, again=True)
    assert list_message_texts(vault) == ["Said before the pause", "Said after the pause"]


def test_capture_skips_excluded_directory(vault, session, cli):
    assert cli("exclude", session.directory.parent, "--json") == {"exclude": [str(session.directory.parent.resolve())]}
    session.append_message("Client business")
    session.send_event("Stop")
    assert list_message_texts(vault) == []
    assert cli("exclude", "--remove", session.directory.parent, "--json") == {"exclude": []}
    cli("exclude", "mistyped", error=reverie.NotFound)


def test_disabled_hook_creates_no_files(session):
    session.append_message("A learner's own conversation")
    run_hook(session.encode_event("Stop"), "claude-code", env=os.environ | {"REVERIE_HOOKS": "off"})
    assert not config.get_home_directory().exists()


def test_capture_excludes_injected_context(vault, home):
    memory = vault.remember("Ana prefers tabs", "preference").memory
    for _ in range(4):
        session = FakeSession(home / "shop")
        injected = session.get_injected_context(prompt="Does Ana prefer tabs?")
        assert "Ana prefers tabs" in injected
        session.append_message("", "attachment", attachment={"type": "hook_additional_context", "content": [injected]})
        session.append_message(f"{injected}\nFormat the file")
        session.send_event("Stop")
    assert set(list_message_texts(vault)) == {"Format the file"}
    vault.dream()
    assert vault.memories(all_scopes=True, status=None) == [vault.get(memory.id)]
    assert vault.get(memory.id).version == 1
    assert vault.get(memory.id).anchors == memory.anchors


def test_hook_with_legacy_console_encoding_preserves_unicode(vault, session):
    text, cp1252_environment = "Đà Nẵng 東京 🎉", os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}
    vault.remember(f"The offsite is in {text}")
    session.append_message(text)
    run_hook(b"\xef\xbb\xbf" + session.encode_event("Stop"), "claude-code", env=cp1252_environment)
    output = run_hook(
        session.encode_event("UserPromptSubmit", prompt=f"offsite in {text}?"), "claude-code", env=cp1252_environment
    )
    assert text in output["hookSpecificOutput"]["additionalContext"]
    assert list_message_texts(vault) == [text]


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_hook_loads_no_heavy_library_and_leaves_no_child_process(vault, session):
    vault.remember("Deploys go out from the release branch")
    session.append_message("We deploy on Tuesdays")
    for name in EVENTS:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        profiling_environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        with subprocess.Popen(
            [HOOK_EXECUTABLE, "claude-code"], env=profiling_environment, start_new_session=True, **pipes
        ) as process:
            imports = process.communicate(session.encode_event(name, prompt="Which branch do deploys go out from?"))[
                1
            ].decode()
        loaded_modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "apsw" in loaded_modules
        model_modules = set() if name == "UserPromptSubmit" else {"numpy", "onnxruntime", "subprocess"}
        assert not loaded_modules & {"mcp", "typer", "rich", "huggingface_hub", *model_modules}
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


def test_error_log_is_bounded_and_omits_exception_message():
    for _ in range(1_000):
        try:
            int("the surprise party")
        except ValueError as error:
            error_log.log_error("codex Stop", error)
    log = (error_log.get_log_directory() / "errors.log").read_text(encoding="utf-8")
    assert "ValueError" in log
    assert "party" not in log
    assert len(log) < error_log.MAX_LOG_BYTES + 200
