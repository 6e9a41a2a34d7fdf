"""The hooks' errors and last run times. Hooks have no terminal, so `reverie doctor` reports these."""

import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from reverie import config, filesystem
from reverie.errors import ReverieError

MAX_LOG_BYTES = 64_000
RETAINED_LINE_COUNT = 50  # after the log exceeds MAX_LOG_BYTES


def get_log_directory() -> Path:
    return config.get_home_directory() / "hooks"


def log_error(source: str, error: Exception) -> str:
    """Write `error` to the log and to stderr, and return its description."""
    description = _describe_error(error)
    entry = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}Z {source}: {description}\n"
    with suppress(OSError):  # the error being logged may be a full disk
        log_path = filesystem.create_private_directory(get_log_directory()) / "errors.log"
        if log_path.exists() and log_path.stat().st_size > MAX_LOG_BYTES:
            retained_lines = list_recent_errors(RETAINED_LINE_COUNT)
            filesystem.write_atomically(log_path, "".join(f"{line}\n" for line in retained_lines))
        with log_path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(entry)
    with suppress(OSError):
        print(f"reverie: {description}", file=sys.stderr, flush=True)
    return description


def list_recent_errors(count: int) -> list[str]:
    log_path = get_log_directory() / "errors.log"
    return log_path.read_text(encoding="utf-8", errors="replace").splitlines()[-count:] if log_path.exists() else []


def record_run(client: str) -> None:
    (filesystem.create_private_directory(get_log_directory()) / f"{client}.ran").touch()


def find_last_run_time(client: str) -> datetime | None:
    marker_path = get_log_directory() / f"{client}.ran"
    return datetime.fromtimestamp(marker_path.stat().st_mtime, UTC) if marker_path.exists() else None


def _describe_error(error: Exception) -> str:
    """Omit an unexpected exception's message: it may quote stored text, and `forget` does not erase this log."""
    if isinstance(error, ReverieError | OSError):
        return " ".join(str(error).split())
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}; please report this."
