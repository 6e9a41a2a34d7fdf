"""Commands for memories, their history, entities and the vault's status."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated

import typer

from reverie.errors import InvalidInput, NotFound
from reverie.interfaces import arguments
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import AllScopes, Global, Scope, emit_json, open_vault, print_line
from reverie.interfaces.cli.sync import print_sync_status
from reverie.interfaces.formatting import format_count
from reverie.memories.entities import Entity
from reverie.types import Kind, Memory, Status

app = typer.Typer()

OUTCOME_MESSAGES = {
    "created": "Remembered.",
    "duplicate": "Already stored.",
    "refined": "Remembered, as the confirmed wording of an existing draft.",
    "superseded": "Remembered; it supersedes an older memory.",
    "outdated": "Kept as history: a newer memory supersedes it.",
    "disputed": "Remembered, but it conflicts with another memory; resolve it with `reverie conflicts`.",
    "pending": "It is pending the person's approval in `reverie review`.",
}
MAX_PREVIEW_CHARS = 300  # of the messages around the requested one
HISTORY_FIELDS = (
    "kind",
    "scope",
    "status",
    "confirmed",
    "confidence",
    "votes",
    "disputed",
    "key",
    "valid_from",
    "valid_to",
)

Examples = Annotated[list[str] | None, typer.Option("--example", help="A prompt that needs it.")]
Paths = Annotated[list[str] | None, typer.Option("--path", help="A glob of the files that trigger it.")]
Commands = Annotated[list[str] | None, typer.Option("--command", help="The start of a command that triggers it.")]


@app.command()
def remember(
    words: Annotated[list[str], typer.Argument(metavar="TEXT", help="The statement; - reads it from stdin.")],
    kind: Annotated[Kind, typer.Option("--kind", "-k")] = "fact",
    scope: Scope = None,
    everywhere: Global = False,
    at: Annotated[str | None, typer.Option(help="When it was true or said; by default, now.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day or time at which it is valid.")] = None,
    key: Annotated[str | None, typer.Option(help="Subject and attribute; it replaces the same key's memory.")] = None,
    supersedes: Annotated[str | None, typer.Option(help="The id of the memory that it replaces.")] = None,
    when: Annotated[str | None, typer.Option(help="The condition under which a rule applies.")] = None,
    cue: Annotated[list[str] | None, typer.Option(help="An additional search term for it.")] = None,
    examples: Examples = None,
    paths: Paths = None,
    commands: Commands = None,
    enforce: Annotated[bool, typer.Option("--enforce", help="Deny the tool calls that trigger it.")] = False,
    confidence: float | None = None,
) -> None:
    """Store a statement."""
    text = console.read_text("-") if words == ["-"] else " ".join(words)
    with open_vault() as vault:
        result = vault.remember(
            text,
            kind=kind,
            scope=console.resolve_scope_option(vault, scope, everywhere, is_write=True),
            observed_at=arguments.parse_timestamp(at, vault),
            valid_to=arguments.parse_timestamp(until, vault, end=True),
            key=key,
            supersedes=supersedes,
            confidence=confidence,
            when=when,
            cues=cue or (),
            examples=examples or (),
            paths=paths or (),
            commands=commands or (),
            enforce=enforce,
        )
    if not emit_json(result):
        print_line((OUTCOME_MESSAGES[result.outcome], "bold"))
        console.print_record(result.memory)
        if at and result.memory.valid_from > datetime.now(UTC):
            print_line(
                "--at is in the future, so it is not recalled until then. To recall it now, put the date in its text."
            )
        if result.related:
            print_line(("Related:", "bold"))
        for other in result.related:
            console.print_record(other)


@app.command()
def show(id: str) -> None:
    """Show a memory with its anchors, or a message in its conversation."""
    with open_vault() as vault:
        if (record := vault.get(id)) is None:
            raise NotFound(f"There is no record {id}; `reverie recall` and `reverie list` show ids.")
        if emit_json(record):
            return
        if not isinstance(record, Memory):
            for message in vault.conversation(id, 2):
                preview = (
                    message.text
                    if message.id == id or len(message.text) < MAX_PREVIEW_CHARS
                    else message.text[:MAX_PREVIEW_CHARS] + "…"
                )
                console.print_record(message, preview, "" if message.id == id else "    ")
            return
        console.print_record(record)
        until = f" until {console.to_local_time(record.valid_to):%Y-%m-%d}" if record.valid_to else ""
        print_line(f"Valid from {record.valid_from:%Y-%m-%d}{until}; version {record.version}, by {record.author}.")
        for name, value in ({"key": record.key, "cues": record.cues, "votes": record.votes} | record.detail).items():
            if value and name != "item_start":
                print_line(f"{name}: {value}")
        for anchor in record.anchors:
            source = vault.get(anchor.record) if anchor.record else None
            print_line(
                (anchor.relation.replace("_", " ") + ": ", "dim"),
                f"“{anchor.quote}”" if anchor.quote else "",
                anchor.reference or "",
            )
            if source:
                print_line((f"  {console.format_caption(source)}", "dim"))


@app.command("list")
def list_memories(
    scope: Scope = None,
    everywhere: Global = False,
    all_scopes: AllScopes = False,
    kind: Annotated[Kind | None, typer.Option("--kind", "-k")] = None,
    status: Status = "active",
    limit: Annotated[int, typer.Option("--limit", "-n", min=1)] = 50,
) -> None:
    """List memories, newest first."""
    with open_vault() as vault:
        scope = console.resolve_scope_option(vault, scope, everywhere)
        listed_memories = vault.memories(scope, all_scopes=all_scopes, kind=kind, status=status, limit=limit)
        if emit_json(listed_memories):
            return
        for memory in listed_memories:
            console.print_record(memory)
        if not listed_memories:
            other_scope_memories = vault.memories(all_scopes=True, kind=kind, status=status, limit=1)
            hint = (
                "Other scopes have some: add --all-scopes."
                if other_scope_memories
                else "`reverie remember TEXT` adds one."
            )
            print_line(f"No {status} memories here. {hint}")


@app.command()
def edit(
    id: str,
    text: Annotated[str | None, typer.Argument()] = None,
    kind: Annotated[Kind | None, typer.Option("--kind", "-k")] = None,
    examples: Examples = None,
    paths: Paths = None,
    commands: Commands = None,
    enforce: Annotated[bool | None, typer.Option(help="Whether to deny the tool calls that trigger it.")] = None,
) -> None:
    """Change a memory; its earlier versions stay in the history. A list option replaces the list, and "" empties it."""
    if all(value is None for value in (text, kind, examples, paths, commands, enforce)):
        raise InvalidInput(f'TEXT or an option is required, as in `reverie edit {id} "..."`.')
    examples, paths, commands = (items and list(filter(None, items)) for items in (examples, paths, commands))
    with open_vault() as vault:
        memory = vault.edit(id, text, kind=kind, examples=examples, paths=paths, commands=commands, enforce=enforce)
    if not emit_json(memory):
        console.print_record(memory)


@app.command()
def retire(id: str) -> None:
    """End a memory's validity; it stays in the history (`forget` erases it)."""
    with open_vault() as vault:
        memory = vault.retire(id)
    if not emit_json(memory):
        console.print_record(memory)
        if memory.status in ("active", "pending"):
            print_line("The request is pending the person's approval in `reverie review`.")


