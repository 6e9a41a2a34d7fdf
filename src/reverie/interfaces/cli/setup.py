"""Connecting agents, and choosing what is captured."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import reverie
from reverie import authorization, capture_queue, config, importers
from reverie.errors import InvalidInput, NotFound, ReverieError
from reverie.interfaces import clients, setup
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import DryRun, emit_json, print_line
from reverie.interfaces.setup import installer
from reverie.interfaces.setup.installer import Connection

app = typer.Typer()

Agent = Annotated[str, typer.Argument(help=f"One of {', '.join(clients.CLIENTS)}.")]


@app.command()
def connect(agent: Agent, dry_run: DryRun = False) -> None:
    """Give an agent Reverie's MCP server and, where it has them, hooks and the dream skill."""
    validate_setup_caller(dry_run)
    _print_connection(installer.connect_client(clients.get_client(agent), dry_run=dry_run), "is connected")


@app.command()
def disconnect(agent: Agent, dry_run: DryRun = False) -> None:
    """Take Reverie out of an agent's settings. The memories stay."""
    validate_setup_caller(dry_run)
    _print_connection(installer.disconnect_client(clients.get_client(agent), dry_run=dry_run), "is disconnected")


def print_changes(connection: Connection) -> None:
    for change in connection.changes:
        print_line(f"  {change.path}\n", (f"    {change.summary}", "dim"))


def _print_connection(connection: Connection, state: str) -> None:
    if emit_json(connection):
        return
    if not connection.changes:
        return print_line(f"{connection.agent} {state} already; nothing changed.")
    print_line("Would change:" if connection.dry_run else f"{connection.agent} {state}. Changed:")
    print_changes(connection)
    print_line(("Next: ", "bold"), connection.next_step or "")


@app.command()
def doctor() -> None:
    """Try each agent's MCP server and hooks, add hooks that are missing, and show the last hook errors."""
    validate_setup_caller(dry_run=True)
    diagnosis = setup.doctor.diagnose_installation(upgrade=console.get_actor().role == "person")
    if not emit_json(diagnosis):
        width = max(len(check.name) for check in diagnosis.checks)
        colours = {"ok": "green", "warning": "yellow", "failed": "red"}
        for check in diagnosis.checks:
            print_line((f"{check.state:8}", colours[check.state]), f"{check.name:{width}}  {check.detail}")
        print_line("\nLast hook errors:" if diagnosis.hook_errors else "\nNo hook has reported an error.")
        for line in diagnosis.hook_errors:
            print_line(f"  {line}")
    raise typer.Exit(0 if diagnosis.ok else 1)


@app.command()
def pause() -> None:
    """Stop capturing conversations. What is said until `resume` is never stored."""
    validate_setup_caller()
    was_capturing = config.load_settings().capture
    config.save_settings(capture=False)
    if was_capturing:
        with suppress(ReverieError), reverie.open(wait=2) as vault:  # the pause takes effect even if this fails
            capture_queue.process_queue(vault, skip=False)
    if not emit_json({"capture": False}):
        print_line(
            "Capture is paused until `reverie resume`. Agents still recall, and still remember when they choose to."
        )


@app.command()
def resume() -> None:
    """Capture conversations again, from now on."""
    validate_setup_caller()
    if not config.load_settings().capture:
        with reverie.open() as vault:
            capture_queue.process_queue(vault, skip=True)
            pauses = config.save_settings(capture=True).pauses
            with vault.store.write(vault.actor) as tx:
                importers.pauses.sync_pauses(tx, pauses)
    if not emit_json({"capture": True}):
        print_line("Capture is on.")


@app.command()
def exclude(
    directory: Annotated[Path | None, typer.Argument(help="Without one, list the excluded directories.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Capture this directory again.")] = False,
) -> None:
    """Never capture or import the conversations that take place in a directory or below it."""
    excluded_directories = config.load_settings().exclude
    if directory or remove:
        validate_setup_caller()
        path = (directory or Path()).expanduser().resolve()
        other_directories = [name for name in excluded_directories if Path(name).expanduser().resolve() != path]
        if remove and other_directories == excluded_directories:
            raise NotFound(f"{path} is not excluded; `reverie exclude` lists the directories that are.")
        if not remove and not path.is_dir():
            raise NotFound(f"There is no directory {path}; check the path.")
        excluded_directories = config.save_settings(
            exclude=other_directories if remove else [*other_directories, str(path)]
        ).exclude
    if not emit_json({"exclude": excluded_directories}):
        print_line(
            "\n  ".join(["Excluded:", *excluded_directories]) if excluded_directories else "No directory is excluded."
        )
        if directory and not remove:
            print_line(("What is stored already stays; `reverie forget --scope` erases a project.", "dim"))


def validate_setup_caller(dry_run: bool = False) -> None:
    if console.resolve_vault_path(console.options.vault) != config.get_vault_path():
        raise InvalidInput("Agents connect to the default vault; leave out --vault, or set REVERIE_HOME.")
    if not dry_run:
        authorization.require_person(console.get_actor(), "change settings")
