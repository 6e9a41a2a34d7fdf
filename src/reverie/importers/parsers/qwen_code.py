"""Parser for Qwen Code transcripts: Claude Code's envelope around Gemini's message parts."""

import re

from reverie.importers.authorship import extract_typed_text, remove_slash_command
from reverie.importers.content import extract_text, list_text_blocks
from reverie.importers.files import Record
from reverie.importers.parsers.base import TranscriptParser


class QwenCodeParser(TranscriptParser):
    def parse_record(self, record: Record) -> None:
        record_type = record.get("type")
        if record_type == "system" or record.get("isSidechain"):
            return
        if record_type not in ("user", "assistant", "tool_result"):
            self.report_unknown_record()
            return
        self.set_timestamp(record.get("timestamp"))
        self.session = str(record.get("sessionId") or self.session)
        self.branch = record.get("gitBranch") or self.branch
        self.header_location = self.header_location or self.location
        self.set_working_directory(record.get("cwd") or self.job.project_directory)
        ref, parts = str(record.get("uuid") or ""), record["message"].get("parts") or []
        if record_type == "user":
            self._parse_prompt(record, ref, parts)
        elif record_type == "assistant":
            self.add_message(ref, "assistant", extract_text(parts))
        for part in parts:
            if call := part.get("functionCall"):
                self.record_tool_call(str(call.get("id")), call["name"], call.get("args") or {})
            elif result := part.get("functionResponse"):
                self._parse_tool_result(result, ref, (record.get("toolCallResult") or {}).get("status"))

    def _parse_prompt(self, record: Record, ref: str, parts: list[Record]) -> None:
        subtype = record.get("subtype")
        if record.get("provenance", "real_user") != "real_user" or subtype not in (None, "mid_turn_user_message"):
            return
        text = "\n".join(filter(None, map(extract_typed_text, list_text_blocks(parts))))
        text = remove_slash_command(text.partition("--- Content from referenced files")[0])
        if subtype:
            self.add_message(ref, "user", text)
        else:
            self.add_unverified_prompt(ref, text)

    def _parse_tool_result(self, result: Record, ref: str, status: str | None) -> None:
        call_id, response = str(result.get("id")), result.get("response") or {}
        output = str(response.get("error") or response.get("output") or "")
        if status == "cancelled":
            self.record_tool_rejection(call_id, f"{ref}:{call_id}")
        elif response.get("error") or (
            "shell" in str(result.get("name")) and re.search(r"(?m)^Exit Code: [1-9]", output)
        ):
            self.record_tool_failure(call_id, f"{ref}:{call_id}", output)
        else:
            self.record_tool_success(call_id, f"{ref}:{call_id}")
