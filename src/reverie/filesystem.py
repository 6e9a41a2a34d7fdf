"""Private directories, atomic writes, file locks, and the layout of Reverie's directories."""

import os
import sys
import time
from pathlib import Path

TYPE_CHECKING = False  # importing typing would slow down the hook that runs before every tool call
if TYPE_CHECKING:
    from typing import IO, Any

    from filelock import BaseFileLock

REPLACE_TIMEOUT_SECONDS = 2.0
_UPLOAD_DIRECTORY_NAME = "(upload)"


def create_private_directory(path: Path) -> Path:
    """Create `path` and any missing parent with owner-only permissions, and return `path`."""
    if not path.is_dir():
        create_private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file `path` atomically. An existing file keeps its mode; a new one is owner-only."""
    path = path.resolve()  # replace a symlink's target, not the symlink
    # Importing tempfile would add a tenth to a hook's run time.
    temporary_path = create_private_directory(path.parent) / f".{path.name}.{os.urandom(6).hex()}"
    temporary_path.touch(0o600, exist_ok=False)
    try:
        with temporary_path.open("wb") as file:
            file.write(content.encode("utf-8") if isinstance(content, str) else content)
            sync_file(file)
        if path.exists():
            temporary_path.chmod(path.stat().st_mode)
        replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_file(file: IO[Any]) -> None:
    """Flush `file` to the storage medium. On macOS, fsync stops at the drive's cache."""
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":
        import fcntl
        from contextlib import suppress

        with suppress(OSError):  # some network file systems do not support it
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def replace_file(source_path: Path, target_path: Path) -> Path:
    """Rename over `target_path`. Windows refuses while a reader or a virus scanner has either file open, so retry."""
    deadline = time.monotonic() + REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            return source_path.replace(target_path)
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def make_file_lock(directory: Path, name: str) -> BaseFileLock:
    """Return the unacquired inter-process lock `name` in `directory`, which is created if missing."""
    from filelock import FileLock

    return FileLock(create_private_directory(directory) / f"{name}.lock", mode=0o600)


def get_home_directory() -> Path:
    """Return the directory of all data and settings."""
    return Path(os.environ.get("REVERIE_HOME") or "~/.reverie").expanduser().absolute()


def get_vault_directory() -> Path:
    return get_home_directory() / "vaults"


def get_sidecar_directory(vault_path: Path) -> Path:
    """Return the directory of the vault's signing key, study, mirror, generated files and locks."""
    return vault_path.with_name(f"{vault_path.name}.d")


def get_study_path(sidecar_directory: Path) -> Path:
    return sidecar_directory / "study.db"


def get_membership_path(sidecar_directory: Path) -> Path:
    return sidecar_directory / "hub" / "membership.json"


def get_trigger_directory(sidecar_directory: Path) -> Path:
    return sidecar_directory / "triggers"


def get_sync_membership_path(sidecar_directory: Path) -> Path:
    return sidecar_directory / "sync" / "membership.json"


def get_sync_state_path(sidecar_directory: Path) -> Path:
    return sidecar_directory / "sync" / "state.db"


def get_rules_directory(sidecar_directory: Path) -> Path:
    return sidecar_directory / "rules"


def make_upload_path(name: str, digest: str) -> Path:
    """Return the path that stands for an uploaded file in stored records. It exists on no disk."""
    return Path("/", _UPLOAD_DIRECTORY_NAME, digest, name)


def is_upload_path(path: str) -> bool:
    return path.replace("\\", "/").startswith(f"/{_UPLOAD_DIRECTORY_NAME}/")
