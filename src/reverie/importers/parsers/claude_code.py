"""Parser for Claude Code transcripts. Many "user" records are written by the client, a hook or an agent."""

from typing import Any

from reverie.importers.authorship import extract_typed_text, remove_slash_command
from reverie.importers.content import (
    compute_short_hash,
    extract_element,
    extract_text,
    list_text_blocks,
)
from reverie.importers.files import Record, SourceFile
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import DREAM_SKILL_NAME, MAX_TRACKED_ITEMS, DeferredText, Location, TranscriptParser

IGNORED_RECORD_TYPES = {
    *("summary", "system", "progress", "file-history-snapshot", "file-history-delta", "last-prompt", "pr-link"),
    *("custom-title", "ai-title", "agent-name", "agent-color", "agent-setting", "permission-mode", "mode", "tag"),
    *("atis-latch", "bridge-session", "frame-link", "relocated", "result", "started", "worktree-state"),
}
MAX_QUEUED_PROMPTS = 100
_REJECTION_PREFIXES = ("The user doesn't want to proceed", "The user doesn't want to take this action")
_INTERRUPT_PREFIX = "[Request interrupted"


class ClaudeCodeParser(TranscriptParser):
    """Additional state keys:

    - "dequeued": whether the next prompt was taken from the queue
    - "copies": [representation, short hash] of mid-turn messages that were seen in only one representation
    """

    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        super().__init__(source, job)
        self.queued_prompts: list[DeferredText] = []
        self.delivered_prompts: list[DeferredText] = []

    def parse_record(self, record: Record) -> None:
        record_type = record.get("type")
        if record_type in IGNORED_RECORD_TYPES or record.get("isSidechain"):
            return
        if record_type not in ("user", "assistant", "attachment", "queue-operation"):
            self.report_unknown_record()
            return
        if record_type == "assistant" and self.delivered_prompts:
            self._flush_delivered_prompts()
        self.set_timestamp(record.get("timestamp"))
        self.session = str(record.get("sessionId") or self.session)
        self.branch = record.get("gitBranch") or self.branch
        if directory := record.get("cwd"):
            self.header_location = self.header_location or self.location
            self.set_working_directory(directory)
        # A fork copies records under a new session and keeps their uuid.
        ref = str(record.get("uuid") or self.make_ref(record.get("timestamp"), self.location.line))
        if record_type == "user":
            self._parse_user_record(record, ref)
        elif record_type == "assistant":
            self._parse_assistant_record(record, ref)
        elif record_type == "attachment":
            self._parse_attachment(record, ref)
        else:
            self._apply_queue_operation(record["operation"], _extract_typed_text(record.get("content")))

    def flush_messages(self) -> None:
        self._flush_delivered_prompts()
        super().flush_messages()

    def list_replay_locations(self) -> list[Location]:
        return super().list_replay_locations() + [prompt.location for prompt in self.queued_prompts]

    def has_deferred_messages(self) -> bool:
        return bool(self.delivered_prompts)

    def _parse_assistant_record(self, record: Record, ref: str) -> None:
        message = record["message"]
        if not record.get("isApiErrorMessage") and message.get("model") != "<synthetic>":
            self.add_message(ref, "assistant", extract_text(message["content"]))
        for block in _list_blocks(message["content"], "tool_use"):
            self.record_tool_call(block["id"], block["name"], block.get("input") or {})

    def _parse_user_record(self, record: Record, ref: str) -> None:
        if record.get("isMeta") or record.get("isCompactSummary") or record.get("planContent"):
            return
        content = record["message"]["content"]
        tool_results = _list_blocks(content, "tool_result")
        for index, result in enumerate(tool_results):
            self._parse_tool_result(result, f"{ref}:{index}" if len(content) > 1 else ref)
        if tool_results:
            self._parse_answers(record.get("toolUseResult"), ref)
            if len(tool_results) == len(content):
                return
        raw_text = extract_text(content).lstrip()
        if raw_text.startswith(_INTERRUPT_PREFIX):
            self.record_interrupt(ref)
        if not _is_from_person(record):
            return
        text = _extract_typed_text(content)
        if tool_results or raw_text.startswith(_INTERRUPT_PREFIX):
            self.add_message(f"{ref}:text", "user", text)
        elif text or raw_text.startswith("<command-"):
            self._flush_delivered_prompts()
            if not self.state.pop("dequeued", False):
                self.queued_prompts.clear()  # stale entries of a killed process
            is_known_typed = "origin" in record or record.get("promptSource") in ("typed", "queued")
            if is_known_typed or not text or raw_text.startswith("<command-"):
                self.add_prompt(ref, text)
            else:
                self.add_unverified_prompt(ref, text)
            if extract_element(raw_text, "command-name").endswith(DREAM_SKILL_NAME):
                self.mute_turn()

    def _parse_tool_result(self, result: Record, ref: str) -> None:
        call_id = result.get("tool_use_id", "")
        if not result.get("is_error"):
            self.record_tool_success(call_id, ref)
            return
        error = extract_text(result.get("content"))
        if error.startswith(_REJECTION_PREFIXES):
            reason = error.partition("the user said:\n")[2]
            self.record_tool_rejection(call_id, ref, reason.partition("\n\nNote: The user's next message")[0])
        elif not error.startswith(_INTERRUPT_PREFIX):
            self.record_tool_failure(call_id, ref, error)

    def _parse_answers(self, result: Any, ref: str) -> None:
        """Add each answer to the agent's questions as a user message, unless it consists of offered options."""
        if not isinstance(result, dict) or not result.get("questions") or not result.get("answers"):
            return
        labels = [option["label"] for question in result["questions"] for option in question.get("options", ())]
        for index, answer in enumerate(result["answers"].values()):
            text = remainder = ", ".join(list_text_blocks(answer))
            for label in sorted(labels, key=len, reverse=True):
                remainder = remainder.replace(label, "")
            if remainder.strip(", "):
                self.add_message(f"{ref}:answer{index}", "user", text)

    def _apply_queue_operation(self, operation: str, text: str) -> None:
        queue = self.queued_prompts
        if operation == "enqueue":
            queue.append(DeferredText(text, self.timestamp, self.location))
            del queue[:-MAX_QUEUED_PROMPTS]
        elif operation == "popAll":  # the person withdrew the prompts
            queue.clear()
        elif queue and operation in ("dequeue", "remove"):
            prompt = next((prompt for prompt in queue if text and prompt.text == text), queue[0])
            queue.remove(prompt)
            if operation == "remove":
                self.delivered_prompts.append(prompt)
            else:  # a "user" record follows
                self.state["dequeued"] = True

    def _parse_attachment(self, record: Record, ref: str) -> None:
        attachment = record["attachment"]
        if attachment.get("type") != "queued_command" or not (text := _extract_typed_text(attachment.get("prompt"))):
            return
        is_prompt = attachment.get("commandMode", "prompt") == "prompt"
        is_typed = is_prompt and _is_from_person(attachment) and _is_from_person(record)
        if self._register_copy(text, "attachment", "queue") and is_typed:
            self.add_message(ref, "user", text)

    def _flush_delivered_prompts(self) -> None:
        """Emit the mid-turn messages. They are deferred because an attachment that names their author may follow."""
        prompts, self.delivered_prompts = self.delivered_prompts, []
        for text, timestamp, location in prompts:
            if text and self._register_copy(text, "queue", "attachment"):
                with self.override_position(timestamp, location):
                    self.add_message(f"queued-{timestamp.timestamp():.3f}-{compute_short_hash(text):04x}", "user", text)

    def _register_copy(self, text: str, representation: str, other_representation: str) -> bool:
        """Return whether this copy is the first. Newer versions record a mid-turn message in both representations."""
        copies, text_hash = self.state.setdefault("copies", []), compute_short_hash(text)
        if [other_representation, text_hash] in copies:
            copies.remove([other_representation, text_hash])
            return False
        copies[:] = [*copies, [representation, text_hash]][-MAX_TRACKED_ITEMS:]
        return True


def _list_blocks(content: Any, block_type: str) -> list[Record]:
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == block_type]


def _is_from_person(record: Record) -> bool:
    is_human = (record.get("origin") or {}).get("kind", "human") == "human"
    return bool(is_human and record.get("promptSource") != "system" and not record.get("isMeta"))


def _extract_typed_text(content: Any) -> str:
    """Return the part of a prompt that the person wrote."""
    text = "\n".join(filter(None, map(extract_typed_text, list_text_blocks(content))))
    return text if " " in text else remove_slash_command(text)  # a queued command is recorded without markup
