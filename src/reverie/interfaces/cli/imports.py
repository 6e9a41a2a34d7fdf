"""`reverie import`."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.importers.report import ImportReport, Problem
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import print_line
from reverie.interfaces.formatting import format_count

MAX_LISTED_SCOPES = 8

app = typer.Typer()


@app.command("import")
def import_path(
    path: Annotated[Path, typer.Argument(help="A file, a directory or a zip.")],
    scope: Annotated[str | None, typer.Option("--scope", "-s", help="Put everything into this scope.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Read whole files, not only what is new in them.")] = False,
) -> None:
    """Import transcripts, chat exports, instruction files and notes."""
    with console.open_vault() as vault:
        scope = (console.resolve_scope_option(vault, scope, is_write=True) or "") if scope else None
        with console.show_progress("Importing") as progress:
            report = vault.import_path(path, scope=scope, progress=progress, again=again)
    if not console.emit_json(report):
        print_import_report(report)
        if report.messages or report.memories:
            print_line(("Keywords find them now; `reverie index` adds search by meaning.", "dim"))


def print_import_report(report: ImportReport) -> None:
    file_summary = f"{format_count(report.files, 'file')} ({', '.join(report.formats) or 'none read'})"
    additions = [format_count(report.messages, "message")] if report.messages else []
    additions += [format_count(report.memories, "memory", "memories")] if report.memories else []
    if report.activities and not report.messages:  # a new message implies them
        additions.append(f"{format_count(report.activities, 'record')} of clients, branches, changed files and fixes")
    print_line(
        f"Imported {' and '.join(additions)} from {file_summary}." if additions else f"Nothing new in {file_summary}."
    )
    if report.scopes:
        suffix = f" and {len(report.scopes) - MAX_LISTED_SCOPES} more" if len(report.scopes) > MAX_LISTED_SCOPES else ""
        print_line((f"Scopes: {', '.join(sorted(report.scopes)[:MAX_LISTED_SCOPES])}{suffix}", "dim"))
    if report.retired:
        print_line(f"Retired {format_count(report.retired, 'memory', 'memories')} that the files no longer contain.")
    if report.paused:
        print_line((f"Left out {format_count(report.paused, 'message')} from while capture was paused.", "dim"))
    if report.excluded:
        print_line((f"Left out {format_count(report.excluded, 'item')} from excluded directories.", "dim"))
    problems_by_reason: dict[str, list[Problem]] = {}
    for problem in report.problems:
        problems_by_reason.setdefault(problem.reason, []).append(problem)
    for reason, problems in problems_by_reason.items():
        first_problem, problem_count = problems[0], sum(problem.count for problem in problems)
        source_location = first_problem.path + (f":{first_problem.line}" if first_problem.line else "")
        print_line(
            ("Skipped: ", "yellow"),
            reason,
            (f" ({source_location}{f' and {problem_count - 1:,} more' if problem_count > 1 else ''})", "dim"),
        )
