"""Machines that each have their own copy of the sync directory, and a transport that tests control."""

import shutil
import zlib
from datetime import UTC, datetime, timedelta

import reverie
from reverie import Message
from reverie.storage import replication
from reverie.storage.notes import SYNCED_TYPES
from reverie.sync.directory import SyncDirectory
from reverie.sync.membership import get_membership

START_TIME = datetime(2025, 3, 1, tzinfo=UTC)


def make_message(index, text, session="s1", scope="shop", role="user"):
    return Message(f"r{index}", session, START_TIME + timedelta(minutes=index), role, text, scope=scope)


class Machine:
    def __init__(self, root, name):
        self.name, self.directory = name, root / name / "carried"
        self.directory.mkdir(parents=True)
        self.vault = reverie.open(root / name / "vault.db")

    @property
    def membership(self):
        return get_membership(self.vault.store.sidecar_directory)

    @property
    def replica_path(self):
        return self.directory / self.membership.machine

    def send_files(self, receiver):
        target = receiver.directory / self.replica_path.name
        shutil.rmtree(target, ignore_errors=True)
        if self.replica_path.exists():
            shutil.copytree(self.replica_path, target)

    def list_messages(self):
        return sorted(self.vault.store.fetch_column("SELECT text FROM records WHERE tier = 'message'"))

    def list_memories(self, status="active"):
        return sorted(self.vault.store.fetch_column(t"SELECT text FROM memories WHERE status = {status}"))

    def find_message_id(self, fragment):
        return self.vault.store.fetch_value(
            t"SELECT id FROM records WHERE tier = 'message' AND instr(text, {fragment})"
        )

    def dump_state(self):
        """Return everything that must converge, without the ids that may differ between machines."""
        store = self.vault.store
        ids = store.fetch_column("SELECT DISTINCT id FROM versions")
        edges = store.fetch_rows(
            """SELECT source, relation, coalesce((SELECT ref FROM records WHERE id = target), target), reference
               FROM edges WHERE source GLOB 'm*'"""
        )
        return {
            "messages": set(store.fetch_rows("SELECT session, ref, time, text FROM records WHERE tier = 'message'")),
            "message_count": len(self.list_messages()),
            "memories": {id: replication.list_history(store, id) for id in ids},
            "edges": set(edges),
            "notes": {
                type: sorted(store.fetch_rows(t"SELECT key, state FROM notes WHERE type = {type}"))
                for type in SYNCED_TYPES
            },
        }

    def read_all_bytes(self):
        """Return the vault's files, and the plaintext of every file in this machine's copy of the directory."""
        directory = SyncDirectory(self.directory, self.membership.key)
        plaintexts = [
            zlib.decompress(directory.read_compressed(path.parent.name, path.name))
            for path in self.directory.glob("*/*")
        ]
        paths = [*self.vault.path.parent.glob("vault.db*"), *self.vault.store.sidecar_directory.rglob("*")]
        # Closing a descriptor of the shared-memory file would release SQLite's locks on it.
        paths = [path for path in paths if path.is_file() and not path.name.endswith("-shm")]
        return b"".join([*plaintexts, *(path.read_bytes() for path in paths)])


def connect_machines(first, *others):
    key = first.vault.sync_init(first.directory, name=first.name).key
    for machine in others:
        first.send_files(machine)
        machine.vault.sync_join(machine.directory, key, name=machine.name)
    converge(first, *others)


def deliver_files(*machines):
    for sender in machines:
        for receiver in machines:
            if receiver is not sender:
                sender.send_files(receiver)


def converge(*machines, max_rounds=12):
    """Sync in lockstep, so that every machine resolves each disagreement concurrently, until no file changes."""
    for _ in range(max_rounds):
        deliver_files(*machines)
        if not sum(machine.vault.sync().published_bytes for machine in machines):
            return
    raise AssertionError(f"The machines still write files after {max_rounds} rounds.")


def assert_converged(first, *others):
    for machine in others:
        assert machine.dump_state() == first.dump_state()
    for machine in first, *others:
        assert machine.vault.verify().problems == []
