"""The memories and exchanges that mention one entity (a person, place or thing) under any of its aliases.

An observation is computed on every read and never stored, so it cannot go stale, cross a scope or outlive an erasure.
A dream's summary is stored, and is omitted once the entity's memories have changed.
"""

from dataclasses import dataclass, field
from datetime import datetime

from reverie.errors import InvalidInput
from reverie.memories.entity_history import Discussion, list_discussions
from reverie.memories.entity_ranking import find_spelling
from reverie.memories.validity import get_effective_time, is_valid_at
from reverie.storage import memories
from reverie.storage.aliases import AliasResolver
from reverie.storage.clock import get_vault_time
from reverie.storage.notes import ALIAS, ENTITY_SUMMARY, list_notes
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.storage.validation import sanitize_text
from reverie.text.characters import fold_text
from reverie.text.entities import make_entity_token
from reverie.text.tokenization import extract_terms
from reverie.types import Anchor, Memory

MIN_OBSERVATION_MEMORIES = 3
MAX_OBSERVATION_MEMORIES = 8
MAX_TIMELINE_MEMORIES = 500
_MAX_EXCERPT_CHARS = 200
_MAX_NAME_CHARS = 200


@dataclass
class EntitySummary:
    text: str
    written_at: datetime


@dataclass
class Entity:
    name: str
    aliases: list[str]
    observation: Memory | None
    timeline: list[Memory]  # oldest first, including superseded and retired memories
    discussions: list[Discussion] = field(default_factory=list)  # oldest first
    summary: EntitySummary | None = None  # written by a dream


def find_entity(store: Store, name: str, scopes: Scopes, limit: int = MAX_TIMELINE_MEMORIES) -> Entity | None:
    """Build the entity from the `limit` most recently written memories that mention it."""
    resolver = AliasResolver(store)
    token = resolver.resolve_token(_parse_entity_token(name))
    aliases = [ALIAS.get_body(note) for note in resolver.list_alias_notes(token)]
    names = [aliases[0]["name"], *sorted(alias["alias"] for alias in aliases)] if aliases else [name.strip()]

    mentions = {memory.id: memory for memory in memories.list_memories_mentioning(store, names, scopes, limit)}
    for spelling in names:  # entity extraction misses lower-case and Chinese names, so match the text too
        normalized_name = fold_text(spelling).casefold()
        matches = memories.list_memories_with_all_terms(store, extract_terms(spelling), scopes, limit)
        mentions |= {memory.id: memory for memory in matches if normalized_name in fold_text(memory.text).casefold()}
    timeline = sorted(
        filter(_has_taken_effect, mentions.values()), key=lambda memory: (memory.valid_from, memory.recorded_at)
    )
    discussions = list_discussions(store, names, scopes)
    if not timeline and not discussions:
        return None
    timeline = timeline[-limit:]
    display_name = find_spelling(token, timeline[-1].text if timeline else discussions[-1].reply) or names[0]
    observation = _build_observation(
        display_name, timeline, scopes, get_vault_time(store), is_truncated=len(mentions) >= limit
    )
    entity = Entity(display_name, names[1:], observation, timeline, discussions)
    entity.summary = _find_summary(store, token, entity, scopes)
    return entity


def store_summary(tx: Transaction, name: str, scope: str, text: str) -> str:
    """Store `text` as the summary of the entity `name` in the project `scope`, and return the note's id."""
    entity = find_entity(tx.store, name, ["", scope])
    token = AliasResolver(tx.store).resolve_token(_parse_entity_token(name))
    body = {"text": text, "memories": _get_valid_versions(tx.store, entity) if entity else {}}
    return tx.add_note(ENTITY_SUMMARY.name, body, key=token, scope=scope).id


def list_valid_memories(timeline: list[Memory], time: datetime) -> list[Memory]:
    return [memory for memory in timeline if memory.status == "active" and is_valid_at(memory, time)]


