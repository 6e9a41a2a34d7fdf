"""Commands for erasures and their receipts."""

import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import reverie
from reverie import audit, erasure
from reverie.errors import InvalidInput, NotFound
from reverie.interfaces import arguments
from reverie.interfaces.cli import console
from reverie.interfaces.cli.audit import KeyOption, LimitOption, truncate_line
from reverie.interfaces.cli.console import Yes, emit_json, open_vault, print_line
from reverie.interfaces.formatting import format_count

app = typer.Typer()


MAX_LISTED_ITEMS = 30  # per group; a dry run lists every item
PURGE_TIMEOUT_SECONDS = 20
PURGE_POLL_INTERVAL_SECONDS = 0.1
NOTE_DESCRIPTIONS = {
    "note:conflict": "the record of a conflict with another memory",
    "note:undecided": "the link to a similar memory",
    "note:activity": "the branch, changed files and fixes recorded with it",
    "note:conversation_summary": "the summary of its conversation",
    "note:entity_summary": "the summary of an entity that it mentions",
    "note:quotation": "the record of a handoff or fix that quoted it",
    "note:request": "a request in the review queue",
    "note:feedback": "feedback that was given on it",
    "note:alias": "another name for the same entity",
    "note:serving": "the record of a context that was served",
    "note:decision": "the record of a decision, which can then no longer be undone",
}
TITLES_BY_LAYER_AND_EFFECT = {
    (1, "erase"): "Erase",
    (1, "redact"): "Redact text or metadata, leaving",
    (2, "erase"): "Erase, because it was derived from that",
    (2, "reweigh"): "Keep, with one piece of evidence less",
    (4, "erase"): "Erase, because it depends on that",
    (1, "offer"): "Keep, though it repeats the text (--repeats erases it too)",
    (4, "offer"): "Keep, though it contains the text (--everywhere erases it too, a scope with all its records)",
}


@app.command()
def forget(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids of messages or memories.")] = None,
    matching: Annotated[str | None, typer.Option(help="Records that contain this text, ignoring case.")] = None,
    entity: Annotated[str | None, typer.Option(help="Records that name this person, place or thing.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", "--session", help="The id of a conversation or of a message in it.")
    ] = None,
    scope: Annotated[str | None, typer.Option("--scope", "-s", help="A project; by default, every scope.")] = None,
    global_scope: console.Global = False,
    since: Annotated[str | None, typer.Option(help="From this date or time on.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to this time, or to the end of this day.")] = None,
    repeats: Annotated[bool, typer.Option("--repeats", help="Also erase the records that repeat the text.")] = False,
    everywhere: Annotated[
        bool, typer.Option("--everywhere", help="Also erase study cards, concepts and scopes that contain the text.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be erased.")] = False,
    yes: Yes = False,
) -> None:
    """Erase records and everything derived from them. A record must meet every condition."""
    with open_vault() as vault:
        if unknown_ids := [id for id in ids or () if vault.get(id) is None]:
            raise NotFound(f"No record has the id {unknown_ids[0]}; `reverie recall` and `reverie list` show ids.")
        message = vault.get(conversation) if conversation else None
        conditions: dict[str, Any] = {
            "matching": matching,
            "entity": entity,
            "session": message.session if isinstance(message, reverie.StoredMessage) else conversation,
            "scope": (console.resolve_scope_option(vault, scope, global_scope) or "")
            if scope or global_scope
            else None,
            "since": arguments.parse_timestamp(since, vault),
            "until": arguments.parse_timestamp(until, vault, end=True),
        }
        if scope == "":
            raise InvalidInput("--scope must not be empty; specify a scope name, or --global.")
        run_forget = partial(vault.forget, *ids or (), **conditions, repeats=repeats, everywhere=everywhere)
        if dry_run:
            if not emit_json(preview := run_forget(dry_run=True)):
                _print_preview(preview, limit=None)
                print_line("Nothing was erased: this was a dry run.")
            return
        if not yes:
            preview = run_forget(dry_run=True)
            _print_preview(preview, MAX_LISTED_ITEMS)
            if preview.changes:
                console.require_confirmation("Erase this permanently?", yes)
            receipt = run_forget(expect=preview.fingerprint)
        elif console.options.json:
            receipt = run_forget()
        else:
            preview = run_forget(dry_run=True)
            receipt = run_forget()  # before any output, which would end the command if stdout is a closed pipe
            _print_preview(preview, MAX_LISTED_ITEMS)
        if receipt.blocked_by_reader:
            _wait_for_purge(vault, receipt)
    if not emit_json(receipt) and receipt.changes:
        _print_receipt(receipt)


