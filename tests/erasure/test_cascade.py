"""Random derivation graphs, checked against an oracle that shares no code with the erasure plan."""

import random
from typing import NamedTuple

import pytest

from reverie import Actor, Anchor
from reverie.storage import ledger
from tests.support.governance import find_files_containing, insert_memory, insert_message


class Target(NamedTuple):
    id: str
    quote: str | None  # None if the target is a memory


class DerivationGraph:
    """Random messages and memories. Each message segment and each text version is a unique word."""

    def __init__(self, vault, rng):
        self.vault, self.rng = vault, rng
        self.message_segments, self.memory_texts, self.sources, self.votes = {}, {}, {}, {}
        with vault.store.write(Actor()):
            for _ in range(rng.randint(2, 6)):
                segments = [self.generate_word() for _ in range(rng.randint(1, 4))]
                message_id = insert_message(vault, ". ".join(segments), self.generate_word()[::-1])
                self.message_segments[message_id] = segments
            for _ in range(rng.randint(5, 25)):
                self.add_memory()
            first_id, last_id = min(self.memory_texts), max(self.memory_texts)
            with vault.store.write(Actor()) as tx:  # may close a cycle
                tx.add_edge(first_id, "derived_from", last_id)
            self.sources[first_id].add(Target(last_id, None))

    def generate_word(self):
        alphabet = self.rng.choice(["bcdfghjk", "bcdfghjk", "鑫淼垚焱犇猋骉麤"])
        return ("zq" if alphabet.isascii() else "") + "".join(self.rng.choices(alphabet, k=10))

    def add_memory(self):
        rng = self.rng
        targets = [Target(id, segment) for id, segments in self.message_segments.items() for segment in segments]
        targets += [Target(id, None) for id in self.memory_texts]
        sources = rng.sample(targets, rng.randint(0, 2))
        vote = rng.choice(targets)
        votes = [vote] if rng.random() < 0.4 and vote not in sources else []
        anchors = [Anchor(*target) for target in sources] + [Anchor(*target, relation="opposed_by") for target in votes]
        texts = [self.generate_word()]
        id = insert_memory(self.vault, texts[0], *anchors, kind=rng.choice(["fact", "rule", "summary"]))
        if rng.random() < 0.3:
            texts.append(self.generate_word())
            with self.vault.store.write(Actor()) as tx:
                tx.update_memory(id, text=texts[1])
        self.memory_texts[id], self.sources[id], self.votes[id] = texts, set(sources), set(votes)

    def predict_erasure(self, root_id):
        """Return the erased ids, the removed message segments, and the ids of the memories that lose a vote."""
        removed_segments = {Target(root_id, segment) for segment in self.message_segments.get(root_id, ())}
        removed_segments |= {target for target in self.sources.get(root_id, ()) if target.quote}
        erased_ids = {root_id} | {
            id
            for id, segments in self.message_segments.items()
            if all(Target(id, segment) in removed_segments for segment in segments)
        }

        def find_affected_ids(targets_by_id):
            return {
                id
                for id, targets in targets_by_id.items()
                if any(target in removed_segments or target.id in erased_ids for target in targets)
            } - erased_ids

        while dependent_ids := find_affected_ids(self.sources):
            erased_ids |= dependent_ids
        return erased_ids, removed_segments, find_affected_ids(self.votes)


def summarize_items(receipt):
    return [(item.id, item.effect, item.layer) for item in receipt.items]


@pytest.mark.parametrize("seed", range(40))
def test_forget_in_random_graph_matches_preview_and_oracle(vault, seed):
    rng = random.Random(seed)
    graph = DerivationGraph(vault, rng)
    ids = [*graph.message_segments, *graph.memory_texts]
    root_id = rng.choice(ids)
    erased_ids, removed_segments, reweighed_ids = graph.predict_erasure(root_id)
    old_records, head_seq = {id: vault.get(id) for id in ids}, ledger.get_head_seq(vault.store)
    erased_words = [segment.quote for segment in removed_segments]
    erased_words += [text for id in erased_ids for text in graph.memory_texts.get(id, ())]
    assert all(map(find_files_containing, erased_words))

    preview = vault.forget(root_id, dry_run=True)
    assert ledger.get_head_seq(vault.store) == head_seq
    receipt = vault.forget(root_id)

    assert summarize_items(preview) == summarize_items(receipt)
    assert set(receipt.erased) == erased_ids
    assert set(receipt.reweighed) == reweighed_ids
    assert set(receipt.redacted) == {segment.id for segment in removed_segments} - erased_ids
    for id, old in old_records.items():
        new = vault.get(id)
        if id in erased_ids:
            assert new is None
        elif id in receipt.redacted:
            assert new.text == ". ".join(
                "[…]" if Target(id, segment) in removed_segments else segment for segment in graph.message_segments[id]
            )
        elif id in reweighed_ids:
            assert new.text == old.text
            assert new.confidence > old.confidence
        elif id in graph.memory_texts:
            assert sorted(map(repr, new.anchors)) == sorted(map(repr, old.anchors))
            assert vars(new) | {"anchors": []} == vars(old) | {"anchors": []}
        else:
            assert new == old
    assert not find_files_containing(*erased_words)
    assert vault.verify().ok


def test_forget_and_trace_have_no_depth_limit(vault):
    with vault.store.write(Actor()):
        chain_ids = [insert_memory(vault, "Step 0")]
        for index in range(1, 1200):
            chain_ids.append(insert_memory(vault, f"Step {index}", Anchor(chain_ids[-1])))
    assert vault.trace(chain_ids[0]).dependents[-1].depth == 1199
    assert vault.forget(chain_ids[0]).erased == chain_ids
