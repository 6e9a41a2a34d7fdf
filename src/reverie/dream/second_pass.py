"""The second pass of a language model: the candidates of all briefs, undecided pairs, and memories without cues."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from reverie.dream import excerpts, prompt
from reverie.dream.turn_index import MAX_INDEXED_TURNS, TurnIndex, find_closest_sentence
from reverie.dream.types import Brief, Evidence, EvidenceKind, PreparedBrief
from reverie.memories import conflicts
from reverie.storage import memories, messages, notes
from reverie.storage.notes import DREAM_EXAMINED
from reverie.text.synonyms import compute_concept_coverage
from reverie.text.token_count import count_tokens
from reverie.types import GUIDANCE_KINDS, Memory

if TYPE_CHECKING:
    from reverie.dream.vendors import SendPolicy
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

# Chosen by inspection.
_MAX_CANDIDATES = 500
_MAX_ANNOTATED_MEMORIES = 300  # the newest of a vault
_MAX_UNDECIDED_PAIRS = 200
_MAX_LATER_TURNS = 2  # for each candidate
_MAX_QUOTE_CHARS = 160
_MIN_LATER_TURN_COVERAGE = 0.25
_MIN_RELATED_MEMORY_COVERAGE = 0.5
_ANNOTATED_KINDS = (*GUIDANCE_KINDS, "decision", "fact")

type Pair = tuple[Memory, Memory]


@dataclass
class SecondPassBuilder:
    store: Store
    policy: SendPolicy
    max_tokens: int
    max_proposals: int

    def list_due_scopes(self) -> list[str | None]:
        """Return the scopes that have something which no second pass has examined."""
        # One brief has no repeats across briefs, so its candidates alone need no second pass.
        has_several_sources = len({memory.decision for memory in self._candidates}) > 1
        new_candidates = [memory for memory in self._candidates if memory.id not in self._examined_ids]
        scopes = [memory.scope for memory in (new_candidates if has_several_sources else [])]
        scopes += [_get_pair_scope(pair) for pair in self._pairs]
        return list(dict.fromkeys([*scopes, *(memory.scope for memory in self._unannotated)]))

    def build_brief(self, scope: str | None) -> PreparedBrief:
        """Return the brief of `scope`, which is empty if nothing unexamined fits in `max_tokens`."""
        budget = self.max_tokens - count_tokens(self._render_prompt("English and Chinese"))
        all_candidates = [memory for memory in self._candidates if memory.scope == scope]
        all_candidates.sort(key=lambda memory: memory.id in self._examined_ids)
        if all(memory.id in self._examined_ids for memory in all_candidates):
            all_candidates = []
        descriptions = self._describe_candidates(all_candidates, scope)
        candidates = prompt.take_within_budget(all_candidates, lambda memory: descriptions[memory.id], budget * 2 // 3)
        # Every pair and every memory without cues takes one of the proposals.
        item_limit = max(self.max_proposals - len(candidates) // 2, 0)
        all_pairs = [pair for pair in self._pairs if _get_pair_scope(pair) == scope]
        pairs = prompt.take_within_budget(all_pairs[:item_limit], _format_pair, budget // 9)
        all_unannotated = [memory for memory in self._unannotated if memory.scope == scope]
        unannotated = prompt.take_within_budget(
            all_unannotated[: item_limit - len(pairs)], prompt.format_memory, budget // 9
        )
        if not (candidates or pairs or unannotated):
            return PreparedBrief(Brief(), scope)
        known = prompt.take_within_budget(self._list_related(candidates, scope), prompt.format_memory, budget // 9)

        short_ids: dict[str, list[str]] = {}
        text = self._render_prompt(
            prompt.get_cue_languages(*candidates, *unannotated),
            known=prompt.format_memories(known, short_ids),
            candidates="\n".join(
                f"{prompt.assign_short_id(memory, short_ids)} {descriptions[memory.id]}" for memory in candidates
            ),
            pairs="\n\n".join(
                "\n".join(f"{prompt.assign_short_id(side, short_ids)} {_format_dated(side)}" for side in pair)
                for pair in pairs
            ),
            unannotated=prompt.format_memories(unannotated, short_ids),
        )
        evidence = [
            *(_build_evidence("candidate", memory) for memory in candidates),
            *(_build_evidence("pair", newer) for _, newer in pairs),
            *(_build_evidence("unannotated", memory) for memory in unannotated),
        ]
        brief = Brief(text=text, tokens=count_tokens(text), evidence=evidence, known=known, most=self.max_proposals)
        examined_ids = [*(memory.id for memory in (*candidates, *unannotated)), *map(_get_pair_id, pairs)]
        return PreparedBrief(brief, scope, examined_ids, short_ids, stage="second_pass")

    @cached_property
    def _examined_ids(self) -> set[str]:
        return get_examined_ids(self.store)

    @cached_property
    def _candidates(self) -> list[Memory]:
        pending = memories.list_pending_memories(self.store, self.policy.scopes, _MAX_CANDIDATES)
        return self.policy.filter_memories(memory for memory in pending if memory.origin == "dream")

    @cached_property
    def _pairs(self) -> list[Pair]:
        return [
            pair
            for pair in conflicts.list_undecided_pairs(self.store, self.policy.scopes, _MAX_UNDECIDED_PAIRS)
            if _get_pair_id(pair) not in self._examined_ids and len(self.policy.filter_memories(pair)) == 2
        ]

    @cached_property
    def _active_memories(self) -> list[Memory]:
        return self.policy.filter_memories(
            memories.list_memories(self.store, self.policy.scopes, kind=_ANNOTATED_KINDS, limit=_MAX_ANNOTATED_MEMORIES)
        )

    @cached_property
    def _unannotated(self) -> list[Memory]:
        return [
            memory
            for memory in self._active_memories
            if not (memory.detail.get("examples") or memory.pinned or memory.id in self._examined_ids)
            and memory.origin != "shared"
        ]

    def _list_related(self, candidates: list[Memory], scope: str | None) -> list[Memory]:
        return [
            memory
            for memory in self._active_memories
            if memory.scope in (scope, None) and any(_is_related(candidate, memory) for candidate in candidates)
        ]

    def _describe_candidates(self, candidates: list[Memory], scope: str | None) -> dict[str, str]:
        if not candidates:
            return {}
        turns = messages.list_recent_turns(self.store, [scope or ""], MAX_INDEXED_TURNS)
        turn_index = TurnIndex(filter(self.policy.can_send, turns))
        other_memories = [
            other for other in self._candidates + self._active_memories if other.scope not in (scope, None)
        ]
        return {memory.id: self._describe_candidate(memory, turn_index, other_memories) for memory in candidates}

    def _describe_candidate(self, memory: Memory, turn_index: TurnIndex, other_memories: list[Memory]) -> str:
        quotes = {anchor.record: anchor.quote for anchor in memory.anchors if anchor.record and anchor.quote}
        sources = list(filter(self.policy.can_send, messages.list_messages_by_id(self.store, list(quotes))))
        last_time = max((source.time for source in sources), default=memory.observed_at)
        text = excerpts.format_line(" ".join([memory.text, memory.detail.get("steps", "")]))
        lines = [f"({memory.kind}, said {len(sources)}×, last on {last_time:%Y-%m-%d}) {text}"]
        lines += [f"  from: {_shorten_quote(quotes[source.id])}" for source in sources[:1]]
        matches = turn_index.list_matches(memory.text, _MIN_LATER_TURN_COVERAGE)
        for turn in [turn for turn in matches if turn.time > last_time][:_MAX_LATER_TURNS]:
            lines.append(f"  later: {_shorten_quote(find_closest_sentence(turn.text, memory.text) or '')}")
        if other := next((other for other in other_memories if _is_related(memory, other)), None):
            lines.append(f"  another project: {_shorten_quote(other.text)}")
        return "\n".join(lines)

    def _render_prompt(self, languages: str, **lists: str) -> str:
        return prompt.render_template(
            "second_pass",
            most=self.max_proposals,
            injection_fields=prompt.render_template("injection_fields", languages=languages),
            **{name: lists.get(name) or "(none)" for name in ("known", "candidates", "pairs", "unannotated")},
        )


def get_examined_ids(store: Store) -> set[str]:
    return {id for note in notes.list_notes(store, DREAM_EXAMINED.name) for id in DREAM_EXAMINED.get_body(note)["ids"]}


def mark_examined(tx: Transaction, ids: list[str]) -> None:
    tx.add_note(DREAM_EXAMINED.name, {"ids": ids})


def _is_related(candidate: Memory, other: Memory) -> bool:
    return compute_concept_coverage(candidate.text, by=other.text) >= _MIN_RELATED_MEMORY_COVERAGE


def _get_pair_scope(pair: Pair) -> str | None:
    return pair[0].scope or pair[1].scope


def _get_pair_id(pair: Pair) -> str:
    return f"{pair[0].id} {pair[1].id}"


def _shorten_quote(text: str) -> str:
    return excerpts.get_head(excerpts.format_line(text), _MAX_QUOTE_CHARS)


def _format_dated(memory: Memory) -> str:
    return f"{memory.observed_at:%Y-%m-%d} {prompt.format_memory(memory)}"


def _format_pair(pair: Pair) -> str:
    return "\n".join(map(_format_dated, pair))


def _build_evidence(kind: EvidenceKind, memory: Memory) -> Evidence:
    return Evidence(memory.id, None, kind, memory.text, 0.0, memory.scope, memory.observed_at)
