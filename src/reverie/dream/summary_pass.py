"""The last pass of a language model: summaries of the conversation in a project's handoff, and of its main entities."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from reverie.conversations import catalog, handoff
from reverie.conversations.excerpts import is_substantial
from reverie.database import from_epoch_microseconds
from reverie.dream import excerpts, prompt
from reverie.dream.second_pass import get_examined_ids
from reverie.dream.types import Brief, Evidence, PreparedBrief
from reverie.memories import entities, entity_ranking
from reverie.scopes import compute_digest
from reverie.storage import conversations, messages
from reverie.storage.clock import get_vault_time
from reverie.text.token_count import count_tokens
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.dream.vendors import SendPolicy
    from reverie.storage.store import Store

# Chosen by inspection, so that a project's first brief has about 4,000 tokens and a later one about 1,500.
MAX_AGE = timedelta(days=14)  # of a summarized conversation: after that, the handoff is only a title
ENTITY_REFRESH_INTERVAL = timedelta(days=7)  # for new discussions; a changed memory makes a summary due at once
MAX_ENTITIES = 10
MIN_ENTITY_LINES = 3
MAX_ENTITY_MEMORIES = 4
MAX_ENTITY_DISCUSSIONS = 4
MIN_REQUESTS = 3  # the handoff already quotes the first request and the last
MAX_EXCHANGES = 6  # the last ones; the first request is shown too
MAX_CONVERSATION_WORDS = 70
MAX_ENTITY_WORDS = 60
_REQUEST_CHARS = 240
_REPLY_CHARS = 400
_CLOSING_REPLY_CHARS = 1_200


class _Subject(NamedTuple):
    heading: str
    lines: list[Evidence]  # the last one is the summary's target

    @property
    def key(self) -> str:
        """Identifies these lines, so that a subject which the learner omitted returns only when they change."""
        return compute_digest(" ".join(line.id for line in self.lines))[:16]


@dataclass
class SummaryPassBuilder:
    store: Store
    policy: SendPolicy
    max_tokens: int
    max_proposals: int

    def iterate_briefs(self) -> Iterator[PreparedBrief]:
        """Yield a brief for each recently active project that has a subject without a current summary."""
        spans = conversations.list_spans(self.store, self.policy.scopes)
        recent_scopes = (span.scope for span in spans if self._is_recent(from_epoch_microseconds(span.last_time)))
        token_budget = self.max_tokens - count_tokens(_render_prompt(""))
        for scope in filter(self.policy.is_scope_allowed, filter(None, dict.fromkeys(recent_scopes))):
            subjects = [*self._iterate_conversations(scope), *self._iterate_entities(scope)]
            subjects = [subject for subject in subjects if subject.key not in self._examined_ids]
            if subjects := prompt.take_within_budget(subjects[: self.max_proposals], _format_subject, token_budget):
                yield _assemble_brief(scope, subjects)

    @cached_property
    def _now(self) -> datetime:
        return get_vault_time(self.store)

    @cached_property
    def _examined_ids(self) -> set[str]:
        return get_examined_ids(self.store)

    def _is_recent(self, time: datetime) -> bool:
        return self._now - time <= MAX_AGE

    def _iterate_conversations(self, scope: str) -> Iterator[_Subject]:
        selection = handoff.select_conversations(self.store, scope, self._now, branch=None)
        for conversation in filter(None, [selection.main, selection.parallel] if selection else []):
            if conversation.summary or not self._is_recent(conversation.ended_at):
                continue
            session_messages = messages.list_session_messages(self.store, conversation.session, scope)
            request_count = sum(message.role == "user" for message in session_messages)
            is_excerpted = request_count >= MIN_REQUESTS or "…" in conversation.ending
            if is_excerpted and all(map(self.policy.can_send, session_messages)):
                yield _Subject("conversation", _list_conversation_lines(session_messages))

    def _iterate_entities(self, scope: str) -> Iterator[_Subject]:
        for item in entity_ranking.list_entities(self.store, ["", scope], MAX_ENTITIES, None):
            entity = entities.find_entity(self.store, item.name, ["", scope])
            if entity is None or self._is_summary_fresh(entity):
                continue
            if len(lines := self._list_entity_lines(entity, scope)) >= MIN_ENTITY_LINES:
                yield _Subject(f"entity {prompt.format_json_line(name=entity.name)}", lines)

    def _is_summary_fresh(self, entity: entities.Entity) -> bool:
        if (summary := entity.summary) is None:
            return False
        has_new_discussion = any(discussion.time > summary.written_at for discussion in entity.discussions)
        return not has_new_discussion or self._now - summary.written_at < ENTITY_REFRESH_INTERVAL

    def _list_entity_lines(self, entity: entities.Entity, scope: str) -> list[Evidence]:
        """Return the first and the latest discussions, then the valid memories.

        Return none for a name that only agents used, which is mostly in passing, or whose records are all global.
        """
        discussions = {discussion.id: discussion for discussion in entity.discussions}
        sendable = list(filter(self.policy.can_send, messages.list_messages_by_id(self.store, list(discussions))))
        sendable.sort(key=lambda message: message.time)
        del sendable[1 : 1 - MAX_ENTITY_DISCUSSIONS]
        valid_memories = entities.list_valid_memories(entity.timeline, self._now)[-MAX_ENTITY_MEMORIES:]
        if not valid_memories and all(message.role != "user" for message in sendable):
            return []
        lines = []
        for message in sendable:
            discussion = discussions[message.id]
            text = excerpts.format_line(discussion.request if message.role == "user" else discussion.reply)
            lines.append(_build_line(message, f"{message.time:%Y-%m-%d} {message.role}: {text}"))
        for memory in valid_memories:
            text = f"{memory.observed_at:%Y-%m-%d} {prompt.format_memory(memory)}"
            lines.append(Evidence(memory.id, None, "subject", text, 0.0, memory.scope, memory.observed_at))
        return lines if any(line.scope == scope for line in lines) else []


def _list_conversation_lines(session_messages: list[StoredMessage]) -> list[Evidence]:
    """Return the first request, the last exchanges, and the last message, which may be a failure or an interrupt."""
    starts = sorted({0, *(index for index, message in enumerate(session_messages) if message.role == "user")})
    exchanges = [session_messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    requests = [message for message in session_messages if message.role == "user"]
    selected = [next((request for request in requests if is_substantial(request.text)), session_messages[0])]
    for exchange in exchanges[-MAX_EXCHANGES:]:
        selected += filter(None, [exchange[0], catalog.find_closing_reply(exchange)])
    last_message = max(reversed(session_messages), key=lambda message: message.time)
    closing_reply, lines = catalog.find_closing_reply(session_messages), []
    messages_by_turn = {message.turn: message for message in (*selected, last_message)}
    for message in sorted(messages_by_turn.values(), key=lambda message: (message.time, message.turn)):
        max_chars = _REPLY_CHARS if message.role == "assistant" else _REQUEST_CHARS
        text = excerpts.get_both_ends(message.text, _CLOSING_REPLY_CHARS if message is closing_reply else max_chars)
        lines.append(_build_line(message, f"{message.role}: {text}"))
    return lines


def _build_line(message: StoredMessage, text: str) -> Evidence:
    return Evidence(message.id, message.ref, "subject", text, 0.0, message.scope, message.time, session=message.session)


def _format_subject(subject: _Subject, subject_number: int = 1, first_line_number: int = 100) -> str:
    lines = (f"{number} {line.text}" for number, line in enumerate(subject.lines, first_line_number))
    return "\n".join([f"s{subject_number} {subject.heading}", *lines])


def _assemble_brief(scope: str, subjects: list[_Subject]) -> PreparedBrief:
    """A subject's short id expands to all of its lines, so its summary derives from each, whichever it quotes."""
    evidence: list[Evidence] = []
    short_ids, blocks = {}, []
    for number, subject in enumerate(subjects, 1):
        short_ids[f"s{number}"] = [line.id for line in reversed(subject.lines)]
        blocks.append(_format_subject(subject, number, len(evidence) + 1))
        evidence += subject.lines
    short_ids |= {str(number): [line.id] for number, line in enumerate(evidence, 1)}
    text = _render_prompt("\n\n".join(blocks))
    brief = Brief(text=text, tokens=count_tokens(text), evidence=evidence, most=len(subjects))
    return PreparedBrief(brief, scope, [subject.key for subject in subjects], short_ids, stage="summaries")


def _render_prompt(subjects: str) -> str:
    return prompt.render_template(
        "summaries", conversation_words=MAX_CONVERSATION_WORDS, entity_words=MAX_ENTITY_WORDS, subjects=subjects
    )
