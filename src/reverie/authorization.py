"""Every decision that depends on an actor's role. A `require_` function raises `NotAllowed`.

The person may do everything. An agent reads the global scope, its own scope and its grants, and writes in the first
two. A reader reads every scope and writes nothing.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from reverie.config import Settings
from reverie.errors import NotAllowed
from reverie.storage import records, statistics
from reverie.storage.store import Store
from reverie.types import ALL_PROJECTS, PERSONAL, Actor, Memory, StoredMessage


def is_person(actor: Actor) -> bool:
    return actor.role == "person"


def is_agent(actor: Actor) -> bool:
    return actor.role == "agent"


def can_write(actor: Actor, scope: str | None = None) -> bool:
    """Return whether `actor` may write in `scope`. A grant gives read access only."""
    if is_agent(actor):
        return not scope or scope == actor.scope
    return actor.role != "reader"


def require_person(actor: Actor, operation: str) -> None:
    if not is_person(actor):
        raise NotAllowed(
            f"Only the person can {operation}, and the caller's role is {actor.role!r}; "
            "ask them to do it in their own terminal."
        )


def require_write_access(actor: Actor, scope: str | None = None) -> None:
    if not can_write(actor):
        raise NotAllowed("A reader can't change anything; ask the person for a token with write access.")
    if not can_write(actor, scope):
        raise NotAllowed("An agent writes only in its own project or globally; omit scope.")


def require_full_read_access(actor: Actor, operation: str) -> None:
    """Refuse an actor that cannot read every scope."""
    if is_agent(actor):
        require_person(actor, operation)


def require_block_edit_access(actor: Actor, load_settings: Callable[[], Settings], block: Memory) -> None:
    if is_person(actor) or (is_agent(actor) and load_settings().autonomy == "high" and block.detail.get("open")):
        return
    raise NotAllowed("An agent edits a core block only at high autonomy, and if the person opened it.")


def get_readable_scopes(
    store: Store,
    actor: Actor,
    load_settings: Callable[[], Settings],
    scope: str | None = None,
    all_scopes: bool = False,
) -> tuple[str, ...] | None:
    """Return the scopes that a read of `scope` covers: '' is the global scope, and None is every scope.

    An unreadable `scope` is omitted, so it cannot be distinguished from an empty one.
    """
    if not is_agent(actor):
        return None if all_scopes else tuple(dict.fromkeys(["", scope or ""]))
    prefix = f"{actor.name}:"
    granted_scopes = [grant.removeprefix(prefix) for grant in load_settings().grants if grant.startswith(prefix)]
    if ALL_PROJECTS in granted_scopes:
        granted_scopes.remove(ALL_PROJECTS)
        granted_scopes += [name for name in statistics.list_scope_names(store) if name != PERSONAL]
    own_scope = actor.scope if actor.scope != PERSONAL else None
    readable_scopes = dict.fromkeys(["", own_scope or "", *granted_scopes])
    return tuple(name for name in readable_scopes if all_scopes or name in ("", scope))


def get_dream_scopes(store: Store, actor: Actor, load_settings: Callable[[], Settings]) -> tuple[str, ...] | None:
    """Return the scopes of `actor`'s dream. A dream writes where it reads, so granted scopes are excluded."""
    return get_readable_scopes(store, actor, load_settings, actor.scope) if is_agent(actor) else None


def filter_readable_record[Record: Memory | StoredMessage](
    store: Store, readable_scopes: Collection[str] | None, record: Record | None
) -> Record | None:
    """Return None if `record` is outside `readable_scopes`, otherwise `record` without its unreadable anchors."""
    if record is None or readable_scopes is None:
        return record
    if (record.scope or "") not in readable_scopes:
        return None
    if not isinstance(record, Memory):
        return record
    readable_anchors = [
        anchor
        for anchor in record.anchors
        if not (source := anchor.record and records.find_record(store, anchor.record))
        or (source.scope or "") in readable_scopes
    ]
    return replace(record, anchors=readable_anchors)


def is_own_draft(actor: Actor, memory: Memory) -> bool:
    """Return whether `actor` wrote `memory`, and it is neither confirmed nor a core block."""
    return memory.author == actor.label and not memory.confirmed and not memory.pinned


def can_retire(actor: Actor, memory: Memory) -> bool:
    """Return whether `actor` may retire `memory` without the person's approval."""
    return is_person(actor) or is_own_draft(actor, memory)


def can_retire_instead_of_erasing(actor: Actor, memory: Memory) -> bool:
    """Return whether `ask_to_forget` retires `memory` immediately rather than requesting its erasure."""
    is_writable = is_agent(actor) and can_write(actor, memory.scope)
    return is_writable and memory.status in ("active", "pending") and is_own_draft(actor, memory)
