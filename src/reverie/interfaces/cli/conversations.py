"""The `conversations` command."""

from typing import Annotated

import typer

from reverie.conversations.catalog import Conversation
from reverie.conversations.reading import Transcript
from reverie.interfaces import arguments, formatting
from reverie.interfaces.cli import console

app = typer.Typer()

_MAX_LISTED_FILES = 4


@app.command()
def conversations(
    id: Annotated[str | None, typer.Argument(help="Read this conversation: a message id or a session.")] = None,
    scope: console.Scope = None,
    global_scope: console.Global = False,
    all_scopes: console.AllScopes = False,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Only those active at this date or later.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Only those active up to this date.")] = None,
    file: Annotated[str | None, typer.Option(help="Only those that changed this file or directory.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="The maximum number of conversations.")] = 10,
) -> None:
    """List conversations, newest first, or read one."""
    with console.open_vault() as vault:
        if id is not None:
            if not console.emit_json(transcript := vault.read_conversation(id)):
                _print_transcript(transcript)
            return
        results = vault.list_conversations(
            console.resolve_scope_option(vault, scope, global_scope),
            all_scopes=all_scopes,
            since=arguments.parse_timestamp(since, vault),
            until=arguments.parse_timestamp(until, vault, end=True),
            file=file,
            limit=limit,
        )
    if not console.emit_json(results):
        for conversation in results:
            _print_conversation(conversation, _MAX_LISTED_FILES)
        if not results:
            console.print_line(f"No conversation matches{'' if all_scopes else ' in this scope; try --all-scopes'}.")


def _print_conversation(conversation: Conversation, max_files: int) -> None:
    console.print_line((conversation.title, "bold"))
    if ending := conversation.summary or conversation.ending:
        console.print_line(f"  {ending}")
    if files := conversation.files:
        remainder = f" and {len(files) - max_files:,} more" if len(files) > max_files else ""
        console.print_line((f"  changed {', '.join(files[:max_files])}{remainder}", "cyan"))
    end_time = f"{console.to_local_time(conversation.ended_at):%Y-%m-%d %H:%M}"
    labels = conversation.client, conversation.scope, conversation.branch, conversation.outcome
    console.print_line(("  " + " · ".join(filter(None, [conversation.id, end_time, *labels])), "dim"))
    console.print_line()


def _print_transcript(transcript: Transcript) -> None:
    _print_conversation(transcript.conversation, len(transcript.conversation.files))
    for message in transcript.messages:
        console.print_record(message)
        console.print_line()
    if transcript.memories:
        console.print_line(("Memories drawn from it", "bold"))
    for memory in transcript.memories:
        console.print_record(memory)
    if transcript.injections:
        injection_count = formatting.format_count(len(transcript.injections), "injection")
        console.print_line((f"{injection_count}: `reverie served {transcript.conversation.session}`", "dim"))