def _print_preview(preview: erasure.executor.Receipt, limit: int | None) -> None:
    for layer_and_effect, title in TITLES_BY_LAYER_AND_EFFECT.items():
        if items := [item for item in preview.items if (item.layer, item.effect) == layer_and_effect]:
            print_line((f"{title}:", "bold"))
            _print_items(items, limit)
    if any(item.type == "message" and item.effect == "erase" for item in preview.items):
        print_line(("Each message is erased in full, including any part that is not shown here.", "dim"))
    if preview.changes:
        print_line(
            ("Their index terms, entity names and vectors are erased too; generated files are rewritten.", "dim")
        )
    elif not preview.items:
        print_line("Nothing matches.")
    console.print_warnings(preview.warnings)


def _print_items(items: list[erasure.executor.Item], limit: int | None) -> None:
    for item in items[:limit]:
        description = truncate_line(item.text) or NOTE_DESCRIPTIONS.get(item.type, "")
        print_line((f"  {item.id} {item.type.removeprefix('note:')}  ", "dim"), description)
    if limit is not None and len(items) > limit:
        omitted_counts = Counter(item.type.removeprefix("note:") for item in items[limit:])
        summary = ", ".join(f"{item_count:,} × {item_type}" for item_type, item_count in omitted_counts.most_common())
        print_line(f"  and {summary}; --dry-run lists all")


def _wait_for_purge(vault: reverie.Vault, receipt: erasure.executor.Receipt) -> None:
    """Wait for the background purge, and mark `receipt` complete if it finishes in time."""
    print_line("Erased; waiting for another program to finish reading the old pages…", err=True)
    deadline = time.monotonic() + PURGE_TIMEOUT_SECONDS
    while not erasure.purge.is_purge_complete(vault.store):
        if time.monotonic() >= deadline:
            return
        time.sleep(PURGE_POLL_INTERVAL_SECONDS)
    receipt.warnings.remove(erasure.purge.BLOCKED_BY_READER_WARNING)
    receipt.set_purge_result(erasure.purge.PurgeResult())


def _print_receipt(receipt: erasure.executor.Receipt) -> None:
    redactions = f", and redacted {format_count(len(receipt.redacted), 'message')}" if receipt.redacted else ""
    print_line(
        (
            f"Erased {format_count(len(receipt.erased), 'record')}{redactions}.",
            "green" if receipt.complete else "yellow",
        )
    )
    if not receipt.complete:
        console.print_warnings(receipt.warnings)
    _print_external_copies(receipt.out_of_reach, receipt.unconfirmed)
    if receipt.files:
        print_line("These files may still contain it:")
        for path in receipt.files[:MAX_LISTED_ITEMS]:
            print_line(f"  {path}")
        if len(receipt.files) > MAX_LISTED_ITEMS:
            print_line(f"  and {len(receipt.files) - MAX_LISTED_ITEMS:,} more")
    if receipt.id:
        print_line(f"Signed receipt: reverie receipt {receipt.id}")


def _print_external_copies(out_of_reach: list[str], unconfirmed_members: list[str]) -> None:
    if unconfirmed_members:
        print_line(("Yet to confirm erasing their copy: ", "yellow"), ", ".join(unconfirmed_members))
    print_line("Out of reach:")
    for line in out_of_reach:
        print_line(f"  - {line}")


@app.command("receipt")
def check_receipt(
    which: Annotated[str | None, typer.Argument(help="A receipt's id or file; omit it to list the receipts.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write the signed receipt to this file.")] = None,
    key: KeyOption = None,
    limit: LimitOption = 30,
) -> None:
    """List the erasure receipts, or verify one. Exits with 1 if it is invalid."""
    with open_vault() as vault:
        if which is None:
            return _print_receipt_list(vault.receipts(limit))
        result = vault.check_receipt(which, key=key)
        if save:
            audit.checkpoints.save_document(vault.store, result.signed, save)
    if not emit_json(result):
        for problem in result.problems:
            print_line(("problem: ", "red"), problem)
        if result.ok:
            print_line(("The receipt is valid.", "green"), f" {_summarize_receipt(result.signed)}")
            _print_external_copies(result.signed["out_of_reach"], result.unconfirmed)
    raise typer.Exit(0 if result.ok else 1)


def _print_receipt_list(documents: list[dict[str, Any]]) -> None:
    if not emit_json(documents):
        for document in documents:
            print_line((document["id"], "bold"), f"  {_summarize_receipt(document)}")
        if not documents:
            print_line("No receipts. `reverie forget` signs one at level 3 and above.")


def _summarize_receipt(document: dict[str, Any]) -> str:
    erased_count, redacted_count = len(document["erased"]), len(document["redacted"])
    return f"{document['at']}: {format_count(erased_count, 'record')} erased, {redacted_count:,} redacted."
