"""Reads one conversation from end to end."""

from dataclasses import dataclass

from reverie.conversations.catalog import Conversation, describe_conversation
from reverie.errors import NotFound
from reverie.storage import conversations
from reverie.storage.connection import BaseStore
from reverie.storage.memories import find_memory
from reverie.storage.messages import find_message, list_session_messages
from reverie.storage.notes import QUOTATION, SERVING, Note, list_notes
from reverie.storage.sql import Scopes
from reverie.types import Memory, StoredMessage


@dataclass
class Transcript:
    conversation: Conversation
    messages: list[StoredMessage]
    memories: list[Memory]  # anchored in its messages
    injections: list[Note]  # its injection records, oldest first
    quotations: list[Note]  # the records of its handoff and of the fixes of known errors that it received


def read_conversation(store: BaseStore, scopes: Scopes, id: str) -> Transcript:
    """`id` is the id of any of the conversation's messages, or its session."""
    message = find_message(store, id)
    spans = conversations.list_spans(store, scopes, message.session if message else id)
    span = next((span for span in spans if message is None or span.scope == (message.scope or "")), None)
    if span is None:
        raise NotFound(f"There is no conversation {id}; `reverie conversations` lists them.")
    messages = list_session_messages(store, span.session, span.scope)
    memory_ids = conversations.list_derived_memory_ids(store, [message.id for message in messages])
    return Transcript(
        conversation=describe_conversation(store, span),
        messages=messages,
        memories=[memory for memory_id in memory_ids if (memory := find_memory(store, memory_id))],
        injections=list_notes(store, SERVING.name, key=span.session, scopes=[span.scope])[::-1],
        quotations=list_notes(store, QUOTATION.name, key=span.session, scopes=[span.scope])[::-1],
    )
