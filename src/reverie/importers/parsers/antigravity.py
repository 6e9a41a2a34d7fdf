"""Parser for Antigravity CLI's brain/ID/.system_generated/logs/transcript_full.jsonl, which names no project."""

from reverie.importers.content import extract_element
from reverie.importers.files import Record, SourceFile
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import TranscriptParser

_FULL_TRANSCRIPT_NAME = "transcript_full.jsonl"


class AntigravityParser(TranscriptParser):
    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        super().__init__(source, job)
        path_parts = source.path.parts
        if ".system_generated" in path_parts:
            self.session = path_parts[(index := path_parts.index(".system_generated")) - 1]
            full_path = source.path.parents[len(path_parts) - index - 2] / "logs" / _FULL_TRANSCRIPT_NAME
            if source.path != full_path and full_path.exists():  # the other files are truncated copies
                self.mute_conversation()
        self.set_unknown_project()

    def parse_record(self, record: Record) -> None:
        self.set_timestamp(record.get("created_at"))
        ref, text = f"step-{record['step_index']}-{self.timestamp.timestamp():.0f}", record.get("content") or ""
        if (record["source"], record["type"]) == ("USER_EXPLICIT", "USER_INPUT"):
            self.add_unverified_prompt(ref, extract_element(text, "USER_REQUEST") or text)
        elif (record["source"], record["type"]) == ("MODEL", "PLANNER_RESPONSE"):
            self.add_message(ref, "assistant", text)