@app.command()
def history(id: str) -> None:
    """Show a memory's versions, and what it replaced or was replaced by."""
    with open_vault() as vault:
        result = vault.history(id)
    if emit_json(result):
        return
    for previous, version in pairwise([None, *result.versions]):
        if version is not None:
            decision = f"  decision {version.decision}" if version.decision else ""
            print_line(
                (f"version {version.version}", "bold"), (f"  {_format_value(version.recorded_at)}{decision}", "dim")
            )
            if previous is None or previous.text != version.text:
                console.print_record(version, indent="  ")
            for name in HISTORY_FIELDS if previous else ():
                old_value, new_value = getattr(previous, name), getattr(version, name)
                if old_value != new_value:
                    print_line(f"  {name.replace('_', ' ')}: {_format_value(old_value)} → {_format_value(new_value)}")
    if len(result.lineage) > 1:
        _print_timeline(result.lineage)


def _format_value(value: object) -> str:
    if isinstance(value, datetime):
        return f"{console.to_local_time(value):%Y-%m-%d %H:%M}"
    return "none" if value is None else ("no", "yes")[value] if isinstance(value, bool) else str(value)


@app.command()
def entity(
    name: Annotated[str | None, typer.Argument(help="Omit it to list the most mentioned entities.")] = None,
    alias: Annotated[list[str] | None, typer.Option("--alias", "--merge", help="Another name for it.")] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Ask the learner for a summary.")] = False,
    scope: Scope = None,
    everywhere: Global = False,
    all_scopes: AllScopes = False,
) -> None:
    """Show what is known of a person, place or thing, or join two names."""
    if name is None and summary:
        raise InvalidInput("--summary requires the entity's NAME: `reverie entity NAME --summary`.")
    if name is None and alias:
        raise InvalidInput("--alias requires the entity's NAME: `reverie entity NAME --alias OTHER`.")
    with open_vault() as vault:
        scope = console.resolve_scope_option(vault, scope, everywhere)
        if name is None:
            entity_counts = vault.entities(scope, all_scopes=all_scopes)
            if not emit_json(entity_counts):
                for item in entity_counts:
                    memory_count = format_count(item.memories, "memory", "memories")
                    print_line(
                        item.name, (f"  {memory_count}, {format_count(item.conversations, 'conversation')}", "dim")
                    )
                if not entity_counts:
                    print_line("Nothing in this scope mentions an entity.")
        elif alias:
            decisions = [vault.alias(other, name) for other in alias]
            if not emit_json({"decisions": decisions}):
                for other, decision in zip(alias, decisions, strict=True):
                    print_line(f"{other} is now a name of {name}.", (f"  reverie undo {decision}", "dim"))
        elif summary:
            if not emit_json(reflection := vault.summarize_entity(name, scope, all_scopes=all_scopes)):
                print_line(reflection.answer or reflection.problem or "A summary requires a language model as learner.")
                print_line((" ".join(reflection.cited), "dim"))
        elif not emit_json(result := vault.entity(name, scope, all_scopes=all_scopes)):
            _print_entity(result)


