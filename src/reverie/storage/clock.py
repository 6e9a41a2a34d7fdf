"""The vault's current time, which does not step back when the system clock does."""

from datetime import datetime, timedelta

from reverie.database import get_current_time, to_epoch_microseconds
from reverie.storage.connection import BaseStore

# A ledger entry further ahead of the system clock was written with a wrong clock, and is ignored.
MAX_CLOCK_STEP = timedelta(days=7)


def get_vault_time(store: BaseStore) -> datetime:
    return clamp_to_ledger(store, get_current_time())


def clamp_to_ledger(store: BaseStore, system_time: datetime) -> datetime:
    """Return `system_time`, or one microsecond after the last ledger entry if that is later."""
    last_entry_time = store.fetch_value("SELECT at FROM ledger ORDER BY seq DESC LIMIT 1") or 0
    lag = timedelta(microseconds=last_entry_time + 1 - to_epoch_microseconds(system_time))
    return system_time + lag if timedelta() < lag <= MAX_CLOCK_STEP else system_time
