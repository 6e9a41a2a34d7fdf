"""The exchanges that discuss an entity, quoted where they mention it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from reverie.storage import mentions
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.text.characters import fold_text, is_unspaced
from reverie.text.entities import make_entity_token
from reverie.text.segmentation import split_passages
from reverie.text.tokenization import extract_terms
from reverie.types import StoredMessage

MAX_DISCUSSIONS = 12
MAX_SCANNED_MESSAGES = 1_000
_MAX_COUNTED_MENTIONS = 4
_USER_MENTION_BONUS = 2
_MIN_EXCERPT_BYTES = 160
_MAX_EXCERPT_CHARS = 320


@dataclass
class Discussion:
    id: str  # of the message that mentions the entity
    session: str
    scope: str | None
    time: datetime
    request: str
    reply: str


def list_discussions(store: Store, names: Sequence[str], scopes: Scopes) -> list[Discussion]:
    """Return the exchanges that say most about `names`, oldest first. Each conversation has one before any has two."""
    folded_names = [fold_text(name).casefold() for name in names]
    ranked_messages: list[tuple[int, StoredMessage]] = []
    for message in mentions.list_matching_messages(store, _build_expression(names), scopes, MAX_SCANNED_MESSAGES):
        if mention_count := _count_mentions(message.text, folded_names):
            bonus = _USER_MENTION_BONUS if message.role == "user" else 0
            ranked_messages.append((min(mention_count, _MAX_COUNTED_MENTIONS) + bonus, message))
    ranked_messages.sort(key=lambda item: (item[0], item[1].time), reverse=True)
    messages = [message for _, message in ranked_messages]
    best_by_session = {message.session: message.id for message in reversed(messages)}
    messages.sort(key=lambda message: best_by_session[message.session] != message.id)

    discussions: dict[str, Discussion] = {}  # by the request's id
    for message in messages[: 4 * MAX_DISCUSSIONS]:
        request, last_reply = mentions.find_exchange(store, message)
        reply = last_reply if message.role == "user" else message
        request_text, reply_text = (
            _select_excerpt(item.text, folded_names) if item else "" for item in (request, reply)
        )
        discussion = Discussion(message.id, message.session, message.scope, message.time, request_text, reply_text)
        discussions.setdefault((request or message).id, discussion)
        if len(discussions) == MAX_DISCUSSIONS:
            break
    return sorted(discussions.values(), key=lambda discussion: discussion.time)


def _build_expression(names: Sequence[str]) -> str:
    """Match by terms too, since entity extraction misses names in lowercase."""
    token_lists = [tokens for name in names for tokens in ([make_entity_token(name)], extract_terms(name)) if tokens]
    return " OR ".join("(" + " AND ".join(f'"{token}"' for token in tokens) + ")" for tokens in token_lists)


def _count_mentions(text: str, folded_names: Sequence[str]) -> int:
    """Count whole-word occurrences, so that "Ann" is not found in "planned"."""
    folded_text, count = fold_text(text).casefold(), 0
    for name in folded_names:
        pieces = folded_text.split(name)
        for before, after in pairwise(pieces):
            neighbours = before[-1:] + after[:1]
            count += is_unspaced(name[0]) or all(is_unspaced(item) or not item.isalnum() for item in neighbours)
    return count


def _select_excerpt(text: str, folded_names: Sequence[str]) -> str:
    """Return the first passage that mentions a name, or else the opening."""
    passages = list(split_passages(text, _MIN_EXCERPT_BYTES, _MIN_EXCERPT_BYTES))
    passage = next((item for item in passages if _count_mentions(item, folded_names)), passages[0] if passages else "")
    excerpt = " ".join(passage.split())
    return excerpt if len(excerpt) <= _MAX_EXCERPT_CHARS else excerpt[:_MAX_EXCERPT_CHARS] + "…"
