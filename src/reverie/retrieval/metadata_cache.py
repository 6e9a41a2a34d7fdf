"""In-memory columns of record metadata, indexed by seq, so that filters and context windows need no queries."""

import json
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reverie.database import get_current_time, to_epoch_microseconds
from reverie.retrieval.arrays import Mask, NumberArray, parse_integers
from reverie.retrieval.request import SearchRequest
from reverie.storage import ledger, memories, records
from reverie.storage.clock import get_vault_time
from reverie.types import NETWORKS

if TYPE_CHECKING:
    from reverie.storage.store import Store

NULL_SEQ = 0  # no record has this seq, so it marks a missing adjacent turn
MAX_TIMESTAMP = 1 << 62
_LOAD_BATCH_SIZE = 10_000  # seqs
_KINDS: list[str] = list(NETWORKS)
_RECORD_COLUMNS = (
    "scope_code",
    "speaker_code",
    "session_code",
    "term_bytes",
    "previous_seq",
    "next_seq",
    "timestamp",
    "is_message",
    "is_from_user",
    "is_from_tool",
    "exchange_seq",
    "reply_seq",
    "exchange_length",
)


class _VersionRow(NamedTuple):
    memory_id: str
    text_seq: int
    scope: str
    kind: str
    status: str
    confirmed: int
    valid_from: int
    valid_to: int | None
    shadowed_ids_json: str | None


class _TextVersions(NamedTuple):
    """Parallel columns, with one element for each text version of each memory that is or was valid."""

    seq: NumberArray
    valid_from: NumberArray
    valid_to: NumberArray
    text_valid_from: NumberArray
    text_valid_to: NumberArray
    kind_code: NumberArray
    is_active: NumberArray
    is_current: NumberArray
    is_confirmed: NumberArray


class _CodeTable(dict[Any, int]):
    """Assigns consecutive integer codes to keys on first lookup. None has the code 0."""

    def __init__(self) -> None:
        super().__init__({None: 0})

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


@dataclass
class RecordFilter:
    """A request's scopes and filters, as masks indexed by seq."""

    readable_mask: Mask  # records that may serve as context
    result_mask: Mask  # records that may be returned
    readable_count: int
    covers_all_scopes: bool


