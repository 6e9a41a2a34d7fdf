"""Parser for plain JSON Lines: `role` and `content` on each line, or a whole conversation in `messages`."""

from typing import Any

from reverie.importers.content import compute_short_hash, extract_text
from reverie.importers.files import Record, SourceFile, replace_lone_surrogates
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import TranscriptParser

_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant", "model": "assistant"}
_IGNORED_ROLES = ("system", "developer", "tool", "function")


class PlainParser(TranscriptParser):
    """Additional state keys:

    - "first": the short hash of the first record, which distinguishes files of the same name
    - "records": the number of records so far
    - "session": the short hash of the current session id
    """

    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        super().__init__(source, job)
        self.set_scope_from_file_path()

    def parse_record(self, record: Record) -> None:
        self.state["first"] = self.state.get("first") or compute_short_hash(str(record))
        default_session = f"{self.source.stem}-{self.state['first']:04x}"
        self.state["records"] = self.state.get("records", 0) + 1
        if "messages" in record:
            default_session = f"{default_session}-{self.state['records']}"
        session = str(_find_field(record, "session", "session_id", "conversation_id") or default_session)
        if self.state.get("session") != compute_short_hash(session):
            self.state.update(session=compute_short_hash(session), muted=None, opened=False)
        self.session = session
        for index, message in enumerate(record.get("messages", [record])):
            self._parse_message(message, index)

    def _parse_message(self, message: Record, index: int) -> None:
        role = message["role"].strip().lower()
        if role not in _ROLES:
            if role not in _IGNORED_ROLES:
                self.report_problem("a role that is neither user nor assistant")
            return
        self.set_timestamp(_find_field(message, "time", "timestamp", "created_at"))
        text = extract_text(message["content"] if "content" in message else message["text"])
        id, name = message.get("id"), _find_field(message, "speaker", "name")
        ref = self.make_ref(self.state["records"], index, compute_short_hash(text)) if id is None else str(id)
        speaker = replace_lone_surrogates(str(name)) if name else None
        if _ROLES[role] == "user":
            self.add_prompt(ref, text, speaker)
        else:
            self.add_message(ref, "assistant", text, speaker=speaker)


def _find_field(record: Record, *names: str) -> Any:
    """Return the first non-empty value among the fields `names`."""
    return next((record[name] for name in names if record.get(name)), None)
