"""Verification of the ledger's hash chain, and of every row and index entry against it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from reverie.audit import checkpoints
from reverie.errors import InvalidInput, StorageError, VaultBusy
from reverie.storage import integrity, ledger

if TYPE_CHECKING:
    from reverie.storage.store import Store

ProblemKind = Literal["edited", "removed", "inserted", "reordered", "chain", "checkpoint", "index", "schema", "damaged"]
ROW_NOUNS = {"records": "text", "versions": "version", "edges": "edge", "notes": "note"}
# With this many new entries, checking the whole FTS index is faster than one lookup each. Chosen by inspection.
MIN_ENTRIES_FOR_FULL_INDEX_CHECK = 2_000


@dataclass
class Problem:
    kind: ProblemKind
    id: str | None  # the affected record, or the source of the affected edge
    seq: int | None
    detail: str


@dataclass
class Verification:
    ok: bool = False
    problems: list[Problem] = field(default_factory=list)
    entries: int = 0  # the number of entries checked
    after: int = 0  # entries up to this seq were skipped
    head: int = 0
    vouched: int | None = None  # the highest seq that a valid checkpoint attests


class _DigestMismatch(NamedTuple):
    expected: bytes  # from the ledger entry
    actual: bytes | None  # of the row; None if the row is missing


def verify_ledger(
    store: Store,
    checkpoint_paths: Sequence[Path] = (),
    *,
    key: str | None = None,
    new_only: bool = False,
    deep: bool = False,
) -> Verification:
    """Verify the vault against `checkpoint_paths` and its own latest checkpoint.

    `key` is the public key that must have signed the checkpoints, `new_only` skips the entries that they attest, and
    `deep` adds SQLite's integrity check. Corruption is reported as a problem, not raised.
    """
    result = Verification()
    try:
        _verify_checkpoints(store, checkpoint_paths, key, result)
        if new_only and result.vouched is None and not result.problems:
            raise InvalidInput("new_only (--new) requires a checkpoint; create one with `reverie checkpoint`.")
        result.after = (result.vouched or 0) if new_only else 0
        result.problems += [
            Problem("schema", None, None, f"the definition of {name} differs from Reverie's schema")
            for name in integrity.list_altered_schema_objects(store)
        ]
        with ThreadPoolExecutor(1) as pool:  # SQLite checks the indexes while Python hashes
            index_problems = pool.submit(list, _iter_index_problems(store, result.after, deep))
            with store.snapshot():
                _verify_chain(store, result)
                result.problems += _iter_derived_data_problems(store, result.after)
            reported_seqs = {problem.seq for problem in result.problems} - {None}
            result.problems += [problem for problem in index_problems.result() if problem.seq not in reported_seqs]
    except VaultBusy:
        raise
    except (StorageError, UnicodeDecodeError) as error:
        result.problems.append(Problem("damaged", None, None, f"verification aborted: {error.__cause__ or error}"))
    result.ok = not result.problems
    return result


def _verify_checkpoints(store: Store, paths: Sequence[Path], expected_key: str | None, result: Verification) -> None:
    latest_path = checkpoints.get_latest_checkpoint_path(store)
    for path in [*paths, latest_path] if latest_path.exists() else paths:
        try:
            document = checkpoints.read_checkpoint(path)
            error = checkpoints.find_document_error(store, document, expected_key)
        except InvalidInput:
            if path is not latest_path:
                raise
            error = "it is not a readable checkpoint"
        if error:
            result.problems.append(Problem("checkpoint", None, None, f"{path}: {error}"))
        else:
            result.vouched = max(result.vouched or 0, document["seq"])


def _verify_chain(store: Store, result: Verification) -> None:
    """Check each hash against the stored previous hash, so that one altered entry is reported once."""
    problems = result.problems
    previous_seq = result.after
    previous_hash = integrity.find_entry_hash(store, previous_seq) or b""
    recomputed_hash = None  # the correct hash of the last altered entry
    mismatches: dict[int, _DigestMismatch] = {}
    row_count = 0
    for seq, entry_bytes, stored_hash, expected_digest, row_bytes, deleted_seq in integrity.iter_chain_entries(
        store, previous_seq
    ):
        if seq != previous_seq + 1:
            detail = f"ledger entries {previous_seq + 1:,} to {seq - 1:,} are missing"
            problems.append(Problem("chain", _find_subject_id(store, previous_seq + 1), previous_seq + 1, detail))
        elif sha256(previous_hash + entry_bytes).digest() != stored_hash and not (
            recomputed_hash and sha256(recomputed_hash + entry_bytes).digest() == stored_hash
        ):
            problems.append(Problem("chain", _find_subject_id(store, seq), seq, f"ledger entry {seq:,} was altered"))
            recomputed_hash = sha256(previous_hash + entry_bytes).digest()
        if expected_digest is not None:
            actual_digest = row_bytes and sha256(row_bytes).digest()
            row_count += row_bytes is not None
            if actual_digest != expected_digest:
                mismatches[seq] = _DigestMismatch(expected_digest, actual_digest)
        if deleted_seq is not None:
            if deleted_seq in mismatches and mismatches[deleted_seq].actual is None:
                del mismatches[deleted_seq]
            elif reinserted_row := integrity.find_row_subject(store, deleted_seq):
                table_name, id = reinserted_row
                detail = f"a deleted {ROW_NOUNS[table_name]} was reinserted"
                problems.append(Problem("inserted", id, deleted_seq, detail))
        previous_hash, previous_seq = stored_hash, seq
    result.head, result.entries = previous_seq, previous_seq - result.after
    has_unlogged_rows = integrity.count_rows(store, result.after) != row_count
    unlogged_rows = list(integrity.iter_unledgered_rows(store, result.after)) if has_unlogged_rows else []
    problems += _classify_mismatches(store, mismatches, unlogged_rows)


def _classify_mismatches(
    store: Store, mismatches: dict[int, _DigestMismatch], unlogged_rows: list[tuple[int, str, str, bytes]]
) -> Iterator[Problem]:
    """A row whose digest is found under another seq was reordered; any other was edited, removed or inserted."""
    expected_digests = {mismatch.expected for mismatch in mismatches.values()}
    actual_digests = {mismatch.actual for mismatch in mismatches.values()}
    actual_digests.update(sha256(row_bytes).digest() for *_, row_bytes in unlogged_rows)
    for seq, mismatch in mismatches.items():
        table_name, id = integrity.get_entry_subject(store, seq)
        is_reordered = mismatch.expected in actual_digests
        kind: ProblemKind = "reordered" if is_reordered else "edited" if mismatch.actual else "removed"
        yield Problem(kind, id, seq, f"the {ROW_NOUNS.get(table_name, 'row')} that entry {seq:,} wrote was {kind}")
    for seq, table_name, id, row_bytes in unlogged_rows:
        if sha256(row_bytes).digest() not in expected_digests:
            yield Problem("inserted", id, seq, f"no ledger entry wrote the {ROW_NOUNS[table_name]} with seq {seq:,}")


def _iter_derived_data_problems(store: Store, after_seq: int) -> Iterator[Problem]:
    """Check the data that no digest covers: the `latest` flags, the vectors and migrated index tokens."""
    for seq, id in integrity.list_wrong_latest_flags(store, after_seq):
        yield Problem("edited", id, seq, "the wrong version is marked as the latest")
    for seq in integrity.list_altered_token_seqs(store, after_seq):
        yield Problem("edited", _find_subject_id(store, seq), seq, "its index tokens were altered")
    for seq, detail in integrity.iter_vector_errors(store, after_seq):
        yield Problem("index", _find_subject_id(store, seq), seq, detail)


def _iter_index_problems(store: Store, after_seq: int, deep: bool) -> Iterator[Problem]:
    if deep:
        yield from (Problem("damaged", None, None, line) for line in integrity.list_page_errors(store))
    if after_seq and ledger.get_head_seq(store) - after_seq < MIN_ENTRIES_FOR_FULL_INDEX_CHECK:
        misindexed_seqs = integrity.list_unsearchable_seqs(store, after_seq)
    elif integrity.is_fts_index_intact(store):
        return
    else:
        try:
            misindexed_seqs = integrity.list_misindexed_seqs(store)
        except StorageError:
            misindexed_seqs = []
        if not misindexed_seqs:
            yield Problem("index", None, None, "the keyword index is corrupt")
    for seq in misindexed_seqs:
        yield Problem("index", _find_subject_id(store, seq), seq, "the keyword index does not match its text")


def _find_subject_id(store: Store, seq: int) -> str | None:
    _, id = integrity.find_row_subject(store, seq) or integrity.get_entry_subject(store, seq)
    return id or None
