"""Three machines under random writes, approvals, erasures, crashes, wrong clocks and an unreliable transport."""

import os
import random
import shutil
from contextlib import ExitStack, suppress
from datetime import timedelta
from unittest.mock import patch

import pytest

from reverie import Actor
from reverie.database import get_current_time
from reverie.storage.sync_state import SyncState
from reverie.sync import merger, publisher
from tests.support.sync import assert_converged, connect_machines, converge, make_message

STEP_COUNT = 70
SEED_COUNT = int(os.environ.get("REVERIE_SYNC_SEEDS", "4"))
CLOCK_OFFSETS = {"a": timedelta(), "b": timedelta(hours=-3), "c": timedelta(days=30)}
CRASH_POINTS = [
    (publisher, "write_atomically"),
    (publisher.Publisher, "_write_index_files"),  # after the state commits
    (merger, "reconcile_received_memories"),  # before the vault commits
    (SyncState, "set_value"),  # includes the moment between the two commits
]


class Crash(BaseException):
    pass


class Simulation:
    def __init__(self, seed, machines):
        self.rng, self.machines = random.Random(seed), machines
        self.acknowledged_words, self.erased_words = set(), set()
        self.words_by_id, self.source_words, self.erased_ids = {}, {}, set()
        self.transcript = []

    def generate_word(self):
        return "".join(self.rng.choices("bcdfghjklmnpqrtvwxz", k=12))

    def select_memory(self, machine, *statuses):
        rows = machine.vault.store.fetch_rows("SELECT id, status FROM memories ORDER BY text")
        ids = [id for id, status in rows if status in statuses]
        return self.rng.choice(ids) if ids else None

    def acknowledge(self, id, word):
        self.acknowledged_words.add(word)
        self.words_by_id.setdefault(id, set()).add(word)

    def ingest(self, machine):
        """Any machine may import any prefix of one transcript."""
        words = self.generate_word(), self.generate_word()
        self.transcript.append(
            (make_message(len(self.transcript), "We saw {} today. Then {} came up.".format(*words)), words)
        )
        machine.vault.ingest([message for message, _ in self.transcript[-self.rng.randint(1, 4) :]])
        self.acknowledged_words.update(words)

    def remember(self, machine):
        word, anchors = self.generate_word(), {}
        source_word = self.rng.choice(self.rng.choice(self.transcript)[1]) if self.transcript else None
        if source_word and self.rng.random() < 0.5 and machine.find_message_id(source_word):
            anchors = {"quote": source_word}
        key = self.rng.choice([None, None, "port"])
        memory = machine.vault.remember(f"Service {word} exists", scope="shop", key=key, **anchors).memory
        self.acknowledge(memory.id, word)
        if anchors:
            self.source_words[memory.id] = source_word

    def propose(self, machine):
        word, agent_vault = self.generate_word(), machine.vault.acting_as(Actor("agent", "bot", "shop"))
        self.acknowledge(agent_vault.remember(f"Always run {word}", "rule", scope="shop").memory.id, word)

    def review(self, machine):
        if id := self.select_memory(machine, "pending"):
            self.rng.choice([machine.vault.approve, machine.vault.approve, machine.vault.reject])(id)
        elif conflicts := machine.vault.conflicts("shop"):
            machine.vault.resolve(conflicts[0].id, self.rng.choice(["old", "new", "both"]))

    def change(self, machine):
        if id := self.select_memory(machine, "active"):
            if (draw := self.rng.random()) < 0.6:
                machine.vault.edit(id, f"Service {(word := self.generate_word())} exists")
                self.acknowledge(id, word)
            elif draw < 0.8:
                machine.vault.vote(id, reference=self.generate_word())
            else:
                machine.vault.retire(id)

    def undo(self, machine):
        if decisions := [note for note in machine.vault.decisions(3) if note.state == "done"]:
            machine.vault.undo(decisions[0].id)

    def forget(self, machine):
        store = machine.vault.store
        texts = " ".join(store.fetch_column("SELECT text FROM records"))
        quoting_words = [word for id in self.source_words for word in self.words_by_id[id]]  # these cause redactions
        if words := sorted(word for word in [*self.acknowledged_words, *quoting_words * 3] if word in texts):
            word = self.rng.choice(words)
            receipt = machine.vault.forget(matching=word)
            self.erased_words.add(word)
            self.erased_ids.update(receipt.erased)

    def sync(self, machine):
        machine.vault.sync()

    def crash(self, machine):
        owner, name = self.rng.choice(CRASH_POINTS)
        original, call_limit = getattr(owner, name), iter(range(self.rng.randrange(8 if owner is SyncState else 2)))

        def call_or_crash(*args):
            if next(call_limit, None) is None:
                raise Crash
            return original(*args)

        with patch.object(owner, name, call_or_crash), suppress(Crash):
            machine.vault.sync()

    def copy_fully(self, machine):
        machine.vault.sync()
        receiver = self.rng.choice([other for other in self.machines if other is not machine])
        machine.send_files(receiver)
        receiver.vault.sync()

    def copy_partly(self, machine):
        """Deliver some files, cut short or not, from any machine's copy: stale files come back too."""
        receiver = self.rng.choice([other for other in self.machines if other is not machine])
        for path in sorted(machine.directory.glob("*/*")):
            target = receiver.directory / path.relative_to(machine.directory)
            target.parent.mkdir(exist_ok=True)
            if (draw := self.rng.random()) < 0.5:
                shutil.copy(path, target)
            elif draw < 0.65:
                target.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    def run_step(self):
        machine = self.rng.choice(self.machines)
        operations = {self.ingest: 3, self.remember: 3, self.propose: 2, self.review: 3, self.change: 4, self.undo: 1}
        operations |= {self.forget: 2, self.sync: 1, self.crash: 2, self.copy_fully: 4, self.copy_partly: 2}
        with ExitStack() as stack:
            for module in "storage.journal", "storage.clock":
                clock = lambda: get_current_time() + CLOCK_OFFSETS[machine.name]  # noqa: E731
                stack.enter_context(patch(f"reverie.{module}.get_current_time", clock))
            self.rng.choices(list(operations), list(operations.values()))[0](machine)

    def get_expected_words(self):
        """An erasure also takes the rest of a matching message, a memory's other versions, and its quoted passage."""
        lost_words = self.erased_words | {
            word for _, words in self.transcript if self.erased_words.intersection(words) for word in words
        }
        for id, word in self.source_words.items():
            if id in self.erased_ids or self.words_by_id[id] & self.erased_words:
                lost_words.add(word)
        for id, words in self.words_by_id.items():
            if id in self.erased_ids or words & self.erased_words or self.source_words.get(id) in lost_words:
                lost_words |= words
        return self.acknowledged_words - lost_words


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_sync_random_operations_converges_without_loss_or_erased_text(make_machine, monkeypatch, seed):
    monkeypatch.setattr(publisher, "MAX_SEGMENT_ENTRIES", 24)
    machines = [make_machine(name) for name in CLOCK_OFFSETS]
    connect_machines(*machines)
    simulation = Simulation(seed, machines)
    for _ in range(STEP_COUNT):
        simulation.run_step()
    converge(*machines)

    assert_converged(*machines)
    stored_text = " ".join(machines[0].vault.store.fetch_column("SELECT text FROM records"))
    assert {word for word in simulation.get_expected_words() if word not in stored_text} == set()
    for machine in machines:
        content = machine.read_all_bytes()
        assert {word for word in simulation.erased_words if word.encode() in content} == set()
