"""Keeps a file of each project's triggers in the sidecar directory, so that a tool call's hook needs no vault."""

import json
from contextlib import suppress

from reverie import context, filesystem
from reverie.context.queries import ContextQueries, have_triggers_changed, list_trigger_scopes
from reverie.errors import StorageError
from reverie.storage.clock import get_vault_time
from reverie.storage.store import Store
from reverie.types import Actor, Memory

TRIGGER_BUDGET_TOKENS = 2_000  # for one memory and its counterparts


def refresh_files(store: Store, actor: Actor) -> None:
    """Rewrite the trigger files that differ from the vault's current state."""
    directory = filesystem.get_trigger_directory(store.sidecar_directory)
    if not (directory.exists() or list_trigger_scopes(store)):
        return
    with store.write(actor):  # the write lock excludes an erasure between reading a rule and writing its file
        obsolete_paths = set(directory.glob("*"))
        for scope in list_trigger_scopes(store):
            path = context.triggers.get_trigger_path(store.sidecar_directory, scope)
            content = json.dumps(_build_triggers(store, scope), ensure_ascii=False).encode()
            if path not in obsolete_paths or path.read_bytes() != content:
                filesystem.write_atomically(path, content)
            obsolete_paths.discard(path)
        for path in obsolete_paths:
            path.unlink()
        with suppress(OSError):  # only if empty; without the directory, the hook exits sooner
            directory.rmdir()


def refresh_after_commit(store: Store, actor: Actor, start_seq: int) -> None:
    """Commit listener: refresh the files if a trigger changed after `start_seq`."""
    if have_triggers_changed(store, start_seq):
        try:
            refresh_files(store, actor)
        except StorageError as error:  # the transaction has committed, so the caller must not see a failure
            import logging

            logging.getLogger("reverie").warning("The triggers are out of date until a session starts. %s", error)


def _build_triggers(store: Store, scope: str) -> list[context.triggers.Trigger]:
    # The global file serves every project, so it is built for one from which no draft came.
    queries = ContextQueries(store, {"", scope or "*"}, get_vault_time(store))
    shadowed_ids = queries.get_shadowed_ids()
    memories = queries.list_triggered_memories()
    return [_build_trigger(queries, memory) for memory in memories if memory.id not in shadowed_ids]


def _build_trigger(queries: ContextQueries, memory: Memory) -> context.triggers.Trigger:
    selection = context.selection.Selection(queries, TRIGGER_BUDGET_TOKENS)
    selection.load_counterparts([memory])
    selection.add_memory(memory, "a tool call triggers it")
    return {
        "ids": list(selection.memory_by_id) or [memory.id],
        "lines": selection.buffer.lines or [f"- {memory.id} is too long to show; `get` reads it."],
        "paths": memory.detail.get("paths", []),
        "commands": memory.detail.get("commands", []),
        "enforce": memory.confirmed and bool(memory.detail.get("enforce")),
        "expires_at": memory.valid_to.timestamp() if memory.valid_to else None,
        "loaded_by": [
            client
            for client in context.selection.CLIENT_RULE_FILES
            if context.selection.is_loaded_by_client(memory, client)
        ],
    }
