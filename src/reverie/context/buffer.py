"""Collects the lines of a context by section, within a token budget."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reverie.context.markup import FOOTER, HEADER, MAX_CONTEXT_BYTES, count_bytes, quote_text, wrap_lines
from reverie.text.token_count import count_tokens
from reverie.types import Memory

BYTES_PER_TOKEN = 4  # Codex's estimate; a budget holds by it as well as by `count_tokens`

# The sections in output order, with their headings. A memory's kind is its section in the compact format.
HEADINGS = {
    "block": "",
    "match": "",
    "update": "New since this conversation started, in place of anything earlier on the same subject:",
    "dated": "These may conflict; the newest is first:",
    "rule": "Rules:",
    "constraint": "Constraints:",
    "preference": "Preferences:",
    "decision": "Decisions:",
    "fact": "Facts:",
    "lesson": "Lessons:",
    "skill": "Skills:",
    "opinion": "Opinions:",
    "summary": "Summaries:",
    "index": "",
    "notice": "",
}


class Line(NamedTuple):
    section: str
    text: str
    sort_key: float = 0  # within the section, ascending


def format_memory(
    memory: Memory, *, is_compact: bool = False, has_date: bool = True, remarks: Sequence[str] = ()
) -> str:
    """Return a line that is correct on its own. The compact format omits the id and the kind."""
    detail, qualifiers = memory.detail, []
    if not memory.confirmed:
        qualifiers.append("unconfirmed")
    if memory.disputed:
        qualifiers.append("disputed")
    if condition := detail.get("when"):
        qualifiers.append(f"when {quote_text(str(condition))}")
    for key, label in ("paths", "for the files"), ("commands", "for the commands"):
        # An imported rule's text names its files already.
        if patterns := [item for item in detail.get(key, ()) if "file" not in detail or item not in memory.text]:
            qualifiers.append(f"{label} {', '.join(map(quote_text, patterns))}")
    if detail.get("enforce"):
        qualifiers.append("enforced")
    if detail.get("steps"):
        qualifiers.append(f"`get` {memory.id} has the steps")
    date_fields = [f"{memory.observed_at:%Y-%m-%d}"] if has_date else []
    fields = date_fields if is_compact else [memory.id, *date_fields, memory.kind]
    if memory.pinned:
        fields = [*fields[:2], f"core {quote_text(memory.pinned)}"]
    if qualifiers or remarks:
        fields.append(f"({'; '.join([*qualifiers, *remarks])})")
    return f"- {' '.join(fields)}{': ' if fields else ''}{quote_text(memory.text)}"


def count_budget_tokens(text: str) -> int:
    """Return the part of a budget that `text` takes by the greater of the two estimates."""
    return max(count_tokens(text), math.ceil(count_bytes(text) / BYTES_PER_TOKEN))


class ContextBuffer:
    def __init__(self, token_budget: int) -> None:
        wrapper = f"{HEADER}\n{FOOTER}"
        self.remaining_tokens = token_budget - count_tokens(wrapper)
        self._remaining_bytes = min(BYTES_PER_TOKEN * token_budget, MAX_CONTEXT_BYTES) - count_bytes(wrapper)
        self._lines_by_section: dict[str, list[Line]] = {}

    def add_lines(self, lines: Sequence[Line], reserved_tokens: int = 0) -> bool:
        """Add all of `lines` if `reserved_tokens` remain afterwards, or else none. Return whether they were added."""
        new_sections = {line.section for line in lines} - self._lines_by_section.keys()
        texts = [*filter(None, map(HEADINGS.get, new_sections)), *(line.text for line in lines)]
        byte_count = sum(count_bytes(text) + 1 for text in texts)
        if byte_count > self._remaining_bytes - BYTES_PER_TOKEN * reserved_tokens:
            return False
        token_count = sum(count_tokens(f"{text}\n") for text in texts)
        if token_count > self.remaining_tokens - reserved_tokens:
            return False
        for line in lines:
            self._lines_by_section.setdefault(line.section, []).append(line)
        self.remaining_tokens -= token_count
        self._remaining_bytes -= byte_count
        return True

    def add_line(self, text: str, reserved_tokens: int = 0) -> bool:
        """Add `text`, which may have several lines, after the memories. Return whether it fits."""
        return self.add_lines([Line("notice", text)], reserved_tokens)

    @property
    def lines(self) -> list[str]:
        texts: list[str] = []
        for section, heading in HEADINGS.items():
            if lines := sorted(self._lines_by_section.get(section, ()), key=lambda line: line.sort_key):
                texts += filter(None, [heading, *(line.text for line in lines)])
        return texts

    @property
    def text(self) -> str:
        return wrap_lines(self.lines)
