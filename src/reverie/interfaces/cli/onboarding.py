"""`reverie init`: connect the installed agents, import their history, and run a first dream."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

import reverie
from reverie import InvalidInput, ReverieError, Vault, config, filesystem
from reverie.dream.backlog import get_learner_type
from reverie.dream.types import Run
from reverie.importers.report import ImportReport
from reverie.interfaces.cli import console, history_reading
from reverie.interfaces.cli.console import DryRun, Yes, print_line
from reverie.interfaces.cli.imports import print_import_report
from reverie.interfaces.cli.review import run_review_session
from reverie.interfaces.cli.setup import print_changes, validate_setup_caller
from reverie.interfaces.clients import Client, list_clients
from reverie.interfaces.formatting import format_count
from reverie.interfaces.setup import installer, scheduler

FIRST_REVIEW_LIMIT = 10

app = typer.Typer()


@dataclass
class SetupResult:
    connections: list[installer.Connection] = field(default_factory=list)
    history: list[Path] = field(default_factory=list)
    imports: list[ImportReport] = field(default_factory=list)
    timer: bool = False
    dream: Run | None = None  # the first of `dreams`
    dreams: list[Run] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class Onboarding:
    yes: bool
    history: bool
    dream: bool
    learner: str | None
    timer: bool | None
    result: SetupResult = field(default_factory=SetupResult)

    @property
    def is_interactive(self) -> bool:
        return not self.yes and not console.options.json and sys.stdin.isatty()

    def run(self, dry_run: bool) -> SetupResult:
        if self.learner:
            config.validate_learner_name(self.learner)
        installed_clients = [client for client in list_clients() if client.is_installed]
        editable_clients = self._print_plan(installed_clients)
        if dry_run:
            return self.result
        if installed_clients:
            console.require_confirmation("Go ahead?", self.yes)
        with reverie.open(actor=console.get_actor()) as vault:
            self.result.connections = []
            for client in editable_clients:
                with self._report_and_suppress_errors():
                    self.result.connections.append(installer.connect_client(client))
            for path in self.result.history:
                self._import_history(vault, path)
            if self.learner:
                config.save_settings(learner=self.learner)
            if self.dream and vault.settings.autonomy != "low":
                with self._report_and_suppress_errors():
                    self._run_first_dreams(vault, installed_clients)
            self._configure_timer()
            print_line(f"\nYour memory is in {vault.path}.")
        for connection in self.result.connections:
            if connection.next_step:
                print_line(("Next: ", "bold"), connection.next_step)
        print_line(("`reverie doctor` checks the connections.", "dim"))
        return self.result

    def _print_plan(self, installed_clients: list[Client]) -> list[Client]:
        """Print the planned changes, and return the clients whose settings can be edited."""
        if not installed_clients:
            print_line(
                "No agent was found. `reverie connect AGENT` connects one, and `reverie import` reads an export."
            )
        editable_clients = []
        for client in installed_clients:
            print_line((client.title, "bold"))
            with self._report_and_suppress_errors():
                planned_connection = installer.connect_client(client, dry_run=True)
                self.result.connections.append(planned_connection)
                editable_clients.append(client)
                print_changes(planned_connection) if planned_connection.changes else print_line(
                    "  is connected already"
                )
            for path in client.history_paths if self.history else ():
                self.result.history.append(path)
                print_line(f"  {path}\n", ("    import what is new; secrets are left out", "dim"))
        if self.timer:
            print_line("A timer will check hourly whether a dream is due.")
        return editable_clients

    def _import_history(self, vault: Vault, path: Path) -> None:
        try:
            with console.show_progress(f"Importing {path}") as progress:
                report = vault.import_path(path, progress=progress)
        except InvalidInput:  # a client that has not been used yet
            return print_line((f"Nothing to import in {path}.", "dim"))
        self.result.imports.append(report)
        print_import_report(report)

    def _configure_timer(self) -> None:
        with self._report_and_suppress_errors():
            timer = scheduler.build_timer()
            if self.timer is None and timer.is_installed:  # it may run an earlier installation's Python
                self.timer = True
            if self.is_interactive and not _get_marker_path().exists():
                if self.timer is None:
                    question = "Install a timer, so that Reverie dreams while you are away?"
                    self.timer = typer.confirm(question, default=True)
                filesystem.write_atomically(_get_marker_path(), "")
            if self.timer:
                timer.install()
                self.result.timer = True

    def _run_first_dreams(self, vault: Vault, installed_clients: list[Client]) -> None:
        if learner := self._obtain_consent(vault, installed_clients):
            self.result.dreams = history_reading.read_history(vault, learner, vault.estimate_dream(learner))
            self.result.problems += [run.message for run in self.result.dreams if run.status in ("failed", "halted")]
        elif vault.settings.learner != "local" or vault.gather(1):
            print_line("\nDreaming over your conversations, on this machine…")
            self.result.dreams = [run := vault.dream(learner="local")]
            print_line(run.message or f"Proposed {format_count(len(run.proposed), 'memory', 'memories')}.")
            print_line(("Your agent finds far more: `reverie dream --all --learner claude` (or codex).", "dim"))
        self.result.dream = next(iter(self.result.dreams), None)
        if self.is_interactive and vault.count_pending():
            run_review_session(vault, limit=FIRST_REVIEW_LIMIT)
        elif pending_count := vault.count_pending():
            print_line(f"`reverie review` shows the {format_count(pending_count, 'item')} waiting for you.")

    def _obtain_consent(self, vault: Vault, installed_clients: list[Client]) -> str | None:
        """Return the language model that may read the history. Without a terminal, only --learner names one."""
        learner = self.learner or (vault.settings.learner if self.is_interactive else "local")
        is_model = get_learner_type(learner) == "model"
        if not self.is_interactive or (not is_model and (self.learner or _get_marker_path().exists())):
            return learner if is_model else None
        programs = [client.program for client in installed_clients if client.program and shutil.which(client.program)]
        candidates = [learner] if is_model else [name for name in config.CLIENT_LEARNERS if name in programs]
        estimates = {name: vault.estimate_dream(name) for name in candidates}
        if not estimates:
            return None
        learner, estimate = max(estimates.items(), key=lambda item: item[1].turns)
        print_line(
            (f"\nRecommended: let {learner} be the learner.", "bold"),
            " It finds the rules that your corrections imply; Reverie alone finds only the plainest.\n"
            f"It would be sent {history_reading.format_estimate(estimate)} now, "
            f"and then what is new, for at most {vault.settings.dream_tokens_per_day:,} tokens a day.",
        )
        if not typer.confirm(f"May {learner} be the learner?", default=False):
            return None
        config.save_settings(learner=learner)
        history_reading.ask_for_grants(learner, estimate)
        return learner

    @contextmanager
    def _report_and_suppress_errors(self) -> Iterator[None]:
        """Report a step's error, so that the remaining steps still run."""
        try:
            yield
        except ReverieError as error:
            self.result.problems.append(str(error))
            print_line(("  skipped: ", "yellow"), str(error))


def _get_marker_path() -> Path:
    """The file exists once the person has been asked about the learner and the timer."""
    return config.get_home_directory() / "asked-about-dreams"


@app.command()
def init(
    yes: Yes = False,
    dry_run: DryRun = False,
    history: Annotated[bool, typer.Option(help="Import the agents' past conversations.")] = True,
    dream: Annotated[bool, typer.Option(help="Learn from them.")] = True,
    learner: Annotated[str | None, typer.Option(help="Who learns in a dream: local, claude, codex or a model.")] = None,
    timer: Annotated[bool | None, typer.Option(help="Dream on the system's timer.")] = None,
) -> None:
    """Connect every installed agent, import its history, and learn from it."""
    validate_setup_caller(dry_run)
    result = Onboarding(yes=yes, history=history, dream=dream, learner=learner, timer=timer).run(dry_run)
    console.emit_json(result)
    raise typer.Exit(1 if result.problems else 0)
