import json
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from reverie.storage.messages import list_messages_between


class TranscriptWriter:
    """Writes a Claude Code transcript, one record at a time."""

    def __init__(self, path, directory):
        self.path, self.directory, self.counter = path, str(directory), count(1)

    def add_record(self, record_type, **fields):
        number = next(self.counter)
        timestamp = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(seconds=number)
        record = {"type": record_type, "sessionId": self.path.stem, "timestamp": timestamp.isoformat()}
        if record_type != "queue-operation":
            record |= {"uuid": f"{self.path.stem}-{number}", "cwd": self.directory}
        self.append_bytes(json.dumps(record | fields).encode() + b"\n")
        return number

    def append_bytes(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def add_user_message(self, content, **fields):
        self.add_record("user", message={"role": "user", "content": content}, **fields)

    def add_assistant_message(self, text):
        self.add_record("assistant", message={"role": "assistant", "content": [{"type": "text", "text": text}]})

    def add_tool_call(self, tool, **arguments):
        call_id = f"call-{next(self.counter)}"
        self.add_record(
            "assistant", message={"content": [{"type": "tool_use", "id": call_id, "name": tool, "input": arguments}]}
        )
        return call_id

    def add_tool_result(self, call_id, content="", error=False, **fields):
        self.add_user_message(
            [{"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": error}], **fields
        )

    def add_command(self, command, error=None):
        self.add_tool_result(self.add_tool_call("Bash", command=command), error or "ok", bool(error))


@pytest.fixture
def transcript(home):
    (home / "history").mkdir()
    return TranscriptWriter(home / "history" / "s1.jsonl", home / "shop")


@pytest.fixture
def list_messages(vault):
    return lambda: list_messages_between(vault.store)


@pytest.fixture
def list_texts(list_messages):
    return lambda role="user": [message.text for message in list_messages() if message.role == role]


@pytest.fixture
def write_file(home):
    """Write text, or records as JSON Lines, to a path below the home directory."""

    def write_content(name, content):
        path = home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else "".join(json.dumps(record) + "\n" for record in content)
        path.write_bytes(text.encode())
        return path

    return write_content