def _print_entity(result: Entity) -> None:
    print_line((result.name, "bold"), f"  also {', '.join(result.aliases)}" if result.aliases else "")
    if result.summary:
        print_line(
            result.summary.text, (f"  inferred on {console.to_local_time(result.summary.written_at):%Y-%m-%d}", "dim")
        )
    if result.observation:
        print_line(result.observation.text)
    if result.timeline:
        _print_timeline(result.timeline)
    if result.discussions:
        print_line(("\nDiscussed", "bold"))
    for discussion in result.discussions:
        print_line((f"  {console.to_local_time(discussion.time):%Y-%m-%d}  {discussion.id}", "dim"))
        for marker, excerpt in (">", discussion.request), (" ", discussion.reply):
            if excerpt:
                print_line(f"  {marker} {excerpt}")


def _print_timeline(timeline: list[Memory]) -> None:
    print_line(("\nTimeline", "bold"))
    for memory in timeline:
        end = f"{console.to_local_time(memory.valid_to):%Y-%m-%d}" if memory.valid_to else "now"
        console.print_record(memory, f"{memory.valid_from:%Y-%m-%d} to {end}: {memory.text}", "  ")


@app.command()
def status() -> None:
    """Show the vault's size and its record counts by scope."""
    with open_vault() as vault:
        overview = vault.status()
    if emit_json(overview):
        return
    print_line((str(overview.path), "bold"), f"  {overview.bytes / 1e6:.1f} MB, format {overview.format}")
    current_scope = console.get_current_scope()
    for scope in overview.scopes:
        counts = f"{format_count(scope.messages, 'message')}, {format_count(scope.memories, 'memory', 'memories')}"
        print_line(
            f"  {scope.scope or arguments.GLOBAL_SCOPE_NAME:<32} {counts}",
            ("  (here)" if scope.scope == current_scope else "", "dim"),
        )
    if not overview.scopes:
        print_line("Nothing is stored yet. `reverie init` connects your agents and imports their history.")
    if overview.dream_tokens_last_30_days:
        print_line(
            f"Dreams cost {overview.dream_tokens_last_day:,} tokens in the last day, "
            f"and {overview.dream_tokens_last_30_days:,} in the last 30 days."
        )
    if overview.sync:
        print_sync_status(overview.sync)
    if overview.pending:
        print_line(f"{format_count(overview.pending, 'item')} to review: `reverie review`.")
