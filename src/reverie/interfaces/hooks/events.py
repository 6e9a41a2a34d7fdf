"""Translation between a client's hook protocol and the client-independent event and response.

This module runs before every tool call, so it must import little.
"""

import json
import os
import sys

from reverie.errors import InvalidInput
from reverie.interfaces.clients import CLIENTS, Client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from reverie.interfaces.clients.base import EventKind, Payload

PROBE_EVENT = "ReverieDoctor"  # sent by `reverie doctor`
_FILE_PATH_KEYS = ("file_path", "filePath", "notebook_path", "absolute_path", "path")
_PATCH_FILE_PREFIXES = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")


class HookEvent:
    """One event. A missing field is empty, and one of the wrong type raises InvalidInput when it is read."""

    def __init__(self, client: Client, name: str, payload: Payload) -> None:
        self.client, self.name, self.payload = client, name, payload
        # None for an event that Reverie must not handle.
        self.kind: EventKind | None = client.events.get(client.event_aliases.get(name, name))
        if name == PROBE_EVENT:
            self.kind = "probe"
        elif not client.is_person_conversation(payload):
            self.kind = None

    @property
    def session(self) -> str:
        return self._get_text("session")

    @property
    def agent_id(self) -> str:
        """The subagent's id; empty in the main conversation."""
        return "" if (agent_id := self._get_text("agent_id")) == "main" else agent_id

    @property
    def project_directory(self) -> str:
        return self._get_text("project_directory") or os.getcwd()  # noqa: PTH109 - pathlib is slow to import

    @property
    def working_directory(self) -> str:
        """The base of relative `file_paths`. A shell's `cd` can move it away from `project_directory`."""
        return self._get_text("working_directory") or self.project_directory

    @property
    def transcript_path(self) -> str:
        return self._get_text("transcript_path") or self.client.find_transcript_path(self.session)

    @property
    def source(self) -> str:
        """Why the session started, such as "startup", "resume" or "compact"."""
        return self._get_text("source") if self.kind == "session_start" else ""

    @property
    def prompt(self) -> str:
        """The part of the prompt that the person wrote."""
        from reverie.importers.authorship import extract_typed_text
        from reverie.importers.content import extract_text

        blocks = self._find_value("prompt")
        text = extract_text(blocks) if isinstance(blocks, list) else self._get_text("prompt")
        return extract_typed_text(text) if self.client.is_typed_prompt(self.payload) else ""

    @property
    def messages(self) -> list[Payload]:
        """The finished turn, from a client that has no transcript files."""
        return self.client.list_messages(self.payload) if self.kind == "capture" else []

    @property
    def accepts_context(self) -> bool:
        return self.kind != "before_tool" or self.client.accepts_tool_context

    @property
    def command(self) -> str:
        """The command line of a shell tool call."""
        command = self._get_tool_input().get("command")
        return command if isinstance(command, str) and self._get_text("tool_name") in self.client.shell_tools else ""

    @property
    def file_paths(self) -> tuple[str, ...]:
        """The files that a tool call reads or writes, as the agent named them."""
        tool_input = self._get_tool_input()
        texts = {key: value for key, value in tool_input.items() if value and isinstance(value, str)}
        paths = tuple(texts[key] for key in _FILE_PATH_KEYS if key in texts)
        if paths or "patch" not in self._get_text("tool_name"):
            return paths
        lines = "\n".join(texts.values()).splitlines()
        return tuple(line.partition(": ")[2].strip() for line in lines if line.startswith(_PATCH_FILE_PREFIXES))

    @property
    def is_read_only(self) -> bool:
        return self._get_text("tool_name") in self.client.read_tools

    @property
    def error(self) -> str:
        """The output of a failed tool call; empty if the person interrupted it."""
        return "" if self.payload.get("is_interrupt") else self._get_text("error")

    def find_implied_session_start(self) -> HookEvent | None:
        """A client that has no event for the start of a session flags its first prompt."""
        if self.kind != "prompt" or self._find_value("is_first_prompt") is not True:
            return None
        event = HookEvent(self.client, self.name, self.payload)
        event.kind = "session_start"
        return event

    def _find_value(self, field_name: str) -> Any:
        for path in self.client.fields.get(field_name, ()):
            value: Any = os.environ.get(path[1:]) if path.startswith("$") else self.payload
            for key in () if path.startswith("$") else path.split("."):
                if isinstance(value, list):
                    value = dict(zip(map(str, range(len(value))), value, strict=True))
                value = value.get(key) if isinstance(value, dict) else None
            if value not in (None, ""):
                return value
        return None

    def _get_text(self, field_name: str) -> str:
        value = self._find_value(field_name)
        if value is not None and not isinstance(value, str):
            raise InvalidInput(f"The event's {field_name} must be a string; received {type(value).__name__}.")
        return value or ""

    def _get_tool_input(self) -> Payload:
        tool_input = self._find_value("tool_input")
        return tool_input if isinstance(tool_input, dict) else {}


class HookResponse:
    context = ""  # for the model
    opening_context = ""  # of an implied session start; it precedes `context`
    denial = ""  # stops a `before_tool` event's call, with this reason
    notice = ""  # for the person
    vault_path = ""  # the answer to a probe


def read_event(arguments: Sequence[str]) -> HookEvent:
    """Parse the command-line `arguments` and the payload on stdin. `--home` sets REVERIE_HOME."""
    if len(arguments) > 2 and arguments[-2] == "--home":
        os.environ["REVERIE_HOME"], arguments = arguments[-1], arguments[:-2]
    client_name, *event_argument = arguments or ["claude-code"]
    if not (client := CLIENTS.get(client_name)) or not client.events or len(event_argument) > 1:
        names = "|".join(name for name, client in CLIENTS.items() if client.events)
        raise InvalidInput(f"Usage: reverie-hook {names} [EVENT] [--home DIRECTORY], with an event on stdin.")
    try:
        payload = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    except ValueError as error:
        raise InvalidInput(f"The event on stdin is not JSON: {error}.") from None
    if not isinstance(payload, dict):
        raise InvalidInput(f"The event on stdin must be a JSON object; received {type(payload).__name__}.")
    name = payload.get("hook_event_name") or payload.get("hookEventName") or "".join(event_argument)
    if not name or not isinstance(name, str):
        raise InvalidInput("The event needs a name: a string hook_event_name on stdin, or the argument EVENT.")
    # Cursor runs Claude Code's hooks, on Windows without their arguments, and Codex can import them.
    sender = next(
        (other for other in CLIENTS.values() if client.name == "claude-code" and other.is_sender(payload)), None
    )
    event = HookEvent(sender if sender and name in sender.events else client, name, payload)
    if not arguments or (sender and _has_own_hooks(sender)):
        event.kind = None
    return event


def _has_own_hooks(client: Client) -> bool:
    path = client.hooks_file
    return bool(path and path.is_file() and client.is_hook_command(path.read_text("utf-8", "replace")))


def format_response(event: HookEvent, response: HookResponse) -> Payload:
    client, output = event.client, {"vault": response.vault_path} if response.vault_path else {}
    if response.denial:
        output |= client.format_denial(event.name, response.denial)
    elif event.accepts_context and (context := "\n".join(filter(None, [response.opening_context, response.context]))):
        output |= client.format_context(event.name, context, event.payload)
    return output | client.format_notice(response.notice) if response.notice else output


def write_response(event: HookEvent, response: HookResponse) -> None:
    if (output := format_response(event, response)) or event.client.requires_output:
        sys.stdout.write(json.dumps(output) + "\n")  # ASCII, so valid in any console encoding
        sys.stdout.flush()
