"""The commands that search the vault and show what agents receive: recall, index, context, core and served."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from reverie import authorization
from reverie.interfaces import arguments, formatting
from reverie.interfaces.cli import console
from reverie.storage import vectors
from reverie.storage.notes import SERVING
from reverie.types import Hit, Kind, Memory, Mode, Tier

app = typer.Typer()

_MAX_EXCHANGE_CHARS = 400
_MAX_UNREPORTED_BACKLOG = 64  # records; a search embeds about this many on demand


@app.command()
def recall(
    query: Annotated[list[str], typer.Argument(help="A question or keywords, in any language.")],
    scope: console.Scope = None,
    global_scope: console.Global = False,
    all_scopes: console.AllScopes = False,
    limit: Annotated[int, typer.Option("--limit", "-n", help="The maximum number of hits.")] = 10,
    as_of: Annotated[str | None, typer.Option(metavar="DATE", help="Search the vault's state at this date.")] = None,
    mode: Annotated[Mode, typer.Option(help="fast loads no model; deep adds a cross-encoder.")] = "default",
    why: Annotated[bool, typer.Option("--why", help="Show each channel's share of each score.")] = False,
    floor: Annotated[bool, typer.Option(help="Omit hits below the relevance threshold.")] = True,
    kind: Annotated[Kind | None, typer.Option(help="Only memories of this kind.")] = None,
    tier: Annotated[Tier | None, typer.Option(help="Only messages, or only memories.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Only records from this date or later.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Only records from this date or earlier.")] = None,
    speaker: Annotated[str | None, typer.Option(help="Only messages by this name, user or assistant.")] = None,
    confirmed: Annotated[
        bool | None, typer.Option("--confirmed/--inferred", help="Only confirmed, or only inferred, memories.")
    ] = None,
) -> None:
    """Search memories and messages."""
    with console.open_vault() as vault:
        run_query = partial(
            vault.recall,
            " ".join(query),
            limit=limit,
            as_of=arguments.parse_as_of(as_of, vault),
            mode=mode,
            floor=floor,
            kind=kind,
            tier=tier,
            since=arguments.parse_timestamp(since, vault),
            until=arguments.parse_timestamp(until, vault, end=True),
            speaker=speaker,
            confirmed=confirmed,
        )
        hits = run_query(scope=console.resolve_scope_option(vault, scope, global_scope), all_scopes=all_scopes)
        if not console.emit_json(hits):
            for hit in hits:
                _print_hit(hit, show_shares=why)
        if not hits:
            other_scopes = [] if all_scopes else sorted({hit.scope for hit in run_query(all_scopes=True) if hit.scope})
            hint = f" in this scope, but there are hits in {', '.join(other_scopes)}; add --all-scopes"
            console.print_line(f"Nothing found{hint if other_scopes else ''}.")
        if (
            mode != "fast"
            and (unindexed_count := vectors.count_unembedded_records(vault.store)) > _MAX_UNREPORTED_BACKLOG
        ):
            warning = f"{unindexed_count:,} records are searchable by keyword only until `reverie index` has run."
            console.print_line((warning, "dim"), err=True)


@app.command()
def index(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Recreate the keyword index and all vectors.")] = False,
) -> None:
    """Embed new records for semantic search. Downloads the model on first use."""
    with console.open_vault() as vault, console.show_progress("Indexing") as report_progress:
        result = vault.index(report_progress, rebuild=rebuild)
    if not console.emit_json(result):
        if result.replaced:
            console.print_line(f"The model changed from {result.replaced} to {result.model}.")
        backlog = f"; {result.waiting:,} are searchable by keyword only" if result.waiting else ""
        console.print_line(f"Indexed {formatting.format_count(result.embedded, 'record')}{backlog}.")
    if result.problem:
        raise typer.Exit(1)


@app.command()
def context(
    prompt: Annotated[str | None, typer.Argument(help="Omit it for the session-start context.")] = None,
    topic: Annotated[str | None, typer.Option(help="An entity or a kind from the index.")] = None,
    budget: Annotated[int | None, typer.Option(min=0, help="In tokens.")] = None,
    why: Annotated[bool, typer.Option("--why", help="Say why each memory is in it.")] = False,
    memory: Annotated[list[str] | None, typer.Option(help="Say why the memory with this id is in it or not.")] = None,
    session: Annotated[str | None, typer.Option(help="Continue this session; `reverie served` lists them.")] = None,
    client: Annotated[str | None, typer.Option(help="Omit the files that this client loads itself.")] = None,
    scope: console.Scope = None,
    global_scope: console.Global = False,
) -> None:
    """Show the context that an agent would receive."""
    with console.open_vault() as vault:
        scope = console.resolve_scope_option(vault, scope, global_scope)
        is_recorded = authorization.is_agent(vault.actor) and not (why or memory or session)
        result = vault.context(
            prompt, scope, budget, topic=topic, session=session, client=client, record=is_recorded, explain=memory or ()
        )
        if console.emit_json(result):
            return
        if not (result.text and (why or memory)):
            console.print_line(result.text or "Nothing matches, so the context is empty.", err=not result.text)
        for memory_id in result.why if why else memory or ():
            if record := vault.get(memory_id):
                console.print_record(record)
                verdict = "Given" if memory_id in result.ids else "Not given"
                console.print_line((f"  {verdict}: ", "bold"), f"{result.why[memory_id]}.")


@app.command()
def core(
    name: Annotated[str | None, typer.Argument(help='Such as "me", "project" or "focus".')] = None,
    text: Annotated[str | None, typer.Argument()] = None,
    open: Annotated[bool | None, typer.Option("--open/--closed", help="Let agents edit it at high autonomy.")] = None,
    scope: console.Scope = None,
    global_scope: console.Global = False,
) -> None:
    """Show or write the core blocks, which are injected at the start of every session."""
    with console.open_vault() as vault:
        scope = console.resolve_scope_option(vault, scope, global_scope, is_write=text is not None)
        if name is not None and text is not None:
            blocks = [vault.set_block(name, text, scope=scope, open=open)]
        else:
            blocks = [block for block in vault.blocks(scope) if name in (None, block.pinned)]
            if name is not None and open is not None:
                blocks = [vault.set_block(name, block.text, scope=block.scope, open=open) for block in blocks[-1:]]
    if not console.emit_json(blocks):
        for block in blocks:
            console.print_line(
                (block.pinned or "", "bold"), (" (open to agents)" if block.detail.get("open") else "", "dim")
            )
            console.print_record(block)
        if not blocks:
            console.print_line(
                'No such core block in this scope. Write one with `reverie core me "Who you are" --global`.'
            )


@app.command()
def served(
    session: Annotated[str | None, typer.Argument(help="A session id.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1)] = 10,
) -> None:
    """Show which memories agents received, and which exceeded the budget."""
    with console.open_vault() as vault:
        injections = vault.servings(session, limit)
        if console.emit_json(injections):
            return
        for note in injections:
            trigger = "at session start" if SERVING.get_body(note)["start"] else "for a prompt"
            if outcome := SERVING.get_body(note).get("tool_call"):
                trigger = f"for a tool call that was {outcome}"
            heading = f"{note.id} {console.to_local_time(note.at):%Y-%m-%d %H:%M}"
            console.print_line((heading, "bold"), f" {note.author} {trigger} {note.key}")
            for label, memory_ids in (
                ("injected", SERVING.get_body(note)["ids"]),
                ("over budget", SERVING.get_body(note)["left_out"]),
            ):
                for memory_id in memory_ids:
                    memory = vault.get(memory_id)
                    console.print_line((f"  {label} {memory_id} ", "dim"), memory.text if memory else "(erased)")
        if not injections:
            console.print_line("Nothing has been injected yet. `reverie doctor` tests the connections to agents.")


def _print_hit(hit: Hit, *, show_shares: bool) -> None:
    console.print_record(hit.record if isinstance(hit.record, Memory) else replace(hit.record, time=hit.time), hit.text)
    for name, message in vars(hit.exchange).items() if hit.exchange else ():
        if message.id != hit.id:
            text = " ".join(message.text.split())
            preview = text if len(text) <= _MAX_EXCHANGE_CHARS else f"{text[:_MAX_EXCHANGE_CHARS]}…"
            console.print_line((f"  {name}: ", "dim"), preview, (f"  {message.id}", "dim"))
    if hit.outdated:
        console.print_line(("  outdated: a memory derived from this message has been superseded", "yellow"))
    if hit.mount:
        console.print_line((f"  from {hit.mount}", "dim"))
    if hit.dates:
        console.print_line((f"  mentions {', '.join(hit.dates)}", "dim"))
    if show_shares:
        shares = sorted(hit.why.items(), key=lambda item: -item[1])
        console.print_line(
            (f"  {hit.score:.2f} = " + " + ".join(f"{name} {share:.2f}" for name, share in shares), "cyan")
        )
    console.print_line()
