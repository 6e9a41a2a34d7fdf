"""Queries on the `versions` table, through its views: `memories` has the latest versions and `wordings` has all."""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from string.templatelib import Template
from typing import Any

from reverie.database import from_epoch_microseconds, to_epoch_microseconds
from reverie.storage import fts
from reverie.storage.connection import BaseStore
from reverie.storage.edges import get_anchors_by_source
from reverie.storage.sql import Scopes, bind_set, build_filter
from reverie.text.entities import make_entity_token
from reverie.types import Memory

# The fields of `Memory` in order, up to `recorded_at`, and then the UTC offset of its times.
MEMORY_COLUMNS = (
    "id, text, kind, scope, status, origin, author, confidence, confirmed, observed_at, valid_from, valid_to,"
    " key, pinned, disputed, votes, cues, detail, version, decision, recorded_at, utc_offset"
)
_MAX_KEY_MATCHES = 20
_MAX_TERM_MATCHES = 32


def decode_memory(row: Sequence[Any]) -> Memory:
    """Convert a row of `MEMORY_COLUMNS` to a memory without anchors."""
    *columns, utc_offset = row
    memory = Memory(*columns)
    fields = vars(memory)
    for name in "observed_at", "valid_from", "valid_to", "recorded_at":
        if fields[name] is not None:
            fields[name] = from_epoch_microseconds(fields[name], utc_offset)
    memory.scope = memory.scope or None
    memory.confidence /= 1000
    memory.confirmed, memory.disputed = bool(memory.confirmed), bool(memory.disputed)
    memory.detail = {} if fields["detail"] == "{}" else json.loads(fields["detail"])
    return memory


def _select_memories(store: BaseStore, from_clause: Template, *, anchors: bool = True) -> list[Memory]:
    memories = list(map(decode_memory, store.fetch_rows(t"SELECT {MEMORY_COLUMNS:raw} FROM {from_clause}")))
    if anchors and memories:
        anchors_by_id = get_anchors_by_source(store, {memory.id for memory in memories})
        for memory in memories:
            memory.anchors = list(anchors_by_id.get(memory.id, ()))
    return memories


def _build_valid_after(since: datetime) -> Template:
    """Return a condition that a memory is valid for some time after `since`."""
    return t"(valid_to IS NULL OR valid_to > max({to_epoch_microseconds(since)}, valid_from))"


# By id or seq


def find_memory(store: BaseStore, id: str) -> Memory | None:
    return next(iter(_select_memories(store, t"memories WHERE id = {id}")), None)


def list_memories_by_id(store: BaseStore, ids: Sequence[str], *, anchors: bool = True) -> list[Memory]:
    """Return the memories that exist, in the order of `ids`."""
    memories = _select_memories(store, t"memories WHERE id IN {bind_set(ids)}", anchors=anchors)
    memories_by_id = {memory.id: memory for memory in memories}
    return [memories_by_id[id] for id in ids if id in memories_by_id]


def list_versions(store: BaseStore, id: str) -> list[Memory]:
    return _select_memories(store, t"wordings WHERE id = {id} ORDER BY version")


def get_memories_by_version_seq(store: BaseStore, seqs: Iterable[int]) -> dict[int, Memory]:
    """Each of `seqs` must be that of a latest version. Anchors are not loaded."""
    seqs = sorted(seqs)
    memories = _select_memories(store, t"memories WHERE seq IN {bind_set(seqs)} ORDER BY seq", anchors=False)
    return dict(zip(seqs, memories, strict=True))


def get_memories_by_record_seq(store: BaseStore, seqs: Iterable[int]) -> dict[int, Memory]:
    """Return each record's memory in its latest version, but with that record's text."""
    if not (seqs := sorted(seqs)):
        return {}
    memories = _select_memories(
        store,
        t"""(SELECT v.*, r.text, r.cues, r.time AS observed_at, r.utc_offset, r.seq AS record_seq
             FROM records r CROSS JOIN versions v ON v.id = r.id AND +v.latest WHERE r.seq IN {bind_set(seqs)})
            ORDER BY record_seq""",
    )
    return dict(zip(seqs, memories, strict=True))


def find_record_seq(store: BaseStore, memory_id: str) -> int | None:
    """Return the seq of the record that has the memory's current text."""
    seq: int | None = store.fetch_value(t"SELECT record FROM versions WHERE id = {memory_id} AND +latest")
    return seq


def list_record_scopes(store: BaseStore, record_seqs: Iterable[int]) -> list[tuple[int, str]]:
    """Return (record seq, scope) for those of the records that belong to a memory."""
    return store.fetch_rows(t"SELECT record, scope FROM versions WHERE record IN {bind_set(record_seqs)}")


def list_active_terms(store: BaseStore, record_seqs: Iterable[int]) -> list[tuple[int, str, str]]:
    """Return (version seq, terms, scope) for those of the records that are an active memory's current text."""
    return store.fetch_rows(
        t"SELECT seq, terms, scope FROM memories WHERE record IN {bind_set(record_seqs)} AND +status = 'active'"
    )


