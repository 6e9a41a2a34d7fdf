"""Entity alias resolution. Entities and aliases are identified by their entity tokens."""

from dataclasses import replace

from reverie.storage.connection import BaseStore
from reverie.storage.notes import ALIAS, Note, list_notes
from reverie.storage.sql import Scopes
from reverie.text.entities import make_entity_token


class AliasResolver:
    """The active aliases of a vault, optionally only those whose notes are in `scopes`."""

    def __init__(self, store: BaseStore, scopes: Scopes = None) -> None:
        notes = list_notes(store, ALIAS.name, state="active", scopes=scopes)
        self.notes = list(map(_update_tokens, notes))  # newest first
        self.canonical_tokens = {note.key: ALIAS.get_body(note)["entity"] for note in self.notes}  # by alias token

    def resolve_token(self, token: str) -> str:
        """Return the canonical token of the entity that `token` names: `token` itself unless it is an alias."""
        return self.canonical_tokens.get(token, token)

    def list_alias_notes(self, canonical_token: str) -> list[Note]:
        return [note for note in self.notes if ALIAS.get_body(note)["entity"] == canonical_token]

    def expand_token(self, token: str) -> list[str]:
        """Return the canonical token of the entity that `token` names, followed by those of its aliases."""
        canonical_token = self.resolve_token(token)
        return [canonical_token, *(note.key for note in self.list_alias_notes(canonical_token))]

    def group_tokens(self) -> dict[str, set[str]]:
        """Return all tokens of each entity that has an alias, by canonical token."""
        groups: dict[str, set[str]] = {}
        for note in self.notes:
            canonical_token = ALIAS.get_body(note)["entity"]
            groups.setdefault(canonical_token, {canonical_token}).add(note.key)
        return groups


def _update_tokens(note: Note) -> Note:
    """A note from format 1, in a vault or an export, has tokens in which fewer characters are folded."""
    body = note.body | {"entity": make_entity_token(ALIAS.get_body(note)["entity"])}
    return replace(note, key=make_entity_token(note.key), body=body)
