"""Merges the new segments of one machine into the vault, in one transaction."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

from reverie.database import from_epoch_microseconds
from reverie.erasure.plan import apply_plan, plan_replay
from reverie.erasure.purge import mark_purge_pending
from reverie.filesystem import get_study_path
from reverie.storage import notes, records, replication, tombstones
from reverie.storage.clock import MAX_CLOCK_STEP
from reverie.storage.content_tombstones import ErasedContentFilter
from reverie.storage.messages import get_messages_by_id
from reverie.storage.replication import SYNC_ACTION, MessageRow, QuotedEdge, Version
from reverie.storage.rows import EdgeRow, NoteRow
from reverie.storage.sync_state import Link, SyncState
from reverie.storage.transaction import Transaction
from reverie.study import integration
from reverie.sync.comparison import reconcile_received_memories
from reverie.sync.histories import merge_histories
from reverie.sync.message_loader import MessageLoader
from reverie.sync.revisions import scan_ledger
from reverie.sync.segments import Segment, get_link_rows, is_note_excluded, make_link
from reverie.sync.types import SyncResult
from reverie.text.tokenization import extract_terms
from reverie.types import StoredMessage

# Two machines can each write such a note under a random id; the key identifies it.
_KEYED_NOTE_TYPES = (notes.CONFLICT.name, notes.UNDECIDED.name, notes.PAUSE.name, notes.WITHHELD.name)
_ALIASED_ID_PATTERN = re.compile(r"\b[tn][0-9a-f]{16}\b")


class Merger:
    def __init__(
        self, tx: Transaction, state: SyncState, machine: str, vault_id: str, excluded_scopes: Collection[str]
    ) -> None:
        self._tx, self._store, self._state = tx, tx.store, state
        self._machine, self._excluded_scopes = machine, excluded_scopes
        self._start_seq = tx.seq
        self._messages = MessageLoader(tx, state, vault_id)
        self._peer_seqs: list[int] = []
        self._changed_ids: list[str] = []
        self._alternative_ids: list[tuple[str, str]] = []
        self._affected_ids: set[str] = set()  # erased or redacted

    def merge_segments(self, segments: Iterable[Segment]) -> SyncResult:
        scan_ledger(self._store, self._state)
        rows = Segment()
        for segment in segments:  # messages are most of the data, so they are not accumulated
            self._messages.load_messages([row for row in segment.messages if row.scope not in self._excluded_scopes])
            rows.memories |= segment.memories
            rows.notes += segment.notes
            rows.edges += segment.edges
            rows.removed_links += segment.removed_links
            rows.erasures += segment.erasures
        # Erasures precede memories: the other machine's versions have lost the erased votes already.
        self._apply_erasures(rows.erasures)
        self._load_memories(rows.memories)
        self._load_notes(rows.notes)
        self._remove_links(rows.removed_links)
        invalid_ids = self._load_edges(rows.edges)
        self._state.add_peer_rows(self._machine, [*self._messages.peer_seqs, *self._peer_seqs])
        scan_ledger(self._store, self._state)
        self._erase_records(invalid_ids, {})
        self._erase_recognized_content()
        reconcile_received_memories(self._tx, self._state, self._machine, self._changed_ids, self._alternative_ids)
        return SyncResult(self._messages.added_count, len(self._changed_ids), len(self._affected_ids))

    # Erasures

    def _apply_erasures(self, erasures: Sequence[tuple[str, str]]) -> None:
        erased_ids = {self._state.resolve_id(id) for id, _ in erasures}
        stored_ids = records.get_labels(self._store, erased_ids, 0)
        unresolved = [(id, key) for id, key in erasures if self._state.resolve_id(id) not in stored_ids]
        erased_ids.update(self._messages.list_erased_copy_ids(unresolved))
        rows = {id: row for id, row in self._messages.redactions.items() if id not in erased_ids}
        redacted = {id: _apply_redaction(old, rows[id]) for id, old in get_messages_by_id(self._store, rows).items()}
        self._erase_records(erased_ids, redacted)
        tombstones.add_keyed_tombstones(self._tx, dict(erasures))

    def _erase_recognized_content(self) -> None:
        """Apply each content tombstone that only one machine had to the records that only the other had.

        A machine that had both the tombstone and the record has kept that record deliberately.
        """
        tombstone_ids = replication.get_note_ids_by_seq(self._store, notes.ERASED_CONTENT.name)
        if local_seqs := self._state.list_seqs_missing_from_peer(self._machine, tombstone_ids):
            received_seqs = replication.list_record_seqs(self._store, self._start_seq, self._tx.seq)
            self._erase_content([tombstone_ids[seq] for seq in local_seqs], received_seqs)
        if received_ids := [id for seq, id in tombstone_ids.items() if seq > self._start_seq]:
            record_seqs = replication.list_record_seqs(self._store, 0, self._start_seq)
            self._erase_content(received_ids, self._state.list_seqs_missing_from_peer(self._machine, record_seqs))

    def _erase_content(self, tombstone_ids: Collection[str], record_seqs: Collection[int]) -> None:
        erased_content = ErasedContentFilter(self._store, tombstone_ids)
        erased_ids, texts_by_id = set(), {}
        for id, tier, role, time, text in replication.list_record_texts(self._store, record_seqs):
            stated_at = None if role == "assistant" else from_epoch_microseconds(time)
            if (remaining_text := erased_content.remove_erased_text(text, stated_at)) == text:
                continue
            if tier == "message" and remaining_text:
                texts_by_id[id] = remaining_text
            else:
                erased_ids.add(id)
        originals = get_messages_by_id(self._store, texts_by_id)
        self._erase_records(erased_ids, {id: replace(old, text=texts_by_id[id]) for id, old in originals.items()})

    def _erase_records(self, ids: Collection[str], redacted_messages: Mapping[str, StoredMessage]) -> None:
        if not ids and not redacted_messages:
            return
        plan = plan_replay(self._store, ids, redacted_messages)
        if not (affected_ids := [*plan.erased_ids, *plan.redacted_messages]):
            return
        apply_plan(self._tx, plan)
        mark_purge_pending(self._tx)
        integration.erase_anchored_suggestions(get_study_path(self._store.sidecar_directory), affected_ids)
        self._affected_ids.update(id for id in affected_ids if not id.startswith("n"))

    # Memories

    def _load_memories(self, histories: Mapping[str, list[Version]]) -> None:
        erased_ids = replication.get_erased_ids(self._store, histories)
        for id, incoming in histories.items():
            if id in erased_ids or incoming[-1].scope in self._excluded_scopes:
                continue
            local = replication.list_history(self._store, id)
            merged = merge_histories(local, incoming)
            if merged.versions != local:
                self._advance_clock(max(version.recorded_at for version in incoming))
                replication.write_history(self._tx, id, local, merged.versions)
                self._changed_ids.append(id)
            if merged.alternative:
                self._add_alternative(id, merged.alternative)
            self._peer_seqs += filter(None, (replication.find_record_seq(self._store, id, item) for item in incoming))

    def _advance_clock(self, epoch_microseconds: int) -> None:
        """A memory from a machine whose clock is ahead must be valid here at once, and precede later changes."""
        if self._tx.now < (time := from_epoch_microseconds(epoch_microseconds)) <= self._tx.now + MAX_CLOCK_STEP:
            self._tx.now = time.astimezone(self._tx.now.tzinfo)

    def _add_alternative(self, id: str, version: Version) -> None:
        """Store `version` as a memory of its own, under an id that every machine derives alike."""
        identity = json.dumps([id, version.text, version.observed_at, version.scope, version.kind, version.detail])
        alternative_id = "m" + sha256(identity.encode()).hexdigest()[:12]
        if replication.has_id(self._store, alternative_id) or replication.has_id(self._store, f"x{alternative_id}"):
            return
        replication.write_history(self._tx, alternative_id, [], [version])
        self._tx.add_edge(alternative_id, "derived_from", id)
        self._tx.add_edge(id, "derived_from", alternative_id)  # its history has the text, so both are erased together
        self._alternative_ids.append((alternative_id, id))

    # Notes

    def _load_notes(self, incoming: Sequence[tuple[NoteRow, int]]) -> None:
        last_seq = self._tx.seq
        latest = {self._state.resolve_id(note.id): (note, revision) for note, revision in incoming}
        erased_ids = replication.get_erased_ids(self._store, latest)
        for id, (note, revision) in latest.items():
            if id in erased_ids or note.type not in notes.SYNCED_TYPES or is_note_excluded(note, self._excluded_scopes):
                continue
            if not replication.has_id(self._store, id) and (equal_id := self._find_equal_note_id(note, last_seq)):
                self._state.add_alias(note.id, id := equal_id)
            if stored := replication.find_note_seq_and_state(self._store, id):
                seq, local_state = stored
                local_revision = self._state.get_note_revision(id)
                if (revision, note.state != "open", note.state) <= (local_revision, local_state != "open", local_state):
                    revision = local_revision
                else:
                    self._tx.update_note(id, SYNC_ACTION, state=note.state)
            else:
                body = note.body
                if note.type != notes.ACTIVITY.name:  # its body is text, and has no ids
                    body = _ALIASED_ID_PATTERN.sub(lambda match: self._state.resolve_id(match[0]), body)
                if not all(replication.has_id(self._store, target) for target in _list_required_ids(note.type, body)):
                    continue
                seq = self._tx.insert_rows("notes", [note._replace(id=id, body=body)], SYNC_ACTION)
            if revision:
                self._state.set_note_revision(id, revision)
            if note.type == notes.ERASED_CONTENT.name:
                self._peer_seqs.append(seq)

    def _find_equal_note_id(self, note: NoteRow, last_seq: int) -> str | None:
        if note.type not in (*_KEYED_NOTE_TYPES, notes.ACTIVITY.name):
            return None
        return replication.find_equal_note_id(
            self._store, note, by_key=note.type in _KEYED_NOTE_TYPES, last_seq=last_seq
        )

    # Edges

    def _remove_links(self, removed_links: Sequence[tuple[Link, int]]) -> None:
        for link, revision in removed_links:
            link = link._replace(source=self._state.resolve_id(link.source), target=self._state.resolve_id(link.target))
            if revision > self._state.get_link_revision(link):
                rows = get_link_rows(self._store, link)
                self._tx.remove_rows("edges", rows, SYNC_ACTION)
                self._state.set_link_revision(link, revision, self._tx.seq)
                if rows and link.reference_hash and link.relation != "awaits_quote":  # `forget` matched its reference
                    mark_purge_pending(self._tx)

    def _load_edges(self, incoming: Sequence[tuple[QuotedEdge, int]]) -> set[str]:
        """Return the ids of the records that derive from something that this vault has erased."""
        resolve_id = self._state.resolve_id
        edges = [
            (edge._replace(source=resolve_id(edge.source), target=edge.target and resolve_id(edge.target)), revision)
            for edge, revision in incoming
        ]
        endpoint_ids = [id for edge, _ in edges for id in (edge.source, edge.target)]
        stored_ids = {None, *replication.get_synced_ids(self._store, endpoint_ids, self._excluded_scopes)}
        erased_ids = replication.get_erased_ids(self._store, endpoint_ids)
        quotes_by_link: dict[Link, set[str | None]] = {}
        for edge in replication.get_edges_by_seq(self._store, 0, 0, {edge.source for edge, _ in edges}).values():
            quotes_by_link.setdefault(make_link(edge), set()).add(edge.quote)
        invalid_ids, rows = set(), []
        for edge, revision in edges:
            if edge.source in stored_ids and edge.target in erased_ids and self._is_dependency(edge):
                invalid_ids.add(edge.source)
            link = make_link(edge)
            if not {edge.source, edge.target} <= stored_ids or revision < self._state.get_link_revision(link):
                continue
            self._state.set_link_revision(link, revision, self._tx.seq)
            if edge.quote in (quotes := quotes_by_link.setdefault(link, set())):
                continue
            row = self._locate_quote(edge)
            if edge.quote and row.start is None:  # this vault has redacted the quoted passage
                if quotes:
                    continue
                if edge.relation == "derived_from" and self._depends_on_redacted_text(edge):
                    invalid_ids.add(edge.source)
            elif edge.quote is None and quotes:
                continue
            quotes.add(edge.quote)
            rows.append(row)
        self._tx.insert_rows("edges", rows, SYNC_ACTION)
        return invalid_ids

    def _is_dependency(self, edge: QuotedEdge) -> bool:
        """Whether an erasure cascades along `edge`, as in `edges.list_ids_with_dependents`."""
        if edge.relation == "supersedes":
            return self._tx.get_memory(edge.source).status in ("pending", "rejected")
        return edge.relation == "derived_from"

    def _locate_quote(self, edge: QuotedEdge) -> EdgeRow:
        start = stop = None
        if (
            edge.quote
            and edge.target
            and edge.quote in (text := replication.find_first_text(self._store, edge.target) or "")
        ):
            start = edge.start if edge.start and text.startswith(edge.quote, edge.start) else text.index(edge.quote)
            stop = start + len(edge.quote)
        return EdgeRow._make((edge.source, edge.relation, edge.target, start, stop, edge.reference))

    def _depends_on_redacted_text(self, edge: QuotedEdge) -> bool:
        quoted_terms = set(extract_terms(edge.quote or ""))
        removed_terms = quoted_terms - set(
            extract_terms(replication.find_first_text(self._store, str(edge.target)) or "")
        )
        texts = [text for _, text in records.list_texts_by_id(self._store, [edge.source])]
        return (
            not texts or removed_terms == quoted_terms or not removed_terms.isdisjoint(extract_terms(" ".join(texts)))
        )


def _apply_redaction(message: StoredMessage, row: MessageRow) -> StoredMessage:
    return replace(message, text=row.text, ref=row.ref, session=row.session, speaker=row.speaker, source=row.source)


def _list_required_ids(note_type: str, body: str) -> list[str]:
    """Return the records without which a review item cannot be shown."""
    if note_type in (notes.CONFLICT.name, notes.UNDECIDED.name):
        return [json.loads(body)[side] for side in ("old", "new")]
    return list(json.loads(body)["targets"]) if note_type == notes.REQUEST.name else []