# By column values


def list_memories(
    store: BaseStore,
    scopes: Scopes = None,
    *,
    status: str | None = "active",
    kind: str | Collection[str] | None = None,
    confirmed: bool | None = None,
    key: str | None = None,
    limit: int = -1,
    offset: int = 0,
) -> list[Memory]:
    """Return a page of the matching memories, newest first."""
    condition = build_filter(status=status, scope=scopes, kind=kind, confirmed=confirmed, key=key)
    order = t"ORDER BY valid_from DESC, seq DESC"
    page = t"SELECT seq FROM versions WHERE latest AND {condition} {order} LIMIT {limit} OFFSET {offset}"
    return _select_memories(store, t"memories WHERE seq IN ({page}) {order}")


def list_memories_valid_at(
    store: BaseStore,
    scopes: Scopes,
    reference_time: datetime,
    kind: str | None,
    confirmed: bool | None,
    limit: int,
    offset: int,
) -> list[Memory]:
    """Return a page of the memories that were valid at `reference_time`, newest first, with the text they had then."""
    timestamp = to_epoch_microseconds(reference_time)
    valid = t"""SELECT id, valid_from, seq FROM versions
                WHERE latest AND {build_filter(scope=scopes, kind=kind, confirmed=confirmed)}
                AND valid_from <= {timestamp} AND coalesce(valid_to > {timestamp}, status = 'active')"""
    ids = store.fetch_column(
        t"""{valid} AND status = 'active' UNION ALL {valid} AND status = 'superseded'
            UNION ALL {valid} AND status = 'retired'
            ORDER BY valid_from DESC, seq DESC LIMIT {limit} OFFSET {offset}"""
    )
    memories_by_id: dict[str, Memory] = {}
    for version in _select_memories(store, t"wordings WHERE id IN {bind_set(ids)} ORDER BY version"):
        previous = memories_by_id.get(version.id)
        if previous and version.observed_at > reference_time:
            version.text, version.observed_at = previous.text, previous.observed_at
        memories_by_id[version.id] = version
    return [memories_by_id[id] for id in ids]


def list_pending_memories(store: BaseStore, scopes: Scopes, limit: int = -1) -> list[Memory]:
    """Return the memories that are pending review, by descending confidence."""
    return _select_memories(
        store,
        t"""memories WHERE status = 'pending' AND {build_filter(scope=scopes)}
            ORDER BY confidence DESC, seq LIMIT {limit}""",
    )


def find_block(store: BaseStore, name: str, scope: str | None) -> Memory | None:
    """Return the active core block `name` of exactly `scope`."""
    query = t"memories WHERE pinned = {name} AND +scope = {scope or ''} AND +status = 'active'"
    return next(iter(_select_memories(store, query)), None)


def list_memories_by_text_hash(store: BaseStore, text_hash: int, scope: str | None) -> list[Memory]:
    """Return the memories of `scope`, in any status, that have or once had a text with this normalized hash."""
    return _select_memories(
        store, t"memories WHERE id IN (SELECT id FROM versions WHERE gist = {text_hash} AND scope = {scope or ''})"
    )


def list_memories_by_key(store: BaseStore, key: str, scope: str | None, since: datetime) -> list[Memory]:
    """Return the earliest memories with `key` that are valid at or after `since`."""
    return _select_memories(
        store,
        t"""memories WHERE key = {key} AND scope = {scope or ""} AND +status IN ('active', 'superseded', 'retired')
            AND {_build_valid_after(since)} ORDER BY +valid_from LIMIT {_MAX_KEY_MATCHES:raw}""",
        anchors=False,
    )


def list_memories_by_key_prefix(store: BaseStore, prefix: str, scope: str | None) -> list[Memory]:
    """Return the active memories of exactly `scope` whose key starts with `prefix`."""
    return _select_memories(
        store,
        t"""memories WHERE key >= {prefix} AND key < {prefix + chr(sys.maxunicode)} AND +scope = {scope or ""}
            AND +status = 'active'""",
        anchors=False,
    )


def list_key_matches_in_other_scopes(store: BaseStore, key: str, scope: str | None) -> list[Memory]:
    """Return the active memories with `key`: the global ones if `scope` is a project, else those of every project."""
    in_other_scope = t"scope = ''" if scope else t"scope > ''"
    return _select_memories(store, t"memories WHERE key = {key} AND {in_other_scope} AND +status = 'active'")


def list_rules_by_votes(store: BaseStore, scopes: Scopes, limit: int) -> list[Memory]:
    order = t"ORDER BY votes DESC, seq DESC"
    page = t"""SELECT seq FROM versions WHERE latest AND status = 'active' AND kind = 'rule'
               AND {build_filter(scope=scopes)} {order} LIMIT {limit}"""
    return _select_memories(store, t"memories WHERE seq IN ({page}) {order}")


