"""Step 1 of an erasure: resolve the arguments of `forget` to the rows that match them."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING

from reverie.database import to_epoch_microseconds
from reverie.erasure.phrases import NameMatcher, PhraseMatcher
from reverie.erasure.spans import Redaction, Span
from reverie.errors import InvalidInput, NotFound
from reverie.storage import edges, notes, records
from reverie.storage.aliases import AliasResolver
from reverie.storage.fts import build_any_match
from reverie.storage.messages import get_messages_by_id
from reverie.storage.notes import TEXT_FREE_TYPES
from reverie.text.entities import extract_entity_tokens, make_entity_token

if TYPE_CHECKING:
    from reverie.storage.store import Store

VOTE_RELATIONS = ("supported_by", "opposed_by")


@dataclass(frozen=True)
class Selector:
    """Selects the records in `ids`, plus those that satisfy every other condition that is not None."""

    ids: Sequence[str] = ()
    matching: str | None = None
    entity: str | None = None
    session: str | None = None
    scope: str | None = None  # '' for the global scope, None for every scope
    since: datetime | None = None
    until: datetime | None = None  # exclusive

    def __post_init__(self) -> None:
        for id in self.ids:
            if not isinstance(id, str):
                raise InvalidInput(f"Each id must be a string, as in forget(*ids); got {type(id).__name__}.")
        for name in "matching", "entity", "session", "scope":
            if not isinstance(value := getattr(self, name), str | None):
                raise InvalidInput(f"{name} must be a string; got {type(value).__name__}.")
        if not self.ids and not self.condition_names:
            raise InvalidInput("Specify what to forget: ids, matching, entity, a conversation, scope, since or until.")
        if self.matching is not None and self.entity is not None:
            raise InvalidInput("matching and entity are mutually exclusive; specify one of them.")
        if self.since and self.until and to_epoch_microseconds(self.since) >= to_epoch_microseconds(self.until):
            raise InvalidInput(f"since ({self.since}) must be earlier than until ({self.until}).")

    @property
    def condition_names(self) -> set[str]:
        return {name for name, value in vars(self).items() if value is not None} - {"ids"}

    @property
    def matcher(self) -> PhraseMatcher | None:
        if self.entity is not None:
            return PhraseMatcher(self.entity, whole_words=True)
        return None if self.matching is None else PhraseMatcher(self.matching)


@dataclass
class Selection:
    record_ids: set[str] = field(default_factory=set)
    note_ids: set[str] = field(default_factory=set)
    memory_ids_by_vote_seq: dict[int, str] = field(default_factory=dict)
    # Both by message id: the new values of metadata fields, and the spans to remove from the text.
    metadata_replacements: dict[str, dict[str, str | None]] = field(default_factory=dict)
    redacted_spans: dict[str, list[Span]] = field(default_factory=dict)


def select_rows(store: Store, selector: Selector) -> Selection:
    """Must be called inside a transaction or a snapshot."""
    if selector.session is not None and not _is_known_session(store, selector.session):
        raise NotFound(f"No conversation has the id {selector.session!r}; nothing was erased.")
    selection = Selection()
    explicit_ids = records.filter_record_ids(store, selector.ids, None, None, None, None)
    if matcher := selector.matcher:
        _add_matching_records(store, matcher, selection, include_speakers=selector.entity is not None)
        _add_matching_references(store, matcher, selection)
        name_tokens = set() if selector.entity is None else _add_entity_mentions(store, selector.entity, selection)
        if selector.condition_names <= {"matching", "entity", "scope"}:
            _add_matching_notes(store, matcher, selection, selector.scope)
        _restrict_to_bounds(store, selector, selection)
        _retain_unrelated_quotes(store, matcher, name_tokens, selection, explicit_ids)
    elif selector.condition_names:
        selection.record_ids = _filter_ids_by_bounds(store, None, selector)
        name = (selector.scope or selector.session or "").strip()
        if name and len(selector.condition_names) == 1:  # a whole scope or session is erased with its name
            selection.note_ids.update(notes.list_note_ids_in_scope(store, selector.scope) if selector.scope else ())
            _add_matching_notes(store, NameMatcher(name), selection)
            _add_matching_references(store, NameMatcher(name), selection)
    if selector.session is not None or selector.since or selector.until:
        _add_conversation_notes(store, selector, selection)
    selection.record_ids |= explicit_ids
    return selection


def _is_known_session(store: Store, session: str) -> bool:
    has_messages = records.filter_record_ids(store, None, None, session, None, None)
    return bool(has_messages or notes.find_note_by_key(store, notes.SERVING.name, session))


def _filter_ids_by_bounds(store: Store, ids: Collection[str] | None, selector: Selector) -> set[str]:
    """Return those of `ids` (None for all records) within the scope, session and time range of `selector`."""
    return records.filter_record_ids(store, ids, selector.scope, selector.session, selector.since, selector.until)


def _restrict_to_bounds(store: Store, selector: Selector, selection: Selection) -> None:
    replacements, votes = selection.metadata_replacements, selection.memory_ids_by_vote_seq
    allowed_ids = _filter_ids_by_bounds(store, {*selection.record_ids, *replacements, *votes.values()}, selector)
    selection.record_ids &= allowed_ids
    selection.metadata_replacements = {id: fields for id, fields in replacements.items() if id in allowed_ids}
    selection.memory_ids_by_vote_seq = {seq: id for seq, id in votes.items() if id in allowed_ids}


def _retain_unrelated_quotes(
    store: Store, matcher: PhraseMatcher, name_tokens: set[str], selection: Selection, explicit_ids: set[str]
) -> None:
    """Redact a matching message instead of erasing it if unselected memories quote non-matching spans of it."""
    quoted_spans: dict[str, list[Span]] = {}
    matched_ids = selection.record_ids - explicit_ids
    for edge in edges.list_edges(store, target=matched_ids, relation=("derived_from", *VOTE_RELATIONS)):
        is_selected = (
            edge.source in selection.record_ids
            or edge.source in explicit_ids
            or edge.seq in selection.memory_ids_by_vote_seq
        )
        if edge.source.startswith("m") and not is_selected and edge.start is not None and edge.stop is not None:
            quoted_spans.setdefault(str(edge.target), []).append((edge.start, edge.stop))
    for id, message in get_messages_by_id(store, quoted_spans).items():
        retained_spans = [
            (start, stop)
            for start, stop in quoted_spans[id]
            if not matcher.overlaps_span(message.text, start, stop)
            and name_tokens.isdisjoint(extract_entity_tokens(message.text[start:stop]))
        ]
        redaction = Redaction.from_retained_spans(message.text, retained_spans)
        is_entity_speaker = bool(name_tokens) and matcher.matches_text(message.speaker)
        if retained_spans and not is_entity_speaker and not matcher.matches_text(redaction.redacted_text):
            selection.record_ids.remove(id)
            selection.redacted_spans[id] = redaction.spans


def _add_matching_records(
    store: Store, matcher: PhraseMatcher, selection: Selection, *, include_speakers: bool
) -> None:
    """A message that matches only in a metadata field, such as `source`, is kept and that field is replaced."""
    matches_text = matcher.matches_text
    for id, text, cues, ref, session, speaker, source in records.scan_text_candidates(
        store, "records", matcher.prefilter_word
    ):
        if matches_text(text) or matches_text(cues) or (include_speakers and matches_text(speaker)):
            selection.record_ids.add(id)
        metadata = {"ref": ref, "session": session, "speaker": speaker, "source": source}
        if matching_fields := [name for name, value in metadata.items() if matches_text(value)]:
            placeholders = {"ref": id, "session": sha256(f"{store.id} {session}".encode()).hexdigest()[:16]}
            selection.metadata_replacements[id] = {name: placeholders.get(name) for name in matching_fields}
    for id, key, block_name, detail in records.scan_text_candidates(store, "versions", matcher.prefilter_word):
        if matches_text(key) or matches_text(block_name) or matcher.matches_json(json.loads(detail)):
            selection.record_ids.add(id)


def _add_matching_references(store: Store, matcher: PhraseMatcher, selection: Selection) -> None:
    for seq, source_id, relation, reference in records.scan_text_candidates(store, "edges", matcher.prefilter_word):
        if matcher.matches_json(reference) and not reference.startswith("call:"):
            if relation in VOTE_RELATIONS:
                selection.memory_ids_by_vote_seq[seq] = source_id
            else:
                selection.record_ids.add(source_id)


def _add_matching_notes(store: Store, matcher: PhraseMatcher, selection: Selection, scope: str | None = None) -> None:
    for id, note_type, note_scope, key, body in records.scan_text_candidates(store, "notes", matcher.prefilter_word):
        is_candidate = note_type not in TEXT_FREE_TYPES and scope in (None, note_scope)
        if is_candidate and matcher.matches_json([key, json.loads(body)]):
            selection.note_ids.add(id)


def _add_conversation_notes(store: Store, selector: Selector, selection: Selection) -> None:
    """Unlike other notes, these have a session and the time of an event, so the bounds of `selector` apply."""
    matcher, scopes = selector.matcher, None if selector.scope is None else [selector.scope]
    for note_type in notes.CONVERSATION_TYPES:
        for note in notes.list_notes(store, note_type, key=selector.session, scopes=scopes, since=selector.since):
            is_in_range = not selector.until or to_epoch_microseconds(note.at) < to_epoch_microseconds(selector.until)
            if is_in_range and (matcher is None or matcher.matches_json([note.key, note.body])):
                selection.note_ids.add(note.id)


def _add_entity_mentions(store: Store, name: str, selection: Selection) -> set[str]:
    """Add the entity's alias notes and the records indexed under any of its names. Return those index tokens."""
    aliases = AliasResolver(store)
    token = make_entity_token(name)
    selection.note_ids.update(note.id for note in aliases.list_alias_notes(aliases.resolve_token(token)))
    name_tokens = {token, *aliases.expand_token(token)}
    selection.record_ids.update(records.list_matching_ids(store, build_any_match(name_tokens)))
    return name_tokens
