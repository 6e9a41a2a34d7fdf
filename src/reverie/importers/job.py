"""The options and the report of one import or capture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cache

from reverie import scopes
from reverie.importers.report import ImportReport
from reverie.storage.notes import CursorBody


@dataclass
class ImportJob:
    scope: str | None = None  # overrides every detected scope; "" is the global scope
    project_directory: str = ""  # reported by a hook, for a transcript that does not name its project
    exclude: Sequence[str] = ()  # excluded directories
    pauses: Sequence[str] = ()  # as in the settings
    zone: tzinfo | None = None  # the person's time zone; None for the system's
    again: bool = False  # ignore cursors and read whole files
    is_live: bool = False  # a capture of a running conversation, in which the person may restate erased text
    skip: bool = False  # mark the parsed messages as withheld and never store them
    deadline: float = math.inf  # on the monotonic clock
    report_progress: Callable[[], None] = lambda: None  # called after each batch
    cursors_by_head: dict[int, dict[str, CursorBody]] | None = None  # by checksum and key; loaded on first use
    report: ImportReport = field(default_factory=ImportReport)

    def __post_init__(self) -> None:
        # Each reads the file system, and the transcripts of one import share a few directories.
        self.resolve_scope = cache(scopes.resolve_scope)
        self.find_checkout_root = cache(scopes.find_checkout_root)

    def get_effective_scope(self, detected_scope: str | None) -> str | None:
        return detected_scope if self.scope is None else self.scope or None
