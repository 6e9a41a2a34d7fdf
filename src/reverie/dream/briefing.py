"""The first pass of a language model: briefs of one project's unread turns, in time order, with short ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, chain, takewhile
from typing import TYPE_CHECKING

from reverie.dream import content_filter, excerpts, failures, prompt, utterances
from reverie.dream.evidence import INTERRUPTION_EVENTS, build_evidence
from reverie.dream.types import Brief, Evidence, Passage, PreparedBrief
from reverie.storage import messages
from reverie.storage.validation import hash_normalized_text
from reverie.text.synonyms import extract_concepts
from reverie.text.token_count import count_tokens
from reverie.types import Memory, StoredMessage

if TYPE_CHECKING:
    from reverie.dream.vendors import SendPolicy
    from reverie.storage.store import Store

# Fractions of the tokens left after the prompt's instructions; chosen by inspection.
KNOWN_MEMORY_FRACTION = 0.12
FAILURE_FRACTION = 0.08
_MIN_KNOWN_MEMORY_OVERLAP = 0.25  # of a memory's concepts, in one turn
_MAX_DEPENDENT_TURN_WORDS = 10  # a longer turn is understood without the question that it answers
_LINE_OVERHEAD_TOKENS = 6
_HEADING_TOKENS = 13
_PAGE_SIZE = 200


@dataclass
class _Window:
    """The newest unread messages of one project that fit in a brief."""

    turns: dict[int, Evidence] = field(default_factory=dict)  # by normalized text hash
    failures: list[StoredMessage] = field(default_factory=list)
    message_ids: list[str] = field(default_factory=list)  # including the messages that get no line


@dataclass
class BriefBuilder:
    store: Store
    policy: SendPolicy
    max_tokens: int
    max_proposals: int

    def iterate_briefs(self, scope: str | None, message_ids: Sequence[str]) -> Iterator[PreparedBrief]:
        """Divide `message_ids`, which are in `scope` and newest first, into briefs. Stop if no turn fits."""
        data_budget = self.max_tokens - count_tokens(self._render_prompt("", "", "English and Chinese"))
        memory_budget, failure_budget = int(data_budget * KNOWN_MEMORY_FRACTION), int(data_budget * FAILURE_FRACTION)
        known_memories = prompt.list_sendable_memories(self.store, self.policy, scope)
        failure_index = failures.FailureIndex(self.store, self.policy, scope)
        while message_ids:
            window = self._fill_window(message_ids, data_budget - memory_budget - failure_budget)
            if not window.message_ids:
                return
            message_ids = message_ids[len(window.message_ids) :]
            turns = _sort_by_conversation(list(window.turns.values()))
            recurring_failures = prompt.take_within_budget(
                failure_index.iterate_recurring(window.failures), _format_failure, failure_budget
            )
            memories = prompt.take_within_budget(
                _select_relevant(known_memories, [*turns, *recurring_failures]), prompt.format_memory, memory_budget
            )
            yield self._assemble_brief(scope, turns, recurring_failures, memories, window.message_ids)

    def _fill_window(self, message_ids: Sequence[str], token_budget: int) -> _Window:
        window, sessions = _Window(), set[str]()
        pages = batched(message_ids, _PAGE_SIZE, strict=False)
        for message in chain.from_iterable(messages.list_messages_by_id(self.store, page) for page in pages):
            if message.event == "failure":
                window.failures.append(message)
            elif content_filter.is_informative(text := excerpts.shorten_turn(message.text)):
                text_hash = hash_normalized_text(message.text)
                if duplicate := window.turns.get(text_hash):
                    duplicate.copies.append(message.id)
                else:
                    turn = self._build_turn(message, text)
                    token_budget -= count_tokens(_format_turn(turn)) + _LINE_OVERHEAD_TOKENS
                    token_budget -= _HEADING_TOKENS * (message.session not in sessions)
                    if token_budget < 0:
                        break
                    window.turns[text_hash] = turn
                    sessions.add(message.session)
            window.message_ids.append(message.id)
        return window

    def _build_turn(self, message: StoredMessage, text: str) -> Evidence:
        """Attach the agent's last words if the turn interrupts them, or is a short answer to their question."""
        if message.role != "user":
            return build_evidence(message, "report", text)
        is_feedback = message.session == messages.FEEDBACK_SESSION
        preceding_turns = [] if is_feedback else messages.list_turns(self.store, message, -3, -1)
        agent_turns = list(takewhile(lambda turn: turn.role != "user", reversed(preceding_turns)))
        is_correction = any(turn.event in INTERRUPTION_EVENTS for turn in (message, *agent_turns))
        turn = build_evidence(message, "correction" if is_correction else "turn", text)
        if reply := next((turn for turn in agent_turns if turn.role == "assistant"), None):
            tail = excerpts.get_tail(excerpts.format_line(reply.text), excerpts.CONTEXT_CHARS)
            is_short = utterances.count_words(text) <= _MAX_DEPENDENT_TURN_WORDS
            if is_correction or (is_short and tail.endswith(("?", "？"))):
                turn.context = [Passage(reply.id, reply.role, tail)]
        return turn

    def _assemble_brief(
        self,
        scope: str | None,
        turns: list[Evidence],
        recurring_failures: list[Evidence],
        memories: list[Memory],
        message_ids: list[str],
    ) -> PreparedBrief:
        evidence = [*turns, *recurring_failures]
        if not evidence:
            return PreparedBrief(Brief(), scope, message_ids)
        short_ids = {str(number): [item.id, *item.copies] for number, item in enumerate(evidence, 1)}
        lines, session = [], None
        for number, turn in enumerate(turns, 1):
            if turn.session != session:
                lines.append(f"# {turn.time:%Y-%m-%d}")
                session = turn.session
            lines.append(f"{number} {_format_turn(turn)}")
        if recurring_failures:
            lines += ["", "Failures that recurred in several conversations, each with what the agent did next:"]
            lines += [f"{n} {_format_failure(item)}" for n, item in enumerate(recurring_failures, len(turns) + 1)]
        text = self._render_prompt(
            prompt.format_memories(memories, short_ids), "\n".join(lines), prompt.get_cue_languages(*turns, *memories)
        )
        brief = Brief(text=text, tokens=count_tokens(text), evidence=evidence, known=memories, most=self.max_proposals)
        return PreparedBrief(brief, scope, message_ids, short_ids)

    def _render_prompt(self, known: str, evidence: str, languages: str) -> str:
        return prompt.render_template(
            "dream",
            most=self.max_proposals,
            injection_fields=prompt.render_template("injection_fields", languages=languages),
            known=known,
            evidence=evidence,
        )


