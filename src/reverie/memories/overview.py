"""The record counts and file size that `Vault.status` reports."""

from datetime import timedelta

from reverie.database import get_current_time
from reverie.results import Overview as Overview
from reverie.results import ScopeCount
from reverie.storage import migrations, notes, sql, statistics
from reverie.storage.statistics import get_size_bytes
from reverie.storage.store import Store


def build_overview(store: Store, scopes: sql.Scopes) -> Overview:
    with store.snapshot():
        counts = [
            ScopeCount(scope or None, message_count, memory_count)
            for scope, message_count, memory_count in statistics.count_by_scope(store, scopes)
        ]
        pending_count = statistics.count_pending_reviews(store, scopes)
    return Overview(
        path=store.path,
        format=migrations.FORMAT_VERSION,
        bytes=get_size_bytes(store),
        messages=sum(count.messages for count in counts),
        memories=sum(count.memories for count in counts),
        pending=pending_count,
        scopes=counts,
        dream_tokens_last_day=notes.sum_dream_tokens(store, get_current_time() - timedelta(days=1)),
        dream_tokens_last_30_days=notes.sum_dream_tokens(store, get_current_time() - timedelta(days=30)),
    )
