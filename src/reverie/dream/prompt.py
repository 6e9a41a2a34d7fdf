"""The parts that every prompt shares: templates, token budgets, and the known memories."""

import json
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import chain
from string import Template
from typing import TYPE_CHECKING, Any

from reverie.dream import excerpts
from reverie.dream.types import Evidence
from reverie.storage.memories import list_changed_memories, list_memories
from reverie.text.characters import contains_han
from reverie.text.token_count import count_tokens
from reverie.types import GUIDANCE_KINDS, Memory

if TYPE_CHECKING:
    from reverie.dream.vendors import SendPolicy
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

_MAX_GUIDANCE_MEMORIES = 2_000
_MAX_CHANGED_MEMORIES = 500
_MAX_MEMORIES_PER_REVIEW_STATUS = 200
_MAX_MEMORY_CHARS = 300
_LINE_OVERHEAD_TOKENS = 6


def render_template(name: str, **values: object) -> str:
    """Fill in prompts/`name`.md. Substitution is a single pass, so a "$" in `values` stays literal."""
    template = (files("reverie.dream") / "prompts" / f"{name}.md").read_text(encoding="utf-8")
    return Template(template).substitute(values)


def format_json_line(**fields: Any) -> str:
    """Serialize the non-empty `fields`, escaped so that stored text cannot close the prompt's enclosing tag."""
    line = json.dumps({name: value for name, value in fields.items() if value}, ensure_ascii=False)
    return line.replace("</", "<\\/")


def take_within_budget[Item](
    items: Iterable[Item], format_item: Callable[[Item], str], token_budget: int
) -> list[Item]:
    """Return the longest prefix of `items` whose lines fit in `token_budget`."""
    selected_items = []
    for item in items:
        token_budget -= count_tokens(format_item(item)) + _LINE_OVERHEAD_TOKENS
        if token_budget < 0:
            break
        selected_items.append(item)
    return selected_items


def get_cue_languages(*items: Evidence | Memory) -> str:
    return "English and Chinese" if any(contains_han(item.text) for item in items) else "their language"


def list_known_memories(store: Store, scopes: Scopes) -> list[Memory]:
    """Return the rejected, pending and recently changed memories, then the guidance."""
    memories = chain(
        list_memories(store, scopes, status="rejected", limit=_MAX_MEMORIES_PER_REVIEW_STATUS),
        list_memories(store, scopes, status="pending", limit=_MAX_MEMORIES_PER_REVIEW_STATUS),
        list_changed_memories(store, 0, scopes, _MAX_CHANGED_MEMORIES),
        list_memories(store, scopes, kind=GUIDANCE_KINDS, limit=_MAX_GUIDANCE_MEMORIES),
    )
    return list({memory.id: memory for memory in memories if memory.kind != "summary"}.values())


def list_sendable_memories(store: Store, policy: SendPolicy, scope: str | None) -> list[Memory]:
    """Return the known memories of `scope` and of the global scope that `policy` allows."""
    return policy.filter_memories(list_known_memories(store, {"", scope or ""}))


def format_memory(memory: Memory) -> str:
    labels = [memory.kind, "pinned" if memory.pinned else memory.status, "" if memory.scope else "global"]
    text = excerpts.get_head(excerpts.format_line(memory.text), _MAX_MEMORY_CHARS)
    return f"({', '.join(label for label in labels if label not in ('', 'active'))}) {text}"


def assign_short_id(memory: Memory, short_ids: dict[str, list[str]]) -> str:
    """Return the short id of `memory`, adding it to `short_ids` if it has none."""
    memory_ids = {ids[0]: short_id for short_id, ids in short_ids.items() if short_id.startswith("m")}
    short_id = memory_ids.get(memory.id, f"m{len(memory_ids) + 1}")
    short_ids[short_id] = [memory.id]
    return short_id


def format_memories(memories: list[Memory], short_ids: dict[str, list[str]]) -> str:
    """Return a line for each memory, and add its id to `short_ids`."""
    return "\n".join(f"{assign_short_id(memory, short_ids)} {format_memory(memory)}" for memory in memories) or "(none)"
