"""Parser for ChatGPT exports."""

import re

from reverie.importers.content import extract_text
from reverie.importers.files import Record
from reverie.importers.parsers.chat_export import ChatExportParser, pop_branch

_CITATION_PATTERN = re.compile(r"【[\d:]+†[^【】]*】|\ue200(?:file)?cite[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]")


class ChatGPTParser(ChatExportParser):
    def parse_record(self, record: Record) -> None:
        nodes, started_at = record["mapping"], record.get("create_time")
        session = record.get("conversation_id") or record.get("id") or f"chatgpt-{started_at}"
        self.start_conversation(session, started_at)
        parent_ids = {id: node.get("parent") for id, node in nodes.items()}
        leaf_id = record.get("current_node")
        if leaf_id not in nodes:
            inner_ids = set(parent_ids.values())
            leaf_ids = [id for id in nodes if id not in inner_ids]
            leaf_id = max(
                leaf_ids, key=lambda id: (nodes[id].get("message") or {}).get("create_time") or 0, default=None
            )
        branch = pop_branch(parent_ids, leaf_id)
        messages = [{"id": id} | nodes[id]["message"] for id in branch if nodes[id].get("message")]
        for message in messages:
            self.feed_record(message, self.location, self._parse_message)

    def _parse_message(self, message: Record) -> None:
        role, content, metadata = message["author"]["role"], message["content"], message.get("metadata") or {}
        if metadata.get("is_visually_hidden_from_conversation") or message.get("recipient") not in ("all", None):
            return
        if role in ("user", "assistant") and content.get("content_type") in ("text", "multimodal_text"):
            self.set_timestamp(message.get("create_time"))
            text = extract_text(content.get("parts"))
            self.add_turn(message["id"], role, text if role == "user" else _CITATION_PATTERN.sub("", text))
