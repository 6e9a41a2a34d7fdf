"""Ranks the entities of a scope. One text cannot show whether "Status" is a name, but a project's history can."""

import heapq
import math
import re
from collections import defaultdict
from dataclasses import dataclass

from reverie.storage import memories, mentions
from reverie.storage.aliases import AliasResolver
from reverie.storage.notes import ALIAS
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.text.entities import extract_entities, make_entity_token
from reverie.text.lexicons import is_english_word
from reverie.text.tokenization import extract_terms, is_hash

MAX_SAMPLED_MESSAGES = 20_000
MAX_RECENT_MESSAGES = 8_000  # with `recent`, which asks for a quick answer
# These values were chosen by inspection of three projects' histories.
CANDIDATES_PER_RESULT = 8
MEMORY_WEIGHT = 3.0  # relative to a conversation that mentions the entity once
USER_MENTION_WEIGHT = 2.0
MIN_NAME_RATIO = 0.5  # the share of an English word's uses in which it must be written as a name
# Terms of the trade that every project uses, and that name nothing in any one of them.
_GENERIC_TERMS_TEXT = """
ai api app ascii async auth backend bool ci cli config cpu crud css csv ctrl cwd db dev dir dom e2e enum env eof esc
frontend gb gui html http id ide init io ip json kb llm localhost mb ms mvp null ok os pr qa ram readme regex repo sdk
sql src stderr stdin stdout tbd todo ts ui uri url utc uuid ux wip xml yaml
"""
_GENERIC_TERMS = frozenset(_GENERIC_TERMS_TEXT.split())
_LABEL_PATTERN = r"@?[A-Za-z]\d{0,2}|v?[\d.]+|\w+://.*|[-/].*|.*-"  # an item number, version, URL, option or prefix


@dataclass
class EntityCount:
    name: str
    memories: int
    conversations: int = 0


def list_entities(store: Store, scopes: Scopes, limit: int, recent: int | None) -> list[EntityCount]:
    """Return the entities of the memories (or the `recent` newest) and of the conversations, most discussed first."""
    resolver = AliasResolver(store)
    canonical_names = {alias["entity"]: alias["name"] for alias in map(ALIAS.get_body, resolver.notes)}
    memory_counts, sample_texts = memories.count_entity_mentions(store, scopes, resolver.canonical_tokens, recent)
    rows = mentions.list_message_names(store, scopes, MAX_RECENT_MESSAGES if recent else MAX_SAMPLED_MESSAGES)
    mentions_by_token: defaultdict[str, list[mentions.MessageNames]] = defaultdict(list)  # newest first
    for row in rows:
        tokens = row[3].split()
        for token in set(map(resolver.resolve_token, tokens)) if resolver.notes else tokens:
            mentions_by_token[token].append(row)
    scores = {
        token: _score_mentions(mentions_by_token[token]) + MEMORY_WEIGHT * memory_counts[token]
        for token in {*memory_counts, *mentions_by_token}
    }
    entities: dict[str, EntityCount] = {}
    for token in heapq.nsmallest(limit * CANDIDATES_PER_RESULT, scores, key=lambda token: (-scores[token], token)):
        if len(entities) == limit:
            break
        token_rows = mentions_by_token[token]
        text = sample_texts.get(token) or (mentions.get_text(store, token_rows[0][0]) if token_rows else "")
        name = canonical_names.get(token) or find_spelling(token, text) or token[1:]
        if token in canonical_names or _is_specific(store, scopes, name, len(token_rows), rows[-1][0] if rows else 0):
            file_name = name.rpartition("/")[2] if "." in name else name  # one entry for "db.py" and "src/db.py"
            entity = EntityCount(name, memory_counts[token], len({session for _, session, _, _ in token_rows}))
            entities.setdefault(make_entity_token(file_name), entity)
    return list(entities.values())


def _score_mentions(rows: list[mentions.MessageNames]) -> float:
    """Mentions in separate conversations count more than repetitions within one."""
    weights_by_session: dict[str, float] = {}
    for _, session, role, _ in rows:
        weights_by_session[session] = weights_by_session.get(session, 0) + (
            USER_MENTION_WEIGHT if role == "user" else 1
        )
    return sum(map(math.sqrt, weights_by_session.values()))


def find_spelling(token: str, text: str) -> str | None:
    return next((name for name in extract_entities(text) if make_entity_token(name) == token), None)


def _is_specific(store: Store, scopes: Scopes, name: str, mention_count: int, first_seq: int) -> bool:
    """Return whether `name` denotes one thing, rather than being an ordinary word or a generic term."""
    lowercase = name.lower()
    if not _GENERIC_TERMS.isdisjoint([lowercase, lowercase.removesuffix("s")]):
        return False
    if not mention_count:
        return True
    if is_hash(name) or re.fullmatch(_LABEL_PATTERN, name):
        return False
    if not is_english_word(lowercase) or not (terms := extract_terms(name)):
        return True
    max_use_count = int(mention_count / MIN_NAME_RATIO)
    return mentions.count_messages_with_term(store, terms[0], scopes, first_seq, max_use_count + 1) <= max_use_count
