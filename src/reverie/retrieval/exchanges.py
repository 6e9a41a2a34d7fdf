"""An exchange is a user message, its request, and the agent and tool messages up to the next one.

`MetadataCache.exchange_seq` defines the membership. A memory, or a message that answers no request, stands alone.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from reverie.retrieval.arrays import SeqArray
from reverie.retrieval.matches import QueryMatches
from reverie.retrieval.metadata_cache import NULL_SEQ
from reverie.storage.messages import get_messages_by_seq
from reverie.text.utterance_types import is_narration, is_small_talk
from reverie.types import Exchange, StoredMessage

MAX_SKIPPED_FILLERS = 3


def is_filler(text: str, *, is_from_agent: bool) -> bool:
    """Return whether a message is bare assent or an agent's narration."""
    return is_small_talk(text) or (is_from_agent and is_narration(text))


def load_exchanges(matches: QueryMatches, seqs: SeqArray) -> list[Exchange | None]:
    """Return the exchange of each record, or None if it has no reply. Only readable messages are included.

    A request such as "go ahead" is replaced by the one before it, and a reply such as "Done." likewise.
    """
    metadata, readable_mask = matches.metadata, matches.searcher.filter.readable_mask

    def iter_requests(seq: int) -> Iterator[int]:
        while seq != NULL_SEQ and metadata.is_from_user[seq]:
            if readable_mask[seq]:
                yield seq
            seq = int(metadata.exchange_seq[metadata.previous_seq[seq]])

    def iter_replies(request_seq: int) -> Iterator[int]:
        seq = int(metadata.reply_seq[request_seq])
        while seq not in (NULL_SEQ, request_seq):
            if readable_mask[seq] and not metadata.is_from_tool[seq]:
                yield seq
            seq = int(metadata.previous_seq[seq])

    def load_first_informative(options: Sequence[Iterator[int]]) -> list[StoredMessage | None]:
        """Return the first message of each iterator that is no filler, or else its first message."""
        selected: list[StoredMessage | None] = [None] * len(options)
        pending = list(range(len(options)))
        for _ in range(MAX_SKIPPED_FILLERS + 1):
            seq_by_index = {index: seq for index in pending for seq in islice(options[index], 1)}
            messages, pending = get_messages_by_seq(matches.searcher.store, set(seq_by_index.values())), []
            for index, seq in seq_by_index.items():
                if is_filler(messages[seq].text, is_from_agent=messages[seq].role != "user"):
                    selected[index] = selected[index] or messages[seq]
                    pending.append(index)
                else:
                    selected[index] = messages[seq]
        return selected

    request_seqs = metadata.exchange_seq[seqs]
    request_seqs = np.where(metadata.reply_seq[request_seqs] == NULL_SEQ, NULL_SEQ, request_seqs).tolist()
    requests = load_first_informative(list(map(iter_requests, request_seqs)))
    replies = load_first_informative(list(map(iter_replies, request_seqs)))
    return [
        Exchange(request, reply) if request and reply else None
        for request, reply in zip(requests, replies, strict=True)
    ]
