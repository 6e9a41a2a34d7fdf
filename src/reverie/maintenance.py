"""The maintenance tasks, and which of them the MCP server, the web server and the timer run."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from reverie import ReverieError, Vault, capture_queue, dream, importers

CAPTURE_TIME_LIMIT_SECONDS = 2  # capture cannot be interrupted, so it is kept short


@dataclass
class MaintenanceRun:
    """The arguments and the result of one pass over a vault's tasks."""

    vault: Vault
    report_problem: Callable[[str], object] = logging.getLogger("reverie").warning
    raise_if_interrupted: Callable[[], None] = lambda: None
    dream_run: dream.types.Run | None = None


type Task = Callable[[MaintenanceRun], None]


def sync_shared_memories(run: MaintenanceRun) -> None:
    try:
        run.vault.sync_if_joined()
    except ReverieError as error:  # an unreachable hub must not prevent the other tasks
        run.report_problem(f"Not synced: {error}")


def sync_machines(run: MaintenanceRun) -> None:
    try:
        result = run.vault.sync_if_enabled()
    except ReverieError as error:  # an unmounted directory must not prevent the other tasks
        run.report_problem(f"Not synced: {error}")
        return
    for problem in result.problems if result else ():
        run.report_problem(problem)


def capture_transcripts(run: MaintenanceRun) -> None:
    skip = not run.vault.settings.capture
    capture_queue.process_queue(run.vault, skip=skip, time_limit_seconds=CAPTURE_TIME_LIMIT_SECONDS)


def refresh_rule_files(run: MaintenanceRun) -> None:
    importers.ingestion.refresh_rule_files(run.vault.store, run.vault.actor, run.vault.settings)


def embed_records(run: MaintenanceRun) -> None:
    run.vault.index(lambda _completed, _total: run.raise_if_interrupted(), wait=False)


def verify_if_due(run: MaintenanceRun) -> None:
    if (verification := run.vault.verify_if_due()) and not verification.ok:
        run.report_problem("The vault failed its scheduled check; `reverie verify` names the records.")


def dream_if_due(run: MaintenanceRun) -> None:
    run.dream_run = run.vault.dream_if_due()


MCP_SERVER_TASKS: tuple[Task, ...] = (
    capture_transcripts,
    refresh_rule_files,
    sync_machines,
    embed_records,
    dream_if_due,
    verify_if_due,
)
WEB_SERVER_TASKS: tuple[Task, ...] = (sync_machines, embed_records)
TIMER_TASKS: tuple[Task, ...] = (sync_machines, sync_shared_memories, refresh_rule_files, verify_if_due, dream_if_due)


def run_timer_tasks(vault: Vault, report_problem: Callable[[str], object]) -> dream.types.Run | None:
    """Run `TIMER_TASKS`, and return the dream run if one was due."""
    run = MaintenanceRun(vault, report_problem)
    for task in TIMER_TASKS:
        task(run)
    return run.dream_run
