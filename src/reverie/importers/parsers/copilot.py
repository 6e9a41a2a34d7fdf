"""Parser for the event logs of GitHub Copilot CLI and of Copilot Chat in VS Code."""

import json
from contextlib import suppress
from urllib.parse import unquote

from reverie.importers.files import Record
from reverie.importers.parsers.base import TranscriptParser


class CopilotParser(TranscriptParser):
    def parse_record(self, record: Record) -> None:
        """The log has many types of bookkeeping record, so an unknown type is not reported."""
        record_type, data, ref = record["type"], record.get("data") or {}, str(record.get("id") or "")
        if record.get("agentId") or data.get("parentToolCallId"):  # a subagent's
            return
        self.set_timestamp(record.get("timestamp"))
        if record_type == "session.start":
            context = data.get("context") or {}
            self.header_location, self.session = self.location, str(data.get("sessionId") or self.session)
            self.branch = context.get("branch")
            self.set_working_directory(
                context.get("cwd") or self.job.project_directory or self._find_workspace_directory()
            )
        elif not self.header_location:
            self.set_working_directory(self.job.project_directory)
        if record_type == "user.message" and data.get("source") in (None, "user"):
            self.add_unverified_prompt(ref, data["content"])
        elif record_type == "assistant.message":
            self.add_message(ref, "assistant", data.get("content") or "")
        elif record_type == "tool.execution_start":
            arguments = data.get("arguments")
            arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
            self.record_tool_call(data["toolCallId"], data["toolName"], arguments)
        elif record_type == "tool.execution_complete":
            self._parse_tool_result(data, ref)
        elif record_type == "abort":
            self.record_interrupt(ref)

    def _parse_tool_result(self, data: Record, ref: str) -> None:
        call_id, output = data["toolCallId"], str((data.get("result") or {}).get("content") or "")
        _, marker, exit_code = output.rstrip().rpartition("with exit code ")
        if not data.get("success"):
            self.record_tool_failure(call_id, ref, str((data.get("error") or {}).get("message") or output))
        elif marker and exit_code.endswith(">") and exit_code != "0>":
            self.record_tool_failure(call_id, ref, output)
        else:
            self.record_tool_success(call_id, ref)

    def _find_workspace_directory(self) -> str:
        """VS Code keeps the transcript in HASH/GitHub.copilot-chat/transcripts, and the directory's URI in HASH."""
        with suppress(OSError, ValueError, LookupError):
            uri = json.loads((self.source.path.parents[2] / "workspace.json").read_bytes())["folder"]
            path = unquote(uri.removeprefix("file://"))
            return path[1:] if path[2:3] == ":" else path  # a Windows drive
        return ""