def add_alias(tx: Transaction, alias: str, name: str) -> str:
    """Make `alias`, and its own aliases, refer to the entity of `name`. Return the decision id."""
    alias_notes = {note.key: note for note in AliasResolver(tx.store).notes}

    def resolve_name(spelling: str) -> tuple[str, str]:
        token = _parse_entity_token(spelling)
        note = alias_notes.get(token)
        return (ALIAS.get_body(note)["entity"], ALIAS.get_body(note)["name"]) if note else (token, spelling.strip())

    source_token, source_name = resolve_name(alias)
    target_token, target_name = resolve_name(name)
    if source_token == target_token:
        raise InvalidInput("alias and name already refer to the same entity; `reverie undo` removes an alias.")
    with tx.record_decision("alias", "the person joined two names") as decision_id:
        spellings = {source_token: source_name}
        for note in alias_notes.values():
            if ALIAS.get_body(note)["entity"] == source_token:
                spellings[note.key] = ALIAS.get_body(note)["alias"]
                tx.update_note(note.id, state="undone")
        for token, spelling in spellings.items():
            body = {"entity": target_token, "name": target_name, "alias": spelling}
            tx.add_note("alias", body, key=token, state="active")
    return decision_id


def _find_summary(store: Store, token: str, entity: Entity, scopes: Scopes) -> EntitySummary | None:
    """A summary covers one project, so an entity that spans several has none."""
    project_scopes = {memory.scope for memory in entity.timeline} | {item.scope for item in entity.discussions}
    for note in list_notes(store, ENTITY_SUMMARY.name, key=token, state="", scopes=scopes, limit=1):
        body = ENTITY_SUMMARY.get_body(note)
        if project_scopes <= {note.scope, None} and body["memories"] == _get_valid_versions(store, entity):
            return EntitySummary(body["text"], note.at)
    return None


def _get_valid_versions(store: Store, entity: Entity) -> dict[str, int]:
    return {memory.id: memory.version for memory in list_valid_memories(entity.timeline, get_vault_time(store))}


def _build_observation(
    name: str, timeline: list[Memory], scopes: Scopes, current_time: datetime, *, is_truncated: bool
) -> Memory | None:
    """Summarize the most trusted valid memories by quoting them, grouped by network."""
    valid = list_valid_memories(timeline, current_time)
    if scopes is not None and len(scopes) <= 2:  # the global scope and at most one project
        shadowed_ids = {id for memory in valid for id in memory.detail.get("shadows", ())}
        valid = [memory for memory in valid if memory.id not in shadowed_ids]
    if len(valid) < MIN_OBSERVATION_MEMORIES:
        return None
    ranked = sorted(valid, key=lambda memory: (memory.network == "world", memory.trust, get_effective_time(memory)))
    selected = ranked[-MAX_OBSERVATION_MEMORIES:]
    first_time, last_time = min(map(get_effective_time, valid)), max(map(get_effective_time, valid))
    count_text = f"{len(valid)} of the latest {len(timeline)}" if is_truncated else str(len(valid))
    lines = [f"{name}: {count_text} memories hold, stated from {first_time:%Y-%m-%d} to {last_time:%Y-%m-%d}."]
    chronological = sorted(selected, key=get_effective_time)
    for network, label in ("world", "Facts"), ("experience", "Experience"), ("opinion", "Views"):
        if excerpts := [_format_excerpt(memory) for memory in chronological if memory.network == network]:
            lines.append(f"{label}: {'; '.join(excerpts)}.")
    project_scopes = {memory.scope for memory in selected} - {None}
    return Memory(
        id="",
        text="\n".join(lines),
        kind="summary",
        scope=project_scopes.pop() if len(project_scopes) == 1 else None,
        status="active",
        origin="dream",
        author="reverie",
        confidence=min(memory.confidence for memory in selected),
        confirmed=False,
        observed_at=last_time,
        valid_from=last_time,
        anchors=[Anchor(memory.id) for memory in selected],
    )


def _format_excerpt(memory: Memory) -> str:
    excerpt = " ".join(memory.text.split()).rstrip(".。")
    if len(excerpt) > _MAX_EXCERPT_CHARS:
        excerpt = excerpt[:_MAX_EXCERPT_CHARS] + "…"
    labels = [
        label for label, applies in (("inferred", not memory.confirmed), ("disputed", memory.disputed)) if applies
    ]
    return f"{excerpt} ({', '.join(labels)})" if labels else excerpt


def _has_taken_effect(memory: Memory) -> bool:
    return memory.status not in ("pending", "rejected") and "merged_into" not in memory.detail


def _parse_entity_token(name: str) -> str:
    if (token := make_entity_token(sanitize_text(name, "name", _MAX_NAME_CHARS))) == "_":
        raise InvalidInput("name must contain at least one letter or digit.")
    return token
