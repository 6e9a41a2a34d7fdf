"""The keyword and entity lookups that writes and hooks use."""

from reverie.retrieval import similarity
from reverie.storage import memories


def test_similar_memories_returns_active_in_scope_memories_weighted_by_idf(vault, make_message):
    for name in "Diego", "Hana", "Ivy":
        vault.remember(f"{name} has an allergy")
    vault.remember("Hana has a desk allergy", scope="shop")
    vault.retire(vault.remember("Hana allergy chart").memory.id)
    vault.ingest([make_message("Hana allergy")])
    best, *others = similarity.find_similar_memories(vault.store, "Hana's allergies", [""])
    assert (best.memory.text, best.coverage, best.memory_coverage) == ("Hana has an allergy", 1, 1)
    assert [(other.shared_terms, other.coverage < 0.5) for other in others] == [({"allergi"}, True)] * 2


def test_entity_lookup_returns_only_memories(vault, make_message):
    vault.remember("We host on Hetzner")
    vault.ingest([make_message("Is Hetzner down?"), make_message("Hetzner again", scope="shop")])
    assert [memory.text for memory in memories.list_memories_mentioning(vault.store, ["hetzner"], None)] == [
        "We host on Hetzner"
    ]