def _sort_by_conversation(turns_newest_first: list[Evidence]) -> list[Evidence]:
    """Order conversations by their first turn, so that concurrent ones are not interleaved."""
    conversations: dict[str | None, list[Evidence]] = {}
    for turn in reversed(turns_newest_first):
        conversations.setdefault(turn.session, []).append(turn)
    return list(chain.from_iterable(conversations.values()))


def _select_relevant(memories: list[Memory], evidence: list[Evidence]) -> list[Memory]:
    """Return the memories that an item of `evidence` may repeat or contradict, the most similar first."""
    if not memories:
        return []
    evidence_terms = [extract_concepts(item.text) for item in evidence]
    overlaps = {}
    for memory in memories:
        terms = extract_concepts(memory.text)
        shared_count = max((len(terms & item_terms) for item_terms in evidence_terms), default=0)
        overlaps[memory.id] = shared_count / max(len(terms), 1)
    relevant_memories = [memory for memory in memories if overlaps[memory.id] >= _MIN_KNOWN_MEMORY_OVERLAP]
    return sorted(relevant_memories, key=lambda memory: -overlaps[memory.id])


def _format_turn(turn: Evidence) -> str:
    markers = {"correction": "! ", "report": "(an agent's report) "}
    context = "".join(f"(agent: {passage.text}) " for passage in turn.context)
    return f"{_format_count(turn)}{markers.get(turn.kind, '')}{context}{turn.text}"


def _format_failure(failure: Evidence) -> str:
    context = "".join(f" (agent: {passage.text})" for passage in failure.context)
    return f"{_format_count(failure)}{failure.text}{context}"


def _format_count(item: Evidence) -> str:
    return f"×{len(item.copies) + 1} " if item.copies else ""
