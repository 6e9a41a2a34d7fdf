"""Reading the whole history with a language model: the cost, the person's consent, and the progress."""

from datetime import datetime

import typer

from reverie import Vault, config
from reverie.dream.types import Estimate, Run
from reverie.dream.vendors import format_grant
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import print_line
from reverie.interfaces.formatting import format_count

_RESUME_HINT = "`reverie dream --all` resumes where it stopped."


def format_estimate(estimate: Estimate) -> str:
    return (
        f"{format_count(estimate.turns, 'turn')} of yours in {format_count(estimate.conversations, 'conversation')}: "
        f"about {round(estimate.tokens, -3) or estimate.tokens:,} tokens"
    )


def ask_for_grants(learner: str, estimate: Estimate) -> None:
    """Offer to send the conversations of each other vendor's client too. The default answer is no."""
    for client, turn_count in estimate.withheld.items():
        question = f"Also send {learner} the {format_count(turn_count, 'turn')} that the client {client!r} recorded?"
        if typer.confirm(question, default=False):
            config.save_settings(dream_grants=[*config.load_settings().dream_grants, format_grant(learner, client)])


def read_history(vault: Vault, learner: str, estimate: Estimate, since: datetime | None = None) -> list[Run]:
    """Return the completed runs, also after an interrupt."""
    runs: list[Run] = []
    with console.show_progress(f"{learner} is reading your history, newest first") as report_progress:

        def record_run(run: Run) -> None:
            runs.append(run)
            report_progress(len(runs), max(estimate.briefs, len(runs) + 1))

        report_progress(0, max(estimate.briefs, 1))
        try:
            vault.dream_all(learner, since=since, progress=record_run)
        except KeyboardInterrupt:
            print_line(f"Interrupted. {_RESUME_HINT}")
    proposed_ids = {memory.id for run in runs for memory in run.proposed}
    proposed_ids -= {id for run in runs for id in run.updated if getattr(vault.get(id), "status", None) != "pending"}
    print_line(
        f"Proposed {format_count(len(proposed_ids), 'memory', 'memories')}, "
        f"for {format_count(sum(run.tokens for run in runs), 'token')}."
    )
    if runs and runs[-1].message:
        print_line(runs[-1].message, f" {_RESUME_HINT}" if runs[-1].status in ("failed", "halted") else "")
    return runs
