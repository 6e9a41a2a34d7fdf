"""Recognizes the directories that a file-sync tool carries."""

import re
from pathlib import Path

_MARKER_NAMES = (".stfolder", ".dropbox.cache", ".sync/ID", ".nextcloudsync.log", ".owncloudsync.log")
_DIRECTORY_NAME_PATTERN = r"Dropbox( \(.+\))?|OneDrive( - .+)?|iCloud ?Drive|Mobile Documents|CloudStorage|My Drive"


def find_synced_root(path: Path, sync_directory: Path | None = None) -> Path | None:
    """Return the ancestor of `path` that is `sync_directory`, or the root of a known file-sync tool."""
    for parent in path.parents:
        if (
            parent == sync_directory
            or re.fullmatch(_DIRECTORY_NAME_PATTERN, parent.name)
            or (parent / ".dropbox").is_file()  # a directory of this name has the client's settings
            or any((parent / name).exists() for name in _MARKER_NAMES)
        ):
            return parent
    return None


def find_location_problem(vault_path: Path, sync_directory: Path | None = None) -> str | None:
    if root := find_synced_root(vault_path, sync_directory):
        return (
            f"The vault {vault_path} is inside the synced directory {root}, and copying a live SQLite file loses"
            " writes. Move it out, and set REVERIE_HOME to its new location."
        )
    return None
