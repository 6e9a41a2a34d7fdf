"""Commands for the review queue, conflicts and decisions: interactive, and one item at a time for scripts."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import typer

import reverie
from reverie import authorization
from reverie.errors import InvalidInput, ReverieError
from reverie.interfaces import formatting
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import Global, emit_json, open_vault, print_line
from reverie.interfaces.formatting import RELATION_DESCRIPTIONS, format_count
from reverie.memories.conflicts import Conflict
from reverie.memories.review import Review, Verdict
from reverie.storage.notes import DECISION
from reverie.types import StoredMessage

app = typer.Typer()

ReviewScope = Annotated[str | None, typer.Option("--scope", "-s", help="Only this project's and the global items.")]

_MAX_QUOTES_SHOWN = 5
_ACTION_LABELS = {"conflict": ("keep the new", "keep the old"), "erase": ("erase for good", "keep")}


@app.command()
def review(
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, help="Review only this many items, the best first.")
    ] = None,
    scope: ReviewScope = None,
) -> None:
    """Review the pending items: approve, edit or reject each with one key."""
    with open_vault() as vault:
        if not emit_json(_list_items(vault, scope, limit) if console.options.json else None):
            run_review_session(vault, limit, scope)


def _list_items(vault: reverie.Vault, scope: str | None, limit: int | None = None) -> list[Review]:
    if not scope:
        return vault.pending(limit or -1)
    scope = console.resolve_scope_option(vault, scope)
    return [item for item in vault.pending() if item.scope in (scope, None)][:limit]


def run_review_session(vault: reverie.Vault, limit: int | None = None, scope: str | None = None) -> None:
    authorization.require_person(vault.actor, "review")
    items = _list_items(vault, scope, limit)
    if not items:
        return print_line("Nothing is pending review.")
    if not sys.stdin.isatty():
        raise InvalidInput(
            "`reverie review` requires a terminal on stdin; use `reverie pending`, `approve` and `reject`."
        )
    session = _ReviewSession(vault, items)
    try:
        session.run_prompt_loop()
    except KeyboardInterrupt, EOFError, typer.Abort:
        print_line("")
    verb_counts = Counter(item.verb for item in session.completed)
    print_line(
        f"Approved {verb_counts['Approved']}, rejected {verb_counts['Rejected']}; "
        f"{format_count(vault.count_pending(), 'item')} left."
    )


class _CompletedItem(NamedTuple):
    item_index: int
    verb: str
    decision: str | None


class _ReviewSession:
    def __init__(self, vault: reverie.Vault, items: list[Review]) -> None:
        self.vault, self.items, self.index = vault, items, 0
        self.completed: list[_CompletedItem] = []
        self.scopes = {item.id: item.scope for item in items}  # toggled with the "g" key

    def run_prompt_loop(self) -> None:
        while self.index < len(self.items):
            item = self.items[self.index]
            self._print_prompt(item)
            while (key := typer.getchar()) not in tuple("aregsuARq"):
                if not key:
                    return
            if key == "q":
                return
            try:
                self._handle_key(key, item)
            except ReverieError as error:  # usually the item was decided in another process
                print_line((str(error), "yellow"))
                self.index += key in "ar"

    def _print_prompt(self, item: Review) -> None:
        print_line(("\n" + f"{self.index + 1} of {len(self.items)}", "dim"))
        _print_item(item)
        for name in "when", "steps", "paths", "commands":
            if item.memory and (detail := item.memory.detail.get(name)):
                print_line(
                    f"  {name}: " + (detail if isinstance(detail, str) else ", ".join(detail)).replace("\n", "\n    ")
                )
        if self.scopes[item.id] != item.scope:
            print_line((f"  To be approved for: {self.scopes[item.id] or 'every project'}", "yellow"))
        approve_label, reject_label = _ACTION_LABELS.get(item.type, ("approve", "reject"))
        edit_help = f"  e edit  g make {'global' if self.scopes[item.id] else 'local'}" if item.is_editable else ""
        print_line(
            (f"a {approve_label}  r {reject_label}{edit_help}  s skip  u undo  A/R all the rest  q quit", "bold")
        )

    def _handle_key(self, key: str, item: Review) -> None:
        if key in "ar":
            if key == "r" or item.type != "erase" or typer.confirm("This can't be undone. Erase?"):
                self._decide_item(self.index, key == "a")
                self.index += 1
        elif key == "s":
            self.index += 1
        elif key == "u":
            self._undo_last_decision()
        elif key in "AR":
            self._decide_remaining_items(key == "A")
        elif not item.is_editable:
            raise InvalidInput("Only a proposed memory can be edited or moved.")
        elif key == "g":
            self.scopes[item.id] = None if self.scopes[item.id] else self._get_project_scope(item)
        elif text := _prompt_for_text(item.text):
            self._decide_item(self.index, True, text)
            self.index += 1

    def _decide_item(self, index: int, approve: bool, text: str | None = None) -> None:
        item = self.items[index]
        scope, is_moved = self.scopes[item.id], self.scopes[item.id] != item.scope
        if approve:
            verdict = self.vault.approve(
                item.id, text=text, scope=scope if is_moved else None, everywhere=is_moved and not scope
            )
        else:
            verdict = self.vault.reject(item.id)
        verb = "Approved" if approve else "Rejected"
        self.completed.append(_CompletedItem(index, verb, verdict.decision))
        print_line((f"{verb} {item.id}.", "green" if approve else "red"))

    def _decide_remaining_items(self, approve: bool) -> None:
        bulk_ids = {item.id for item in self.vault.pending() if item.allows_bulk_action}
        remaining_indices = [index for index in range(self.index, len(self.items)) if self.items[index].id in bulk_ids]
        for index in remaining_indices:
            print_line(f"  {self.items[index].type}: {' '.join(self.items[index].text.split())}")
        if remaining_indices and typer.confirm(f"{'Approve' if approve else 'Reject'} these {len(remaining_indices)}?"):
            for index in remaining_indices:
                self._decide_item(index, approve)
            self.index = len(self.items)

    def _undo_last_decision(self) -> None:
        if not self.completed or not (decision := self.completed[-1].decision):
            raise InvalidInput("There is nothing to undo.")
        self.vault.undo(decision)
        self.index = self.completed.pop().item_index

    def _get_project_scope(self, item: Review) -> str:
        """Return the scope of the item or of its source message, or else of the working directory."""
        sources = (self.vault.get(anchor.record) for anchor in item.anchors if anchor.record)
        source_scope = next(
            (source.scope for source in sources if isinstance(source, StoredMessage) and source.scope), None
        )
        if project := item.scope or source_scope or console.get_current_scope():
            return project
        raise InvalidInput("The item has no project scope; run `reverie review` in the project's directory.")


def _prompt_for_text(text: str) -> str:
    """Prompt for a new text, prefilled with `text` where readline is available."""
    if sys.platform == "win32":
        return input("New text (empty to go back): ").strip()
    import readline

    readline.set_startup_hook(
        lambda: readline.insert_text(" ".join(text.split()).translate(formatting.CONTROL_CHARACTER_REPLACEMENTS))
    )
    try:
        return input("New text (empty to go back): ").strip()
    finally:
        readline.set_startup_hook()


def _print_item(item: Review) -> None:
    print_line((f"{item.type} {item.id}", "bold"), (f"  from {item.author}  {item.reason.replace('_', ' ')}", "dim"))
    for index, target in enumerate(item.targets):
        is_retained = item.type == "annotate" or (item.type == "supersede" and index > 0)
        console.print_record(target, indent="    " if is_retained else "  - ")
    if item.memory:
        console.print_record(item.memory, indent="  + " if item.targets else "  ")
    for name, values in item.annotation.items():
        print_line(f"  + {name}: {'; '.join(values)}")
    if item.repeat_count > 1:
        conversations = format_count(item.conversation_count, "conversation")
        print_line((f"  You said this {item.repeat_count} times in {conversations}:", "bold"))
    dates = {quote.record: f"  {console.to_local_time(quote.time):%Y-%m-%d}" for quote in item.quotes}
    quoted_anchors = [anchor for anchor in item.anchors if anchor.quote]
    for anchor in quoted_anchors[:_MAX_QUOTES_SHOWN]:
        label = "  (against)" if anchor.relation == "opposed_by" else dates.get(anchor.record or "", "")
        print_line((f"  “{anchor.quote}”", "cyan"), (label, "dim"))
    if len(quoted_anchors) > _MAX_QUOTES_SHOWN:
        print_line((f"  and {len(quoted_anchors) - _MAX_QUOTES_SHOWN} more", "dim"))


@app.command()
def pending(scope: ReviewScope = None) -> None:
    """List the items that are pending your approval."""
    with open_vault() as vault:
        items = _list_items(vault, scope)
    if not emit_json(items):
        for item in items:
            _print_item(item)
        print_line(f"{format_count(len(items), 'item')} to review." if items else "Nothing is pending review.")


@app.command()
def approve(
    ids: list[str],
    text: Annotated[str | None, typer.Option(help="Approve it with this text.")] = None,
    scope: Annotated[str | None, typer.Option("--scope", "-s", help="Move it to this project.")] = None,
    everywhere: Global = False,
) -> None:
    """Confirm proposals or drafts, or grant requests."""
    if text is not None and len(set(ids)) > 1:
        raise InvalidInput(
            "--text accepts one id, since it would give every item the same text; approve one at a time."
        )
    with open_vault() as vault:
        scope = (console.resolve_scope_option(vault, scope, everywhere, is_write=True) or "") if scope else None
        _decide_items("Approved", ids, lambda id: vault.approve(id, text=text, scope=scope, everywhere=everywhere))


@app.command()
def reject(ids: list[str]) -> None:
    """Reject proposals, drafts or requests."""
    with open_vault() as vault:
        _decide_items("Rejected", ids, vault.reject)


def _decide_items(verb: str, ids: list[str], decide: Callable[[str], Verdict]) -> None:
    """Each verdict is its own transaction, so it is printed at once, and an error lists those already committed."""
    verdicts: list[Verdict] = []
    for id in dict.fromkeys(ids):
        try:
            verdict = decide(id)
        except ReverieError as error:
            if not verdicts:
                raise
            console.exit_with_error(f"{error} {verb} before it: {' '.join(committed.id for committed in verdicts)}.")
        verdicts.append(verdict)
        if not console.options.json:
            print_line(
                f"{verb} {verdict.id}.",
                (f"  To undo it: reverie undo {verdict.decision}" if verdict.decision else "", "dim"),
            )
    emit_json(verdicts)


@app.command()
def decisions(limit: Annotated[int, typer.Option("--limit", "-n", min=1)] = 20) -> None:
    """List the latest decisions, each with its basis and the memories that it changed."""
    with open_vault() as vault:
        decision_notes = vault.decisions(limit)
    if not emit_json(decision_notes):
        for note in decision_notes:
            state_label = " (undone)" if note.state == "undone" else ""
            print_line(
                (f"{note.id} {note.key}{state_label}", "bold"),
                f"  {console.to_local_time(note.at):%Y-%m-%d %H:%M} by {note.author}",
            )
            body = DECISION.get_body(note)
            print_line(f"  basis: {'; '.join(body['basis'])}\n  changed: {' '.join(body['memories']) or 'no memory'}")
        if not decision_notes:
            print_line("No decisions yet.")


@app.command()
def undo(decision: str) -> None:
    """Undo a decision, such as a supersession, an approval or a conflict resolution."""
    with open_vault() as vault:
        result = vault.undo(decision)
    if not emit_json(result):
        print_line(f"Restored {format_count(len(result.restored), 'memory', 'memories')}.")
        if result.skipped:
            print_line(f"Skipped, because they have changed since the decision: {' '.join(result.skipped)}")


@app.command()
def conflicts(
    id: Annotated[str | None, typer.Argument(help="The id of the conflict to resolve.")] = None,
    keep: Annotated[Literal["old", "new", "both"] | None, typer.Option(help="The side that stays active.")] = None,
    reword: Annotated[str | None, typer.Option(help="One statement to replace the two.")] = None,
    scope: Annotated[str | None, typer.Option("--scope", "-s", help="List only this project's.")] = None,
) -> None:
    """List the memories that conflict, or resolve one conflict."""
    if id is None and (keep or reword is not None):
        raise InvalidInput("--keep and --reword require a conflict ID: `reverie conflicts ID --keep new`.")
    with open_vault() as vault:
        if id is not None:
            result = vault.resolve(id, keep, text=reword)
            if not emit_json(result):
                print_line(("Resolved.", "bold"), (f"  reverie undo {result.decision}", "dim"))
                for memory in result.memories:
                    console.print_record(memory)
            return
        open_conflicts = vault.conflicts(scope and console.resolve_scope_option(vault, scope))
    if not emit_json(open_conflicts):
        for conflict in open_conflicts:
            _print_conflict(conflict)
        hint = "Resolve one with `reverie conflicts ID --keep old|new|both` or `--reword TEXT`."
        print_line(f"{format_count(len(open_conflicts), 'conflict')}. {hint}" if open_conflicts else "No conflicts.")


def _print_conflict(conflict: Conflict) -> None:
    print_line((conflict.id, "bold"), f"  {RELATION_DESCRIPTIONS.get(conflict.relation, conflict.relation)}")
    trust_differs = conflict.old_memory.trust != conflict.new_memory.trust
    for side, memory in ("old", conflict.old_memory), ("new", conflict.new_memory):
        trust_label = "  (the more trusted source)" if trust_differs and memory.id == conflict.trusted else ""
        console.print_record(memory, f"{side}: {memory.text}{trust_label}", "  ")