class MetadataCache:
    def __init__(self) -> None:
        self.vault_time = get_current_time()  # set by each `load_metadata_cache`
        self.ledger_position = ledger.LedgerPosition()
        self.record_count = self.memory_count = self.total_term_bytes = 0
        self.scope_codes, self.speaker_codes, self._session_codes = _CodeTable(), _CodeTable(), _CodeTable()
        self.record_count_by_speaker: Counter[int] = Counter()
        # Indexed by seq: see `_RECORD_COLUMNS`.
        self.scope_code, self.speaker_code, self.session_code = (np.zeros(1, np.int32) for _ in range(3))
        self.term_bytes, self.previous_seq, self.next_seq = (np.zeros(1, np.int32) for _ in range(3))
        self.timestamp = np.zeros(1, np.int64)
        self.is_message = np.zeros(1, bool)
        self.is_from_user = np.zeros(1, bool)  # also true of memories
        self.is_from_tool = np.zeros(1, bool)
        self.exchange_seq = np.zeros(1, np.int32)  # that of the request; its own, for a record that stands alone
        # Set for a request only: the last reply, and the number of messages after the request.
        self.reply_seq, self.exchange_length = np.zeros(1, np.int32), np.zeros(1, np.int32)
        # Indexed by session code.
        self.session_length, self._session_last_seq = np.ones(1, np.int32), np.zeros(1, np.int32)

        self._text_versions = _TextVersions(*np.zeros((len(_TextVersions._fields), 0), np.int64))
        self._text_seqs_by_memory_id: dict[str, list[int]] = {}
        self._shadowing_by_seq: dict[int, tuple[str, list[str]]] = {}  # the scope and the shadowed memory ids
        self._partition_by_validity()

    def refresh(self, store: Store, ledger_position: ledger.LedgerPosition) -> None:
        """Load what was appended between `self.ledger_position` and `ledger_position`."""
        self._load_records(store, ledger_position.seq)
        self._load_text_versions(store)
        self._partition_by_validity()
        self.ledger_position = ledger_position

    def build_filter(self, request: SearchRequest) -> RecordFilter:
        scope_mask = self._build_scope_mask(request)
        versions = self._text_versions
        if request.as_of:
            readable_mask = self.is_message & (self.timestamp <= to_epoch_microseconds(request.as_of))
            readable_mask[versions.seq] = _is_valid_at(versions, to_epoch_microseconds(request.as_of))
        else:
            readable_mask = self._unbounded_mask.copy()
            readable_mask[self._bounded_versions.seq] = _is_valid_now(self._bounded_versions, request, self.vault_time)
        if scope_mask is not None:
            readable_mask &= scope_mask
        self._exclude_shadowed_memories(request, readable_mask)

        result_mask = readable_mask.copy()
        if request.tier == "memory" or request.kinds or request.confirmed is not None:
            result_mask &= ~self.is_message
        if request.tier == "message":
            result_mask &= self.is_message
        if request.kinds:
            kind_codes = [_KINDS.index(kind) for kind in request.kinds]
            result_mask[versions.seq[~np.isin(versions.kind_code, kind_codes)]] = False
        if request.confirmed is not None:
            result_mask[versions.seq[versions.is_confirmed != request.confirmed]] = False
        if request.since:
            result_mask &= self.timestamp >= to_epoch_microseconds(request.since)
        if request.until:
            result_mask &= self.timestamp < to_epoch_microseconds(request.until)
        if request.speaker:
            result_mask &= self._build_speaker_mask(request.speaker.casefold())
        return RecordFilter(readable_mask, result_mask, int(np.count_nonzero(readable_mask)), scope_mask is None)

    def _build_scope_mask(self, request: SearchRequest) -> Mask | None:
        """Return None if the request covers every scope."""
        codes = {self.scope_codes[scope] for scope in request.scopes or () if scope in self.scope_codes}
        if request.scopes is None or len(codes) == len(self.scope_codes) - 1:
            return None
        mask = np.zeros(len(self.scope_code), bool)
        for code in codes:
            mask |= self.scope_code == code
        return mask

    def _build_speaker_mask(self, speaker: str) -> Mask:
        if speaker in ("user", "assistant"):
            return self.is_message & (self.is_from_user if speaker == "user" else ~self.is_from_user)
        codes = [code for name, code in self.speaker_codes.items() if name and name.casefold() == speaker]
        return np.isin(self.speaker_code, codes)

    def _exclude_shadowed_memories(self, request: SearchRequest, readable_mask: Mask) -> None:
        project_scopes = {request.current_scope} if request.current_scope else set(request.scopes or ()) - {""}
        for seq, (scope, shadowed_ids) in self._shadowing_by_seq.items():
            if readable_mask[seq] and project_scopes == {scope}:
                for memory_id in shadowed_ids:
                    readable_mask[self._text_seqs_by_memory_id.get(memory_id, [])] = False

    def _partition_by_validity(self) -> None:
        """Nearly all records are valid from now on, so a request compares timestamps only for the remainder."""
        versions = self._text_versions
        is_unbounded = (versions.valid_from <= to_epoch_microseconds(get_current_time())) & (
            versions.valid_to == MAX_TIMESTAMP
        )
        self._unbounded_mask = self.is_message.copy()
        self._unbounded_mask[versions.seq] = is_unbounded & (versions.is_current == 1)
        bounded_indices = np.flatnonzero(~is_unbounded & (versions.is_current == 1))
        self._bounded_versions = _TextVersions._make(column[bounded_indices] for column in versions)

    def _load_records(self, store: Store, last_seq: int) -> None:
        for column_name in _RECORD_COLUMNS:
            setattr(self, column_name, _ensure_capacity(getattr(self, column_name), last_seq))
        message_seqs, message_turns = [], []
        for after_seq in range(self.ledger_position.seq, last_seq, _LOAD_BATCH_SIZE):
            if columns := records.fetch_metadata_columns(store, after_seq, min(after_seq + _LOAD_BATCH_SIZE, last_seq)):
                seqs = parse_integers(columns.seqs)
                self._load_origins(seqs, columns.origins.split("\n"))
                self.timestamp[seqs], self.exchange_seq[seqs] = parse_integers(columns.timestamps), seqs
                self.term_bytes[seqs] = term_bytes = parse_integers(columns.term_bytes)
                is_message = self.is_message[seqs]
                self.record_count += len(seqs)
                self.memory_count += int(np.count_nonzero(~is_message))
                self.total_term_bytes += int(term_bytes.sum())
                message_seqs.append(seqs[is_message].astype(np.int32))
                message_turns.append(parse_integers(columns.turns)[is_message].astype(np.int32))
        if message_seqs:
            self._link_messages(np.concatenate(message_seqs), np.concatenate(message_turns))

    def _load_origins(self, seqs: NumberArray, origins: list[str]) -> None:
        """Most records share their scope, session, speaker and role with others, so each origin is parsed once."""
        origin_codes = _CodeTable()
        indices = np.fromiter(map(origin_codes.__getitem__, origins), np.intp) - 1
        distinct_origins = json.loads(f"[{','.join(filter(None, origin_codes))}]")
        origin_rows = [
            (
                self.scope_codes[scope],
                # The key includes the scope, since two projects may use the same session name.
                self._session_codes[(scope, session) if session else None],
                self.speaker_codes[speaker],
                role is not None,
                role in ("user", None),
                role == "tool",
            )
            for scope, session, speaker, role in distinct_origins
        ]
        columns = self.scope_code, self.session_code, self.speaker_code
        flags = self.is_message, self.is_from_user, self.is_from_tool
        for column, values in zip((*columns, *flags), np.array(origin_rows).T, strict=True):
            column[seqs] = values[indices]
        speaker_codes, counts = np.unique_counts(self.speaker_code[seqs])
        self.record_count_by_speaker.update(dict(zip(speaker_codes.tolist(), counts.tolist(), strict=True)))

    def _link_messages(self, seqs: NumberArray, turns: NumberArray) -> None:
        """Append new messages to the doubly linked lists of their sessions."""
        self.session_length = _ensure_capacity(self.session_length, len(self._session_codes))
        self._session_last_seq = _ensure_capacity(self._session_last_seq, len(self._session_codes))
        seqs = seqs[np.lexsort((turns, self.session_code[seqs]))]
        sessions = self.session_code[seqs]
        is_first = sessions != np.roll(sessions, 1)
        is_first[:1] = True
        self.previous_seq[seqs] = np.where(is_first, self._session_last_seq[sessions], np.roll(seqs, 1))
        self.next_seq[self.previous_seq[seqs]] = seqs
        self.next_seq[NULL_SEQ] = NULL_SEQ
        is_last = np.roll(is_first, -1)
        self._session_last_seq[sessions[is_last]] = seqs[is_last]
        np.add.at(self.session_length, sessions, 1)
        self._group_exchanges(seqs, is_first)

    def _group_exchanges(self, seqs: NumberArray, is_first: Mask) -> None:
        """`seqs` are new messages in conversation order. `is_first` marks the first of them in each session."""
        previous_seqs = self.previous_seq[seqs]
        speakers, previous_speakers = self.speaker_code[seqs], self.speaker_code[previous_seqs]
        # In a group chat, only the first named speaker after the person is replying.
        is_new_speaker = (speakers != previous_speakers) & (speakers != 0) & (previous_speakers != 0)
        is_start = self.is_from_user[seqs] | (is_new_speaker & ~self.is_from_user[previous_seqs])
        start_seqs = np.where(is_start, seqs, self.exchange_seq[previous_seqs])
        start_seqs = start_seqs[np.maximum.accumulate(np.arange(len(seqs)) * (is_start | is_first))]
        is_response = self.is_from_user[start_seqs] & (start_seqs != seqs)
        self.exchange_seq[seqs[is_response]] = start_seqs[is_response]
        np.add.at(self.exchange_length, start_seqs[is_response], 1)
        is_reply = is_response & ~self.is_from_tool[seqs]
        request_seqs, reply_seqs = start_seqs[is_reply], seqs[is_reply]
        is_last = np.diff(request_seqs, append=NULL_SEQ) != 0
        self.reply_seq[request_seqs[is_last]] = reply_seqs[is_last]

    def _load_text_versions(self, store: Store) -> None:
        new_rows: list[tuple[int, ...]] = []
        stale_seqs = []
        version_rows = map(_VersionRow._make, memories.iter_changed_versions(store, self.ledger_position.seq))
        for memory_id, group in groupby(version_rows, attrgetter("memory_id")):
            versions = list(group)
            latest = versions[0]
            for seq in self._text_seqs_by_memory_id.pop(memory_id, ()):
                stale_seqs.append(seq)
                self._shadowing_by_seq.pop(seq, None)
            if latest.status in ("pending", "rejected") or (latest.status != "active" and latest.valid_to is None):
                continue
            # Text that was only proposed, or that belonged to another scope, was never valid in this one.
            valid_seqs = (
                version.text_seq
                for version in versions
                if version.scope == latest.scope and version.status in ("active", "superseded")
            )
            seqs = self._text_seqs_by_memory_id[memory_id] = list(dict.fromkeys(valid_seqs))
            if latest.shadowed_ids_json:
                self._shadowing_by_seq |= dict.fromkeys(seqs, (latest.scope, json.loads(latest.shadowed_ids_json)))
            validity = latest.valid_from, MAX_TIMESTAMP if latest.valid_to is None else latest.valid_to
            text_valid_to = MAX_TIMESTAMP
            for seq in seqs:  # newest first
                text_valid_from = -MAX_TIMESTAMP if seq == seqs[-1] else int(self.timestamp[seq])
                is_current = seq == latest.text_seq and latest.status != "retired"
                state = _KINDS.index(latest.kind), latest.status == "active", is_current, latest.confirmed
                new_rows.append((seq, *validity, text_valid_from, text_valid_to, *state))
                text_valid_to = min(text_valid_to, text_valid_from)
        if stale_seqs or new_rows:
            is_retained = np.isin(self._text_versions.seq, stale_seqs, invert=True)
            new_columns = np.array(new_rows, np.int64).reshape(-1, len(self._text_versions)).T
            self._text_versions = _TextVersions._make(
                np.append(old[is_retained], new) for old, new in zip(self._text_versions, new_columns, strict=True)
            )


