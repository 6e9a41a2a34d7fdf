"""Explains why a memory is not in a context."""

from reverie.context.request import ContextRequest
from reverie.context.selection import Selection
from reverie.storage.memories import find_memory


def explain_omission(selection: Selection, request: ContextRequest, memory_id: str) -> str:
    """Return the first reason that applies. The caller must be allowed to read `memory_id`."""
    queries = selection.queries
    if (memory := find_memory(queries.store, memory_id)) is None:
        return "it is not a memory of this vault"
    if (memory.scope or "") not in queries.scopes:
        return f"it belongs to the scope {memory.scope}"
    if memory.status != "active":
        return "it is waiting in `reverie review`" if memory.status == "pending" else f"it is {memory.status}"
    if queries.now < memory.valid_from:
        return f"it is valid only from {memory.valid_from:%Y-%m-%d}"
    if memory.valid_to and memory.valid_to <= queries.now:
        return f"it expired on {memory.valid_to:%Y-%m-%d}"
    if memory.pinned and request.topic is None:
        fallback = "the project has a core block of the same name"
        return selection.reasons.get(memory_id, fallback) if request.is_start else "core blocks are given at the start"
    if request.topic is None and not queries.list_trusted_by_id([memory_id]):
        return "it is a draft that none of the person's words in this project support; `reverie approve` confirms it"
    if reason := selection.find_exclusion_reason(memory) or selection.reasons.get(memory_id):
        return reason
    if request.is_start:
        return "better supported memories fill the budget"
    return "it shares no keyword with the prompt" if request.topic is None else "it is not on the topic"
