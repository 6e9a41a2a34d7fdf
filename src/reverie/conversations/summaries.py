"""A learner's summary of a conversation, which replaces the excerpt of its closing reply in the handoff."""

from typing import TYPE_CHECKING

from reverie.database import to_epoch_microseconds
from reverie.storage.connection import BaseStore
from reverie.storage.conversations import ConversationSpan
from reverie.storage.notes import CONVERSATION_SUMMARY, list_notes
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction


def store_summary(tx: Transaction, last_message: StoredMessage, text: str) -> str:
    """Store `text` and return the note's id. It is ignored once the conversation continues after `last_message`."""
    session, scope = last_message.session, last_message.scope
    return tx.add_note(CONVERSATION_SUMMARY.name, {"text": text}, key=session, scope=scope, at=last_message.time).id


def find_summary(store: BaseStore, span: ConversationSpan) -> str | None:
    for note in list_notes(store, CONVERSATION_SUMMARY.name, key=span.session, scopes=[span.scope]):
        if not note.state and to_epoch_microseconds(note.at) == span.last_time:
            return CONVERSATION_SUMMARY.get_body(note)["text"]
    return None
