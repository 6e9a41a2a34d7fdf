"""Detects that a shell command, or a corrected form of it, succeeded after it had failed in the same turn."""

from collections.abc import Sequence
from typing import NamedTuple

# The limits were chosen by inspection.
MAX_OPEN_FAILURES = 10
MAX_INTERMEDIATE_COMMANDS = 2
MAX_COMMANDS_BEFORE_CORRECTION = 4  # a similar command that runs later is probably unrelated
MIN_RETAINED_FRACTION = 0.5  # of the failed command's words


class _OpenFailure[Location](NamedTuple):
    message_key: list[int]
    label: str
    error: str
    later_commands: list[str]  # successful, and not read-only
    locations: list[Sequence[Location]]  # of the records of the failed command, then of each later command


class FixTracker[Location]:
    """A capture may end in the middle of a turn. The next one replays `list_locations`, then restores the keys."""

    def __init__(self) -> None:
        self._failures: list[_OpenFailure[Location]] = []

    @property
    def message_keys(self) -> list[list[int]]:
        return [failure.message_key for failure in self._failures]

    def restore_message_keys(self, message_keys: list[list[int]]) -> None:
        """A replayed message may get another id. If the replay yielded other failures, none is kept."""
        pairs = zip(self._failures, message_keys, strict=True) if len(message_keys) == len(self._failures) else ()
        self._failures = [failure._replace(message_key=message_key) for failure, message_key in pairs]

    def list_locations(self) -> list[Location]:
        return [
            location
            for failed, *later in (failure.locations for failure in self._failures)
            for locations in (failed, *later[-MAX_COMMANDS_BEFORE_CORRECTION - 1 :])
            for location in locations
        ]

    def add_failure(self, message_key: list[int], label: str, error: str, locations: Sequence[Location]) -> None:
        failure = _OpenFailure(message_key, label, error, [], [locations])
        self._failures = [*self._failures, failure][-MAX_OPEN_FAILURES:]

    def add_success(
        self, label: str, locations: Sequence[Location], *, is_read_only: bool
    ) -> list[tuple[list[int], list[str]]]:
        """Return the message key of each failure that `label` resolves, with the commands that led to it."""
        fixes = []
        for failure in list(self._failures):
            if label == failure.label or _is_correction(failure, label):
                self._failures.remove(failure)
                fixes.append((failure.message_key, [*failure.later_commands[-MAX_INTERMEDIATE_COMMANDS:], label]))
            elif not is_read_only:
                failure.later_commands.append(label)
                failure.locations.append(locations)
        return fixes


def _is_correction[Location](failure: _OpenFailure[Location], label: str) -> bool:
    """A correction may add words, but omits only options and words that the error names."""
    if len(failure.later_commands) > MAX_COMMANDS_BEFORE_CORRECTION or label.count("|") > failure.label.count("|"):
        return False  # a new pipe or `||` hides the exit code
    program, subcommand = [*failure.label.split()[1:], "", ""][:2]
    if subcommand.isalpha() and program in label.split() and subcommand not in label.split():
        return False  # an error often names its subcommand, as in "failed to push"
    failed_words = set(failure.label.split()[1:])
    omitted_words = failed_words.difference(label.split())
    return len(omitted_words) <= (1 - MIN_RETAINED_FRACTION) * len(failed_words) and all(
        word.startswith("-") or word in failure.error for word in omitted_words
    )
