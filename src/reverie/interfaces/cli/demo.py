"""`reverie demo`: the real commands, run on a sample history in a temporary home."""

import io
import json
import os
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

import reverie
from reverie.interfaces.cli import console, main
from reverie.interfaces.cli.console import print_line
from reverie.interfaces.clients import AGENT_MARKER_VARIABLES

BLOCKED_COMMAND = "git push origin main"

app = typer.Typer()


@app.command()
def demo() -> None:
    """Run a short tour on a sample history, in a temporary home."""
    if not console.options.json:
        run_demo()
        return
    console.options.json = False
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        run_demo()
    console.options.json = True
    console.emit_json({"story": output.getvalue()})


def run_demo() -> None:
    with _enter_sample_project():
        _print_heading("A month of Claude Code conversations goes in, and a dream finds the rules that you stated.")
        _run_command("import", "../history")
        _run_command("dream")

        _print_heading("You approve them, and have one enforced.")
        with reverie.open() as vault:
            proposals = vault.pending()
        _run_command("approve", *(proposal.id for proposal in proposals))
        for proposal in proposals:
            if "push" in proposal.text:
                _run_command("edit", proposal.id, "--command", BLOCKED_COMMAND, "--enforce")

        _print_heading("A new conversation, with Codex this time, opens with the rules and where the last one stopped.")
        _run_hook("SessionStart")

        _print_heading(f"If Codex runs `{BLOCKED_COMMAND}` all the same, the call is stopped.")
        _run_hook("PreToolUse", tool_name="Bash", tool_input={"command": BLOCKED_COMMAND})

        _print_heading("Ask in either language, whichever it was said in. An off-topic question gets nothing.")
        _run_command("index")
        _run_command("recall", "why were customers billed twice?", "-n", "1")
        _run_command("recall", "why was search slow on phones?", "-n", "1")
        _run_command("recall", "购物车保留多久？", "-n", "1")
        _run_command("recall", "who painted the Mona Lisa?")

        _print_heading("The password never reached the disk.")
        _run_command("recall", "staging postgres address", "-n", "1")

        _print_heading("Facts change, and the old one stays as history.")
        _run_command("remember", "The shop runs on Python 3.11", "--at", f"{_get_past_timestamp(25):%Y-%m-%d}")
        _run_command("remember", "The shop now runs on Python 3.13")
        _run_command("recall", "which Python do we run?", "--as-of", f"{_get_past_timestamp(10):%Y-%m-%d}", "-n", "1")

        _print_heading("Forgetting reaches every byte, and the ledger still verifies.")
        _run_command("forget", "--matching", "Quillmarsh", "--yes")
        _run_command("verify")
    _print_heading("That home is gone again. `reverie init` sets up your own.")


def _run_hook(event_name: str, **fields: object) -> None:
    """Run the hook as Codex does, and print what the agent is told."""
    print_line((f"\n$ reverie-hook codex  # {event_name}", "bold"))
    event = {"hook_event_name": event_name, "session_id": "today", "cwd": str(Path.cwd()), **fields}
    command = [sys.executable, "-c", "from reverie.interfaces.hooks import main; main()", "codex"]
    output = json.loads(subprocess.check_output(command, input=json.dumps(event).encode()))["hookSpecificOutput"]
    print_line(output.get("permissionDecisionReason") or output["additionalContext"])


def _print_heading(text: str) -> None:
    print_line((f"\n# {text}", "cyan"))


def _run_command(*args: str) -> None:
    print_line((f"\n$ reverie {shlex.join(args)}", "bold"))
    try:
        main(args)
    except SystemExit as exit_error:
        if exit_error.code:
            raise


def _get_past_timestamp(days: int) -> datetime:
    return datetime.now(UTC).replace(hour=9, minute=0) - timedelta(days)


@contextmanager
def _enter_sample_project() -> Iterator[None]:
    """Change to a temporary project with a history directory beside it, and unset the agent markers."""
    original_environment = dict(os.environ)
    with TemporaryDirectory(prefix="reverie-demo-") as directory:
        project, history = Path(directory, "shop"), Path(directory, "history")
        project.mkdir()
        history.mkdir()
        sample = tomllib.loads(Path(__file__).with_name("demo_history.toml").read_text(encoding="utf-8"))
        for index, conversation in enumerate(sample["conversation"], 1):
            lines = _build_transcript_lines(
                f"day-{index}", project, _get_past_timestamp(conversation["days_ago"]), conversation["turns"]
            )
            (history / f"day-{index}.jsonl").write_text("".join(lines), encoding="utf-8")
        try:
            os.environ.update(dict.fromkeys(AGENT_MARKER_VARIABLES, ""), REVERIE_HOME=str(Path(directory, "home")))
            with chdir(project):
                yield
        finally:
            os.environ.clear()
            os.environ.update(original_environment)


def _build_transcript_lines(session: str, project: Path, start: datetime, turns: list[str]) -> Iterator[str]:
    """Yield JSON lines in Claude Code's transcript format."""
    for index, text in enumerate(turns):
        role = ("user", "assistant")[index % 2]
        record = {
            "type": role,
            "uuid": f"{session}-{index}",
            "sessionId": session,
            "timestamp": (start + timedelta(minutes=index)).isoformat(),
            "cwd": str(project),
            "message": {"role": role, "content": [{"type": "text", "text": text}]},
        }
        yield json.dumps(record, ensure_ascii=False) + "\n"
