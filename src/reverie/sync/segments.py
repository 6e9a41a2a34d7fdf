"""A segment: the current state of the rows that one range of the ledger wrote."""

from collections.abc import Collection
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Self

import orjson

from reverie.storage import replication
from reverie.storage.notes import ERASED_CONTENT, PAUSE, WITHHELD
from reverie.storage.replication import MessageRow, QuotedEdge, Version
from reverie.storage.rows import NoteRow
from reverie.storage.store import Store
from reverie.storage.sync_state import Link, SyncState


@dataclass
class Segment:
    messages: list[MessageRow] = field(default_factory=list)
    memories: dict[str, list[Version]] = field(default_factory=dict)  # whole histories, by id
    notes: list[tuple[NoteRow, int]] = field(default_factory=list)  # each with its revision, as are the next two
    edges: list[tuple[QuotedEdge, int]] = field(default_factory=list)
    removed_links: list[tuple[Link, int]] = field(default_factory=list)
    erasures: list[tuple[str, str]] = field(default_factory=list)  # id and tombstone key

    @property
    def is_empty(self) -> bool:
        return not any(vars(self).values())

    def encode(self) -> bytes:
        return orjson.dumps(vars(self), default=tuple)

    @classmethod
    def decode(cls, plaintext: bytes) -> Self:
        rows = orjson.loads(plaintext)
        return cls(
            messages=list(map(MessageRow._make, rows["messages"])),
            memories={id: list(map(Version._make, history)) for id, history in rows["memories"].items()},
            notes=[(NoteRow._make(note), revision) for note, revision in rows["notes"]],
            edges=[(QuotedEdge._make(edge), revision) for edge, revision in rows["edges"]],
            removed_links=[(Link._make(link), revision) for link, revision in rows["removed_links"]],
            erasures=[(id, key) for id, key in rows["erasures"]],
        )


def make_link(edge: QuotedEdge) -> Link:
    reference_hash = sha256(f"{edge.source} {edge.reference}".encode()).hexdigest()[:16] if edge.reference else ""
    return Link(edge.source, edge.relation, edge.target or "", reference_hash)


def get_link_rows(store: Store, link: Link) -> dict[int, QuotedEdge]:
    edges_by_seq = replication.get_edges_by_seq(store, 0, 0, [link.source])
    return {seq: edge for seq, edge in edges_by_seq.items() if make_link(edge) == link}


def is_note_excluded(note: NoteRow, excluded_scopes: Collection[str]) -> bool:
    """Tombstones and pauses are stored in the global scope, but apply to every scope."""
    return note.scope in excluded_scopes and note.type not in (ERASED_CONTENT.name, PAUSE.name, WITHHELD.name)


def build_segment(
    store: Store, state: SyncState, after_seq: int, last_seq: int, excluded_scopes: Collection[str]
) -> Segment:
    memory_ids = replication.list_memory_ids(store, after_seq, last_seq)
    edges = replication.get_edges_by_seq(store, after_seq, last_seq, memory_ids).values()
    removed_links = state.list_removed_links(after_seq, last_seq)
    links: list[QuotedEdge | Link] = [*edges, *(link for link, _ in removed_links)]
    endpoint_ids = [id for link in links for id in (link.source, link.target)]
    synced_ids = {None, "", *replication.get_synced_ids(store, [*memory_ids, *endpoint_ids], excluded_scopes)}
    return Segment(
        messages=[
            row for row in replication.list_messages(store, after_seq, last_seq) if row.scope not in excluded_scopes
        ],
        memories={id: replication.list_history(store, id) for id in memory_ids if id in synced_ids},
        notes=[
            (note, state.get_note_revision(note.id))
            for note in replication.list_note_rows(store, after_seq, last_seq)
            if not is_note_excluded(note, excluded_scopes)
        ],
        edges=[
            (edge, state.get_link_revision(make_link(edge)))
            for edge in edges
            if {edge.source, edge.target} <= synced_ids
        ],
        removed_links=[
            (link, revision) for link, revision in removed_links if {link.source, link.target} <= synced_ids
        ],
        erasures=replication.list_erasures(store, after_seq, last_seq),
    )
