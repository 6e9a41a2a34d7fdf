"""Explicit feedback from the person or an agent, recorded as a vote, an edit or evidence for the next dream."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from reverie import authorization
from reverie.errors import InvalidInput, NotAllowed
from reverie.memories import editing, review
from reverie.storage import messages, notes
from reverie.storage.notes import FEEDBACK, SERVING
from reverie.storage.validation import MAX_MEMORY_CHARS, generate_id, sanitize_text
from reverie.types import Anchor, Memory, Message

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction

_IS_POSITIVE_BY_SIGNAL = {"approve": True, "helpful": True, "reject": False, "harmful": False, "correct": False}
_MAX_INJECTIONS_SCANNED = 200
_MAX_VOTES_SCANNED = 50


@dataclass
class Feedback:
    signal: str
    outcome: str  # "recorded", "counted", "counted before", "reworded" or "waits for review"
    memory: Memory | None = None
    evidence: str | None = None  # the id of the message that the next dream reads


def record_feedback(tx: Transaction, signal: str, memory: Memory | None, text: str, scope: str | None) -> Feedback:
    if signal not in _IS_POSITIVE_BY_SIGNAL:
        raise InvalidInput(f"signal must be one of {', '.join(_IS_POSITIVE_BY_SIGNAL)}, not {signal!r}.")
    text = sanitize_text(text, "Feedback", MAX_MEMORY_CHARS).strip()
    if memory is None and signal in ("helpful", "harmful"):
        raise InvalidInput(f"The signal {signal!r} requires the id of a memory.")
    if not text and (memory is None or signal == "correct"):
        raise InvalidInput(f"The signal {signal!r} requires text that states what was right or wrong.")
    if memory is None:
        return Feedback(signal, "recorded", None, _add_evidence_message(tx, signal, text, scope))
    if memory.status != "active":
        raise InvalidInput(f"Feedback requires an active memory, but {memory.id} is {memory.status}.")
    if memory.pinned:
        raise NotAllowed(f"{memory.id} is a core block, which takes no feedback; edit it with `reverie core`.")
    if signal == "correct":
        edited_memory = editing.edit_memory(tx, memory, {"text": text})
        return Feedback(signal, "waits for review" if edited_memory.status == "pending" else "reworded", edited_memory)
    return _record_vote(tx, signal, memory, text)


def _add_evidence_message(tx: Transaction, signal: str, text: str, scope: str | None) -> str | None:
    """An agent's feedback gets the role "assistant", since only the person's text can establish a rule."""
    role = "user" if authorization.is_person(tx.actor) else "assistant"
    message = Message(generate_id("f"), messages.FEEDBACK_SESSION, tx.now, role, text, scope=scope)
    message.event = None if _IS_POSITIVE_BY_SIGNAL[signal] else "rejection"
    return next(iter(tx.add_messages([message])), None)


def _record_vote(tx: Transaction, signal: str, memory: Memory, text: str) -> Feedback:
    """Count one vote per role and injection of `memory`, or per role and day if it was not injected."""
    injections = notes.list_notes(tx.store, "serving", limit=_MAX_INJECTIONS_SCANNED)
    injection_ids = (note.id for note in injections if memory.id in SERVING.get_body(note)["ids"])
    idempotency_key = f"feedback:{tx.actor.role}:{next(injection_ids, tx.now.date())}"
    previous_votes = notes.list_notes(tx.store, "feedback", key=memory.id, limit=_MAX_VOTES_SCANNED)
    if any(FEEDBACK.get_body(note)["occasion"] == idempotency_key for note in previous_votes):
        return Feedback(signal, "counted before", memory)
    is_positive = _IS_POSITIVE_BY_SIGNAL[signal]
    body = {"ids": [memory.id], "occasion": idempotency_key}
    note = tx.add_note("feedback", body, key=memory.id, state="for" if is_positive else "against", scope=memory.scope)
    tx.add_edge(note.id, "derived_from", memory.id)
    message_id = _add_evidence_message(tx, signal, text, memory.scope) if text else None
    feedback = Feedback(signal, "counted", memory, message_id)
    anchor = Anchor(message_id) if message_id else Anchor(reference=idempotency_key)
    if authorization.is_person(tx.actor) or not memory.confirmed:
        with tx.record_decision("feedback", f"{tx.actor.role} gave {memory.id} the feedback {signal}", memory.scope):
            feedback.memory = review.apply_vote(tx, memory, anchor, is_positive)
    elif not is_positive:  # an agent's positive vote is only noted, so it neither fills the queue nor entrenches a rule
        review.request_vote(tx, memory, [anchor], is_positive, f"an agent reported it as {signal}")
        feedback.outcome = "waits for review"
    return feedback
