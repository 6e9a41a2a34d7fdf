"""Factories for messages, proposals and learned memories, shared by the dream benchmark and the tests."""

from datetime import UTC, datetime, timedelta
from itertools import count

from reverie import Actor, Message, Proposal

START_TIME = datetime(2026, 3, 2, 9, tzinfo=UTC)
_message_counter = count()


def add_message(vault, text, role="user", *, session="s1", scope="shop", event=None, time=None):
    """Store a message, by default later than the previous one, and return its id in the vault."""
    index = next(_message_counter)
    timestamp = time or START_TIME + timedelta(minutes=index)
    with vault.store.write(Actor()) as tx:
        return tx.add_messages([Message(f"r{index}", session, timestamp, role, text, scope=scope, event=event)])[0]


def make_proposal(vault, quote, text=None, *, role="user", session="s1", project="shop", **fields):
    """Store `quote` as a message, and return a proposal that is anchored to all of it."""
    anchors = [(add_message(vault, quote, role, session=session, scope=project), quote)]
    return Proposal(**{"text": text or quote, "confidence": 0.9, "anchors": anchors} | fields)


def learn_memory(vault, quote, text=None, **fields):
    """Propose a memory in a dream, approve it and return it."""
    (memory,) = vault.dream([make_proposal(vault, quote, text, **fields)]).proposed
    return vault.approve(memory.id).memory
