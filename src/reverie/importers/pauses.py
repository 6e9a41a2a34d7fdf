"""The time ranges in which capture was paused.

The settings record them, because pausing must work while the vault is locked. Each vault keeps a copy of the finished
ones, which goes with its backups and exports to a machine that has other settings.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from reverie.config import parse_pause
from reverie.storage.notes import PAUSE, list_notes

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction


def sync_pauses(tx: Transaction, configured_pauses: Sequence[str]) -> list[tuple[datetime, datetime]]:
    """Copy the finished `configured_pauses` to the vault, and return the start and end of every known pause."""
    stored_pauses = {note.key for note in list_notes(tx.store, PAUSE.name)}
    for pause in configured_pauses:
        if pause not in stored_pauses and not pause.endswith("/"):
            tx.add_note(PAUSE.name, key=pause)
    return [parse_pause(pause) for pause in stored_pauses.union(configured_pauses)]


def is_paused(time: datetime, pauses: Sequence[tuple[datetime, datetime]]) -> bool:
    """A `time` without seconds, as Cursor records it, stands for its whole minute."""
    precision = timedelta(seconds=0 if time.second or time.microsecond else 60)
    return any(start - precision <= time < end for start, end in pauses)
