"""The write path: every operation of a vault's write transaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from reverie import storage
from reverie.database import get_utc_offset_seconds, to_epoch_microseconds
from reverie.errors import InvalidInput, NotFound
from reverie.scopes import hash_scope
from reverie.storage.edges import Edge, has_edge, list_awaited_quotes
from reverie.storage.journal import Journal
from reverie.storage.ledger import encode_compact_json
from reverie.storage.memories import find_memory
from reverie.storage.notes import DECISION, DecisionBody, Note, find_note, find_note_by_key, validate_note
from reverie.storage.rows import EdgeRow, NoteRow, RecordRow, VersionRow
from reverie.storage.sql import bind_set
from reverie.storage.store import Store
from reverie.storage.validation import (
    MAX_MEMORY_CHARS,
    generate_id,
    hash_normalized_text,
    sanitize_json,
    sanitize_text,
    validate_memory,
    validate_scope,
)
from reverie.text.index_tokens import PreparedText, TextKey, build_index_columns
from reverie.types import Actor, Anchor, Memory, Message, Relation

_RECORD_FIELDS = ("text", "cues", "scope", "observed_at")  # a change to any of these needs a new row in `records`


class Transaction(Journal):
    store: Store

    def __init__(self, store: Store, actor: Actor) -> None:
        super().__init__(store, actor)
        # Both are set inside `record_decision`.
        self._decision_id: str | None = None
        self._change_set: DecisionBody | None = None

    def add_messages(
        self,
        messages: Sequence[Message],
        *,
        is_live: bool = False,
        prepared_texts: Mapping[TextKey, PreparedText] | None = None,
    ) -> list[str]:
        """Store the messages that are new, without erased content, and return their ids.

        `is_live` asserts that the messages are originals with their real times, as opposed to possible copies.
        `prepared_texts` has any results of `prepare_message_text` that were computed in advance.
        """
        start_seq = self.seq
        erased_content = storage.content_tombstones.ErasedContentFilter(self.store)
        new_ids = storage.ingestion.insert_messages(
            self, messages, erased_content, is_live=is_live, prepared_texts=prepared_texts or {}
        )
        if new_ids:
            self._anchor_awaited_quotes(start_seq)
        return new_ids

    def _anchor_awaited_quotes(self, after_seq: int) -> None:
        for edge_seq, memory_id, quote in list_awaited_quotes(self.store, storage.messages.QUOTE_SEARCH_LIMIT):
            memory = find_memory(self.store, memory_id)
            message_id = memory and storage.messages.find_quoted_message_id(self.store, quote, memory.scope, after_seq)
            if message_id:
                self.remove_rows("edges", [edge_seq], "update")
                self.add_edge(memory_id, "derived_from", message_id, quote=quote)

    def add_memory(self, memory: Memory, action: str = "write") -> Memory:
        """Store a first version and its anchors, without comparing it with other memories."""
        memory = replace(memory, id=memory.id or generate_id("m"), version=1)
        self._add_version(memory, None, action)
        for anchor in memory.anchors or [Anchor(reference=f"call:{self.actor.label}")]:
            self.add_anchor(memory, anchor)
        return self.get_memory(memory.id)

    def add_memories(self, memories: Sequence[Memory]) -> None:
        """Store many first versions that have ids and no anchors, as a mirror does."""
        validated = [(memory, validate_memory(memory)) for memory in memories]
        last_seq = self.insert_rows("records", [_build_record_row(memory, text) for memory, text in validated])
        version_rows = [
            self._build_version_row(memory, text, record_seq)
            for record_seq, (memory, text) in enumerate(validated, last_seq - len(validated) + 1)
        ]
        self.insert_rows("versions", version_rows)

    def update_memory(self, id: str, action: str = "update", /, **changes: Any) -> Memory:
        """Write a new version with `changes`, unless none differs. A change of `text` should also set `observed_at`."""
        old = self.get_memory(id)
        new = replace(old, **changes)
        if new == old:
            return old
        seq, record_seq = self.store.fetch_rows(t"SELECT seq, record FROM versions WHERE id = {id} AND latest")[0]
        self.store.fetch_rows(t"UPDATE versions SET latest = 0 WHERE seq = {seq}")
        is_same_record = all(getattr(new, name) == getattr(old, name) for name in _RECORD_FIELDS)
        self._add_version(replace(new, version=old.version + 1), record_seq if is_same_record else None, action)
        return self.get_memory(id)

    def get_memory(self, id: str) -> Memory:
        if (memory := find_memory(self.store, id)) is None:
            raise NotFound(f"There is no memory {id}; `reverie list` shows them.")
        return memory

    def _add_version(self, memory: Memory, record_seq: int | None, action: str) -> None:
        text = validate_memory(memory)
        if record_seq is None:
            if self.actor.role == "agent" and not (memory.scope or memory.confirmed):
                memory = replace(memory, detail=memory.detail | {"written_in": hash_scope(self.actor.scope)})
            record_seq = self.insert_rows("records", [_build_record_row(memory, text)], action)
        self.insert_rows("versions", [self._build_version_row(memory, text, record_seq)], action)
        if self._change_set:
            self._change_set["memories"].setdefault(memory.id, [memory.version - 1, 0])[1] = memory.version

    def _build_version_row(self, memory: Memory, text: str, record_seq: int) -> VersionRow:
        return VersionRow(
            id=memory.id,
            version=memory.version,
            record=record_seq,
            scope=validate_scope(memory.scope),
            gist=hash_normalized_text(text),
            kind=memory.kind,
            status=memory.status,
            origin=memory.origin,
            author=sanitize_text(memory.author, "An author"),
            confidence=round(memory.confidence * 1000),
            confirmed=int(memory.confirmed),
            valid_from=to_epoch_microseconds(memory.valid_from),
            valid_to=None if memory.valid_to is None else to_epoch_microseconds(memory.valid_to),
            key=memory.key and sanitize_text(memory.key, "A key"),
            pinned=memory.pinned and sanitize_text(memory.pinned, "A block's name"),
            disputed=int(memory.disputed),
            votes=int(memory.votes),
            detail=encode_compact_json(sanitize_json(memory.detail)),
            decision=self._decision_id,
            recorded_at=to_epoch_microseconds(self.now),
        )

    def add_anchor(self, memory: Memory, anchor: Anchor) -> None:
        """A quote without a record is searched for in recent messages and, if absent, in later ones."""
        record_id = anchor.record
        if anchor.quote and record_id is None:
            quote = sanitize_text(anchor.quote, "A quote", MAX_MEMORY_CHARS)
            record_id = storage.messages.find_quoted_message_id(self.store, quote, memory.scope)
            if record_id is None:
                self.add_edge(memory.id, "awaits_quote", reference=quote)
                return
        relation = "derived_from" if anchor.relation == "awaits_quote" else anchor.relation
        self.add_edge(memory.id, relation, record_id, quote=anchor.quote, reference=anchor.reference)

    def add_edge(
        self,
        source: str,
        relation: Relation,
        target: str | None = None,
        *,
        quote: str | None = None,
        reference: str | None = None,
    ) -> bool:
        """Add an edge, and return False if it exists. `target` must exist, so nothing derives from an erased record.

        A quote of a memory refers to its first text version. If only a later one has it, the edge has no span.
        """
        start = stop = None
        if target is not None:
            texts = self.store.fetch_column(t"SELECT text FROM records WHERE id = {target} ORDER BY seq")
            if not texts and find_note(self.store, target) is None:
                raise NotFound(f"There is no record {target} to anchor to; use the id of a hit.")
            if quote and (quote := sanitize_text(quote, "A quote", MAX_MEMORY_CHARS)):
                if not any(quote in text for text in texts):
                    raise InvalidInput(f"The quoted words don't occur in {target}; copy them exactly.")
                if quote in texts[0]:
                    start = texts[0].index(quote)
                    stop = start + len(quote)
        reference = reference and sanitize_text(reference, "A reference", MAX_MEMORY_CHARS)
        row = EdgeRow(source, relation, target, start, stop, reference)
        if has_edge(self.store, row):
            return False
        self.insert_rows("edges", [row])
        if self._change_set and target:
            self._change_set["linked"].append([source, relation, target])
        return True

    def remove_edges(self, edges: Iterable[Edge]) -> None:
        edges = list(edges)
        self.remove_rows("edges", [edge.seq for edge in edges], "update")
        if self._change_set:
            self._change_set["unlinked"] += [
                [edge.source, edge.relation, edge.target, edge.start, edge.stop] for edge in edges if edge.target
            ]

    def add_note(
        self,
        type: str,
        body: Mapping[str, object] | None = None,
        *,
        key: str = "",
        state: str = "",
        scope: str | None = None,
        at: datetime | None = None,
        id: str | None = None,
        action: str = "write",
    ) -> Note:
        """Add a note. Raises ValueError unless `storage.notes` declares its `type` and `state`."""
        note = Note(id or generate_id("n"), type, key, state, scope, at or self.now, self.actor.label, dict(body or {}))
        self.add_notes([note], action)
        return note

    def add_notes(self, notes: Sequence[Note], action: str = "write") -> None:
        for note in notes:
            validate_note(note)
        self.insert_rows("notes", [_build_note_row(note) for note in notes], action)
        if self._change_set:
            for note in notes:
                self._change_set["notes"].setdefault(note.id, None)

    def upsert_note(
        self, type: str, key: str, body: Mapping[str, object], *, state: str = "", scope: str | None = None
    ) -> Note:
        if existing_note := find_note_by_key(self.store, type, sanitize_text(key, "A note's key")):
            return self.update_note(existing_note.id, body=body, state=state, scope=scope)
        return self.add_note(type, body, key=key, state=state, scope=scope)

    def update_note(self, id: str, action: str = "update", /, **changes: Any) -> Note:
        """A note has no earlier versions, so undoing a decision restores only its `state`."""
        if (old := find_note(self.store, id)) is None:
            raise NotFound(f"There is no {id} in this vault.")
        new = replace(old, **changes)
        if new.state != old.state:
            validate_note(new)
        if new != old:
            seq = self.store.fetch_value(t"SELECT seq FROM notes WHERE id = {id}")
            self.replace_row("notes", seq, _build_note_row(new), action)
            if self._change_set:
                self._change_set["notes"].setdefault(id, old.state)
        return new

    @contextmanager
    def record_decision(self, action: str, basis: str, scope: str | None = None) -> Iterator[str]:
        """Record the changes made inside as one undoable note, and yield its id. A nested call joins the outer one.

        `basis` gives the reason in fixed words and ids. It must not quote stored text, because it outlives an erasure.
        """
        if self._decision_id and self._change_set:
            self._change_set["basis"].append(basis)
            yield self._decision_id
            return
        decision_id = self._decision_id = generate_id("n")
        change_set = self._change_set = DecisionBody(basis=[basis], memories={}, linked=[], unlinked=[], notes={})
        try:
            yield decision_id
        finally:
            self._decision_id = self._change_set = None
        self.add_note(DECISION.name, change_set, id=decision_id, key=action, state="done", scope=scope, action="decide")

    def erase_records(self, ids: Iterable[str]) -> None:
        """Delete messages, memories and notes with their versions and edges, without a cascade or a WAL checkpoint."""
        ids = list(ids)
        id_set = bind_set(ids)
        storage.tombstones.add_message_tombstones(self, ids)
        edge_seqs = self.store.fetch_column(
            t"SELECT seq FROM edges WHERE source IN {id_set} UNION SELECT seq FROM edges WHERE target IN {id_set}"
        )
        self.remove_rows("edges", edge_seqs)
        for table_name in "versions", "records", "notes":
            seqs = self.store.fetch_column(t"SELECT seq FROM {table_name:raw} WHERE id IN {id_set}")
            self.remove_rows(table_name, seqs)


def _build_record_row(memory: Memory, text: str) -> RecordRow:
    cues, scope = sanitize_text(memory.cues, "A memory's cues"), validate_scope(memory.scope)
    terms, names, tags = build_index_columns(
        text, time=memory.observed_at, scope=memory.scope, tier="memory", cues=cues
    )
    return RecordRow(
        id=memory.id,
        tier="memory",
        scope=scope,
        time=to_epoch_microseconds(memory.observed_at),
        utc_offset=get_utc_offset_seconds(memory.observed_at),
        text=text,
        cues=cues,
        terms=terms,
        names=names,
        tags=tags,
    )


def _build_note_row(note: Note) -> NoteRow:
    return NoteRow(
        id=note.id,
        type=note.type,
        key=sanitize_text(note.key, "A note's key"),
        state=note.state,
        scope=validate_scope(note.scope),
        at=to_epoch_microseconds(note.at),
        author=sanitize_text(note.author, "An author"),
        body=encode_compact_json(sanitize_json(note.body)),
    )
