"""Adds memories to a context: each at most once, and never without its counterparts."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from reverie.context.buffer import ContextBuffer, Line, format_memory
from reverie.context.markup import quote_text
from reverie.context.queries import LONG_MEMORY_CHARS, ContextQueries
from reverie.storage.counterparts import find_counterparts
from reverie.text.equivalence import normalize_statement
from reverie.types import Memory

# The instruction files that each client loads itself.
CLIENT_RULE_FILES = {
    "claude-code": ("claude.md", "claude.local.md"),
    "codex": ("agents.md", "agents.override.md"),
    "gemini-cli": ("gemini.md",),
    "qwen-code": ("qwen.md",),
}
_CONDITION_KEYS = ("when", "paths", "commands", "enforce")
_PREVIEW_CHARS = 80


class Selection:
    """`reasons` says, by memory id, why each memory that was considered is or is not in the context."""

    def __init__(
        self,
        queries: ContextQueries,
        token_budget: int,
        client: str | None = None,
        injected_ids: Collection[str] = (),
        *,
        has_compact_dates: bool = True,
    ) -> None:
        self.queries = queries
        self.buffer = ContextBuffer(token_budget)
        self.client = client
        self.has_compact_dates = has_compact_dates
        self.injected_ids = injected_ids  # already received by the session
        self.memory_by_id: dict[str, Memory] = {}
        self.omitted_memories: list[Memory] = []  # over the budget
        self.reasons: dict[str, str] = {}
        self._counterparts_by_id: dict[str, list[Memory]] = {}
        self._linked_ids: set[str] = set()  # have or are a counterpart
        self._rival_ids: set[str] = set()  # those of them whose pair is disputed, or within one network
        self._untrusted_ids: set[str] = set()
        self._id_by_statement: dict[str, str] = {}

    @cached_property
    def _shadowed_ids(self) -> set[str]:
        return self.queries.get_shadowed_ids()

    def find_exclusion_reason(self, memory: Memory) -> str | None:
        if memory.id in self.injected_ids:
            return "this conversation has already received or stated it"
        if memory.id in self._shadowed_ids:
            return "a memory of this project overrides it"
        if self.client and is_loaded_by_client(memory, self.client):
            return f"{self.client} loads its file itself"
        return None

    def exclude_redundant(self, memories: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in memories if not self.find_exclusion_reason(memory)]

    def load_counterparts(self, memories: Iterable[Memory]) -> None:
        """Load the counterparts of `memories`, transitively. Call it before `add_memory`."""
        queries = self.queries
        memory_by_id = {memory.id: memory for memory in memories}
        ids = memory_by_id.keys() - self._counterparts_by_id.keys()
        while ids:
            counterparts_by_id = find_counterparts(queries.store, ids, queries.scopes, queries.now)
            self._counterparts_by_id |= {id: counterparts_by_id.get(id, []) for id in ids}
            others = [other for counterparts in counterparts_by_id.values() for other in counterparts]
            if draft_ids := {other.id for other in others if not other.confirmed}:
                self._untrusted_ids |= draft_ids - {memory.id for memory in queries.list_trusted_by_id(draft_ids)}
            self._linked_ids.update(counterparts_by_id, (other.id for other in others))
            for id, counterparts in counterparts_by_id.items():
                memory = memory_by_id[id]
                rivals = [other.id for other in counterparts if memory.disputed or memory.network == other.network]
                self._rival_ids.update([id, *rivals] if rivals else ())
            memory_by_id |= {other.id: other for other in others}
            ids = {other.id for other in others} - self._counterparts_by_id.keys()

    def list_group(self, memory: Memory) -> list[Memory]:
        """Return `memory` and its trusted counterparts, without those that are in the context already."""
        group = {memory.id: memory}
        for member in (queue := [memory]):
            for other in self._counterparts_by_id.get(member.id, ()):
                if other.id not in group and other.id not in self._untrusted_ids:
                    group[other.id] = other
                    queue.append(other)
        return [member for member in group.values() if member.id not in self.memory_by_id]

    def add_memory(
        self, memory: Memory, reason: str, *, is_compact: bool = False, reserved_tokens: int = 0, section: str = "match"
    ) -> bool:
        """Add `memory` with its counterparts if all fit. None is truncated: part of a rule can mean its opposite."""
        statement = repr([normalize_statement(memory.text), *map(memory.detail.get, _CONDITION_KEYS)])
        if (equal_id := self._id_by_statement.get(statement, memory.id)) != memory.id and not memory.pinned:
            self.reasons.setdefault(memory.id, f"{equal_id} says the same")  # such as a copy adopted from a hub
            return True
        group = self.list_group(memory)
        if not self.buffer.add_lines(
            [self._build_line(member, is_compact, section) for member in group], reserved_tokens
        ):
            self.omitted_memories.append(memory)
            self.reasons[memory.id] = f"{reason}, but it is over the budget"
            return False
        self._id_by_statement[statement] = memory.id
        for member in group:
            self.memory_by_id[member.id] = member
            self.reasons[member.id] = reason if member is memory else f"it may replace or contradict {memory.id}"
        return True

    def add_previews(self, reserved_tokens: int = 0) -> None:
        """Name the omitted memories that are too long for the remaining budget, so that the agent can read them."""
        for memory in self.omitted_memories:
            if len(memory.text) > LONG_MEMORY_CHARS and memory.id not in self._linked_ids:
                preview = quote_text(memory.text[:_PREVIEW_CHARS])
                text = f"- {memory.id} is too long to show; `get` reads it. It begins {preview}"
                self.buffer.add_lines([Line("index", text)], reserved_tokens)

    def _build_line(self, memory: Memory, is_compact: bool, section: str) -> Line:
        # If every line has a date, a rule needn't be cast in doubt for resembling a fact.
        if memory.id in (self._rival_ids if is_compact and self.has_compact_dates else self._linked_ids):
            # An untrusted draft must neither instruct the agent nor suppress the memory that it contradicts.
            remarks = [
                f"the unreviewed draft {other.id} of {other.observed_at:%Y-%m-%d} differs"
                for other in self._counterparts_by_id[memory.id]
                if other.id in self._untrusted_ids
            ]
            return Line("dated", format_memory(memory, remarks=remarks), -memory.observed_at.timestamp())
        if memory.pinned or not is_compact:
            text = format_memory(memory, is_compact=is_compact, has_date=not is_compact)
            return Line("block" if memory.pinned else section, text)
        text = format_memory(memory, is_compact=True, has_date=self.has_compact_dates)
        return Line(memory.kind, text, -memory.observed_at.timestamp())


def is_loaded_by_client(memory: Memory, client: str) -> bool:
    """Return whether `memory` was imported from an instruction file that `client` reads itself."""
    if "file" not in memory.detail:
        return False
    for path in map(Path, [memory.detail["file"], *memory.detail.get("also", ())]):
        is_loaded = path.name.lower() in CLIENT_RULE_FILES.get(client, ())
        if client == "claude-code" and not is_loaded:
            is_loaded = {".claude", "rules"} <= set(path.parts) or (
                path.name == "AGENTS.md"  # its fallback in a project that has no CLAUDE.md
                and memory.scope is not None
                and not any((path.parent / name).exists() for name in ("CLAUDE.md", ".claude/CLAUDE.md"))
            )
        if is_loaded and path.exists():
            return True
    return False
