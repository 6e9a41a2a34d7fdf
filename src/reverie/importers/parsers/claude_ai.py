"""Parser for claude.ai exports."""

from reverie.importers.content import extract_text
from reverie.importers.files import Record
from reverie.importers.parsers.chat_export import ChatExportParser, pop_branch

_ROLES = {"human": "user", "assistant": "assistant"}


class ClaudeAIParser(ChatExportParser):
    def parse_record(self, record: Record) -> None:
        self.start_conversation(record["uuid"], record.get("created_at"))
        messages = {message["uuid"]: message for message in record["chat_messages"]}
        ids = list(messages)
        parent_ids = {
            id: messages[id].get("parent_message_uuid") or previous_id
            for previous_id, id in zip([None, *ids], ids, strict=False)
        }
        leaf_id = record.get("current_leaf_message_uuid")
        if leaf_id not in messages:
            leaf_id = max(reversed(ids), key=lambda id: messages[id].get("created_at") or "", default=None)
        for id in pop_branch(parent_ids, leaf_id):
            self.feed_record(messages[id], self.location, self._parse_message)

    def _parse_message(self, message: Record) -> None:
        self.set_timestamp(message.get("created_at"))
        role = _ROLES[message["sender"]]
        self.add_turn(message["uuid"], role, extract_text(message.get("content")) or extract_text(message.get("text")))
