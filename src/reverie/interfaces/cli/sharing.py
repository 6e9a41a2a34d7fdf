"""Commands for sharing between the vaults of one machine, and for adopting what others share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.errors import InvalidInput
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import emit_json, open_vault, print_line
from reverie.interfaces.formatting import format_count

if TYPE_CHECKING:
    from reverie import Vault

app = typer.Typer()
commands = typer.Typer(help="Let another vault on this machine read some scopes.", no_args_is_help=True)
app.add_typer(commands, name="share")

OtherVault = Annotated[str, typer.Argument(metavar="VAULT", help="A vault's name or file path.")]
Scopes = Annotated[list[str] | None, typer.Option("--scope", "-s", help="A project; can be repeated.")]
WithGlobal = Annotated[bool, typer.Option("--global", "-g", help="The global scope.")]


def resolve_scope_options(vault: Vault, scopes: list[str] | None, with_global: bool) -> list[str | None]:
    """Sharing must be explicit, so the working directory's project is not a default."""
    if not all(scopes or ()):
        raise InvalidInput("--scope must not be empty; use --global for the global scope.")
    return [console.resolve_scope_option(vault, scope) for scope in scopes or ()] + ([None] if with_global else [])


def format_scopes(scopes: Sequence[str | None]) -> str:
    return ", ".join(scope or "global" for scope in scopes) or "nothing"


@commands.command("grant")
def grant_scopes(reader: OtherVault, scope: Scopes = None, with_global: WithGlobal = False) -> None:
    """Let a vault read the memories of some scopes. Messages are never shared."""
    with open_vault() as vault:
        grant = vault.grant(console.resolve_vault_path(reader), *resolve_scope_options(vault, scope, with_global))
    if not emit_json(grant):
        print_line(f"{reader} may read {format_scopes(grant.scopes)}.")
        print_line((f"To start: reverie mount {console.options.vault or 'default'} --vault {reader}", "dim"))


@commands.command("revoke")
def revoke_scopes(reader: OtherVault, scope: Scopes = None, with_global: WithGlobal = False) -> None:
    """Revoke a grant, or some of its scopes. It applies from the reader's next call."""
    with open_vault() as vault:
        granted_paths = (
            grant.path for grant in vault.sharing_status().grants if reader in (grant.path.stem, str(grant.path))
        )
        deleted_path = next((path for path in granted_paths if not path.exists()), None)
        remaining_grant = vault.revoke(
            deleted_path or console.resolve_vault_path(reader), *resolve_scope_options(vault, scope, with_global)
        )
    if not emit_json(remaining_grant):
        print_line(f"{reader} may now read {format_scopes(remaining_grant.scopes)}.")


@commands.command("list")
def list_shares() -> None:
    """Show who reads this vault, and what it reads."""
    with open_vault() as vault:
        status = vault.sharing_status()
    if emit_json(status):
        return
    for grant in status.grants:
        print_line(f"Grants {format_scopes(grant.scopes)} to {grant.path.stem}", (f"  {grant.path}", "dim"))
    for source in status.mounts:
        print_line(
            f"Reads {format_scopes(source.scopes)} of {source.name}", (f"  {source.problem or source.path}", "dim")
        )
    if status.hub:
        print_line(f"Is {status.hub.name} on the hub at {status.hub.address}; see `reverie hub status`.")
    if not (status.grants or status.mounts or status.hub):
        print_line("Nothing is shared. `reverie share grant VAULT --scope S` starts.")


@commands.command("adopt")
def adopt_memory(id: Annotated[str, typer.Argument(help="As recall shows it, such as m1a2b@ana.")]) -> None:
    """Confirm another vault's memory here, so that it is served like your own."""
    with open_vault() as vault:
        memory = vault.adopt(id)
    if not emit_json(memory):
        print_line(("Adopted." if memory.origin == "shared" else "This vault already has that memory.", "bold"))
        console.print_record(memory)


@commands.command("sync")
def sync_mounts() -> None:
    """Erase the records derived from memories that their vaults have forgotten. The dream timer also does this."""
    with open_vault() as vault:
        vault.sharing_status()  # raises NotAllowed for an agent, whereas sync_if_joined would return None
        result = vault.sync_if_joined()
    if not emit_json(result or {}):
        print_line(f"{format_count(len(result.erased), 'record')} erased." if result else "Nothing is mounted.")


@app.command("mount")
def mount_vault(
    source: OtherVault,
    name: Annotated[str | None, typer.Option(help="The label of its memories; by default, the vault's name.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Unmount the vault with this name.")] = False,
) -> None:
    """Include the memories that another vault grants in this vault's recall."""
    with open_vault() as vault:
        if remove:
            vault.unmount(source)
            if not emit_json({"unmounted": source}):
                print_line(f"{source} is no longer mounted.")
            return
        mounted = vault.mount(console.resolve_vault_path(source), name)
    if not emit_json(mounted):
        print_line(f"Recall now also reads {format_scopes(mounted.scopes)} of {mounted.name}.")
