"""Parser for a turn that a hook received in its event and spooled, for a client that has no transcript files."""

from reverie.importers.content import extract_text
from reverie.importers.files import Record
from reverie.importers.parsers.base import TranscriptParser


class SpooledTurnParser(TranscriptParser):
    def parse_record(self, record: Record) -> None:
        self.path, self.session = record["client"], record["session"]  # the spool file is deleted afterwards
        self.set_working_directory(record["directory"])
        self.state["opened"] = True  # earlier turns were in other files
        for message in record["messages"]:
            self.set_timestamp(message.get("time"))
            if message["role"] == "user":
                self.add_unverified_prompt(str(message["id"]), extract_text(message["text"]))
            elif message["role"] == "assistant":
                self.add_message(str(message["id"]), "assistant", extract_text(message["text"]))
