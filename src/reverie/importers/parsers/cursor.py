"""Parser for Cursor agent transcripts, which have no ids or tool results, and timestamps only in newer prompts."""

import re

from reverie.importers.activity import list_written_paths
from reverie.importers.content import compute_short_hash, extract_element, extract_text
from reverie.importers.files import Record, SourceFile
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import TranscriptParser

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIMESTAMP_PATTERN = r"(\w{3})\w* (\d+), (\d{4}), (\d+):(\d+)\s([AP])M \(UTC(?:([+-]\d+)(:\d+)?)?\)"
_MAX_TIMESTAMP_CHARS = 100


class CursorParser(TranscriptParser):
    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        super().__init__(source, job)
        path_parts = source.path.parts
        if job.project_directory:
            self.set_working_directory(job.project_directory)
        elif "agent-transcripts" in path_parts:
            self.set_project_slug(path_parts[path_parts.index("agent-transcripts") - 1])
        else:
            self.set_scope_from_file_path()
        if self.scope is None:
            self.set_unknown_project()

    def parse_record(self, record: Record) -> None:
        if self.source.path.parent.name == "subagents":
            return
        if record.get("type") == "turn_ended":
            if "User aborted" in str(record.get("error")):
                self.record_interrupt(self.make_ref(self.location.line))
            return
        if record.get("role") not in ("user", "assistant"):
            self.report_unknown_record()
            return
        text = extract_text(record["message"]["content"]).strip()
        ref = self.make_ref(self.location.line, compute_short_hash(text))
        if record["role"] == "assistant":
            self.add_message(ref, "assistant", text.removesuffix("[REDACTED]"))  # Cursor's marker of hidden reasoning
            for index, block in enumerate(record["message"]["content"]):
                if isinstance(block, dict) and block.get("type") == "tool_use":
                    arguments = (
                        block["input"] if isinstance(block.get("input"), dict) else {"input": block.get("input")}
                    )
                    self.record_file_changes(f"{ref}:{index}", list_written_paths(block["name"], arguments))
            return
        self.header_location = self.location  # replies inherit this record's timestamp
        timestamp_text = extract_element(text.partition("<user_query>")[0], "timestamp")
        self.set_timestamp(_convert_to_iso_8601(timestamp_text))
        if "<user_query>" in text or not text.startswith("<"):
            self.add_unverified_prompt(ref, extract_element(text, "user_query") or text)


def _convert_to_iso_8601(text: str) -> str | None:
    """Convert "Friday, Oct 2, 2026, 9:07 PM (UTC+8)", which is in English in every locale."""
    if not (match := re.search(_TIMESTAMP_PATTERN, text[:_MAX_TIMESTAMP_CHARS])) or match[1] not in _MONTHS:
        return None
    month, day, year, hour, minute, meridiem, offset_hours, offset_minutes = match.groups()
    time = f"{int(hour) % 12 + 12 * (meridiem == 'P'):02}:{minute}"
    offset = f"{int(offset_hours or 0):+03}{offset_minutes or ':00'}"
    return f"{year}-{_MONTHS.index(month) + 1:02}-{int(day):02}T{time}{offset}"
