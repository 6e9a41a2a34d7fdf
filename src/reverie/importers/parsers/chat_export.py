"""The base class of parsers for chat exports, where a record is a conversation tree and one branch is active."""

from reverie.importers.parsers.base import TranscriptParser
from reverie.types import PERSONAL


class ChatExportParser(TranscriptParser):
    def start_conversation(self, session: object, started_at: object) -> None:
        self.state.clear()
        self.scope, self.session = PERSONAL, str(session)
        self.set_timestamp(started_at)

    def add_turn(self, ref: object, role: str, text: str) -> None:
        if role == "user":
            self.add_prompt(str(ref), text)
        else:
            self.add_message(str(ref), role, text)


def pop_branch(parent_ids: dict[str, str | None], leaf_id: str | None) -> list[str]:
    """Remove and return the ids from the root to `leaf_id`. Removing them from `parent_ids` ends a cycle."""
    branch = []
    while leaf_id is not None and leaf_id in parent_ids:
        branch.append(leaf_id)
        leaf_id = parent_ids.pop(leaf_id)
    return branch[::-1]
