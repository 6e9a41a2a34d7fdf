from dataclasses import replace

import pytest

import reverie
from reverie.inference import loader
from reverie.retrieval import memory_search
from reverie.retrieval.memory_search import load_memory_vectors


def compute_cosines(vault, embedder, texts, scopes):
    memory_vectors = load_memory_vectors(vault.store, embedder, scopes)
    return memory_vectors.ids, memory_vectors.compute_cosines(embedder.embed(texts))


@pytest.mark.parametrize("indexed", [True, False])
def test_load_memory_vectors_covers_active_memories_in_scope(vault, embedder, make_message, indexed):
    diet = vault.remember("Noor is a vegetarian.").memory
    branch = vault.remember("Work on a branch.", examples=["publish the release"]).memory
    vault.remember("The lease ends in June.", scope="shop")
    vault.retire(vault.remember("Ivy plays the cello.").memory.id)
    vault.ingest([make_message("Nobody here eats meat.")])
    if indexed:
        vault.index()
    ids, cosines = compute_cosines(vault, embedder, ["who cannot eat meat", "发布新版本"], [""])
    assert sorted(ids) == sorted([diet.id, branch.id])
    assert [ids[index] for index in cosines.argmax(axis=1)] == [diet.id, branch.id]


def test_load_memory_vectors_without_memories_returns_empty_matrix(vault, embedder):
    ids, cosines = compute_cosines(vault, embedder, ["anything"], None)
    assert (ids, cosines.shape) == ([], (1, 0))


def test_load_memory_vectors_above_limit_embeds_newest(vault, embedder, monkeypatch):
    monkeypatch.setattr(memory_search, "MAX_ON_DEMAND_BYTES", 30)
    vault.remember("Noor is a vegetarian.")
    newest = vault.remember("The lease ends in June.").memory
    assert compute_cosines(vault, embedder, ["rent"], None)[0] == [newest.id]


def test_load_memory_vectors_ignores_vectors_of_another_model(vault, embedder, make_tiny_model):
    vault.remember("Noor is a vegetarian.")
    with reverie.open(settings=replace(vault.settings, embedder=str(make_tiny_model()))) as other_vault:
        other_vault.index()
    assert compute_cosines(vault, embedder, ["Noor is a vegetarian."], None)[1][0, 0] > 0.99


def test_find_cached_embedder_before_conversion_returns_none(vault, make_tiny_model):
    settings = replace(vault.settings, embedder=str(make_tiny_model()))
    assert loader.find_cached_embedder(settings) is None
    expected = loader.load_embedder(settings)
    assert loader.find_cached_embedder(settings).fingerprint == expected.fingerprint
