"""Audit commands: verify, checkpoint, log, trace and assess."""

from pathlib import Path
from typing import Annotated

import typer

from reverie import audit, diagnostics
from reverie.errors import NotFound
from reverie.interfaces.cli import hub
from reverie.interfaces.cli.console import emit_json, open_vault, print_line
from reverie.interfaces.formatting import format_count

app = typer.Typer()

KeyOption = Annotated[str | None, typer.Option(help="The public key, in hex, that must have signed it.")]
LimitOption = Annotated[int, typer.Option("--limit", "-n", min=1, max=10**9)]

MAX_LINE_CHARS = 160
MAX_INDENT_DEPTH = 20


@app.command()
def verify(
    checkpoint: Annotated[list[Path] | None, typer.Option(help="Also check against this checkpoint file.")] = None,
    key: KeyOption = None,
    new: Annotated[bool, typer.Option("--new", help="Check only the entries after the last checkpoint.")] = False,
    deep: Annotated[bool, typer.Option("--deep", help="Also run SQLite's integrity check.")] = False,
    isolation: Annotated[bool, typer.Option("--isolation", help="Test isolation between vaults instead.")] = False,
) -> None:
    """Check that nothing was altered. Exits with 1 if something was."""
    if isolation:
        return _verify_isolation()
    with open_vault() as vault:
        result = vault.verify(*checkpoint or (), key=key, new_only=new, deep=deep)
    if not emit_json(result):
        _print_verification(result)
    raise typer.Exit(0 if result.ok else 1)


def _print_verification(result: audit.verification.Verification) -> None:
    for problem in result.problems:
        print_line((f"{problem.kind:<10} ", "red"), (f"{problem.id}: " if problem.id else "", "bold"), problem.detail)
    entry_range = format_count(result.entries, "entry", "entries") + (
        f" after {result.after:,}" if result.after else ""
    )
    verdict = ("Intact.", "green") if result.ok else (f"{format_count(len(result.problems), 'problem')}.", "red")
    print_line(verdict, f" Checked {entry_range}.")
    if result.vouched is not None:
        print_line((f"A signed checkpoint confirms the chain up to entry {result.vouched:,}.", "dim"))
    elif result.ok:
        print_line(("Detecting a truncated ledger requires a checkpoint: `reverie checkpoint FILE` signs one.", "dim"))


def _verify_isolation() -> None:
    with open_vault() as vault:
        result = vault.verify_isolation()
    if not emit_json(result):
        for problem in result.problems:
            print_line(("problem: ", "red"), problem)
        verdict = ("Isolated.", "green") if result.ok else ("Isolation test failed.", "red")
        print_line(
            verdict,
            f" {format_count(len(result.calls), 'read call')} found canary data in a scratch vault and none here:",
        )
        print_line((" ".join(result.calls), "dim"))
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def checkpoint(file: Annotated[Path | None, typer.Argument(help="Also write it to this file.")] = None) -> None:
    """Sign the ledger up to its latest entry."""
    with open_vault() as vault:
        document = vault.checkpoint(file)
    if not emit_json(document):
        print_line(f"Signed the chain up to entry {document['seq']:,} with the key {document['key']}.")
        print_line(f"Keep {file} off this machine." if file else "To keep a copy elsewhere, specify a file path.")


@app.command()
def log(
    id: Annotated[str | None, typer.Argument(help="Only this record's entries.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as write, update, approve, erase, export.")] = None,
    before: Annotated[int | None, typer.Option(min=0, max=2**62, help="Only entries before this one.")] = None,
    limit: LimitOption = 30,
) -> None:
    """List ledger entries, newest first."""
    with open_vault() as vault:
        entries = vault.log(limit, id=id, action=action, before=before)
        time_zone = vault.settings.zone
    if emit_json(entries):
        return
    for entry in entries:
        removal = f"  removes {entry.ends}" if entry.ends else ""
        print_line(
            (f"{entry.seq:>7} {entry.at.astimezone(time_zone):%Y-%m-%d %H:%M:%S} ", "dim"),
            f"{entry.action:<8} {entry.actor:<9} {entry.part:<8} {entry.subject}{removal}".rstrip(),
        )
    if not entries:
        print_line("No entries.")


@app.command()
def trace(
    id: Annotated[str, typer.Argument(help="The id of a served context, a memory or a message.")],
    recompute: Annotated[bool, typer.Option("--recompute", help="Recompute a shared conclusion.")] = False,
) -> None:
    """Show where something came from, and what depends on it."""
    if recompute or "@" in id:
        return hub.run_recompute(id)
    with open_vault() as vault:
        result = vault.trace(id)
    if result.subject is None:
        raise NotFound(f"The id {id} was not found; `reverie served`, `reverie list` and `reverie recall` show ids.")
    if not emit_json(result):
        _print_step(result.subject)
        for title, steps in ("Comes from", result.origins), ("Leads to", result.dependents):
            print_line((f"{title}:" if steps else f"{title} nothing else.", "bold"))
            for step in steps:
                _print_step(step)


def _print_step(step: audit.provenance.Step) -> None:
    indent = "  " * min(step.depth, MAX_INDENT_DEPTH)
    metadata = " · ".join(filter(None, [step.type, step.id, str(step.at.date()) if step.at else "", step.author]))
    print_line(indent, (f"{step.relation.replace('_', ' ')} " if step.relation else "", "cyan"), (metadata, "dim"))
    if step.quote or step.text:
        print_line(f"{indent}  ", f"“{truncate_line(step.quote)}”" if step.quote else truncate_line(step.text))
    if step.source:
        print_line((f"{indent}  {step.source}{f':{step.line}' if step.line else ''}", "dim"))


def truncate_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_LINE_CHARS else line[: MAX_LINE_CHARS - 1] + "…"


@app.command()
def assess() -> None:
    """Run the checks, and report which level of governance this installation meets."""
    with open_vault() as vault:
        result = vault.assess()
    if emit_json(result):
        return
    for level, level_name in diagnostics.assessment.LEVEL_NAMES.items():
        print_line((f"L{level} {level_name}", "bold"))
        for check in result.checks:
            if check.level == level:
                status = ("met    ", "green") if check.ok else ("missing", "yellow")
                print_line("  ", status, f" {check.name}", (f": {check.evidence}", "dim"))
    print_line(("Signals for moving up", "bold"))
    for signal in result.signals:
        print_line(f"  {'seen   ' if signal.present else 'none   '} {signal.name}", (f": {signal.evidence}", "dim"))
    level_text = f"level {result.level}" if result.level else "no level"
    print_line((f"This installation meets {level_text}.", "bold"), f" The level setting is {result.configured}.")