def list_unused_drafts(store: BaseStore, since: datetime, scopes: Scopes, limit: int) -> list[Memory]:
    """Return the drafts of agents and dreams that were not changed, injected or given feedback after `since`."""
    timestamp = to_epoch_microseconds(since)
    return _select_memories(
        store,
        t"""memories WHERE status = 'active' AND NOT confirmed AND pinned ISNULL AND kind != 'summary'
            AND origin IN ('agent', 'dream') AND recorded_at < {timestamp} AND {build_filter(scope=scopes)}
            AND id NOT IN (
                SELECT used.value FROM notes, json_each(body, '$.ids') AS used
                WHERE notes.type IN ('serving', 'feedback') AND at >= {timestamp})
            ORDER BY recorded_at LIMIT {limit}""",
        anchors=False,
    )


def list_own_confirmed_ids(store: BaseStore, scopes: Collection[str]) -> list[str]:
    """Return the ids of the confirmed, active memories that were not adopted from another vault."""
    return store.fetch_column(
        t"""SELECT id FROM versions WHERE latest AND status = 'active' AND scope IN {bind_set(scopes)}
            AND confirmed AND origin != 'shared' ORDER BY seq"""
    )


# By ledger position


def list_changed_memories(store: BaseStore, after_seq: int, scopes: Scopes, limit: int) -> list[Memory]:
    """Return the active memories that were written or changed after `after_seq`, newest first."""
    in_scopes = build_filter(**{"+scope": scopes})
    return _select_memories(
        store,
        t"memories WHERE seq > {after_seq} AND +status = 'active' AND {in_scopes} ORDER BY seq DESC LIMIT {limit}",
    )


def has_guidance_changed(store: BaseStore, after_seq: int) -> bool:
    """Return whether a rule or a skill was written or changed after `after_seq`."""
    query = t"SELECT 1 FROM versions WHERE seq > {after_seq} AND kind IN ('rule', 'skill') LIMIT 1"
    return bool(store.fetch_value(query))


def iter_changed_versions(store: BaseStore, after_seq: int) -> Iterator[tuple[Any, ...]]:
    """Stream every version of the memories changed after `after_seq`, each memory's latest first, as plain tuples."""
    return store.iter_rows(
        t"""SELECT id, record, scope, kind, status, confirmed, valid_from, valid_to, detail ->> '$.shadows'
            FROM versions WHERE id IN (SELECT id FROM versions WHERE seq > {after_seq})
            ORDER BY id DESC, version DESC"""
    )


# By index tokens


def _build_memory_match(store: BaseStore, expression: str, scopes: Scopes) -> str:
    return f"{expression} AND {fts.build_scope_match(store, scopes, ['memory'])}"


def list_memories_with_any_term(
    store: BaseStore, terms: Collection[str], scopes: Scopes, status: str, since: datetime, limit: int
) -> list[Memory]:
    """Return the newest memories in `status` that contain any of `terms` and are valid at or after `since`."""
    if not terms:
        return []
    expression = _build_memory_match(store, fts.build_any_match(terms), scopes)
    seqs = fts.list_newest_matches(store, expression, _MAX_TERM_MATCHES)
    return _select_memories(
        store,
        t"""memories WHERE record IN {bind_set(seqs)} AND +status = {status} AND {_build_valid_after(since)}
            ORDER BY +seq DESC LIMIT {limit}""",
        anchors=False,
    )


def list_memories_with_all_terms(store: BaseStore, terms: Collection[str], scopes: Scopes, limit: int) -> list[Memory]:
    """Return the newest memories, in any status, that contain all of `terms`."""
    if not terms:
        return []
    expression = _build_memory_match(store, " AND ".join(f'"{term}"' for term in terms), scopes)
    seqs = fts.list_newest_matches(store, expression, limit)
    return _select_memories(store, t"memories WHERE record IN {bind_set(seqs)}")


def list_memories_mentioning(store: BaseStore, names: Iterable[str], scopes: Scopes, limit: int = 1000) -> list[Memory]:
    """Return the memories, in any status and oldest first, whose current text has one of these names or tokens."""
    if not (tokens := [make_entity_token(name) for name in names]):
        return []
    seqs = fts.list_newest_matches(store, _build_memory_match(store, fts.build_any_match(tokens), scopes), limit)
    return _select_memories(store, t"memories WHERE record IN {bind_set(seqs)} ORDER BY valid_from, seq")


def count_entity_mentions(
    store: BaseStore, scopes: Scopes, canonical_tokens: dict[str, str], max_memories: int | None
) -> tuple[Counter[str], dict[str, str]]:
    """Return the number of active memories that mention each entity, and an example text for each entity token."""
    counts: Counter[str] = Counter()
    example_texts: dict[str, str] = {}
    for names, text in store.fetch_rows(
        t"""SELECT names, text FROM records WHERE seq IN (
                SELECT record FROM versions INDEXED BY memories_by_age
                WHERE latest AND status = 'active' AND {build_filter(scope=scopes)}
                ORDER BY valid_from DESC LIMIT {max_memories or -1}
            ) AND names != ''"""
    ):
        counts.update({canonical_tokens.get(token, token) for token in names.split()})
        example_texts.update(dict.fromkeys(names.split(), text))
    return counts, example_texts
