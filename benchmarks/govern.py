"""Verification and erasure in a vault of a million messages.

One vault grows through the public write path. At 10,000 and at 1,000,000 messages, 15 memories are each stored with a
quote of an existing message and a rule derived from them, and then forgotten one at a time. The figure is the median
wall time of `forget`, which includes redacting the quote, signing the receipt and truncating the WAL. The time of
`verify` includes its check of the keyword index; the vault has no vectors. The cascade is a random tree of memories in
which each is derived from an earlier one, and its preview time is the median of three dry runs.
"""

import random
from itertools import islice

import reverie
from benchmarks.common import (
    QUICK,
    START_TIME,
    generate_messages,
    generate_sentence,
    measure_median_ms,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from reverie import Actor, Anchor, Memory, Vault
from reverie.storage import ledger
from reverie.storage.messages import list_messages_between

SMALL_MESSAGE_COUNT, LARGE_MESSAGE_COUNT = (1_000, 30_000) if QUICK else (10_000, 1_000_000)
CASCADE_SIZE = 1_000 if QUICK else 10_000
ERASURE_COUNT = 15


def measure_forget_ms(vault: Vault, rng: random.Random) -> float:
    memory_ids = []
    for seq in rng.sample(range(1, ledger.get_head_seq(vault.store)), 100):
        for message in list_messages_between(vault.store, seq - 1, seq)[: ERASURE_COUNT - len(memory_ids)]:
            quote = " ".join(message.text.split()[:10])
            memory = vault.remember(quote, anchors=[(message.id, quote)]).memory
            vault.remember(generate_sentence(rng, 7), kind="rule", anchors=[(memory.id, quote)])
            memory_ids.append(memory.id)
    vault.forget(memory_ids.pop())  # warm-up: imports the modules and generates the signing key

    def forget_memory(memory_id: str) -> None:
        receipt = vault.forget(memory_id)
        assert receipt.complete
        assert len(receipt.erased) == 2
        assert len(receipt.redacted) == 1

    return measure_median_ms(forget_memory, memory_ids)


def measure_preview_ms(vault: Vault, rng: random.Random) -> float:
    memory_ids: list[str] = []
    with vault.store.write(Actor()) as tx:
        for _ in range(CASCADE_SIZE):
            memory = Memory(
                "",
                generate_sentence(rng, 7),
                "fact",
                None,
                "active",
                "person",
                "person",
                1.0,
                True,
                START_TIME,
                START_TIME,
            )
            memory.anchors = [Anchor(rng.choice(memory_ids[-50:]))] if memory_ids else []
            memory_ids.append(tx.add_memory(memory).id)
    root_id = memory_ids[0]
    assert len(vault.forget(root_id, dry_run=True).erased) == CASCADE_SIZE
    return measure_median_ms(lambda _: vault.forget(root_id, dry_run=True), range(3))


def main() -> None:
    rng, message_stream = random.Random(5), generate_messages(LARGE_MESSAGE_COUNT)
    with use_temporary_home(), reverie.open() as vault:
        vault.ingest(islice(message_stream, SMALL_MESSAGE_COUNT))
        small_ms = measure_forget_ms(vault, rng)
        vault.ingest(message_stream)
        verifications = []
        verify_seconds = measure_seconds(lambda: verifications.append(vault.verify()))
        (verification,) = verifications
        assert verification.ok, verification.problems
        large_ms = measure_forget_ms(vault, rng)
        scan_seconds = measure_seconds(lambda: vault.forget(matching="Quillmarsh", dry_run=True))
        preview_ms = measure_preview_ms(vault, rng)
    ratio = large_ms / small_ms
    print_table(
        f"Governance at {LARGE_MESSAGE_COUNT:,} messages",
        ["Measure", "Result", "Goal"],
        [
            ["verify", f"{verification.entries / verify_seconds:,.0f} entries/s", "at least 100,000"],
            [f"forget one memory, at {SMALL_MESSAGE_COUNT:,}", f"{small_ms:.1f} ms", ""],
            [f"forget one memory, at {LARGE_MESSAGE_COUNT:,}", f"{large_ms:.1f} ms, {ratio:.1f}×", "at most 3×"],
            [f"preview a cascade of {CASCADE_SIZE:,}", f"{preview_ms:.0f} ms", "under 1,000 ms"],
            ["search every row for a text to forget", f"{scan_seconds:.1f} s", ""],
        ],
    )


if __name__ == "__main__":
    main()
