"""Merges two histories of one memory. The functions are pure and symmetric, so every machine gets the same result."""

import json
from collections import Counter
from typing import Any, NamedTuple

from reverie.storage.ledger import encode_compact_json
from reverie.storage.replication import Version
from reverie.types import PUBLISHED_DETAIL_KEYS

# The fields of a group are merged as one value.
_FIELD_GROUPS = (
    ("text", "cues", "observed_at", "utc_offset"),
    ("status", "valid_to"),
    ("origin", "author"),
    *((name,) for name in ("scope", "kind", "confidence", "confirmed", "valid_from", "key", "pinned", "disputed")),
    ("votes",),
)
# Where both machines changed one of these differently, the person decides.
_REVIEWED_FIELDS = ("text", "scope", "kind")
_REVIEWED_DETAIL_KEYS = (*PUBLISHED_DETAIL_KEYS, "enforce")
_ENDED_STATUSES = ("superseded", "retired", "rejected")  # in order of precedence


class MergedHistory(NamedTuple):
    versions: list[Version]  # every version of both histories
    alternative: Version | None = None  # the other machine's change, if it contradicts the last version


def merge_histories(first: list[Version], second: list[Version]) -> MergedHistory:
    first_counts, second_counts = Counter(first), Counter(second)
    if first_counts == second_counts:
        return MergedHistory(max(first, second, key=encode_compact_json))
    if first_counts <= second_counts or second_counts <= first_counts:
        return MergedHistory(max(first, second, key=len))

    older, newer = sorted((first, second), key=_get_sort_key)
    common_versions = [version for version in newer if version in older]
    base = max(common_versions, key=lambda version: older.index(version) + newer.index(version), default=older[0])
    merged = _merge_versions(base, older[-1], newer[-1])
    versions = [*older, *(Counter(newer) - Counter(older)).elements()]
    if equal_head := next((head for head in (newer[-1], older[-1]) if _has_same_content(head, merged)), None):
        versions.reverse()
        versions.remove(equal_head)  # its last occurrence
        versions.reverse()
    versions.append(equal_head or merged)
    if merged.status in _ENDED_STATUSES or not _is_contradictory(base, older[-1], newer[-1]):
        return MergedHistory(versions)
    alternative = older[-1]._replace(status=merged.status, valid_to=merged.valid_to, disputed=0, decision=None)
    return MergedHistory(versions, alternative)


def _get_sort_key(history: list[Version]) -> tuple[int, str, int, str]:
    return history[-1].observed_at, history[-1].text, history[-1].recorded_at, encode_compact_json(history)


def _merge_versions(base: Version, older: Version, newer: Version) -> Version:
    """Take each field from the side that changed it, and from `newer` if both did."""
    changes: dict[str, Any] = {}
    for names in _FIELD_GROUPS:
        if all(getattr(newer, name) == getattr(base, name) for name in names) or (
            "text" in names and newer.text == base.text != older.text
        ):
            changes |= {name: getattr(older, name) for name in names}
    base_detail, older_detail, newer_detail = (json.loads(version.detail) for version in (base, older, newer))
    detail = {
        key: value
        for key in newer_detail | older_detail
        if (value := (older_detail if newer_detail.get(key) == base_detail.get(key) else newer_detail).get(key))
        is not None
    }
    ended_sides = [side for side in (older, newer) if side.status in _ENDED_STATUSES and side.status != base.status]
    if len(ended_sides) == 2:
        side = min(ended_sides, key=lambda side: (_ENDED_STATUSES.index(side.status), side.valid_to or 0))
        changes |= {"status": side.status, "valid_to": side.valid_to}
    elif base.status == "pending" and {older.status, newer.status} == {"active", "retired"}:
        side = older if older.status == "active" else newer  # the approval of a proposal that was retired as redundant
        changes |= {"status": side.status, "valid_to": side.valid_to}
    elif ended_sides and _is_endorsed(base, newer if ended_sides[0] is older else older, ended_sides[0]):
        changes |= {"status": "pending", "valid_to": None, "confirmed": 0, "disputed": 0}
        detail.pop("merged_into", None)
    elif ended_sides:
        changes |= {"status": ended_sides[0].status, "valid_to": ended_sides[0].valid_to}
    recorded_at = max(older.recorded_at, newer.recorded_at) + 1
    return newer._replace(**changes, detail=encode_compact_json(detail), decision=None, recorded_at=recorded_at)


def _is_endorsed(base: Version, live: Version, ended: Version) -> bool:
    """Whether one machine reworded or approved the memory that the other ended."""
    if live.status in _ENDED_STATUSES:
        return False
    is_approved = live.status == "active" and (base.status != "active" or live.confirmed > base.confirmed)
    is_replaced = ended.status == "superseded" or "merged_into" in json.loads(ended.detail)
    return live.text not in (base.text, ended.text) or (is_approved and not is_replaced)


def _is_contradictory(base: Version, older: Version, newer: Version) -> bool:
    base_values, older_values, newer_values = map(_list_reviewed_values, (base, older, newer))
    return any(
        base_value != older_value != newer_value != base_value
        for base_value, older_value, newer_value in zip(base_values, older_values, newer_values, strict=True)
    )


def _list_reviewed_values(version: Version) -> list[Any]:
    detail = json.loads(version.detail)
    return [*(getattr(version, name) for name in _REVIEWED_FIELDS), *map(detail.get, _REVIEWED_DETAIL_KEYS)]


def _has_same_content(first: Version, second: Version) -> bool:
    return json.loads(first.detail) == json.loads(second.detail) and second == first._replace(
        detail=second.detail, decision=second.decision, recorded_at=second.recorded_at
    )
