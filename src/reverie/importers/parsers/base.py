"""The base class of transcript parsers, which converts text, tool calls and tool results into messages."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from reverie import importers
from reverie.importers.activity import FORK_CALL_KEY, Activity, list_written_paths, make_message_key, make_project_path
from reverie.importers.authorship import extract_typed_text, is_probably_scripted
from reverie.importers.content import (
    compute_checksum,
    compute_short_hash,
    localize_timestamp,
    parse_instant,
    remove_elements,
)
from reverie.importers.files import Record, SourceFile, replace_lone_surrogates
from reverie.importers.fixes import FixTracker
from reverie.importers.job import ImportJob
from reverie.scopes import compute_digest, find_checkout_root, is_excluded, make_placeholder_scope, resolve_scope
from reverie.storage.validation import MAX_MESSAGE_CHARS, MAX_NAME_CHARS
from reverie.text.private_values import MAX_TRACKED_VALUES, PrivateValues
from reverie.text.redaction import PRIVATE_PLACEHOLDER, redact_secrets
from reverie.types import Event, Message

LEARNER_PROMPT_PREFIX = "<reverie-dream>"
DREAM_SKILL_NAME = "reverie-dream"

# These limits bound the parser state and the size of tool messages. They were chosen by inspection.
MAX_TRACKED_ITEMS = 20  # applies separately to pending tool calls, failing commands and the steps of a turn
MAX_LABEL_CHARS = 200
MAX_ERROR_CHARS = 500
MAX_SCANNED_LABEL_CHARS = 4_000
MAX_SCANNED_ERROR_CHARS = 8_000

_REVERIE_COMMAND_PATTERN = r"(?:^|[;&|]|bin/|\brun)\s{0,9}reverie(?:-hook)? +[a-z-]"
# These are never recorded as steps of a procedure.
_READ_ONLY_COMMANDS = (
    *("ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "pwd", "echo", "which", "tree", "nl", "sed -n", "sleep"),
    *("git status", "git diff", "git log", "git show", "git branch"),
)
_READ_ONLY_PREFIXES = tuple(f"$ {command} " for command in _READ_ONLY_COMMANDS)


class Location(NamedTuple):
    offset: int
    line: int | None


class DeferredText(NamedTuple):
    """Text that becomes a message only after later records show who wrote it."""

    text: str
    timestamp: datetime
    location: Location


class ToolCall(NamedTuple):
    label: str  # "$ COMMAND" for a shell command, "" for one of Reverie's own tools
    location: Location
    written_paths: Sequence[str] = ()


class _Step(NamedTuple):
    ref: str
    timestamp: datetime
    location: Location


class TranscriptParser:
    """Receives one record at a time and accumulates messages. A subclass implements `parse_record`.

    To resume, a parser needs `state` and the records at `list_replay_locations()`, which are read again from the file.
    `state` is stored in the cursor note, so its keys must not change and its values must contain no message text:

    - "muted": "turn" or "conversation" while messages are discarded
    - "excluded": whether the conversation has been in an excluded directory, whose content may recur anywhere in it
    - "opened": whether the conversation has had a prompt
    - "failing": checksums of the shell commands whose last run failed
    - "open failures": the keys of the turn's failures that have no fix yet
    - "message": the key of the turn's last message, from which a file change derives
    """

    def __init__(self, source: SourceFile, job: ImportJob) -> None:
        self.source, self.job, self.path = source, job, source.name
        self.messages: list[Message] = []
        self.copied_ids: set[str] = set()  # of messages that the client copied from another client
        self.state: dict[str, Any] = {}
        self.location = Location(0, None)
        self.header_location: Location | None = None
        self.session = source.stem
        self._instant = source.modified_at.astimezone(job.zone)  # localized on demand: most records yield no message
        self.scope: str | None = None
        self.branch: str | None = None  # a subclass sets it if its format records the Git branch
        self.activities: list[Activity] = []
        self._working_directory = ""
        self._fix_tracker = FixTracker[Location]()
        self._recorded_origin: tuple[str, str | None, str | None] | None = None  # session, scope, branch
        self._changed_files: set[str] = set()  # in the current turn
        self._project_roots: dict[str, str] = {}  # by working directory
        self.pending_calls: dict[str, ToolCall] = {}
        self._private_values = PrivateValues()
        self._private_locations: list[Location] = []  # replayed, so that the values are never stored
        self._steps_by_label: dict[str, _Step] = {}
        self._directory_cache: dict[str, tuple[str | None, bool]] = {}  # scope, is_excluded

    @property
    def is_excluded(self) -> bool:
        return bool(self.state.get("excluded"))

    @property
    def timestamp(self) -> datetime:
        return localize_timestamp(self._instant, self.job.zone)

    def parse_record(self, record: Record) -> None:
        raise NotImplementedError

    def feed_record(self, record: Any, location: Location, parse: Callable[[Record], None] | None = None) -> None:
        """Parse `record`. The formats are undocumented, so a malformed record is reported and skipped."""
        self.location = location
        try:
            (parse or self.parse_record)(record)
        except AttributeError, LookupError, TypeError, ValueError, RecursionError:
            self.report_problem("a record with an unexpected structure")

    def flush_messages(self) -> None:
        """Emit the deferred messages at the current end of the file."""
        self.end_turn()

    def list_replay_locations(self) -> list[Location]:
        call_locations = [*(call.location for call in self.pending_calls.values()), *self._fix_tracker.list_locations()]
        return [*filter(None, [self.header_location]), *call_locations, *self._private_locations[-MAX_TRACKED_VALUES:]]

    def discard_tool_calls(self) -> None:
        """Drop the pending calls and the open failures, so that their records are not replayed."""
        self.pending_calls.clear()
        self._fix_tracker = FixTracker()
        self.state.pop("open failures", None)

    def has_deferred_messages(self) -> bool:
        """Whether saving a cursor at this record would lose a message."""
        return False

    def restore_state(self, job: ImportJob, state: dict[str, Any]) -> None:
        """Continue from the saved `state`, discarding the output of the replayed records."""
        if self.is_excluded:  # the directory was excluded after `state` was saved
            state["excluded"] = True
        self.job, self.state, self.messages, self._steps_by_label = job, state, [], {}
        self.activities, self._recorded_origin, self._changed_files = [], None, set()
        self._fix_tracker.restore_message_keys(state.get("open failures", []))

    def drain_messages(self) -> list[Message]:
        messages, self.messages = self.messages, []
        return messages

    def report_problem(self, reason: str) -> None:
        self.job.report.add_problem(self.path, reason, self.location.line)

    def report_unknown_record(self) -> None:
        self.report_problem("a record of an unknown kind")

    def set_working_directory(self, directory: str, remote_url: str | None = None) -> None:
        """Set the scope of later messages. A non-repository below the session's first directory shares its scope."""
        if directory not in self._directory_cache:
            if not (directory.startswith(("/", "~")) or PureWindowsPath(directory).is_absolute()):
                # A relative path would resolve against the importing process's directory, and so to the wrong project.
                if not (self._directory_cache or self.scope):
                    self.set_unknown_project()
                return
            root, (root_scope, _) = next(iter(self._directory_cache.items()), ("", (None, False)))
            is_subdirectory = directory.startswith((root + "/", root + "\\")) and not self.job.find_checkout_root(
                directory
            )
            if is_excluded(directory, self.job.exclude):
                self._directory_cache[directory] = None, True
            else:
                scope = root_scope if root_scope and is_subdirectory else self.job.resolve_scope(directory, remote_url)
                self._directory_cache[directory] = scope, False
        self._working_directory = directory
        self.scope, is_directory_excluded = self._directory_cache[directory]
        if is_directory_excluded:
            self.state["excluded"] = True

    def set_project_slug(self, slug: str) -> None:
        """Set the scope from a client's directory `slug`. An unknown or ambiguous one gets a placeholder scope."""
        if directory := importers.project_slugs.find_directory_by_slug(slug):
            self.set_working_directory(str(directory))
        else:
            self.scope = make_placeholder_scope(slug)
        if importers.project_slugs.may_be_excluded(slug, self.job.exclude):
            self.state["excluded"] = True

    def set_unknown_project(self) -> None:
        """Use a placeholder scope, so that a conversation of an unidentified project is not global."""
        self.scope = make_placeholder_scope(f"unknown-{compute_digest(self.session)[:8]}")

    def set_scope_from_file_path(self) -> None:
        """Use the scope of the repository that contains the file, for formats that record no working directory."""
        checkout_root = find_checkout_root(self.source.path.parent)
        self.scope = resolve_scope(checkout_root) if checkout_root else None

    def set_timestamp(self, value: object) -> None:
        """Set the time of later messages. If `value` is empty or invalid, the previous time stays in effect."""
        if instant := parse_instant(value, self.job.zone):
            self._instant = instant
        elif value:
            self.report_problem("a timestamp that is neither ISO 8601 nor epoch seconds; the previous one was used")

    def make_ref(self, *parts: object) -> str:
        """Return an id for a message that has none. It survives erasure, so it never depends on the text alone."""
        return compute_digest("\0".join(map(str, (self.session, *parts))))[:20]

    def add_message(
        self, ref: str, role: str, text: str, event: Event | None = None, speaker: str | None = None
    ) -> None:
        if not text:
            return
        if len(text) > MAX_MESSAGE_CHARS:
            self.report_problem(f"a message of over {MAX_MESSAGE_CHARS:,} characters")
            return
        if max(len(ref), len(self.session), len(speaker or "")) > MAX_NAME_CHARS:
            self.report_problem(f"an id or a name of over {MAX_NAME_CHARS:,} characters")
            return
        text = remove_elements(text, "reverie-memory").strip()
        if not text or self.state.get("muted"):
            return
        if role != "assistant" and self._private_values.collect_values(text):
            self._private_locations.append(self.location)
        if "<" in text and redact_secrets(text) == PRIVATE_PLACEHOLDER:
            return
        if self.is_excluded:
            self.job.report.excluded += 1
            return
        ref = replace_lone_surrogates(ref or self.make_ref(self.location.line, compute_short_hash(text)))
        session, text = replace_lone_surrogates(self.session or self.path), replace_lone_surrogates(text)
        text = self._private_values.redact_repeats(text)
        scope = self.job.get_effective_scope(self.scope)
        self.messages.append(
            Message(ref, session, self.timestamp, role, text, speaker, scope, event, self.path, self.location.line)
        )
        self._record_origin(self.messages[-1])

    def add_prompt(self, ref: str, text: str, speaker: str | None = None, role: str = "user") -> None:
        """Start a turn. A learner's conversation and a dream turn are muted, so that they never become evidence."""
        self.end_turn()
        self.discard_tool_calls()
        self._changed_files.clear()
        self.state.pop("message", None)
        if self.state.get("muted") != "conversation":
            self.state["muted"] = None
            if text.lstrip().startswith(LEARNER_PROMPT_PREFIX):
                self.state["muted"] = "turn" if self.state.get("opened") else "conversation"
            elif text.lstrip().startswith(("/" + DREAM_SKILL_NAME, "$" + DREAM_SKILL_NAME)):
                self.mute_turn()
        self.state["opened"] = True
        self.add_message(ref, role, text, speaker=speaker)

    def add_unverified_prompt(self, ref: str, raw_text: str) -> None:
        """Start a turn with the typed part of `raw_text`. What may be a script's stays searchable under role "tool"."""
        if text := extract_typed_text(raw_text):
            is_scripted = is_probably_scripted(text, is_first_prompt=not self.state.get("opened"))
            self.add_prompt(ref, text, role="tool" if is_scripted else "user")

    def mute_turn(self) -> None:
        self.state["muted"] = self.state.get("muted") or "turn"

    def mute_conversation(self) -> None:
        self.state["muted"] = "conversation"

    def record_interrupt(self, ref: str) -> None:
        self._steps_by_label.clear()
        self.add_message(ref, "tool", "The person interrupted the agent.", "interrupt")

    def record_tool_call(self, call_id: str, tool_name: str, arguments: Record) -> None:
        command = arguments.get("command") or arguments.get("cmd")
        if isinstance(command, list):
            command = command[-1] if command[-2:-1] in (["-lc"], ["-c"], ["-Command"]) else " ".join(command)
        if arguments.get("skill") == DREAM_SKILL_NAME:
            self.mute_turn()
        if command and any(word in tool_name.lower() for word in ("bash", "shell", "exec")):
            is_reverie_call = "reverie" in command and bool(re.search(_REVERIE_COMMAND_PATTERN, command))
            label = "$ " + command
        else:
            is_reverie_call = "reverie" in tool_name.lower()
            label = f"{tool_name} {arguments.get('file_path') or arguments.get('path') or ''}"
        self.pending_calls[call_id] = ToolCall(
            "" if is_reverie_call else label, self.location, list_written_paths(tool_name, arguments)
        )
        if len(self.pending_calls) > MAX_TRACKED_ITEMS:
            del self.pending_calls[next(iter(self.pending_calls))]

    def record_tool_rejection(self, call_id: str, ref: str, reason: str = "") -> None:
        label = self._pop_call_label(call_id)
        if reason := extract_typed_text(reason):
            self.add_message(ref, "user", reason, "rejection")
        else:
            self.add_message(ref, "tool", f"{label or ''}\nThe person rejected this tool call.", "rejection")

    def record_tool_failure(self, call_id: str, ref: str, error: str) -> None:
        call = self.pending_calls.get(call_id)
        label = self._pop_call_label(call_id)
        if label == "":  # one of Reverie's own tools
            return
        if label and label.startswith("$ "):
            self._steps_by_label.pop(label, None)
            self.state["failing"] = [*self.state.get("failing", []), compute_checksum(label)][-MAX_TRACKED_ITEMS:]
        error = remove_elements(error, "system-reminder")[:MAX_SCANNED_ERROR_CHARS]
        error = re.sub(r"\x1b\[[\d;]*m|</?tool_use_error>", "", error).strip()
        text = f"{label or 'A tool call'}\n{_redact_and_truncate(error, MAX_ERROR_CHARS)}"
        message_count = len(self.messages)
        self.add_message(ref, "tool", text, "failure")
        if call and label and label.startswith("$ ") and len(self.messages) > message_count:
            self._fix_tracker.add_failure(
                make_message_key(self.messages[-1]), label, error, (call.location, self.location)
            )
            self.state["open failures"] = self._fix_tracker.message_keys

    def record_tool_success(self, call_id: str, ref: str) -> None:
        if (call := self.pending_calls.get(call_id)) and call.written_paths:
            self.record_file_changes(call_id, call.written_paths)
        if not call or not call.label.startswith("$ "):
            self.pending_calls.pop(call_id, None)
            return
        label = self._pop_call_label(call_id) or ""
        if (checksum := compute_checksum(label)) in self.state.get("failing", ()):
            self.state["failing"] = [other for other in self.state["failing"] if other != checksum]
            self.add_message(ref, "tool", f"{label}\nWorked after failing.", "success")
        is_read_only = f"{label} ".startswith(_READ_ONLY_PREFIXES)
        if not self.is_excluded and not self.state.get("muted"):
            fixes = self._fix_tracker.add_success(label, (call.location, self.location), is_read_only=is_read_only)
            for message_key, commands in fixes:
                self.activities.append(Activity(message_key, "fix", self.timestamp, fix=commands))
                self.state["open failures"] = self._fix_tracker.message_keys
        if not is_read_only and not self.is_excluded and len(self._steps_by_label) < MAX_TRACKED_ITEMS:
            self._steps_by_label.setdefault(label, _Step(ref, self._instant, self.location))

    def record_file_changes(self, call_id: str, paths: Iterable[str]) -> None:
        """Record that a tool changed `paths`, which are absolute or relative to the working directory."""
        directory, message_key = self._working_directory, self.state.get("message")
        if not (directory and message_key) or self.is_excluded or self.state.get("muted"):
            return
        root = self._find_project_root(directory)
        for index, path in enumerate(paths):
            file = make_project_path(path, directory, root)
            if file and file not in self._changed_files and not is_excluded(f"{root}/{file}", self.job.exclude):
                self._changed_files.add(file)
                self.activities.append(Activity(message_key, f"{call_id} {index}", self.timestamp, file=file))

    def end_turn(self) -> None:
        """Emit the turn's successful commands as one message if there are several: they may form a procedure."""
        steps_by_label, self._steps_by_label = self._steps_by_label, {}
        if len(steps_by_label) > 1:
            first_step, *_, last_step = steps_by_label.values()
            with self.override_position(last_step.timestamp, last_step.location):
                self.add_message(f"{first_step.ref}:steps", "tool", "\n".join(steps_by_label), "success")

    @contextmanager
    def override_position(self, timestamp: datetime, location: Location) -> Iterator[None]:
        """Attribute the messages added in this context to an earlier record."""
        current_position = self._instant, self.location
        self._instant, self.location = timestamp, location
        yield
        self._instant, self.location = current_position

    def _record_origin(self, message: Message) -> None:
        """Record the client and the branch at a conversation's first message, and whenever the branch changes."""
        message_key = self.state["message"] = make_message_key(message)
        if (origin := (message.session, message.scope, self.branch)) != self._recorded_origin:
            self._recorded_origin, call_key = origin, ""
        elif message.role == "user":
            call_key = FORK_CALL_KEY
        else:
            return
        is_named = isinstance(self.branch, str) and self.branch != "HEAD"  # HEAD means a detached checkout
        branch = replace_lone_surrogates(str(self.branch)[:MAX_NAME_CHARS]) if is_named else None
        self.activities.append(Activity(message_key, call_key, message.time, branch))

    def _find_project_root(self, directory: str) -> str:
        """Without a checkout, the root is the session's outermost working directory that contains `directory`."""
        if directory not in self._project_roots:
            parents = [path for path in self._directory_cache if directory.startswith((path + "/", path + "\\"))]
            root = self.job.find_checkout_root(directory)
            # The transcript's paths may pass through a symbolic link, which `root` has resolved.
            ancestors = (path for path in (Path(directory), *Path(directory).parents) if path.resolve() == root)
            self._project_roots[directory] = str(
                (root and next(ancestors, root)) or min([directory, *parents], key=len)
            )
        return self._project_roots[directory]

    def _pop_call_label(self, call_id: str) -> str | None:
        if not (call := self.pending_calls.pop(call_id, None)):
            return None
        label = call.label[:MAX_SCANNED_LABEL_CHARS]
        if label.startswith("$ cd "):
            label = re.sub(r"^\$ cd [^\n;&]+&& *", "$ ", label)
        return _redact_and_truncate(" ".join(label.removesuffix(" 2>&1").split()), MAX_LABEL_CHARS)


def _redact_and_truncate(text: str, max_chars: int) -> str:
    text = redact_secrets(text)  # before truncation, because a truncated secret is not detected
    return text if len(text) <= max_chars else text[:max_chars].rstrip() + "…"
