"""Commands that copy a vault: export, backup and restore."""

from pathlib import Path
from typing import Annotated

import typer

import reverie
from reverie import backup
from reverie.authorization import require_person
from reverie.errors import StorageError
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import Yes, emit_json, open_vault, print_line
from reverie.interfaces.formatting import format_count
from reverie.storage import files

app = typer.Typer()

ForceOption = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


@app.command("export")
def export_vault(
    path: Path,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Write a directory of Markdown, which cannot be imported.")
    ] = False,
    force: ForceOption = False,
) -> None:
    """Write the whole vault as JSON Lines, which `reverie import` reads."""
    with open_vault() as vault:
        result = vault.export(path, markdown=markdown, overwrite=force)
    if not emit_json(result):
        messages = format_count(result.messages, "message")
        print_line(f"Wrote {messages} and {format_count(result.memories, 'memory', 'memories')} to {path}.")


@app.command("backup")
def create_backup(path: Path, force: ForceOption = False) -> None:
    """Copy the vault and its study, even while they are in use."""
    with open_vault() as vault:
        result = vault.backup(path, overwrite=force)
    if not emit_json(result):
        print_line(f"Backed up to {path}{f', and the study to {result.study}' if result.study else ''}.")


@app.command("restore")
def restore_backup(path: Path, yes: Yes = False) -> None:
    """Restore the vault from a backup. Records erased since then stay erased."""
    require_person(console.get_actor(), "restore a backup")
    vault_path = console.resolve_vault_path(console.options.vault)
    console.require_confirmation(
        f"Replace the content of {vault_path} with {path}? Everything written since is lost.", yes
    )
    warnings = []
    try:
        vault = open_vault()
    except StorageError as error:
        if not files.is_corruption_error(error):
            raise
        quarantine_path = backup.snapshot.quarantine_vault(vault_path, path)
        warnings.append(
            f"The vault could not be opened, and was moved to {quarantine_path}; delete it when you are done."
            " Its later erasures could not be read, so repeat them."
        )
        vault = reverie.open(vault_path, actor=console.get_actor())
    with vault:
        result = vault.restore(path)
    result.warnings += warnings
    if not emit_json(result):
        erasures = format_count(result.reapplied, "later erasure")
        print_line(f"Restored, with {erasures} applied again. `reverie index` adds vectors.")
        console.print_warnings(result.warnings)
