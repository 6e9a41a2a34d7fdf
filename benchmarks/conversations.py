"""Replay the histories' failures and session starts in time order: python -m benchmarks.conversations [--show].

--show prints each fix and a seeded sample of handoffs, with what happened next, for a judge to read.
"""

import random
import sys
from itertools import pairwise

import reverie
from benchmarks.common import measure_median_ms, print_table, use_temporary_home
from benchmarks.histories import extract_history, list_projects
from reverie.conversations.catalog import Conversation
from reverie.conversations.questions import is_trivial
from reverie.storage import conversations
from reverie.storage.messages import list_messages_between

HANDOFFS_PER_PROJECT = 6
MAX_SHOWN_CHARS = 200


def replay_errors(vault: reverie.Vault, *, show: bool) -> list[int]:
    """Return the numbers of failed commands and of their fixes, then those of prompts and of their fixes."""
    counts = [0, 0, 0, 0]
    for message in sorted(list_messages_between(vault.store), key=lambda message: message.time):
        is_failure = message.event == "failure" and message.text.startswith("$ ")
        if is_failure or message.role == "user":
            output = message.text.partition("\n")[2] if is_failure else message.text
            fix = vault.find_fix(output, message.scope or "", session=message.session, now=message.time)
            counts[0 if is_failure else 2] += 1
            counts[1 if is_failure else 3] += bool(fix)
            if fix and show:
                print(f"\nERROR {message.text[: 2 * MAX_SHOWN_CHARS]!r}\n{fix}")
    return counts


def show_handoffs(vault: reverie.Vault, history: list[Conversation]) -> None:
    """Only conversations that began after all earlier ones had ended are sampled, so that no later text leaks."""
    ordered = sorted(history, key=lambda conversation: conversation.started_at)
    eligible = [
        conversation
        for index, (_, conversation) in enumerate(pairwise(ordered), 1)
        if not is_trivial(conversation) and all(other.ended_at < conversation.started_at for other in ordered[:index])
    ]
    for conversation in random.Random(1).sample(eligible, min(HANDOFFS_PER_PROJECT, len(eligible))):
        start_time = conversation.started_at - conversation.started_at.resolution
        handoff = vault.context(scope=conversation.scope, now=start_time, branch=conversation.branch, record=False)
        print(f"\nHANDOFF {handoff.text}\nNEXT {conversation.title} | {conversation.ending[:MAX_SHOWN_CHARS]}")


def measure_project(vault: reverie.Vault, *, show: bool) -> list[object]:
    scope = conversations.list_spans(vault.store, None)[0].scope
    history = vault.list_conversations(scope, limit=-1)
    if show:
        show_handoffs(vault, history)
    list_ms = measure_median_ms(lambda _: vault.list_conversations(scope, limit=10), range(9))
    start_ms = measure_median_ms(lambda last: vault.context(scope=scope, now=last.ended_at, record=False), history[:9])
    return [len(history), *replay_errors(vault, show=show), f"{list_ms:.1f}", f"{start_ms:.1f}"]


def main() -> None:
    rows = []
    with use_temporary_home() as home:
        for project in list_projects():
            with reverie.open(home / f"{project}.db") as vault:
                vault.import_path(extract_history(project, home / "histories"))
                rows.append([project, *measure_project(vault, show="--show" in sys.argv)])
    header = ["project", "conversations", "failures", "with a fix", "prompts", "with a fix", "list ms", "start ms"]
    print_table("Conversations", header, rows)


if __name__ == "__main__":
    main()
