"""Commands for syncing one person's machines through a directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.interfaces.arguments import GLOBAL_SCOPE_NAME
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import emit_json, open_vault, print_line
from reverie.interfaces.formatting import format_count

if TYPE_CHECKING:
    from reverie import Vault
    from reverie.sync.types import SyncResult, SyncStatus

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="sync")

Directory = Annotated[Path, typer.Argument(help="A directory that your file-sync tool carries.")]
Name = Annotated[str | None, typer.Option(help="This machine's name; by default, its host name.")]
Excluded = Annotated[list[str] | None, typer.Option("--exclude", help="A scope to leave out; can be repeated.")]


@commands.callback(invoke_without_command=True)
def sync_now(context: typer.Context) -> None:
    """Share this memory between your machines. Without a command, sync now."""
    if context.invoked_subcommand is None:
        with open_vault() as vault:
            _report_sync(vault.sync())


@commands.command("init")
def init_directory(directory: Directory, name: Name = None, exclude: Excluded = None) -> None:
    """Start syncing through a directory, and print the key for the other machines."""
    with open_vault() as vault:
        result = vault.sync_init(directory, name=name, exclude=_resolve_scopes(vault, exclude))
    if not emit_json(result):
        print_line("This vault now syncs. On each other machine, run `reverie sync join DIRECTORY --key -` and enter:")
        print_line((result.key, "bold"))
        print_line(("The key opens everything in the directory, so don't store it there.", "dim"))


@commands.command("join")
def join_directory(
    directory: Directory,
    key: Annotated[str, typer.Option(help="The key that `sync init` printed; - reads it from stdin.")],
    name: Name = None,
    exclude: Excluded = None,
) -> None:
    """Sync with the machines that use a directory."""
    key = console.read_secret(key, "Key")
    with open_vault() as vault:
        _report_sync(vault.sync_join(directory, key, name=name, exclude=_resolve_scopes(vault, exclude)))


@commands.command("status")
def show_status() -> None:
    """Show each machine's last sync."""
    with open_vault() as vault:
        status = vault.sync_status()
    if not emit_json(status):
        print_sync_status(status)


@commands.command("key")
def show_key() -> None:
    """Print the key."""
    with open_vault() as vault:
        result = vault.sync_key()
    if not emit_json(result):
        print_line(result.key)


@commands.command("exclude")
def exclude_scope(
    scope: Annotated[str, typer.Argument(help=f"A project, or {GLOBAL_SCOPE_NAME}.")],
    remove: Annotated[bool, typer.Option("--remove", help="Sync the scope again.")] = False,
) -> None:
    """Neither send nor receive a scope on this machine."""
    with open_vault() as vault:
        status = vault.sync_exclude(console.resolve_scope_option(vault, scope), stop=remove)
    if not emit_json(status):
        print_sync_status(status)


@commands.command("remove")
def remove_machine(machine: Annotated[str, typer.Argument(help="A machine's name or id.")]) -> None:
    """Remove a lost machine, and print a new key for the others."""
    with open_vault() as vault:
        result = vault.sync_remove(machine)
    if not emit_json(result):
        print_line(f"{machine} is removed. On each other machine, run `reverie sync join DIRECTORY --key -` and enter:")
        print_line((result.key, "bold"))


@commands.command("leave")
def leave_directory() -> None:
    """Stop syncing on this machine. The vault keeps what it has."""
    with open_vault() as vault:
        vault.sync_leave()
    if not emit_json({"left": True}):
        print_line("This vault no longer syncs.")


def print_sync_status(status: SyncStatus) -> None:
    print_line(f"Syncs through {status.directory}")
    for machine in status.machines:
        time = f"{console.to_local_time(machine.last_sync):%Y-%m-%d %H:%M}" if machine.last_sync else "unknown"
        label = f"  {machine.id}{' (here)' if machine.is_local else ''}"
        print_line(f"  {machine.name:<32} last sync {time}", (label, "dim"))
    if status.excluded_scopes:
        print_line(f"Left out: {', '.join(scope or GLOBAL_SCOPE_NAME for scope in status.excluded_scopes)}")
    _print_file_reports(status)


def _report_sync(result: SyncResult) -> None:
    if not emit_json(result):
        received = (
            f"{format_count(result.messages, 'message')} and {format_count(result.memories, 'memory', 'memories')}"
        )
        print_line(
            f"Received {received}", f"; erased {format_count(result.erased, 'record')}." if result.erased else "."
        )
        _print_file_reports(result)
    raise typer.Exit(1 if result.problems else 0)


def _print_file_reports(result: SyncResult | SyncStatus) -> None:
    for line in result.waiting:
        print_line(("waiting: ", "yellow"), line)
    for line in result.problems:
        print_line(("problem: ", "red"), line)


def _resolve_scopes(vault: Vault, names: list[str] | None) -> list[str | None]:
    return [console.resolve_scope_option(vault, name) for name in names or () if name]
