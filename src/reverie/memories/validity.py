"""Validity intervals of memories, and the operations that change them: supersede, shadow, split and retire."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from reverie.memories.conflicts import refresh_disputes
from reverie.storage import edges, memories
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Anchor, Memory

_RESTATED_PREFIX = "restated:"  # stored in edge references
_MIN_RESTATEMENT_INTERVAL = timedelta(hours=1)  # an earlier repeat is not recorded, unless it is backdated


def get_effective_time(memory: Memory) -> datetime:
    """Return the time since which `memory` has been valid with its current text."""
    return max(memory.observed_at, memory.valid_from)


def is_valid_at(memory: Memory, timestamp: datetime) -> bool:
    return memory.valid_from <= timestamp and (memory.valid_to is None or timestamp < memory.valid_to)


def get_version_at(versions: list[Memory], timestamp: datetime) -> Memory:
    """Return the last version observed by `timestamp`, or the first version if there is none."""
    observed = [version for version in versions if version.observed_at <= timestamp]
    return max(observed, key=lambda version: (version.observed_at, version.version), default=versions[0])


def compute_end_time(memory: Memory, timestamp: datetime) -> datetime:
    """Return the `valid_to` of `memory` once it is superseded at `timestamp`."""
    return min(max(timestamp, memory.valid_from), memory.valid_to or timestamp)


def list_successors(store: Store, memory: Memory) -> list[Memory]:
    successor_ids = [edge.source for edge in edges.list_edges(store, relation="supersedes", target=memory.id)]
    return select_successors(memories.list_memories_by_id(store, successor_ids))


def select_successors(edge_sources: Iterable[Memory]) -> list[Memory]:
    """Return the sources of `supersedes` edges that took effect, oldest first. A proposal has such edges too."""
    successors = [source for source in edge_sources if source.status not in ("pending", "rejected")]
    return sorted(successors, key=lambda successor: successor.valid_from)


def list_statement_times(store: Store, memory: Memory) -> list[datetime]:
    """Return every time at which `memory` was stated, reworded or restated."""
    versions = [memory] if memory.version == 1 else memories.list_versions(store, memory.id)
    return [version.observed_at for version in versions] + _list_restatement_times(store, memory)


def add_restatement_time(tx: Transaction, memory: Memory, timestamp: datetime) -> None:
    """Record that `memory` was restated, so that a statement older than `timestamp` cannot end it for good."""
    times = list_statement_times(tx.store, memory)
    is_immediate_repeat = timestamp == tx.now and timestamp - max(times) < _MIN_RESTATEMENT_INTERVAL
    if timestamp not in times and not is_immediate_repeat:
        tx.add_edge(memory.id, "about", reference=_RESTATED_PREFIX + timestamp.isoformat())


def supersede_memory(tx: Transaction, predecessor: Memory, successor: Memory, timestamp: datetime) -> None:
    """End `predecessor` at `timestamp`. Within one scope, `successor` inherits its key and its shadowed ids."""
    end_time = compute_end_time(predecessor, timestamp)
    tx.update_memory(predecessor.id, status="superseded", valid_to=end_time, disputed=False)
    tx.remove_edges(edges.list_edges(tx.store, source=predecessor.id, relation="supersedes", target=successor.id))
    tx.add_edge(successor.id, "supersedes", predecessor.id)
    if predecessor.scope == successor.scope:
        if predecessor.key and not successor.key:
            tx.update_memory(successor.id, key=predecessor.key)
        _add_shadowed_ids(tx, successor.id, predecessor.detail.get("shadows", []))
    refresh_disputes(tx, [predecessor.id])


def shadow_memory(tx: Transaction, project_memory_id: str, global_memory_id: str) -> None:
    """Hide a global memory in one project. It stays active for every other project."""
    tx.remove_edges(
        edges.list_edges(tx.store, source=project_memory_id, relation="supersedes", target=global_memory_id)
    )
    _add_shadowed_ids(tx, project_memory_id, [global_memory_id])


def split_memory(tx: Transaction, memory: Memory, timestamp: datetime) -> Memory:
    """Move `memory.valid_from` to `timestamp`, and return a new superseded copy that covers the time before."""
    versions = memories.list_versions(tx.store, memory.id)
    edit_times = {version.observed_at for version in versions if memory.valid_from < version.observed_at < timestamp}
    first_version, *later_versions = (
        get_version_at(versions, time) for time in sorted({memory.valid_from, *edit_times})
    )
    copy = tx.add_memory(
        replace(
            memory,
            id="",
            text=first_version.text,
            observed_at=first_version.observed_at,
            anchors=[Anchor(memory.id)],
            status="superseded",
            valid_to=timestamp,
            disputed=False,
        )
    )
    for version in later_versions:
        copy = tx.update_memory(copy.id, text=version.text, observed_at=version.observed_at)
    for restated_at in _list_restatement_times(tx.store, memory):
        if is_valid_at(copy, restated_at):
            add_restatement_time(tx, copy, restated_at)
    tx.update_memory(memory.id, valid_from=timestamp)
    return copy


def retire_memory(tx: Transaction, id: str, timestamp: datetime | None = None) -> Memory:
    """End a memory's validity at `timestamp` (default: now). A pending memory gets an empty validity interval."""
    memory = tx.get_memory(id)
    if memory.status not in ("active", "pending"):
        return memory
    end_time = memory.valid_from if memory.status == "pending" else max(timestamp or tx.now, memory.valid_from)
    tx.update_memory(id, "retire", status="retired", valid_to=min(end_time, memory.valid_to or end_time))
    refresh_disputes(tx, [id])
    return tx.get_memory(id)


def _add_shadowed_ids(tx: Transaction, id: str, shadowed_ids: list[str]) -> None:
    if shadowed_ids:
        detail = tx.get_memory(id).detail.copy()
        detail["shadows"] = sorted({*detail.get("shadows", ()), *shadowed_ids})
        tx.update_memory(id, detail=detail)


def _list_restatement_times(store: Store, memory: Memory) -> list[datetime]:
    references = [edge.reference or "" for edge in edges.list_edges(store, source=memory.id, relation="about")]
    return [
        datetime.fromisoformat(reference.removeprefix(_RESTATED_PREFIX))
        for reference in references
        if reference.startswith(_RESTATED_PREFIX)
    ]