@dataclass
class _MetadataState:
    lock: threading.RLock = field(default_factory=threading.RLock)
    cache: MetadataCache | None = None


def get_cache_lock(store: Store) -> threading.RLock:
    """Return the lock that guards the metadata cache and the vector caches of `store`."""
    return store.get_feature_state(_MetadataState).lock


def load_metadata_cache(store: Store) -> MetadataCache:
    """Return the store's cache, refreshed. Call it inside a snapshot, holding `get_cache_lock(store)`."""
    state = store.get_feature_state(_MetadataState)
    cache, state.cache = state.cache, None  # a failed refresh must not leave a partial cache
    position = ledger.get_head_position(store)
    if cache is None or (
        cache.ledger_position != position and not ledger.is_append_only_since(store, cache.ledger_position)
    ):
        cache = MetadataCache()
    if cache.ledger_position != position:
        cache.refresh(store, position)
    cache.vault_time = get_vault_time(store)
    state.cache = cache
    return cache


def _is_valid_at(versions: _TextVersions, timestamp: int) -> Mask:
    is_text_valid = (versions.text_valid_from <= timestamp) & (timestamp < versions.text_valid_to)
    is_valid: Mask = is_text_valid & (versions.valid_from <= timestamp) & (timestamp < versions.valid_to)
    return is_valid


def _is_valid_now(versions: _TextVersions, request: SearchRequest, vault_time: datetime) -> Mask:
    """A past `request.now` only resolves relative dates: it neither hides a memory nor restores a superseded one."""
    reference_time = to_epoch_microseconds(request.now or vault_time)
    current_time = max(reference_time, to_epoch_microseconds(vault_time))
    is_unexpired = np.where(versions.is_active, reference_time, current_time) < versions.valid_to
    is_valid: Mask = (versions.valid_from <= current_time) & is_unexpired
    return is_valid


def _ensure_capacity(column: NumberArray, index: int) -> NumberArray:
    """Return `column`, or a longer zero-padded copy if `index` is out of range."""
    if index < len(column):
        return column
    resized = np.zeros(index + index // 16 + 64, column.dtype)
    resized[: len(column)] = column
    return resized
