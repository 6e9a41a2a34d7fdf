"""The sequence of `Vault.forget`: plan, erase in one transaction, then purge the copies outside the database."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reverie import audit, erasure
from reverie.storage.store import Store
from reverie.types import Actor


class PurgeSteps(NamedTuple):
    """Callbacks into the packages that hold copies of erased text."""

    refresh_files: Callable[[], object]
    erase_published: Callable[[], object]
    erase_replicated: Callable[[], object]


def erase_selection(
    store: Store,
    actor: Actor,
    selector: erasure.selection.Selector,
    steps: PurgeSteps,
    *,
    level: int,
    unreachable_copies: Sequence[str],
    repeats: bool,
    everywhere: bool,
    dry_run: bool,
    expect: str | None,
) -> erasure.executor.Receipt:
    """Erase what `selector` matches. The governance `level` determines whether the receipt is signed."""
    with store.snapshot() if dry_run else store.write(actor) as tx:
        prepared = erasure.executor.prepare_erasure(
            store, selector, with_repeats=repeats, everywhere=everywhere, dry_run=dry_run
        )
        prepared.receipt.out_of_reach += unreachable_copies
        if tx:
            is_signed = level >= audit.attestation.MIN_PROOF_LEVEL
            erasure.executor.execute_erasure(tx, prepared, steps.refresh_files, expect=expect, signed=is_signed)
    receipt = prepared.receipt
    if not dry_run:
        receipt.set_purge_result(complete_erasures(store, steps))
    return receipt


def complete_erasures(store: Store, steps: PurgeSteps, *, wait: bool = True) -> erasure.purge.PurgeResult:
    """Purge after every committed erasure. With `wait`, wait briefly for a reader that blocks the purge."""
    return erasure.purge.purge_erased_data(store, steps, erasure.purge.READER_TIMEOUT_SECONDS if wait else 0)


def select_record_ids(store: Store, ids: tuple[str, ...], matching: str | None) -> list[str]:
    """Return the sorted ids of the records that `ids` and `matching` select, wholly or in part."""
    selected = erasure.selection.select_rows(store, erasure.selection.Selector(ids, matching))
    return sorted({*selected.record_ids, *selected.redacted_spans})
