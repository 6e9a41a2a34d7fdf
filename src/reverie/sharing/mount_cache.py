"""The open connections to mounted stores. `Vault.close` loads this module, so it stays small."""

from pathlib import Path
from typing import cast

from reverie.errors import ReverieError
from reverie.storage.store import Store


class MountCache:
    """The read-only stores that a reader keeps open, each until its file is removed or replaced."""

    def __init__(self) -> None:
        self._entries: dict[Path, tuple[int, Store]] = {}  # the inode and the store

    def open_store[StoreType: Store](
        self, path: Path, store_type: type[StoreType], timeout_seconds: float
    ) -> StoreType | None:
        """Return None if `path` is missing or unreadable."""
        try:
            inode = path.stat().st_ino
            if path not in self._entries or self._entries[path][0] != inode:
                self._entries[path] = inode, store_type(path, readonly=True, busy_timeout_seconds=timeout_seconds)
        except OSError, ReverieError:
            self._entries.pop(path, None)
            return None
        return cast(StoreType, self._entries[path][1])

    def close(self) -> None:
        for _, store in self._entries.values():
            store.close()
