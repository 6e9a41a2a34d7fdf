"""Commands for sharing between machines, through PostgreSQL."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.errors import InvalidInput
from reverie.interfaces import arguments
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import Global, Scope, Yes, emit_json, open_vault, print_line
from reverie.interfaces.cli.memories import OUTCOME_MESSAGES
from reverie.interfaces.cli.sharing import Scopes, WithGlobal, format_scopes, resolve_scope_options
from reverie.interfaces.formatting import format_count
from reverie.serialization import to_json
from reverie.sharing import hub
from reverie.sharing.types import HubUnreachable

if TYPE_CHECKING:
    from reverie.sharing.types import Dispute, ModelPreview, Problem, Synced

app = typer.Typer()
commands = typer.Typer(help="Share memories between machines, through PostgreSQL.", no_args_is_help=True)
app.add_typer(commands, name="hub")

INDEX_HINT_MIN_PULLED = 51  # suggest `reverie index` after pulling at least this many memories

Stop = Annotated[bool, typer.Option("--stop", help="Undo this setting.")]


def _format_memory_count(count: int) -> str:
    return format_count(count, "memory", "memories")


@commands.command("init")
def create_hub(
    dsn: Annotated[str, typer.Argument(help="postgresql://USER:PASSWORD@HOST/DATABASE, or - to read it from stdin.")],
    name: Annotated[str, typer.Option(help="This vault's name on the hub.")] = "steward",
) -> None:
    """Create a hub, with this vault as its steward. The user must be allowed to create roles and a schema."""
    with open_vault() as vault:
        status = vault.hub_init(console.read_secret(dsn, "Connection string"), name)
    if not emit_json(status):
        print_line(f"The hub at {status.address} is ready, and this vault is its steward, called {status.name}.")
        print_line(("Next: reverie hub invite NAME --scope S, and reverie hub publish S", "dim"))


@commands.command("invite")
def invite_member(
    name: str,
    scope: Scopes = None,
    with_global: WithGlobal = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Grant no write access.")] = False,
    host: Annotated[str | None, typer.Option(help="The server's host name, as the invitee reaches it.")] = None,
) -> None:
    """Invite a vault to some scopes, or grant a member more scopes."""
    with open_vault() as vault:
        invitation = vault.hub_invite(
            name, *resolve_scope_options(vault, scope, with_global), read_only=read_only, host=host
        )
    if emit_json(invitation):
        return
    print_line(f"{name} has access to {format_scopes(invitation.scopes)}.", err=bool(invitation.invitation))
    if invitation.invitation:
        print_line(
            "Treat this invitation as a password. It is valid for one `reverie hub join` within 7 days.", err=True
        )
        print_line(
            (f"It connects to {invitation.address}; if they reach the server by another host name, add --host.", "dim"),
            err=True,
        )
        print(to_json({"invitation": invitation.invitation}))


@commands.command("join")
def join_hub(invitation: Annotated[str, typer.Argument(help="Or - to read it from stdin.")]) -> None:
    """Join a hub and pull its memories. Nothing is published until you run `hub publish`."""
    with open_vault() as vault:
        result = vault.hub_join(_extract_invitation(console.read_secret(invitation, "Invitation")))
        status = vault.hub_status()
    print_line(f"Joined as {status.name}, in {format_scopes([shared_scope.scope for shared_scope in status.scopes])}.")
    _report_sync(result)


def _extract_invitation(text: str) -> str:
    """Accept the JSON that `hub invite` prints, as well as the invitation in it."""
    try:
        return str(json.loads(text)["invitation"])
    except ValueError, KeyError, TypeError:
        return text


@commands.command("publish")
def publish_scope(
    scope: Annotated[str | None, typer.Argument()] = None, everywhere: Global = False, stop: Stop = False
) -> None:
    """Choose a scope whose confirmed memories `sync` publishes."""
    if not scope and not everywhere:
        raise InvalidInput("SCOPE is missing; give a scope to publish, or --global.")
    with open_vault() as vault:
        scope = console.resolve_scope_option(vault, scope, everywhere)
        count = vault.hub_publish(scope, stop=stop)
    if not emit_json({"scope": scope, "published": not stop, "memories": count}):
        action = "withdraws" if stop else "publishes"
        print_line(
            f"`reverie hub sync` {action} the confirmed memories of {format_scopes([scope])}: {count:,} at present."
        )


@commands.command("sync")
def sync_hub(check: Annotated[bool, typer.Option("--check", help="Also check every row on the hub.")] = False) -> None:
    """Publish this vault's changes, and pull the others'. Exits with 1 if anything was rejected."""
    with open_vault() as vault:
        _report_sync(vault.hub_sync(check=check))


def _report_sync(result: Synced) -> None:
    if not emit_json(result):
        print_line(
            f"Published {result.published:,}, withdrew {result.withdrawn:,}; ",
            f"pulled {result.pulled:,}, removed {result.removed:,}.",
        )
        if result.pulled >= INDEX_HINT_MIN_PULLED:
            print_line(("Keyword search finds them now, and semantic search after `reverie index`.", "dim"))
        if result.erased:
            print_line(
                f"Erased {format_count(len(result.erased), 'record')} derived from memories that their writers forgot."
            )
        if result.revoked:
            print_line(("The steward has revoked this vault's access, so its mirror is empty.", "yellow"))
        _print_problems(result.rejected)
    if result.rejected:
        raise typer.Exit(1)


def _print_problems(problems: Sequence[Problem]) -> None:
    for problem in problems:
        print_line(
            ("Rejected ", "red"), problem.id, f" in {problem.scope}" if problem.scope else "", f": {problem.reason}."
        )


@commands.command("status")
def show_status() -> None:
    """Show the membership, as of the last sync."""
    with open_vault() as vault:
        status = vault.hub_status()
    if emit_json(status):
        return
    last_sync = f"{console.to_local_time(status.last_sync):%Y-%m-%d %H:%M}" if status.last_sync else "never"
    print_line((f"{status.name} at {status.address}", "bold"), f"  steward: {status.steward}; last sync: {last_sync}")
    for shared_scope in status.scopes:
        publish_status = (
            "published" if shared_scope.published else "not published" if shared_scope.may_write else "read-only"
        )
        summary = f"{_format_memory_count(sum(shared_scope.memories.values()))}, {publish_status}"
        print_line(
            f"  {format_scopes([shared_scope.scope]):<28} {summary}", (f"  {', '.join(shared_scope.readers)}", "dim")
        )
    rulings = f"{format_count(status.rulings, 'ruling')}, {format_count(status.open_conflicts, 'open conflict')}"
    print_line(f"Model version {status.model_version}; {rulings}." if status.model_version else f"No model; {rulings}.")
    for label, names in {
        "Invited, not yet joined": status.invited,
        "Trusted": status.trusted,
        "Yet to confirm an erasure": status.unconfirmed,
    }.items():
        if names:
            print_line(f"{label}: {', '.join(names)}.")
    _print_problems(status.rejected)


@commands.command("revoke")
def revoke_member(
    name: str,
    scope: Scopes = None,
    with_global: WithGlobal = False,
    erase: Annotated[bool, typer.Option("--erase", help="Also erase what they published there, everywhere.")] = False,
    lock_out: Annotated[
        bool, typer.Option("--lock-out", help="Also disable their login, as for a lost machine.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Revoke a member's access to some scopes, or to all."""
    with open_vault() as vault:
        scopes = resolve_scope_options(vault, scope, with_global)
        if erase:
            console.require_confirmation(
                f"Erase what {name} published, and every record that a reader derived from it?", yes
            )
        revoked = vault.hub_revoke(name, *scopes, erase=erase, lock_out=lock_out)
    if not emit_json({"name": name, "revoked": revoked}):
        print_line(f"{name} no longer reads or writes {format_scopes(revoked)}.")


