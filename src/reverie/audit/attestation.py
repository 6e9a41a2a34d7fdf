"""Verify, then sign a checkpoint: on request, and daily from `MIN_PROOF_LEVEL` on."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from reverie import audit
from reverie.database import get_current_time
from reverie.errors import StorageError
from reverie.filesystem import make_file_lock, write_atomically
from reverie.storage import notes
from reverie.storage.notes import VERIFICATION
from reverie.types import Actor

if TYPE_CHECKING:
    from reverie.storage.store import Store

MIN_PROOF_LEVEL = 3  # the `level` setting that enables scheduled verification and signed erasure receipts
VERIFICATION_INTERVAL = timedelta(days=1)
_OUTCOME_FILE_NAME = "verification.txt"


@dataclass
class LastVerification:
    at: datetime
    ok: bool
    problems: int


def create_checkpoint(store: Store) -> dict[str, Any]:
    """Verify the entries after the latest checkpoint (all, if there is none), then sign a new checkpoint."""
    has_checkpoint = audit.checkpoints.get_latest_checkpoint_path(store).exists()
    result = audit.verification.verify_ledger(store, new_only=has_checkpoint)
    if not result.ok:
        raise StorageError("Verification failed, so no checkpoint was signed; `reverie verify` lists the problems.")
    return audit.checkpoints.sign_checkpoint(store, result.head)


def find_last_verification(store: Store) -> LastVerification | None:
    results = [_find_scheduled_verification(store)]
    with suppress(OSError, ValueError):
        timestamp, problems = (store.sidecar_directory / _OUTCOME_FILE_NAME).read_text(encoding="utf-8").split()
        results.append(LastVerification(datetime.fromisoformat(timestamp), not int(problems), int(problems)))
    return max(filter(None, results), key=lambda result: result.at, default=None)


def record_changed_outcome(store: Store, result: audit.verification.Verification) -> None:
    """Record a requested verification that contradicts the last one: in a file, to leave an altered vault as is."""
    last_verification = None
    with suppress(StorageError):  # the vault may be damaged
        last_verification = find_last_verification(store)
    if result.ok != (last_verification is None or last_verification.ok):
        with suppress(OSError):  # a vault on a read-only disk must still be verifiable
            content = f"{get_current_time().isoformat()} {len(result.problems)}"
            write_atomically(store.sidecar_directory / _OUTCOME_FILE_NAME, content)


def _find_scheduled_verification(store: Store) -> LastVerification | None:
    note = notes.find_note_by_key(store, VERIFICATION.name, "")
    if note is None:
        return None
    problem_count = VERIFICATION.get_body(note)["problems"]
    return LastVerification(at=note.at, ok=not problem_count, problems=problem_count)


def verify_if_due(store: Store, actor: Actor, level: int) -> audit.verification.Verification | None:
    """Run and record the scheduled verification.

    Return None if it is disabled at `level`, if it is not due, or if another process is running it.
    """
    if level < MIN_PROOF_LEVEL or not _is_verification_due(store):
        return None
    from filelock import Timeout

    with store.translate_errors(), suppress(Timeout), make_file_lock(store.sidecar_directory, "verify").acquire(0):
        if _is_verification_due(store):  # another process may have finished it before this one took the lock
            return _run_scheduled_verification(store, actor)
    return None


def _is_verification_due(store: Store) -> bool:
    last_verification = _find_scheduled_verification(store)
    return not (last_verification and timedelta() <= get_current_time() - last_verification.at < VERIFICATION_INTERVAL)


def _run_scheduled_verification(store: Store, actor: Actor) -> audit.verification.Verification:
    result = audit.verification.verify_ledger(store)
    if result.ok:
        audit.checkpoints.sign_checkpoint(store, result.head)
    with store.write(actor) as tx:
        body = {"problems": len(result.problems)}
        if existing_note := notes.find_note_by_key(store, VERIFICATION.name, ""):
            tx.update_note(existing_note.id, "verify", body=body, at=tx.now)
        else:
            tx.add_note(VERIFICATION.name, body, action="verify")
    return result
