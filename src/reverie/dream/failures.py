"""Failures that recur across conversations, from which a language model may write lessons."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from reverie.dream import excerpts, tool_outcomes
from reverie.dream.evidence import build_evidence
from reverie.dream.types import Evidence, Passage
from reverie.storage import messages
from reverie.text.synonyms import extract_concepts
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.dream.vendors import SendPolicy
    from reverie.storage.store import Store

# Chosen by inspection.
_MAX_COMPARED_FAILURES = 2_000
_MAX_COMPARED_REPLIES = 20
_MAX_COMMAND_CHARS = 100
_MAX_ERROR_CHARS = 160
_MAX_REPLY_CHARS = 160
_SIGNATURE_WORDS = 6
_MAX_REPLY_DISTANCE = 3  # turns
_EXIT_STATUS_PATTERN = re.compile(r"\W*exit (?:code|status)\W*\d+\W*", re.IGNORECASE)
_ERROR_PATTERN = re.compile(
    r"err(?:or)?\b|fatal|fail|denied|not found|cannot|no such|no match|错误|失败", re.IGNORECASE
)
_WORD_PATTERN = re.compile(r"(?<!\S)[^\W\d_]+(?=[:,.]?(?!\S))")  # not a path, a number or an identifier


@dataclass
class FailureIndex:
    """The recent failed commands of one project, grouped by the words of their error line."""

    store: Store
    policy: SendPolicy
    scope: str | None

    def __post_init__(self) -> None:
        self._reported_signatures: set[str] = set()

    def iterate_recurring(self, failures: list[StoredMessage]) -> Iterator[Evidence]:
        """Yield one item for each error of `failures` that occurred in several conversations, most frequent first."""
        signatures = dict.fromkeys(map(_compute_signature, failures))
        session_counts = {
            signature: len({failure.session for failure in self._groups.get(signature, ())})
            for signature in signatures
            if signature not in self._reported_signatures
        }
        for signature in sorted(session_counts, key=session_counts.__getitem__, reverse=True):
            if session_counts[signature] > 1:
                yield self._build_item(self._groups[signature])
                self._reported_signatures.add(signature)

    @cached_property
    def _groups(self) -> dict[str, list[StoredMessage]]:
        groups = defaultdict(list)
        for failure in messages.list_recent_failures(self.store, self.scope, _MAX_COMPARED_FAILURES):
            if (signature := _compute_signature(failure)) and self.policy.can_send(failure):
                groups[signature].append(failure)
        return groups

    def _build_item(self, group: list[StoredMessage]) -> Evidence:
        """Show the occurrence whose reply shares the most terms with the error: that reply may explain it."""
        candidates = [(failure, self._find_reply(failure)) for failure in group[:_MAX_COMPARED_REPLIES]]
        failure, reply = max(candidates, key=lambda candidate: _count_shared_terms(*candidate))
        command = excerpts.get_head(excerpts.format_line(failure.text.partition("\n")[0]), _MAX_COMMAND_CHARS)
        error = excerpts.get_head(excerpts.format_line(_get_error_line(failure)), _MAX_ERROR_CHARS)
        item = build_evidence(failure, "failure", f"{command} {excerpts.OMISSION} {error}")
        item.copies = [other.id for other in group if other is not failure]
        if reply:
            item.context = [
                Passage(reply.id, reply.role, excerpts.get_head(excerpts.format_line(reply.text), _MAX_REPLY_CHARS))
            ]
        return item

    def _find_reply(self, failure: StoredMessage) -> StoredMessage | None:
        later_turns = messages.list_turns(self.store, failure, 1, _MAX_REPLY_DISTANCE)
        return next((turn for turn in later_turns if turn.role == "assistant"), None)


def _count_shared_terms(failure: StoredMessage, reply: StoredMessage | None) -> int:
    if reply is None:
        return -1
    return len(extract_concepts(_get_error_line(failure)) & extract_concepts(reply.text[:_MAX_REPLY_CHARS]))


def _get_error_line(failure: StoredMessage) -> str:
    lines = [
        line for line in failure.text.splitlines()[1:] if line.strip() and not _EXIT_STATUS_PATTERN.fullmatch(line)
    ]
    return next((line for line in lines if _ERROR_PATTERN.search(line)), "")


def _compute_signature(failure: StoredMessage) -> str:
    """Return "" for a failure that is no shell command: a client's own tools fail alike in every project."""
    if not failure.text.startswith(tool_outcomes.COMMAND_PREFIX):
        return ""
    words = _WORD_PATTERN.findall(_get_error_line(failure).lower())
    return " ".join(words[:_SIGNATURE_WORDS]) if len(words) > 1 else ""
