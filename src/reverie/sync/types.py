"""The results of the sync operations."""

from dataclasses import dataclass, field

from reverie.results import SyncStatus as SyncStatus


@dataclass
class SyncResult:
    messages: int = 0  # received
    memories: int = 0  # received or changed
    erased: int = 0  # messages and memories that were erased or redacted here
    published_bytes: int = 0
    waiting: list[str] = field(default_factory=list)  # files that have not arrived in full
    problems: list[str] = field(default_factory=list)  # files that cannot be applied


@dataclass
class SyncKey:
    key: str
