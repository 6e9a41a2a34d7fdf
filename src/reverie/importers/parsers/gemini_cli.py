"""Parser for Gemini CLI sessions: one document, or a header line followed by messages and updates."""

import re
from contextlib import suppress

from reverie.importers.authorship import extract_typed_text, remove_slash_command
from reverie.importers.content import extract_text
from reverie.importers.files import Record
from reverie.importers.parsers.base import TranscriptParser
from reverie.scopes import make_placeholder_scope


class GeminiCLIParser(TranscriptParser):
    def parse_record(self, record: Record) -> None:
        if "projectHash" in record:
            self._parse_header(record)
        if "id" in record:
            self._parse_message(record)
        for message in record.get("$set", record).get("messages", ()):
            self.feed_record(message, self.location)

    def _parse_header(self, header: Record) -> None:
        self.header_location, self.session = self.location, str(header["sessionId"])
        self.set_timestamp(header.get("startTime"))
        if header.get("kind") == "subagent":
            self.mute_conversation()
        self.scope = make_placeholder_scope(f"gemini-{header['projectHash'][:12]}")
        self.set_working_directory(self.job.project_directory)
        with suppress(OSError):  # the file is <project>/chats/<session>; older versions record only the hash
            marker_path = self.source.path.parent.parent / ".project_root"
            self.set_working_directory(marker_path.read_text(encoding="utf-8-sig").strip())

    def _parse_message(self, message: Record) -> None:
        """The client writes a message again when it gains tool calls; storage deduplicates it by id."""
        ref, message_type = str(message["id"]), message.get("type")
        self.set_timestamp(message.get("timestamp"))
        text = extract_text(message.get("displayContent") or message.get("content"))
        if message_type == "user":
            typed_text = extract_typed_text(text.partition("--- Content from referenced files")[0])
            if (arguments := remove_slash_command(typed_text)) != typed_text:
                self.add_prompt(ref, arguments)
            else:
                self.add_unverified_prompt(ref, typed_text)
        elif message_type == "gemini":
            self.add_message(ref, "assistant", text)
            for call in message.get("toolCalls") or ():
                self._parse_tool_call(call, f"{ref}:{call['id']}")
        elif message_type == "info" and text == "Request cancelled.":
            self.record_interrupt(ref)
        elif message_type not in ("info", "error", "warning"):
            self.report_unknown_record()

    def _parse_tool_call(self, call: Record, ref: str) -> None:
        is_reverie_call = "reverie" in str(call.get("displayName")).lower()
        self.record_tool_call(ref, "reverie" if is_reverie_call else call["name"], call.get("args") or {})
        parts = call["result"] if isinstance(call.get("result"), list) else []
        responses = [part.get("functionResponse", {}).get("response", {}) for part in parts]
        output = "\n".join(str(response.get("error") or response.get("output") or "") for response in responses)
        status = call.get("status")
        if status == "cancelled":
            self.record_tool_rejection(ref, ref)
        elif status == "error" or ("shell" in call["name"] and re.search(r"(?m)^Exit Code: [1-9]", output)):
            self.record_tool_failure(ref, ref, output)
        elif status == "success":
            self.record_tool_success(ref, ref)
