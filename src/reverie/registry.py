"""The named vaults in Reverie's home directory. Each name maps to its own file."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reverie import config
from reverie.errors import InvalidInput, NotFound
from reverie.filesystem import get_sidecar_directory
from reverie.storage.store import Store


@dataclass
class VaultFile:
    name: str
    path: Path
    bytes: int


def list_vaults() -> list[VaultFile]:
    vault_files = []
    for path in sorted(config.get_vault_path().parent.glob("*.db")):
        with suppress(InvalidInput, FileNotFoundError):
            if config.get_vault_path(path.stem) == path:
                vault_files.append(VaultFile(path.stem, path, path.stat().st_size))
    return vault_files


def create_vault(name: str) -> VaultFile:
    path = config.get_vault_path(name)
    if existing_paths := _list_existing_paths(path):
        raise InvalidInput(f"The vault name {name!r} is in use: {existing_paths[0]} already exists.")
    Store(path).close()
    return VaultFile(name, path, path.stat().st_size)


def remove_vault(name: str) -> None:
    """Delete the vault `name` and its sidecar directory. A symlink is removed, never followed."""
    existing_paths = _list_existing_paths(config.get_vault_path(name))
    if not existing_paths:
        raise NotFound(f"No vault is named {name!r}; `reverie vault list` lists the vaults.")
    for path in existing_paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def list_link_problems() -> list[str]:
    """Describe each vault that involves a symlink or is a hard link to another vault."""
    problems = []
    names_by_inode: dict[tuple[int, int], str] = {}
    for vault_file in list_vaults():
        if any(path.is_symlink() for path in _list_existing_paths(vault_file.path)):
            problems.append(f"the vault {vault_file.name} has a file that is a symbolic link")
        stat = vault_file.path.stat()
        first_name = names_by_inode.setdefault((stat.st_dev, stat.st_ino), vault_file.name)
        if first_name != vault_file.name:
            problems.append(f"the vaults {first_name} and {vault_file.name} are the same file")
    return problems


def _list_existing_paths(vault_path: Path) -> list[Path]:
    paths = [vault_path, Path(f"{vault_path}-wal"), Path(f"{vault_path}-shm"), get_sidecar_directory(vault_path)]
    return [path for path in paths if path.exists(follow_symlinks=False)]
