"""Selects the memories that may be injected into a prompt."""

from collections.abc import Collection
from datetime import datetime, timedelta
from string.templatelib import Template
from typing import NamedTuple

from reverie.database import to_epoch_microseconds
from reverie.scopes import hash_scope
from reverie.storage import fts
from reverie.storage.memories import MEMORY_COLUMNS, decode_memory
from reverie.storage.sql import bind_set
from reverie.storage.store import Store
from reverie.types import GUIDANCE_KINDS, Memory

RECENT_FEEDBACK_DAYS = 30
LONG_MEMORY_CHARS = 400  # a longer memory ranks after its equals, since it displaces several of them
_INITIAL_RULE_VOTES = 2  # as in `memories.votes`, which a hook does not load
_HAS_TRIGGERS = t"(m.detail ->> 'paths' NOTNULL OR m.detail ->> 'commands' NOTNULL)"


class RankedMemory(NamedTuple):
    id: str
    kind: str
    support: int  # net votes, repetitions and recent helpful feedback


class ContextQueries:
    """Queries on the memories of `scopes` that are valid at `now`. Anchors are not loaded."""

    def __init__(self, store: Store, scopes: Collection[str], now: datetime) -> None:
        self.store = store
        self.scopes = scopes
        self.now = now
        self.project = max(scopes, default="")  # "" if only the global scope is read
        timestamp = to_epoch_microseconds(now)
        self._is_valid = t"""m.scope IN {bind_set(scopes)}
            AND +m.valid_from <= {timestamp} AND coalesce(m.valid_to > {timestamp}, 1)"""
        self._is_candidate = t"""m.latest AND m.status = 'active' AND {self._is_valid}
            AND m.kind != 'summary' AND m.pinned IS NULL"""
        # A draft is injected unrequested only if the person's own words support it, and a global draft only in the
        # project where they were said and where it was written. No guard has checked an agent's quote, so its first
        # 2,000 characters must also be relevant to the draft.
        self._is_trusted = t"""(m.confirmed OR EXISTS (
            SELECT 1 FROM edges e CROSS JOIN records r ON r.id = e.target
            WHERE e.source = m.id AND e.relation IN ('derived_from', 'supported_by') AND r.role = 'user'
            AND (m.scope != '' OR r.scope = {self.project}
                 AND coalesce(m.detail ->> 'written_in' = {hash_scope(self.project)}, 1))
            AND (m.origin != 'agent' OR is_quote_relevant(
                substr(r.text, coalesce(e.start, 0) + 1, min(coalesce(e.stop - e.start, 2000), 2000)), m.text))))"""

    def list_blocks(self) -> list[Memory]:
        return self._select_valid(t"m.pinned NOTNULL AND +m.status = 'active' ORDER BY m.scope, m.pinned")

    def list_candidate_ids(self, limit: int) -> list[str]:
        return self.store.fetch_column(t"SELECT id FROM versions m WHERE {self._is_candidate} LIMIT {limit}")

    def rank_candidates(self) -> list[RankedMemory]:
        """Return the active memories, including untrusted drafts, by descending support. Confirmation counts as 1.

        Ties go to those that no trigger delivers later, then to guidance (which a prompt rarely resembles), then to a
        project's over a global one, then to the newest.
        """
        since = to_epoch_microseconds(self.now - timedelta(days=RECENT_FEEDBACK_DAYS))
        rows = self.store.fetch_rows(
            t"""SELECT m.id, m.kind, max(m.votes - iif(m.kind = 'rule', {_INITIAL_RULE_VOTES}, 0), 0)
                    + (SELECT max(count(*) FILTER (WHERE relation = 'derived_from' AND target GLOB 't*') - 1, 0)
                              + count(*) FILTER (WHERE reference GLOB 'restated:*')
                              - count(*) FILTER (WHERE relation = 'opposed_by') FROM edges WHERE source = m.id)
                    + (m.id IN (SELECT key FROM notes WHERE type = 'feedback' AND state = 'for' AND at > {since}))
                    AS support
                FROM wordings m WHERE {self._is_candidate}
                ORDER BY support + m.confirmed DESC, {_HAS_TRIGGERS}, length(m.text) > {LONG_MEMORY_CHARS},
                    m.kind IN {bind_set(GUIDANCE_KINDS[:3])} DESC, m.detail ->> 'about_replies' DESC, m.votes DESC,
                    m.scope DESC, m.seq DESC"""
        )
        return list(map(RankedMemory._make, rows))

    def list_trusted_by_id(self, ids: Collection[str]) -> list[Memory]:
        """Return those of `ids` that may be injected unrequested, in the order of `ids`."""
        memories = self._select_memories(
            t"""m.seq IN (SELECT seq FROM versions WHERE id IN {bind_set(ids)} AND +latest) AND +m.status = 'active'
                AND m.kind != 'summary' AND m.pinned IS NULL AND {self._is_valid} AND {self._is_trusted}"""
        )
        memory_by_id = {memory.id: memory for memory in memories}
        return [memory_by_id[id] for id in ids if id in memory_by_id]

    def list_triggered_memories(self) -> list[Memory]:
        """Return the trusted memories that have triggers, newest first."""
        query = t"SELECT id FROM versions m WHERE {self._is_candidate} AND {_HAS_TRIGGERS} ORDER BY seq DESC"
        return self.list_trusted_by_id(self.store.fetch_column(query))

    def list_by_kind(self, kind: str, limit: int) -> list[Memory]:
        """Return the newest memories of `kind`, including untrusted drafts."""
        return self._select_valid(t"m.status = 'active' AND m.kind = {kind} ORDER BY m.seq DESC LIMIT {limit}")

    def list_by_entity(self, tokens: Collection[str], limit: int) -> list[Memory]:
        """Return the memories that have any of these entity tokens, including untrusted drafts, newest first."""
        expression = f"{fts.build_any_match(tokens)} AND {fts.build_scope_match(self.store, self.scopes, ['memory'])}"
        return self._select_valid(
            t"""m.record IN (SELECT rowid FROM search WHERE search MATCH {expression}) AND +m.status = 'active'
                ORDER BY m.kind = 'summary' DESC, m.valid_from DESC LIMIT {limit}"""
        )

    def get_shadowed_ids(self) -> set[str]:
        """Return the global memories that a project's memories override."""
        return set(
            self.store.fetch_column(
                t"""SELECT value FROM versions m, json_each(m.detail, '$.shadows')
                    WHERE m.latest AND m.detail ->> 'shadows' NOTNULL AND +m.status = 'active' AND {self._is_valid}"""
            )
        )

    def get_ids_written_in(self, session: str, client: str, since: datetime | None) -> set[str]:
        """Return the memories that `client` wrote from the person's words in `session`, unless they were reworded."""
        start_time = to_epoch_microseconds(since) if since else 0
        return set(
            self.store.fetch_column(
                t"""SELECT e.source FROM records r CROSS JOIN edges e ON e.target = r.id
                    CROSS JOIN versions m ON m.id = e.source AND m.version = 1
                    WHERE r.session = {session} AND +r.role = 'user' AND m.recorded_at >= {start_time}
                    AND +e.relation = 'derived_from' AND m.author = {f"agent:{client}"}
                    AND (SELECT count(*) FROM records WHERE id = m.id) = 1"""
            )
        )

    def list_update_ids(self, received_ids: Collection[str], since: datetime) -> list[str]:
        """Return the successors of `received_ids`, and the confirmed rules that changed after `since`."""
        return self.store.fetch_column(
            t"""SELECT source FROM edges WHERE target IN {bind_set(received_ids)} AND +relation = 'supersedes'
                UNION SELECT id FROM versions m WHERE {self._is_candidate} AND m.kind = 'rule' AND m.confirmed
                    AND m.recorded_at > {to_epoch_microseconds(since)}"""
        )

    def list_recent_turns(self, session: str, limit: int) -> list[tuple[str, str]]:
        """Return the role and text of the last messages of the person and the agent in `session`, newest first."""
        return self.store.fetch_rows(
            t"""SELECT role, text FROM records WHERE session = {session} AND +scope IN {bind_set(self.scopes)}
                AND role IN ('user', 'assistant') ORDER BY turn DESC LIMIT {limit}"""
        )

    def _select_valid(self, condition: Template) -> list[Memory]:
        return self._select_memories(t"{self._is_valid} AND {condition}")

    def _select_memories(self, condition: Template) -> list[Memory]:
        rows = self.store.fetch_rows(t"SELECT {MEMORY_COLUMNS:raw} FROM memories m WHERE {condition}")
        return list(map(decode_memory, rows))


def list_trigger_scopes(store: Store) -> list[str]:
    """Return the scopes with an active memory that has triggers or overrides a global memory."""
    return store.fetch_column(
        t"""SELECT DISTINCT scope FROM versions m WHERE latest AND status = 'active' AND detail != '{{}}'
            AND ({_HAS_TRIGGERS} OR detail ->> 'shadows' NOTNULL)"""
    )


def have_triggers_changed(store: Store, after_seq: int) -> bool:
    """Return whether a memory that has or had triggers, or that overrides another, changed after `after_seq`."""
    return bool(
        store.fetch_value(
            t"""SELECT 1 FROM versions changed CROSS JOIN versions m ON m.id = changed.id
                WHERE changed.seq > {after_seq} AND ({_HAS_TRIGGERS} OR m.detail ->> 'shadows' NOTNULL) LIMIT 1"""
        )
    )
