"""Parser for Codex rollouts. Messages come from events, or from response items in a file that has no such events."""

import json
import re
from contextlib import suppress

from reverie.importers.content import compute_short_hash, extract_text, list_text_blocks
from reverie.importers.files import Record, SourceFile
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import DeferredText, Location, TranscriptParser

IGNORED_RECORD_TYPES = {
    *("compacted", "world_state", "inter_agent_communication", "inter_agent_communication_metadata", "realtime_item"),
    *("token_usage_record", "retained_context", "dynamic_tools_updated", "security_risk_score"),
}
_ROLES = {"user_message": "user", "UserMessage": "user", "agent_message": "assistant", "AgentMessage": "assistant"}
_INJECTED_TEXT_PATTERN = r"\s*(?:# AGENTS\.md|Another language model started|</?image\b|<(\w+)[ >](?s:.*)</\1>\s*$)"
_AGENT_THREAD_SOURCES = ("subagent", "guardian_review", "memory_consolidation")
_IMPORT_TURN_PREFIX, _IMPORT_END_MARKER = "external-import-turn-", "<EXTERNAL SESSION IMPORTED>"
_IMPORTED_TOOL_PATTERN = r"(?s)\[(external_agent_tool_(?:call|result))\b.*?(?:\[/\1\]|\Z)"
_MAX_STATUS_CHARS = 500


