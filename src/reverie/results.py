"""The results of `Vault.ingest` and `Vault.status`. Separate from `types`, so that hooks do not load them."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass
class Ingested:
    added: int = 0
    known: int = 0  # already stored, erased, or blank


@dataclass
class ScopeCount:
    scope: str | None
    messages: int
    memories: int


@dataclass
class Machine:
    id: str
    name: str
    last_sync: datetime | None  # by that machine's clock; None if none of its files has arrived
    is_local: bool


@dataclass
class SyncStatus:
    directory: Path
    machines: list[Machine]
    excluded_scopes: list[str]  # "" is the global scope
    waiting: list[str]  # as of the last sync
    problems: list[str]


@dataclass
class Overview:
    path: Path
    format: int
    bytes: int
    messages: int
    memories: int
    pending: int
    scopes: list[ScopeCount]
    dream_tokens_last_day: int
    dream_tokens_last_30_days: int
    sync: SyncStatus | None = None  # only for the person, if the vault syncs
