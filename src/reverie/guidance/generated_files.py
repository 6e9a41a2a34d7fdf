"""Keeps the generated rule files and exported skills consistent with the vault. Every `Vault` loads this module."""

from reverie import guidance
from reverie.errors import StorageError
from reverie.filesystem import get_rules_directory
from reverie.storage import memories, notes
from reverie.storage.store import Store
from reverie.types import Actor


def refresh_files(store: Store, actor: Actor) -> None:
    """Rewrite the existing rule files and skill exports from the vault's current state."""
    if get_rules_directory(store.sidecar_directory).exists() or notes.list_notes(store, "skill_export", limit=1):
        with store.write(actor):  # the write lock excludes an erasure between reading a rule and writing its file
            guidance.rules.refresh_rule_files(store)
            guidance.skills.refresh_exported_skills(store)


def refresh_after_commit(store: Store, actor: Actor, start_seq: int) -> None:
    """Commit listener: refresh the files if a rule or skill was written after `start_seq`."""
    if not memories.has_guidance_changed(store, start_seq):
        return
    try:
        refresh_files(store, actor)
    except StorageError as error:  # the transaction has committed, so the caller must not see a failure
        import logging

        logging.getLogger("reverie").warning("A generated rule or skill file is out of date. %s", error)
