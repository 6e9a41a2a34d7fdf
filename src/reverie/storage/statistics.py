"""Scope names, counts and sizes across tables."""

from reverie.storage.connection import BaseStore
from reverie.storage.sql import Scopes, build_filter


def list_scope_names(store: BaseStore) -> list[str]:
    """Return the project scopes, with one index seek each; DISTINCT would read every row."""
    return store.fetch_column(
        """WITH RECURSIVE walk (name) AS (
               SELECT '' UNION ALL
               SELECT (SELECT min(scope) FROM records WHERE scope > name) FROM walk WHERE name NOTNULL
           ) SELECT name FROM walk WHERE name != ''"""
    )


def count_by_scope(store: BaseStore, scopes: Scopes) -> list[tuple[str, int, int]]:
    """Return (scope, message count, active memory count) for each scope."""
    in_scopes = build_filter(scope=scopes)
    return store.fetch_rows(
        t"""SELECT scope, sum(messages), sum(memories) FROM (
                SELECT scope, count(*) AS messages, 0 AS memories FROM records
                WHERE tier = 'message' AND {in_scopes} GROUP BY scope
                UNION ALL SELECT scope, 0, count(*) FROM versions
                WHERE latest AND status = 'active' AND {in_scopes} GROUP BY scope
            ) GROUP BY scope"""
    )


def count_pending_reviews(store: BaseStore, scopes: Scopes) -> int:
    in_scopes = build_filter(scope=scopes)
    return int(
        store.fetch_value(
            t"""SELECT (SELECT count(*) FROM versions WHERE latest AND status = 'pending' AND {in_scopes})
                     + (SELECT count(*) FROM notes
                        WHERE type IN ('request', 'conflict') AND state = 'open' AND {in_scopes})"""
        )
    )


def get_size_bytes(store: BaseStore) -> int:
    return int(store.fetch_value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
