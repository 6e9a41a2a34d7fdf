"""Validates and changes the `detail` keys that decide when a memory is injected: triggers and example prompts."""

from collections.abc import Sequence
from typing import Any

from reverie import authorization
from reverie.errors import InvalidInput, TooLarge
from reverie.storage.validation import sanitize_text
from reverie.types import Actor, Memory

MAX_ITEM_COUNT = 100  # for each of the lists
MAX_ITEM_CHARS = 500
_LIST_KEYS = ("paths", "commands", "examples")


def apply_triggers(
    detail: dict[str, Any],
    actor: Actor,
    *,
    paths: Sequence[str] | None = None,
    commands: Sequence[str] | None = None,
    examples: Sequence[str] | None = None,
    enforce: bool | None = None,
) -> dict[str, Any]:
    """Return a copy of `detail` with the given values. None keeps a value, and an empty one removes it."""
    lists = {"paths": paths, "commands": commands, "examples": examples}
    changes: dict[str, Any] = {name: validate_items(name, items) for name, items in lists.items() if items is not None}
    if enforce is not None:
        changes["enforce"] = bool(enforce)
    result = {key: value for key, value in (detail | changes).items() if value or key not in changes}
    if result.get("enforce") or detail.get("enforce"):
        if any(result.get(key) != detail.get(key) for key in ("paths", "commands", "enforce")):
            authorization.require_person(actor, "set enforce or change an enforced rule's triggers")
        if result.get("enforce") and not (result.get("paths") or result.get("commands")):
            raise InvalidInput("enforce requires paths or commands, which select the tool calls to deny.")
    return result


def merge_triggers(existing: Memory, duplicate: Memory) -> dict[str, Any]:
    """Return the `detail` of `existing` with the triggers and examples of `duplicate` added.

    An unconfirmed duplicate adds nothing to a confirmed memory. If only one of the two is enforced, its triggers
    replace the other's, so that a merge never denies a call that was allowed before.
    """
    detail = existing.detail.copy()
    if existing.confirmed and not duplicate.confirmed:
        return detail
    is_enforced, is_duplicate_enforced = bool(detail.get("enforce")), bool(duplicate.detail.get("enforce"))
    if is_duplicate_enforced and not is_enforced:
        detail = {key: value for key, value in detail.items() if key not in ("paths", "commands")} | {"enforce": True}
    for key in ("examples",) if is_enforced and not is_duplicate_enforced else _LIST_KEYS:
        if items := duplicate.detail.get(key):
            detail[key] = list(dict.fromkeys([*detail.get(key, ()), *items]))[:MAX_ITEM_COUNT]
    return detail


def validate_items(name: str, items: Sequence[str]) -> list[str]:
    """Return the distinct, stripped `items` of the parameter `name`."""
    if isinstance(items, str):
        raise InvalidInput(f"{name} must be a list of strings; received one string.")
    if len(items) > MAX_ITEM_COUNT:
        raise TooLarge(f"{name} has {len(items):,} items, and the limit is {MAX_ITEM_COUNT}.")
    stripped_items = [sanitize_text(item, f"An item of {name}", MAX_ITEM_CHARS).strip() for item in items]
    if not all(stripped_items):
        raise InvalidInput(f"{name} must not contain an empty string.")
    return list(dict.fromkeys(stripped_items))
