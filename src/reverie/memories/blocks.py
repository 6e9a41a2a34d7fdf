"""Core blocks: pinned memories that are part of every session-start context."""

from reverie.errors import InvalidInput
from reverie.memories.editing import validate_block_length
from reverie.memories.operations import build_memory
from reverie.storage.transaction import Transaction
from reverie.types import Memory

MAX_NAME_CHARS = 40


def create_block(tx: Transaction, name: str, text: str, scope: str | None, is_open: bool) -> Memory:
    if not name.strip() or len(name) > MAX_NAME_CHARS:
        raise InvalidInput(
            f"A core block's name must be non-blank and have at most {MAX_NAME_CHARS} characters, "
            f'such as "me" or "focus"; received {len(name)} characters.'
        )
    validate_block_length(text)
    detail = {"open": True} if is_open else None
    block = build_memory(tx.actor, text, "fact", scope=scope, observed_at=tx.now, detail=detail)
    block.pinned = name
    return tx.add_memory(block)