class CodexParser(TranscriptParser):
    """Additional state keys:

    - "root": the session id of the oldest ancestor of a fork
    - "said": the number of messages so far
    - "imported": whether the current turn is a copy of another client's
    - "last": the short hash of the last message
    - "user events", "assistant events": whether the file has message events for that role
    """

    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        super().__init__(source, job)
        self.remote_url: str | None = None
        self.turn_context_location: Location | None = None
        self.deferred_prompts: list[DeferredText] = []

    def parse_record(self, record: Record) -> None:
        record_type = record.get("type")
        if record_type in IGNORED_RECORD_TYPES:
            return
        if record_type not in ("session_meta", "turn_context", "event_msg", "response_item"):
            self.report_unknown_record()
            return
        payload, self.session = record["payload"], self.state.get("root", self.session)
        self.set_timestamp(record.get("timestamp"))
        if record_type == "session_meta":
            self._parse_header(payload)
        elif record_type == "turn_context" and payload.get("cwd"):
            self.turn_context_location = self.location
            self.set_working_directory(payload["cwd"], self.remote_url)
        elif record_type == "event_msg":
            self._parse_event(payload["item"] if payload["type"] == "item_completed" else payload)
        elif record_type == "response_item":
            self._parse_response_item(payload)

    def flush_messages(self) -> None:
        self._flush_deferred_prompts()
        super().flush_messages()

    def list_replay_locations(self) -> list[Location]:
        return [*super().list_replay_locations(), *filter(None, [self.turn_context_location])]

    def has_deferred_messages(self) -> bool:
        return bool(self.deferred_prompts)

    def _parse_header(self, header: Record) -> None:
        # A fork replays its ancestors, headers included. Using the oldest session id makes the replay a duplicate.
        parent_id = None if header.get("history_base") else header.get("forked_from_id")  # with it, there is no replay
        self.session = self.state["root"] = str(parent_id or header.get("id") or self.session)
        if self.header_location:
            return
        self.header_location = self.location
        source = header["source"] if isinstance(header.get("source"), dict) else {}
        if source.keys() & {"subagent", "internal"} or header.get("thread_source") in _AGENT_THREAD_SOURCES:
            self.mute_conversation()
        self.remote_url = (header.get("git") or {}).get("repository_url")
        self.branch = (header.get("git") or {}).get("branch")
        if header.get("cwd"):
            self.set_working_directory(header["cwd"], self.remote_url)

    def _make_sequential_ref(self, *parts: object) -> str:
        return self.make_ref(self.state.get("said", 0), *parts)

    def _add_turn(self, role: str, text: str) -> None:
        self.state["said"] = self.state.get("said", 0) + 1
        self.state["last"] = compute_short_hash(text)
        ref = self._make_sequential_ref(self.state["last"])
        if self.state.get("imported"):
            self.copied_ids.add(ref)
        if text.strip() == _IMPORT_END_MARKER:
            self.state["imported"] = False
            return
        if "[external_agent_tool_" in text:
            text = re.sub(_IMPORTED_TOOL_PATTERN, "", text)
        if role != "user":
            self.add_message(ref, role, text)
        else:
            self.add_unverified_prompt(ref, text)

    def _parse_event(self, event: Record) -> None:
        event_type = event["type"]
        if str(event.get("turn_id")).startswith(_IMPORT_TURN_PREFIX) and event_type.endswith("_started"):
            self.state["imported"] = True
        if role := _ROLES.get(event_type):
            text = extract_text(event.get("message") or event.get("content"))
            if role == "user":
                self.deferred_prompts.clear()
            self._flush_deferred_prompts()
            if self.state.get(f"{role} events") or self.state.get("last") != compute_short_hash(text):
                self._add_turn(role, text)
            self.state[f"{role} events"] = True
        elif event_type == "turn_aborted" and event.get("reason") == "interrupted":
            self._flush_deferred_prompts()
            self.record_interrupt(self._make_sequential_ref("interrupt"))
        elif event_type in ("exec_command_end", "CommandExecution") and "user" not in str(event.get("source")).lower():
            call_id = event.get("call_id") or event["id"]
            self.record_tool_call(call_id, "shell", event)
            output = event.get("aggregated_output") or event.get("stderr") or ""
            self._record_exit(call_id, event.get("exit_code"), output, is_declined=event.get("status") == "declined")
        elif event_type in ("patch_apply_end", "FileChange") and (
            event.get("success") or event.get("status") == "completed"
        ):
            self.record_file_changes(event.get("call_id") or event["id"], event.get("changes") or ())

    def _parse_response_item(self, item: Record) -> None:
        item_type, role = item.get("type"), item.get("role")
        if item_type == "message" and role == "user":
            texts = list_text_blocks(item["content"])
            typed_text = "\n".join(text for text in texts if not re.match(_INJECTED_TEXT_PATTERN, text))
            if typed_text and not self.state.get("user events"):
                self.deferred_prompts.append(DeferredText(typed_text, self.timestamp, self.location))
        elif item_type == "message" and role == "assistant":
            self._flush_deferred_prompts()
            if not self.state.get("assistant events"):
                self._add_turn(role, extract_text(item["content"]))
        elif item_type in ("function_call", "custom_tool_call", "local_shell_call"):
            self._flush_deferred_prompts()
            arguments = item.get("action") or _parse_json_object(item.get("arguments") or item.get("input") or "")
            arguments = arguments or {"input": item.get("input")}  # a custom tool's input is free text
            tool_name = f"{item.get('namespace') or ''}{item.get('name', 'shell')}"
            self.record_tool_call(item["call_id"], tool_name, arguments)
        elif item_type in ("function_call_output", "custom_tool_call_output") and item["call_id"] in self.pending_calls:
            self._parse_tool_output(item["call_id"], extract_text(item["output"]))

    def _flush_deferred_prompts(self) -> None:
        """Emit the prompts for which no event was recorded."""
        prompts, self.deferred_prompts = self.deferred_prompts, []
        for text, timestamp, location in prompts:
            with self.override_position(timestamp, location):
                self._add_turn("user", text)

    def _parse_tool_output(self, call_id: str, output: str) -> None:
        if "metadata" in (result := _parse_json_object(output)):
            self._record_exit(call_id, result["metadata"].get("exit_code"), result.get("output", ""))
            return
        status, _, command_output = output.partition("Output:\n")
        match = re.search(r"(?m)^(?:Exit code:|Process exited with code) (-?\d{1,10})", status[:_MAX_STATUS_CHARS])
        is_declined = output.strip() in ("exec command rejected by user", "patch rejected by user")
        self._record_exit(call_id, int(match[1]) if match else None, command_output, is_declined=is_declined)

    def _record_exit(self, call_id: str, exit_code: int | None, output: str, *, is_declined: bool = False) -> None:
        ref = self._make_sequential_ref(call_id)
        if is_declined:
            self.record_tool_rejection(call_id, ref)
        elif exit_code:
            self.record_tool_failure(call_id, ref, f"Exit code {exit_code}\n{output}")
        elif exit_code == 0:
            self.record_tool_success(call_id, ref)
        else:
            self.pending_calls.pop(call_id, None)


def _parse_json_object(text: str) -> Record:
    """Return an empty dict if `text` is not a JSON object."""
    with suppress(ValueError):
        if text.startswith("{"):
            return dict(json.loads(text))
    return {}
