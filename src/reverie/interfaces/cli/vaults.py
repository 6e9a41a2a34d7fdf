"""Commands for the named vaults."""

import typer

from reverie import config, registry
from reverie.authorization import require_person
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import Yes, emit_json, print_line

app = typer.Typer()
vault_app = typer.Typer(
    no_args_is_help=True, help="Create, list and remove vaults: one file for each person or tenant."
)
app.add_typer(vault_app, name="vault")


@vault_app.command("create")
def create_vault(name: str) -> None:
    """Create an empty vault; use it with --vault NAME."""
    require_person(console.get_actor(), "create a vault")
    if not emit_json(vault_file := registry.create_vault(name)):
        print_line(f"Created {vault_file.path}. Use it with --vault {name}.")


@vault_app.command("list")
def list_vaults() -> None:
    """List the vaults in Reverie's home directory."""
    require_person(console.get_actor(), "list the vaults")
    if not emit_json(vault_files := registry.list_vaults()):
        for vault_file in vault_files:
            print_line(f"{vault_file.name:<24} {vault_file.bytes / 1e6:>8.1f} MB  ", (str(vault_file.path), "dim"))
        if not vault_files:
            print_line("No vaults yet; the default one is created on first use.")


@vault_app.command("remove")
def remove_vault(name: str, yes: Yes = False) -> None:
    """Delete a vault with its study, its key and its generated files."""
    require_person(console.get_actor(), "remove a vault")
    if (path := config.get_vault_path(name)).exists():
        console.require_confirmation(f"Permanently delete {path} and all of its content?", yes)
    registry.remove_vault(name)
    if not emit_json({"removed": name}):
        print_line(f"Removed {name}.")
