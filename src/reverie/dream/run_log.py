"""The run log, the token budget derived from it, and rollback.

An entry holds only ids, counts and fixed messages, so no erasure has to change it.
"""

from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, cast

from reverie import study
from reverie.config import Settings
from reverie.database import get_current_time
from reverie.dream.types import PreparedBrief, Refusal, Rollback, Run, RunStatus
from reverie.errors import InvalidInput, NotFound
from reverie.filesystem import get_study_path
from reverie.memories.reinstatement import require_unique_text
from reverie.memories.undo import Undone, undo_decision
from reverie.storage import memories
from reverie.storage.notes import DECISION, DREAM, UNDONE_STATE, Note, find_note, list_notes, sum_dream_tokens

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction
    from reverie.types import Actor

MAX_RESPONSE_TOKENS = 8_000  # the most that some providers accept
_VERBATIM_FIELDS = ("requests", "retired", "worth_learning", "read", "waiting", "tokens", "decision")


def save_run(tx: Transaction, run: Run, prepared: PreparedBrief) -> None:
    """Insert or update the note of `run`, which answers the brief `prepared`."""
    body = {name: getattr(run, name) for name in _VERBATIM_FIELDS} | {
        "message": run.message.partition(": ")[0],  # the remainder is a learner's own output
        "proposed": [memory.id for memory in run.proposed],
        "updated": run.updated,
        "summarized": run.summarized,
        "refused": [refusal.check for refusal in run.refused],
        "basis": prepared.processed_ids,
    }
    if prepared.brief.id:  # the brief was issued, so further answers may follow
        body |= {"short_ids": prepared.short_ids, "second_pass": prepared.stage != "turns"}
    if find_note(tx.store, run.id):
        tx.update_note(run.id, "dream", state=run.status, body=body)
    else:
        tx.add_note("dream", body, id=run.id, key=run.learner, state=run.status, at=run.at, action="dream")


def get_run_note(store: Store, run_id: str) -> Note:
    note = find_note(store, run_id)
    if note is None or note.type != "dream":
        raise NotFound(f"No dream has the id {run_id}; `reverie dream log` lists the ids.")
    return note


def load_run(store: Store, note: Note) -> Run:
    body = DREAM.get_body(note)
    return Run(
        id=note.id,
        at=note.at,
        learner=note.key,
        status=cast(RunStatus, note.state),
        message=body["message"],
        proposed=memories.list_memories_by_id(store, body["proposed"]),
        updated=body.get("updated", []),
        summarized=body.get("summarized", []),
        refused=[Refusal(check, "") for check in body["refused"]],
        **{name: note.body[name] for name in _VERBATIM_FIELDS},
    )


def list_runs(store: Store, limit: int) -> list[Run]:
    return [load_run(store, note) for note in list_notes(store, "dream", limit=limit)]


def compute_token_budget(store: Store, settings: Settings) -> int:
    """Return the per-run limit, or the remainder of the daily limit after the last 24 hours if that is lower."""
    spent_tokens = sum_dream_tokens(store, get_current_time() - timedelta(days=1))
    return max(min(settings.dream_tokens_per_run, settings.dream_tokens_per_day - spent_tokens), 0)


def compute_response_budget(token_budget: int) -> int:
    """Return the part of `token_budget` that is reserved for the model's response."""
    return min(token_budget // 4, MAX_RESPONSE_TOKENS)


class _DryRunAbort(Exception):
    """Rolls the transaction of a dry run back."""


def roll_back_run(store: Store, actor: Actor, run_id: str, *, dry_run: bool) -> Rollback:
    rollback = Rollback(run_id)
    with suppress(_DryRunAbort), store.write(actor) as tx:
        note = get_run_note(store, run_id)
        if note.state != "done":
            raise InvalidInput(f"The dream {run_id} has the status {note.state!r}; a rollback requires 'done'.")
        body = DREAM.get_body(note)
        with tx.record_decision("rollback", f"the person rolled back {run_id}") as decision_id:
            if body["decision"]:
                undo_result = undo_decision(tx, body["decision"])
                rollback.undone, rollback.skipped = undo_result.restored, undo_result.skipped
            tx.update_note(run_id, "undo", state="rolled back")
        if dry_run:
            raise _DryRunAbort
        rollback.decision = decision_id
        study_path = get_study_path(store.sidecar_directory)
        dismissed_ids = study.integration.change_suggestion_states(
            study_path, body["worth_learning"], "open", "dismissed"
        )
        if dismissed_ids or "dismissed" in body:
            tx.update_note(run_id, "undo", body={**body, "dismissed": dismissed_ids})
    return rollback


def complete_rollback_undo(tx: Transaction, result: Undone) -> None:
    """If `result` undid a rollback, reopen its study suggestions. Raise if a later dream has proposed the same."""
    decision = find_note(tx.store, result.decision)
    if not decision or (decision.key, decision.state) != ("rollback", UNDONE_STATE):
        return
    for memory in memories.list_memories_by_id(tx.store, result.restored):
        if memory.status in ("active", "pending"):
            require_unique_text(tx, memory)
    study_path = get_study_path(tx.store.sidecar_directory)
    for note in list_notes(tx.store, DREAM.name, id=list(DECISION.get_body(decision)["notes"])):
        dismissed_ids = DREAM.get_body(note).get("dismissed", [])
        study.integration.change_suggestion_states(study_path, dismissed_ids, "dismissed", "open")


def release_evidence(store: Store, run_id: str) -> list[str]:
    """Return a rolled-back run's evidence ids. Delete its dismissed suggestions, so that they can recur."""
    note = get_run_note(store, run_id)
    if note.state != "rolled back":
        raise InvalidInput(f"The dream {run_id} has the status {note.state!r}; roll it back first.")
    body = DREAM.get_body(note)
    study.integration.erase_dismissed_suggestions(get_study_path(store.sidecar_directory), body.get("dismissed", []))
    return body["basis"]