@commands.command("leave")
def leave_hub(
    force: Annotated[
        bool, typer.Option("--force", help="Don't connect to the hub; published memories remain on it.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Withdraw what this vault published, and delete its mirror and its credentials."""
    with open_vault() as vault:
        console.require_confirmation("Leave the hub? Erasures will no longer propagate to or from this vault.", yes)
        vault.hub_leave(force=force)
    if not emit_json({"left": True}):
        print_line("This vault is no longer a member of a hub.")


@commands.command("trust")
def trust_member(name: str, stop: Stop = False) -> None:
    """Mark a member as your own other machine: what you confirm there is confirmed and served here."""
    with open_vault() as vault:
        vault.hub_trust(name, stop=stop)
    if not emit_json({"name": name, "trusted": not stop}):
        print_line(f"What {name} confirms {'no longer counts' if stop else 'now counts'} as confirmed here.")


@commands.command("model")
def show_or_update_model(
    file: Annotated[Path | None, typer.Argument(help="The next version, in TOML.")] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Show this version, not the newest.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")] = False,
    allow_orphans: Annotated[
        bool, typer.Option("--allow-orphans", help="Let facts that it can't express become free text.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Show the semantic model, or check a new version against the facts and publish it."""
    with open_vault() as vault:
        if file is None:
            if not emit_json({"toml": (toml := vault.hub_model(version))}):
                print_line(toml.rstrip())
            return
        toml = hub.ontology.read_ontology_source(file)
        preview = vault.hub_change_model(toml, dry_run=True)
        if not preview.applied:
            _print_preview(preview)
        if not dry_run and not preview.applied:
            if allow_orphans or not preview.orphaned:
                console.require_confirmation(f"Publish version {preview.version}?", yes)
            preview = vault.hub_change_model(toml, allow_orphans=allow_orphans)
    if not emit_json(preview) and preview.applied:
        print_line(f"The hub's model is at version {preview.version}.")


def _print_preview(preview: ModelPreview) -> None:
    print_line((f"Version {preview.version}", "bold"), f" leaves {format_count(preview.unchanged, 'fact')} unchanged.")
    for rename, count in preview.renamed.items():
        print_line(f"  {rename}: {format_count(count, 'fact')}")
    for side in preview.orphaned:
        print_line(("  can't express: ", "yellow"), side.text, (f"  {side.ref}", "dim"))
    for slot in preview.contested:
        print_line(("  has several values, but is single-valued: ", "yellow"), slot)


@commands.command("fact")
def remember_fact(
    subject: str,
    relation: str,
    value: str,
    scope: Scope = None,
    everywhere: Global = False,
    at: Annotated[str | None, typer.Option(help="When it was true or said; by default, now.")] = None,
) -> None:
    """Remember a relation of the model, as in `fact checkout owner Ana`."""
    with open_vault() as vault:
        scope = console.resolve_scope_option(vault, scope, everywhere, is_write=True)
        result = vault.state_fact(
            subject, relation, value, scope=scope, observed_at=arguments.parse_timestamp(at, vault)
        )
    if not emit_json(result):
        print_line((OUTCOME_MESSAGES[result.outcome], "bold"))
        console.print_record(result.memory)


@commands.command("merge")
def merge_conflicts() -> None:
    """Find conflicts between writers; resolve those that precedence covers, and queue the rest."""
    with open_vault() as vault:
        merged = vault.hub_merge()
        pending_count = len(vault.hub_conflicts())
    if not emit_json(merged):
        for dispute in (*merged.settled, *merged.queued):
            _print_dispute(dispute)
        print_line(
            f"Settled {len(merged.settled):,} and queued {len(merged.queued):,}; {pending_count:,} await a ruling."
        )
        if pending_count:
            print_line(("To resolve one: reverie hub rule ID --keep WRITER --grounds TEXT", "dim"))


@commands.command("conflicts")
def list_conflicts(settled: Annotated[bool, typer.Option("--settled", help="The rulings in force.")] = False) -> None:
    """List the conflicts that await the steward's ruling."""
    with open_vault() as vault:
        vault.hub_status()  # raises NotFound if there is no hub
        disputes = vault.hub_conflicts(settled=settled)
    if not emit_json(disputes):
        for dispute in disputes:
            _print_dispute(dispute)
        if not disputes:
            print_line(
                "No rulings are in force."
                if settled
                else "No conflicts are pending; the steward's `hub merge` finds them."
            )


@commands.command("rule")
def record_ruling(
    id: str,
    keep: Annotated[str, typer.Option(help='The side to keep, by its id or its writer, or "both".')],
    grounds: Annotated[str, typer.Option(help="The reason, which every reader sees.")],
) -> None:
    """Resolve a conflict, as the steward."""
    with open_vault() as vault:
        ruling = vault.hub_rule(id, keep, grounds)
        try:
            vault.hub_sync()
        except HubUnreachable:
            print_line("The hub is unreachable; the next sync sends the ruling.", err=True)
    if not emit_json(ruling):
        _print_dispute(ruling)


def _print_dispute(dispute: Dispute) -> None:
    print_line((dispute.id, "bold"), f"  {dispute.conflict.replace('_', ' ')} in {format_scopes([dispute.scope])}")
    for side in dispute.sides:
        side_status = (
            "disputed" if dispute.keep is None else "kept" if dispute.keep in (side.ref, "both") else "overruled"
        )
        print_line(f"  {side_status:<10}{side.text}", (f"  {side.ref} · {side.observed_at:%Y-%m-%d}", "dim"))
    if dispute.keep:
        print_line((f"  by {dispute.by}: {dispute.grounds}", "dim"))


def run_recompute(id: str) -> None:
    """`reverie trace --recompute`. Exits with 1 unless the recomputed conclusion matches the stored one."""
    with open_vault() as vault:
        result = vault.recompute(id)
    if not emit_json(result):
        print_line((result.text or result.id, "bold"))
        for step in result.steps:
            print_line(f"  {step}")
        _print_problems(result.problems)
        if not result.hub_checked:
            print_line(("The hub's own copies were not compared: it is unreachable, or ahead of the last sync.", "dim"))
        verdict = ("the same as this vault serves", "green") if result.same else ("NOT confirmed", "red")
        print_line(f"Conclusion: {result.conclusion}; ", verdict, ".")
    if not result.same:
        raise typer.Exit(1)
