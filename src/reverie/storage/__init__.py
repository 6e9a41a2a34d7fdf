"""A vault on disk: the connection, the write path, the ledger and all of a vault's SQL, grouped by table."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.storage import (
        aliases,
        clock,
        connection,
        content_tombstones,
        conversations,
        counterparts,
        edges,
        files,
        fts,
        ingestion,
        integrity,
        journal,
        ledger,
        memories,
        mentions,
        messages,
        migrations,
        mirror,
        notes,
        records,
        replication,
        retokenization,
        rows,
        sql,
        statistics,
        store,
        sync_state,
        tombstones,
        transaction,
        transfer,
        validation,
        vectors,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
