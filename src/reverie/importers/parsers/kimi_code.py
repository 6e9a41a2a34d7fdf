"""Parser for Kimi Code's event log, sessions/KEY/ID/agents/AGENT/wire.jsonl."""

import json
from contextlib import suppress

from reverie.importers.content import compute_short_hash, extract_text
from reverie.importers.files import Record, SourceFile
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import TranscriptParser


class KimiCodeParser(TranscriptParser):
    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        super().__init__(source, job)
        directory = ""
        if source.path.parent.parent.name == "agents":
            self.session = source.path.parents[2].name
            directory = self._find_working_directory()
            if source.path.parent.name != "main":
                self.mute_conversation()
        self.set_working_directory(directory or job.project_directory)

    def parse_record(self, record: Record) -> None:
        """The log has many types of bookkeeping record, so an unknown type is not reported."""
        self.set_timestamp(record.get("time"))
        if record["type"] in ("turn.prompt", "turn.steer") and (record.get("origin") or {}).get("kind") == "user":
            text = extract_text(record["input"])
            self.add_unverified_prompt(self._make_event_ref(record, text), text)
        elif record["type"] == "context.append_loop_event":
            event = record["event"]
            if event["type"] == "content.part":
                text = extract_text(event["part"])
                self.add_message(self._make_event_ref(record, text), "assistant", text)
            elif event["type"] == "tool.call":
                self.record_tool_call(event["toolCallId"], event["name"], event.get("args") or {})
            elif event["type"] == "tool.result":
                call_id, result = event["toolCallId"], event["result"]
                if result.get("isError"):
                    self.record_tool_failure(
                        call_id, self._make_event_ref(record, call_id), extract_text(result["output"])
                    )
                else:
                    self.record_tool_success(call_id, self._make_event_ref(record, call_id))

    def _make_event_ref(self, record: Record, text: str) -> str:
        """The id does not depend on the session, so that a fork's copy of a record is a duplicate."""
        return f"kimi-{record.get('time') or self.location.line}-{compute_short_hash(text):04x}"

    def _find_working_directory(self) -> str:
        with suppress(OSError, IndexError), (self.source.path.parents[5] / "session_index.jsonl").open("rb") as index:
            for line in index:
                with suppress(ValueError, LookupError):
                    if self.session.encode() in line and (entry := json.loads(line))["sessionId"] == self.session:
                        return str(entry["workDir"])
        return ""
