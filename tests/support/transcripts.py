"""Writes Claude Code transcripts for the conversation tests."""

import json
from datetime import UTC, datetime, timedelta

START_TIME = datetime(2026, 3, 2, 9, tzinfo=UTC)


class TranscriptWriter:
    """Each record is one minute after the previous one."""

    def __init__(self, project_directory, session, *, branch="main", start_time=START_TIME):
        self.project_directory, self.session, self.branch, self.time = project_directory, session, branch, start_time
        self.path = project_directory.parent / "transcripts" / f"{session}.jsonl"
        self.path.parent.mkdir(exist_ok=True)
        self.record_count = 0

    def add_record(self, role, content):
        self.record_count += 1
        self.time += timedelta(minutes=1)
        record = {
            "type": role,
            "uuid": f"{self.session}-{self.record_count}",
            "sessionId": self.session,
            "timestamp": self.time.isoformat(),
            "cwd": str(self.project_directory),
            "gitBranch": self.branch,
            "message": {"role": role, "content": content},
        }
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        return self

    def add_prompt(self, text):
        return self.add_record("user", text)

    def add_reply(self, text):
        return self.add_record("assistant", [{"type": "text", "text": text}])

    def add_tool_call(self, name, arguments, error=None):
        call_id = f"call-{self.record_count}"
        self.add_record("assistant", [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": call_id, "content": error or "ok", "is_error": bool(error)}
        return self.add_record("user", [result])

    def add_edit(self, path, error=None):
        return self.add_tool_call("Edit", {"file_path": str(self.project_directory / path)}, error)

    def add_command(self, command, error=None):
        return self.add_tool_call("Bash", {"command": command}, error)
