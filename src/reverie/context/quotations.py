"""Formats the two quotations from a project's conversations that are injected: the handoff and a known error's fix."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from reverie import conversations
from reverie.context.buffer import count_budget_tokens
from reverie.context.markup import FOOTER, HEADER, quote_text
from reverie.conversations.excerpts import summarize_reply, truncate_text
from reverie.errors import StorageError
from reverie.storage.connection import BaseStore
from reverie.storage.conversations import list_spans
from reverie.storage.notes import QUOTATION, QuotationBody, list_notes
from reverie.storage.store import Store
from reverie.text.token_count import count_tokens
from reverie.types import Actor

# The limits were chosen by inspection. With the wrapper element, each quotation stays under 300 tokens.
MAX_QUOTATION_TOKENS = 295 - count_tokens(f"{HEADER}\n{FOOTER}")
HANDOFF_TOKENS_BY_MAX_AGE = {timedelta(days=3): MAX_QUOTATION_TOKENS, timedelta(days=14): 190, timedelta(days=30): 0}
MIN_EXCERPT_TOKENS = 25
_OUTCOME_LABELS = {"interrupted": ", interrupted", "failed": ", ended on an error", "unanswered": ", left unanswered"}


class Quotation(NamedTuple):
    text: str
    record: QuotationBody


def build_handoff(
    store: BaseStore, scope: str, now: datetime, *, session: str | None, branch: str | None
) -> Quotation | None:
    """Describe the latest work, preferring `branch`. A `session` that already has messages gets none."""
    if session and list_spans(store, [scope], session):
        return None
    if not (selection := conversations.handoff.select_conversations(store, scope, now, branch=branch)):
        return None
    chosen, later, parallel = selection
    age = now - chosen.ended_at
    max_tokens = next(tokens for max_age, tokens in HANDOFF_TOKENS_BY_MAX_AGE.items() if age <= max_age)
    origin = ", ".join(filter(None, [_format_age(age), chosen.client and _format_excerpt(chosen.client, 12)]))
    origin += _format_branch(chosen) + _OUTCOME_LABELS.get(chosen.outcome, "")
    lines = [
        f"{'Earlier' if later else 'Last'} conversation {chosen.id} ({origin}):",
        f"- began: {_format_excerpt(chosen.title, 36)}",
    ]
    if later:
        lines.append(f"Also, a short one since ({later.id}): {_format_excerpt(later.title, 20)}")
    if max_tokens:
        optional_lines = []
        if chosen.last_request not in ("", chosen.title):
            optional_lines.append(f"- last asked: {_format_excerpt(chosen.last_request, 28)}")
        if parallel:
            optional_lines.append(f"Also recent{_format_branch(parallel)}: {_format_excerpt(parallel.title, 16)}")
        if chosen.files:
            optional_lines.append(f"- changed: {_format_files(chosen.files, 20)}")
        for line in optional_lines:  # a third of the budget is reserved for the closing state
            if count_tokens("\n".join([*lines, line])) <= max_tokens * 2 // 3:
                lines.append(line)
        ending = chosen.summary or conversations.catalog.find_closing_text(store, chosen)
        _append_excerpt(lines, "- summary (inferred): " if chosen.summary else "- closed: ", ending, max_tokens)
    return Quotation(
        "\n".join(sorted(lines, key=lambda line: line.startswith("Also"))), {"kind": "handoff", "message": chosen.id}
    )


def build_known_error(
    store: BaseStore, scope: str, output: str, now: datetime, *, session: str | None
) -> Quotation | None:
    """Describe how the error in `output` was solved in another conversation, unless `session` has received that."""
    if not (known := conversations.known_errors.find_known_error(store, scope, output, now, session)):
        return None
    occurrence = known.occurrence
    record = QuotationBody(kind="known_error", message=occurrence.id)
    if session and any(note.body == record for note in list_notes(store, QUOTATION.name, key=session)):
        return None
    lines = [f"This error occurred before ({occurrence.id}, {_format_age(now - occurrence.time)}):"]
    if known.failed_commands:
        lines.append(f"- failed: {_format_commands(known.failed_commands[:2], 40)}")
    if known.changed_files:
        lines.append(f"- then changed: {_format_files(known.changed_files, 25)}")
    if known.working_commands:
        *preparations, last_command = known.working_commands
        lines += [f"- then ran: {_format_commands(preparations, 40)}"] if preparations else []
        lines.append(f"- worked: {_format_commands([last_command], 55)}")
    if known.explanation:
        _append_excerpt(lines, "- the agent said: ", known.explanation.text, MAX_QUOTATION_TOKENS)
    return Quotation("\n".join(lines), record)


def append_quotation(context_text: str, quotation: Quotation) -> tuple[str, int]:
    """Return `context_text`, which may be empty, with `quotation` inside its wrapper element, and the token count."""
    text = f"{context_text.removesuffix(FOOTER).rstrip() or HEADER}\n{quotation.text}\n{FOOTER}"
    return text, count_tokens(text)


def reserve_tokens(quotation: Quotation | None, token_budget: int) -> tuple[Quotation | None, int]:
    """Return `quotation` if it leaves a third of `token_budget` for memories, and the remaining budget."""
    token_count = count_budget_tokens(f"{quotation.text}\n") if quotation else 0
    return (quotation, token_budget - token_count) if token_count <= token_budget * 2 // 3 else (None, token_budget)


def record_quotation(
    store: Store, actor: Actor, quotation: Quotation, scope: str | None, session: str | None, now: datetime
) -> None:
    if session:
        with suppress(StorageError), store.write(actor) as tx:  # the quotation matters more than its record
            tx.add_note(QUOTATION.name, quotation.record, key=session, scope=scope, at=now, action="serve")


def _append_excerpt(lines: list[str], prefix: str, text: str, max_tokens: int) -> None:
    """Append as much of `text` as keeps all `lines` within `max_tokens`."""
    excerpt_tokens = max_tokens - count_tokens("\n".join([*lines, prefix]))
    while text and excerpt_tokens >= MIN_EXCERPT_TOKENS:
        line = prefix + quote_text(summarize_reply(text, excerpt_tokens))
        if (excess := count_tokens("\n".join([*lines, line])) - max_tokens) <= 0:
            lines.append(line)
            return
        excerpt_tokens -= max(excess // 4, 2)  # escaping added tokens


def _format_excerpt(text: str, max_tokens: int) -> str:
    excerpts = (quote_text(truncate_text(text, limit)) for limit in range(max_tokens, -1, -1))
    return next(excerpt for excerpt in excerpts if count_tokens(excerpt) <= max_tokens + 2)


def _format_commands(labels: list[str], max_tokens: int) -> str:
    return ", ".join(_format_excerpt(label.removeprefix("$ "), max_tokens // len(labels)) for label in labels)


def _format_files(paths: list[str], max_tokens: int) -> str:
    """If the paths don't fit, list the first file names and count the other files."""
    if count_tokens(text := ", ".join(paths)) <= max_tokens:
        return _format_excerpt(text, max_tokens)
    names = list(dict.fromkeys(path.rpartition("/")[2] for path in paths[:max_tokens]))
    while len(names) > 1 and count_tokens(", ".join(names)) > max_tokens - 3:
        names.pop()
    omitted_count = len(paths) - len(names)
    return _format_excerpt(", ".join(names), max_tokens) + (f" and {omitted_count} more" if omitted_count else "")


def _format_branch(conversation: conversations.catalog.Conversation) -> str:
    return f", branch {_format_excerpt(conversation.branch, 20)}" if conversation.branch else ""


def _format_age(age: timedelta) -> str:
    if age < timedelta(hours=2):
        return f"{max(age // timedelta(minutes=1), 0)} min ago"
    return f"{age // timedelta(hours=1)} hours ago" if age.days < 2 else f"{age.days} days ago"
