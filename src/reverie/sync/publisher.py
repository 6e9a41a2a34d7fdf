"""Keeps this machine's subdirectory equal to its vault. A segment is always rebuilt from the vault, never edited."""

from bisect import bisect_right
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson

from reverie.database import get_current_time
from reverie.filesystem import write_atomically
from reverie.storage import ledger, replication
from reverie.storage.store import Store
from reverie.storage.sync_state import SyncState
from reverie.sync.directory import Manifest, SyncDirectory
from reverie.sync.membership import Membership
from reverie.sync.revisions import scan_ledger
from reverie.sync.segments import build_segment

MAX_SEGMENT_ENTRIES = 4_096  # of the ledger; bounds what one erasure rewrites
HEARTBEAT_INTERVAL = timedelta(minutes=15)  # an unchanged manifest is rewritten this often, for its time


class SegmentFile(NamedTuple):
    after_seq: int
    last_seq: int
    name: str
    size: int
    modified_ns: int


class Publisher:
    def __init__(self, store: Store, state: SyncState, membership: Membership, directory: SyncDirectory) -> None:
        self._store, self._state, self._membership, self._directory = store, state, membership, directory
        self._path = directory.path / membership.machine
        self._written_bytes = 0

    def count_unpublished_entries(self) -> int:
        return ledger.get_head_seq(self._store) - self._load_replica()[0]

    def publish_changes(self) -> int:
        """Return the number of bytes written. The manifest is last, because it confirms the erasures."""
        with self._state.write(), self._store.snapshot():
            scan_ledger(self._store, self._state)
            published_seq, files = self._load_replica()
            head_seq = ledger.get_head_seq(self._store)
            files = self._append_segments(self._refresh_segments(files, published_seq), published_seq, head_seq)
            replica = {"settings": self._get_settings(), "seq": head_seq, "files": list(map(list, files))}
            self._state.set_value("replica", replica)
            manifest = self._build_manifest(files, head_seq)
            self._state.set_value("manifest", asdict(manifest))
        self._write_index_files(manifest)
        return self._written_bytes

    def publish_departure(self) -> None:
        """Replace the replica with a manifest that removes this machine."""
        manifest = self._build_manifest([], 0)
        self._write_index_files(replace(manifest, removed=[*manifest.removed, self._membership.machine]))

    def _get_settings(self) -> list[str]:
        """A change of any of these invalidates every segment."""
        return [self._directory.key_id, self._membership.machine, *self._membership.excluded_scopes]

    def _load_replica(self) -> tuple[int, list[SegmentFile]]:
        replica = self._state.get_value("replica", {})
        if replica.get("settings") != self._get_settings():
            return 0, []
        return replica["seq"], list(map(SegmentFile._make, replica["files"]))

    def _refresh_segments(self, files: list[SegmentFile], published_seq: int) -> list[SegmentFile]:
        """Rebuild the segments that have a removed row, and those whose file is missing or damaged."""
        outdated_seqs = replication.list_outdated_seqs(self._store, published_seq)
        refreshed_files = []
        for file in files:
            is_outdated = bisect_right(outdated_seqs, file.after_seq) < bisect_right(outdated_seqs, file.last_seq)
            if not is_outdated and self._is_unmodified(file):
                refreshed_files.append(file)
            else:
                refreshed_files += self._write_segment(file.after_seq, file.last_seq)
        return refreshed_files

    def _is_unmodified(self, file: SegmentFile) -> bool:
        try:
            status = (self._path / file.name).stat()
        except FileNotFoundError:
            return False
        return (status.st_size, status.st_mtime_ns) == (file.size, file.modified_ns)

    def _append_segments(self, files: list[SegmentFile], after_seq: int, head_seq: int) -> list[SegmentFile]:
        while head_seq - after_seq > MAX_SEGMENT_ENTRIES:
            files += self._write_segment(after_seq, after_seq + MAX_SEGMENT_ENTRIES)
            after_seq += MAX_SEGMENT_ENTRIES
        if build_segment(self._store, self._state, after_seq, head_seq, self._membership.excluded_scopes).is_empty:
            return files
        # Absorbing the predecessors of a similar size keeps the file count logarithmic, at a logarithmic cost per row.
        while (
            files
            and files[-1].last_seq - files[-1].after_seq <= 2 * (head_seq - after_seq)
            and head_seq - files[-1].after_seq <= MAX_SEGMENT_ENTRIES
        ):
            after_seq = files.pop().after_seq
        return files + self._write_segment(after_seq, head_seq)

    def _write_segment(self, after_seq: int, last_seq: int) -> list[SegmentFile]:
        """Return the segment's file, or no file if the range has nothing to publish."""
        segment = build_segment(self._store, self._state, after_seq, last_seq, self._membership.excluded_scopes)
        if segment.is_empty:
            return []
        plaintext = segment.encode()
        name = self._directory.compute_segment_name(self._membership.machine, plaintext)
        if not self._directory.is_file_intact(self._membership.machine, name):
            self._write_file(name, plaintext)
        status = (self._path / name).stat()
        return [SegmentFile(after_seq, last_seq, name, status.st_size, status.st_mtime_ns)]

    def _build_manifest(self, files: list[SegmentFile], head_seq: int) -> Manifest:
        """Return the previous manifest if nothing in it has changed and it is recent."""
        now, previous_fields = get_current_time(), self._state.get_value("manifest")
        manifest = Manifest(
            name=self._membership.name,
            vault=self._store.id,
            generation=previous_fields["generation"] + 1 if previous_fields else 1,
            time=now.isoformat(),
            seq=head_seq,
            segments={file.name: file.size for file in files},
            applied={machine: merged["seq"] for machine, merged in self._state.get_value("merged", {}).items()},
            removed=self._membership.removed_machines,
        )
        if previous_fields:
            previous = Manifest(**previous_fields)
            is_recent = abs(now - datetime.fromisoformat(previous.time)) < HEARTBEAT_INTERVAL
            if manifest.segments == previous.segments:  # otherwise two machines would confirm each other forever
                manifest.seq = previous.seq
            if is_recent and replace(manifest, generation=previous.generation, time=previous.time) == previous:
                return previous
        return manifest

    def _write_index_files(self, manifest: Manifest) -> None:
        """Also delete every other file, such as a replaced segment that the transport has brought back."""
        directory, membership = self._directory, self._membership
        self._path.mkdir(mode=0o700, exist_ok=True)
        current_names = {directory.manifest_name, *manifest.segments, *membership.revocations}
        for path in self._path.iterdir():
            if path.name not in current_names and path.is_file():
                path.unlink(missing_ok=True)
        for name, content in membership.revocations.items():
            if not (path := self._path / name).exists() or path.read_bytes().hex() != content:
                write_atomically(path, bytes.fromhex(content))
        if directory.find_manifest(membership.machine) != manifest:
            self._write_file(directory.manifest_name, orjson.dumps(manifest))

    def _write_file(self, name: str, plaintext: bytes) -> None:
        content = self._directory.encrypt_file(self._membership.machine, name, plaintext)
        write_atomically(self._path / name, content)
        self._written_bytes += len(content)
