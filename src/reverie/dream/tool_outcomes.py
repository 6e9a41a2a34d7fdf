"""Failed tool calls that a retry resolved."""

from collections import Counter
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from reverie.storage import messages
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.storage.store import Store

COMMAND_PREFIX = "$ "
# Chosen by inspection.
_MAX_RECOVERY_TURNS = 12  # from a failure to the success that resolves it
_MAX_COMMAND_CHARS = 200
_MIN_RETRY_SIMILARITY = 0.8


def find_retried_command(failure_text: str, success_text: str) -> str | None:
    """Return the line of `success_text` that equals or closely resembles the failed command."""
    command = failure_text.partition("\n")[0][:_MAX_COMMAND_CHARS]
    if not command.startswith(COMMAND_PREFIX):
        return None
    lines = _list_command_lines(success_text)
    if command in lines:
        return command
    return next((line for line in lines if _is_similar(command, line[:_MAX_COMMAND_CHARS])), None)


def _is_similar(command: str, other: str) -> bool:
    """The shared characters bound the ratio, and counting them is much faster than preparing a `SequenceMatcher`."""
    max_ratio = 2 * (Counter(command) & Counter(other)).total() / (len(command) + len(other))
    return max_ratio >= _MIN_RETRY_SIMILARITY and SequenceMatcher(None, command, other).ratio() >= _MIN_RETRY_SIMILARITY


def list_recovery_turns(store: Store, failure: StoredMessage) -> list[StoredMessage]:
    """Return the agent's first and last replies to `failure`, then the success that resolved it; empty if none did."""
    later_turns = messages.list_turns(store, failure, 1, _MAX_RECOVERY_TURNS)
    successes = (turn for turn in later_turns if turn.event == "success")
    success = next((turn for turn in successes if find_retried_command(failure.text, turn.text)), None)
    if success is None:
        return []
    replies = [turn for turn in later_turns if turn.role == "assistant" and turn.turn < success.turn]
    return [*replies[:1], *replies[1:][-1:], success]


def list_resolved_failures(store: Store, success: StoredMessage) -> list[StoredMessage]:
    """Return the last failed attempt of each command that `success` retried: the fix follows that attempt."""
    earlier_turns = messages.list_turns(store, success, -_MAX_RECOVERY_TURNS, -1)
    failures = (
        turn for turn in earlier_turns if turn.event == "failure" and find_retried_command(turn.text, success.text)
    )
    return list({failure.text.partition("\n")[0]: failure for failure in failures}.values())


def _list_command_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.startswith(COMMAND_PREFIX)]
