"""The evidence of the local learner: unprocessed messages with their context, the most likely rule first."""

from collections.abc import Iterator
from itertools import batched
from typing import TYPE_CHECKING

from reverie.dream import excerpts, rule_detection, signals, tool_outcomes
from reverie.dream.backlog import Backlog
from reverie.dream.types import Evidence, EvidenceKind, Passage
from reverie.storage.messages import FEEDBACK_SESSION, list_messages_by_id, list_turns
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

MAX_EVIDENCE_CHARS = 700
MAX_CONTEXT_CHARS = 240
INTERRUPTION_EVENTS = ("rejection", "interrupt")
_PAGE_SIZE = 200


def iterate_message_evidence(store: Store, backlog: Backlog, scopes: Scopes) -> Iterator[Evidence]:
    """Yield the unprocessed messages lazily, by descending score, and drop erased ones from `backlog`."""
    for page_ids in batched(backlog.list_ids_by_score(), _PAGE_SIZE, strict=False):
        messages = list_messages_by_id(store, page_ids)
        for erased_id in set(page_ids) - {message.id for message in messages}:
            del backlog.scores[erased_id]
        for message in messages:
            if scopes is not None and (message.scope or "") not in scopes:
                continue
            if backlog.since and message.time < backlog.since:
                continue
            kind: EvidenceKind
            if message.event == "failure":
                kind = "failure"
                context = [_build_passage(turn) for turn in tool_outcomes.list_recovery_turns(store, message)]
            else:
                kind, context = _classify_turn(store, message)
            yield Evidence(
                id=message.id,
                ref=message.ref,
                kind=kind,
                text=_extract_excerpt(message),
                score=backlog.scores[message.id],
                scope=message.scope,
                time=message.time,
                context=context,
                session=message.session,
            )


def build_evidence(message: StoredMessage, kind: EvidenceKind, text: str) -> Evidence:
    return Evidence(message.id, message.ref, kind, text, 0.0, message.scope, message.time, session=message.session)


def _classify_turn(store: Store, message: StoredMessage) -> tuple[EvidenceKind, list[Passage]]:
    """Return the evidence kind of `message`, and the preceding turns that it responds to."""
    if message.role != "user":
        return "report", []
    preceding_turns = list_turns(store, message, -2, -1) if message.session != FEEDBACK_SESSION else []
    if preceding_turns and preceding_turns[-1].event not in INTERRUPTION_EVENTS:
        preceding_turns = preceding_turns[-1:]
    agent_turns = [turn for turn in preceding_turns if turn.role != "user"]
    context = [
        Passage(turn.id, turn.role, excerpts.get_tail(turn.text, MAX_CONTEXT_CHARS))
        for turn in agent_turns
        if turn.event != "success"
    ]
    if any(turn.event in INTERRUPTION_EVENTS for turn in (message, *agent_turns)):
        return "correction", context
    return "approval" if signals.is_approval(message.text) else "turn", context


def _extract_excerpt(message: StoredMessage) -> str:
    """Truncate the text of `message`; a long user turn, around its key sentence."""
    if len(message.text) <= MAX_EVIDENCE_CHARS or message.role != "user":
        return message.text[:MAX_EVIDENCE_CHARS]
    key_sentence = rule_detection.score_rule_likelihood(message.text).key_sentence
    start = max(message.text.find(key_sentence) - MAX_EVIDENCE_CHARS // 3, 0)
    return message.text[start : start + MAX_EVIDENCE_CHARS]


def _build_passage(message: StoredMessage) -> Passage:
    return Passage(message.id, message.role, message.text[: 2 * MAX_CONTEXT_CHARS])
