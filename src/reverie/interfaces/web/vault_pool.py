"""The vaults that the server keeps open."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import reverie
from reverie import Vault


class _OpenVault(NamedTuple):
    vault: Vault
    file_status: os.stat_result
    connection: object  # keeps the file open, so that no other file can reuse its inode


class VaultPool:
    def __init__(self) -> None:
        self._open_vaults: dict[Path, _OpenVault] = {}
        self._lock = threading.Lock()

    def find_vault(self, path: Path, id: str) -> Vault | None:
        """Return the person's handle, or None if the vault `id` was deleted or replaced. Never creates a vault."""
        with self._lock:
            try:
                file_status = path.stat()
            except FileNotFoundError:
                return None
            if path in self._open_vaults and not os.path.samestat(file_status, self._open_vaults[path].file_status):
                self._open_vaults.pop(path).vault.close()
            if path not in self._open_vaults:
                vault = reverie.open(path)
                self._open_vaults[path] = _OpenVault(vault, file_status, vault.store.db)
            vault = self._open_vaults[path].vault
            return vault if vault.store.id == id else None

    def __iter__(self) -> Iterator[Vault]:
        with self._lock:
            return iter([entry.vault for entry in self._open_vaults.values()])

    def close(self) -> None:
        for vault in self:
            vault.close()
