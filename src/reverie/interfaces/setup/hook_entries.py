"""Reverie's entries among the hooks in a client's settings, in each layout."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reverie.interfaces.clients import Client
from reverie.interfaces.setup.config_editor import Document
from reverie.interfaces.setup.hook_commands import build_command_fields, get_command_line

_CAPTURE_TIMEOUT_SECONDS = 30
_DEFAULT_TIMEOUT_SECONDS = 10


class HookEntry(NamedTuple):
    event: str
    keys: list[str | int]
    removal_keys: list[str | int]  # of its group, if it is the group's only hook
    fields: dict[str, Any]


def list_entries(document: Document, client: Client) -> list[HookEntry]:
    entries = _iter_all_entries(document, client)
    return [entry for entry in entries if client.is_hook_command(get_command_line(client, entry.fields))]


def add_entries(document: Document, client: Client, program: str, options: Sequence[str]) -> None:
    """Codex ties trust to a hook's index, so a new hook is appended and an existing one is updated in place."""
    if client.hooks_file_version and "version" not in document.get_value([]):
        document.set_value(["version"], client.hooks_file_version)
    for event in client.events:
        event_argument = [] if client.is_event_name_in_payload else [event]
        command_fields = build_command_fields(client, [program, client.name, *event_argument, *options])
        existing_entries = [entry for entry in list_entries(document, client) if entry.event == event]
        if not existing_entries:
            _append_entry(document, client, event, command_fields)
        for entry in existing_entries:
            for key, value in command_fields.items():
                if entry.fields.get(key) != value:
                    document.set_value([*entry.keys, key], value)
            if "args" in entry.fields and "args" not in command_fields:
                document.remove_value([*entry.keys, "args"])


def remove_entries(document: Document, client: Client) -> None:
    while entries := list_entries(document, client):
        document.remove_value(entries[-1].removal_keys)


def _append_entry(document: Document, client: Client, event: str, command_fields: dict[str, Any]) -> None:
    kind = client.events[event]
    timeouts = {"capture": _CAPTURE_TIMEOUT_SECONDS, "session_end": client.session_end_timeout_seconds}
    timeout = timeouts.get(kind, _DEFAULT_TIMEOUT_SECONDS) * client.timeout_units_per_second
    entry = {**client.hook_extra_fields, **command_fields, client.timeout_key: timeout}
    tools = {
        "before_tool": client.shell_tools + client.read_tools + client.write_tools,
        "tool_failure": client.shell_tools,
    }
    matcher = {"matcher": f"^({'|'.join(tools[kind])})$"} if kind in tools else {}
    if client.hook_layout == "list":
        keys, entry = ["hooks"], {"event": event} | matcher | entry
    else:
        keys, entry = ["hooks", event], matcher | (entry if client.hook_layout == "flat" else {"hooks": [entry]})
    document.set_value([*keys, len(document.get_value(keys, list))], entry)


def _iter_all_entries(document: Document, client: Client) -> Iterator[HookEntry]:
    if client.hook_layout == "list":
        for index, fields in _enumerate_objects(document.get_value(["hooks"], list)):
            yield HookEntry(str(fields.get("event")), ["hooks", index], ["hooks", index], fields)
        return
    for event, items in document.get_value(["hooks"]).items():
        for index, item in _enumerate_objects(items):
            item_keys = ["hooks", event, index]
            if client.hook_layout == "flat":
                yield HookEntry(event, item_keys, item_keys, item)
                continue
            for hook_index, fields in _enumerate_objects(item.get("hooks")):
                keys = [*item_keys, "hooks", hook_index]
                yield HookEntry(event, keys, item_keys if len(item["hooks"]) == 1 else keys, fields)


def _enumerate_objects(items: object) -> list[tuple[int, dict[str, Any]]]:
    """Return the dictionaries in `items` with their indices; empty if `items` is not a list."""
    if not isinstance(items, list):
        return []
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]
