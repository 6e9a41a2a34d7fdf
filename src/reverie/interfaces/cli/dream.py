"""Commands for dreams, feedback and reflection."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

import reverie
from reverie import authorization, dream, maintenance
from reverie.dream.types import Run
from reverie.errors import InvalidInput
from reverie.interfaces import setup
from reverie.interfaces.cli import console, history_reading
from reverie.interfaces.cli.console import (
    AllScopes,
    DryRun,
    Global,
    Scope,
    Yes,
    emit_json,
    open_vault,
    print_line,
    resolve_scope_option,
)
from reverie.interfaces.formatting import format_count

app = typer.Typer()
dream_app = typer.Typer(invoke_without_command=True)
app.add_typer(dream_app, name="dream")


_MAX_QUOTES_SHOWN = 2
_REFUSAL_PREVIEW_CHARS = 60
_LOG_PREVIEW_CHARS = 90


@dream_app.callback()
def run_dream(
    context: typer.Context,
    dry_run: DryRun = False,
    if_due: Annotated[bool, typer.Option("--if-due", help="Run only if a dream is due.")] = False,
    read_all: Annotated[bool, typer.Option("--all", help="Show the cost, then read the whole unread history.")] = False,
    yes: Yes = False,
    learner: Annotated[str | None, typer.Option(help="local, claude, codex or PROVIDER:MODEL, for this run.")] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="Read only this many past days.")] = None,
    brief: Annotated[bool, typer.Option("--brief", help="Print the prompt, for an agent to be the learner.")] = False,
    submit: Annotated[str | None, typer.Option(metavar="FILE", help="Submit proposals as JSON; - is stdin.")] = None,
    brief_id: Annotated[str | None, typer.Option(help="With --submit: the id of the answered brief.")] = None,
) -> None:
    """Learn from what is new since the last dream."""
    if context.invoked_subcommand:
        return
    if sum(map(bool, (if_due, brief, submit, learner))) > 1:
        raise InvalidInput("--if-due, --brief, --submit and --learner are mutually exclusive.")
    if dry_run and (if_due or brief):
        raise InvalidInput("--dry-run cannot be combined with --if-due or --brief.")
    if read_all and (if_due or brief or submit):
        raise InvalidInput("--all cannot be combined with --if-due, --brief or --submit.")
    if brief_id and not submit:
        raise InvalidInput("--brief-id requires --submit.")
    since = datetime.now(UTC) - timedelta(days=days) if days else None
    with open_vault() as vault:
        if brief:
            return _print_brief(vault, since)
        if read_all:
            return _read_whole_history(vault, learner or vault.settings.learner, since, yes=yes, dry_run=dry_run)
        if if_due:
            run = maintenance.run_timer_tasks(vault, lambda problem: print_line(problem, err=True))
        elif submit:
            proposals = dream.proposals.extract_proposals(console.read_text(submit))
            run = vault.dream(proposals, brief=brief_id, dry_run=dry_run)  # type: ignore[arg-type]
        else:
            run = vault.dream(learner=learner, since=since, dry_run=dry_run)
    if not emit_json(run):
        if run:
            print_run(run)
        else:
            print_line("No dream is due.")
    if run and run.status in ("failed", "halted"):
        raise typer.Exit(1)


def _read_whole_history(
    vault: reverie.Vault, learner: str, since: datetime | None, *, yes: bool, dry_run: bool
) -> None:
    estimate = vault.estimate_dream(learner, since=since)
    print_line(f"{learner} would be sent {history_reading.format_estimate(estimate)}.")
    if dry_run:
        emit_json(estimate)
        return
    if estimate.briefs:
        console.require_confirmation("Go ahead?", yes)
    runs = history_reading.read_history(vault, learner, estimate, since)
    if not emit_json(runs) and vault.count_pending():
        print_line("Next: reverie review")
    if runs and runs[-1].status in ("failed", "halted"):
        raise typer.Exit(1)


def _print_brief(vault: reverie.Vault, since: datetime | None) -> None:
    brief = vault.brief(since=since)
    if emit_json({"id": brief.id, "text": brief.text, "tokens": brief.tokens, "waiting": brief.waiting}):
        return
    print_line(brief.text or brief.notice or "Nothing is new since the last dream.")
    if brief.text:
        print_line(f"Submit the JSON with: reverie dream --submit - --brief-id {brief.id}")


def print_run(run: Run) -> None:
    for memory in run.proposed:
        console.print_record(memory)
        for anchor in memory.anchors[:_MAX_QUOTES_SHOWN]:
            if anchor.quote:
                print_line((f"  “{anchor.quote}”", "cyan"))
    for refusal in run.refused:
        preview = ""
        if refusal.proposal and refusal.proposal.text and refusal.check not in ("form", "secret"):
            preview = f" ({refusal.proposal.text[:_REFUSAL_PREVIEW_CHARS]!r})"
        print_line((f"refused, {refusal.check}: ", "yellow"), refusal.reason, (preview, "dim"))
    if run.message:
        print_line(run.message)
    if run.status not in ("idle", "off", "capped"):
        print_line(_format_summary(run))
    if run.status == "done" and (run.requests or any(memory.status == "pending" for memory in run.proposed)):
        print_line("Next: reverie review", (f"  or undo it all: reverie rollback {run.id}", "dim"))


def _format_summary(run: Run) -> str:
    counts = {
        "proposed": len(run.proposed),
        "requests": len(run.requests),
        "earlier proposals updated": len(run.updated),
        "summaries": len(run.summarized),
        "refused": len(run.refused),
        "unused drafts retired": len(run.retired),
        "worth learning": len(run.worth_learning),
        "left for later": run.waiting,
        "tokens": run.tokens,
    }
    details = "".join(f", {label} {number:,}" for label, number in counts.items() if number or label == "proposed")
    return f"{run.status.capitalize()} ({run.learner}): read {run.read:,}{details}."


@dream_app.command("log")
def list_runs(limit: Annotated[int, typer.Option("--limit", "-n", min=1)] = 20) -> None:
    """List the latest dreams, with the evidence, changes and token cost of each."""
    with open_vault() as vault:
        runs = vault.dream_log(limit)
    if emit_json(runs):
        return
    for run in runs:
        print_line(
            (run.id, "bold"),
            f"  {console.to_local_time(run.at):%Y-%m-%d %H:%M}  {_format_summary(run)} {run.message}".rstrip(),
        )
        for memory in run.proposed:
            print_line(
                (f"  {memory.id} {memory.status}", "dim"), f"  {' '.join(memory.text.split())[:_LOG_PREVIEW_CHARS]}"
            )
    if not runs:
        print_line("No dreams yet; `reverie dream` starts one.")


@dream_app.command("schedule")
def schedule_dreams(
    remove: Annotated[bool, typer.Option("--remove", help="Uninstall the timer.")] = False, dry_run: DryRun = False
) -> None:
    """Install an hourly timer that dreams when a dream is due."""
    authorization.require_person(console.get_actor(), "change the timer")
    if console.options.vault not in (None, "default"):
        raise InvalidInput(
            "The timer serves the default vault; schedule `reverie dream --if-due --vault NAME` yourself."
        )
    timer = setup.scheduler.build_timer()
    if remove:
        apply_change, commands, verb = timer.uninstall, timer.disable_commands, "Would remove" if dry_run else "Removed"
    else:
        apply_change, commands, verb = timer.install, timer.enable_commands, "Would write" if dry_run else "Wrote"
    if not dry_run:
        apply_change()
    if emit_json({"files": list(timer.files), "commands": commands, "installed": timer.is_installed}):
        return
    for path in timer.files:
        print_line(f"{verb} {path}")
    if dry_run:
        for command in commands:
            print_line(f"Would run {' '.join(command)}")


@app.command("rollback")
def roll_back_run(run: str) -> None:
    """Undo a whole dream. Memories that changed after it are skipped."""
    with open_vault() as vault:
        result = vault.rollback(run)
    if not emit_json(result):
        print_line(f"Rolled back {format_count(len(result.undone), 'memory', 'memories')}.")
        if result.skipped:
            print_line(f"Skipped, because they changed after the dream: {' '.join(result.skipped)}")


@app.command("feedback")
def record_feedback(
    signal: Annotated[str, typer.Argument(help="approve, reject, correct, helpful or harmful.")],
    text: Annotated[str, typer.Argument(help="What was right or wrong.")] = "",
    memory: Annotated[str | None, typer.Option("--memory", "-m", help="The id of the memory to rate.")] = None,
    scope: Scope = None,
    everywhere: Global = False,
) -> None:
    """Give feedback on an agent or on a memory that it received."""
    with open_vault() as vault:
        if memory is None and text.isalnum() and isinstance(vault.get(text), reverie.Memory):
            memory, text = text, ""
        result = vault.feedback(
            signal, memory, text=text, scope=resolve_scope_option(vault, scope, everywhere, is_write=True)
        )
    if not emit_json(result):
        print_line(f"{result.outcome.capitalize()}." + (" The next dream reads it." if result.evidence else ""))
        if result.memory:
            console.print_record(result.memory, indent="  ")


@app.command("reflect")
def reflect_on_question(
    question: str,
    propose: Annotated[bool, typer.Option("--propose", help="Put the conclusion into the review queue.")] = False,
    scope: Scope = None,
    everywhere: Global = False,
    all_scopes: AllScopes = False,
) -> None:
    """Reason across memories; without a language model, list the evidence in time order."""
    with open_vault() as vault:
        selected_scope = resolve_scope_option(vault, scope, everywhere)
        result = vault.reflect(question, scope=selected_scope, all_scopes=all_scopes, propose=propose)
    if emit_json(result):
        return
    if result.answer:
        print_line(result.answer, "\n")
    for group, hits in result.groups.items():
        if displayed_hits := [hit for hit in hits if not result.answer or hit.id in result.cited]:
            print_line((group, "bold"))
            for hit in displayed_hits:
                console.print_record(hit.record, hit.text, indent="  ")
    if result.proposed:
        print_line(f"Proposed as {result.proposed.id}; `reverie review` shows it.")
    if result.problem or not result.groups:
        print_line(result.problem or "No record in the vault is relevant to the question.")
