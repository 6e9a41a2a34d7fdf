"""Recall and indexing with the real models."""

import json
from dataclasses import replace

import pytest
from filelock import FileLock

import reverie
from reverie import Actor, Settings
from reverie.errors import ModelUnavailable, NotAllowed
from reverie.inference import loader
from reverie.retrieval import embedding, indexer, vector_search
from reverie.retrieval.vector_search import find_nearest_memories
from reverie.storage import vectors

pytestmark = pytest.mark.usefixtures("embedder")
FACTS = [
    "My car is a grey Skoda.",
    "The lease ends in June.",
    "Noor is a vegetarian.",
    "供应商的发票要寄到上海分公司财务部",
]


@pytest.fixture
def facts(vault):
    return [vault.remember(text).memory for text in FACTS]


def recall_top_text(vault, query, **options):
    return next((hit.text for hit in vault.recall(query, **options)), None)


def test_recall_of_sample_cases_returns_expected_top_hit(shared, home):
    failures = []
    for case in map(json.loads, (shared / "cases" / "search.jsonl").read_text(encoding="utf-8").splitlines()):
        with reverie.open(home / f"{case['id']}.db") as vault:
            for text in case["memories"]:
                vault.remember(text)
            vault.index()
            expected = None if case["first"] is None else case["memories"][case["first"]]
            modes = ["default"] if case["kind"] in ("paraphrase", "cross-language") else ["default", "fast"]
            failures += [
                (case["id"], mode) for mode in modes if recall_top_text(vault, case["query"], mode=mode) != expected
            ]
    assert failures == []


@pytest.mark.parametrize("indexed", [True, False])
def test_recall_of_paraphrase_or_translation_returns_memory(vault, facts, indexed):
    if indexed:
        assert vault.index().embedded == 4
        assert vault.index().embedded == 0
    assert recall_top_text(vault, "who cannot eat meat") == FACTS[2]
    assert recall_top_text(vault, "where do supplier invoices go?") == FACTS[3]
    assert recall_top_text(vault, "租约什么时候到期") == FACTS[1]
    assert recall_top_text(vault, "how do volcanoes form") is None
    assert vectors.count_unembedded_records(vault.store) == (0 if indexed else 4)


def test_recall_of_aside_in_long_message_returns_its_passage(vault, make_message):
    report = " ".join(f"Line {number} of the quarterly budget has been approved by the board." for number in range(40))
    vault.ingest(
        [
            make_message(f"{report}\nBy the way, my puppy has been sick since Monday and keeps throwing up."),
            make_message("Hi"),
        ]
    )
    vault.index()
    assert "puppy" in recall_top_text(vault, "dog illness vomiting")


def test_recall_of_unindexed_record_matches_by_keyword(vault, facts, make_message, monkeypatch):
    monkeypatch.setattr(vector_search, "MAX_ON_DEMAND_PASSAGES", 1)
    vault.index()
    vault.ingest([make_message("The kiln is in Leeds"), make_message("The wheel is in York")])
    assert recall_top_text(vault, "kiln") == "The kiln is in Leeds"


def test_recall_after_external_write_or_erasure_refreshes_caches(vault, facts):
    vault.index()
    assert recall_top_text(vault, "who cannot eat meat") == FACTS[2]
    with reverie.open() as other_vault:
        with other_vault.store.write(Actor()) as tx:
            tx.erase_records([facts[2].id])
        assert FACTS[2] not in [hit.text for hit in vault.recall("who cannot eat meat", floor=False)]
        assert vault.store.fetch_value("SELECT count(*) FROM vectors") == 3
        other_vault.remember("Ivy plays the cello.")
        other_vault.index()
    assert recall_top_text(vault, "who is a musician", floor=False) == "Ivy plays the cello."


def test_recall_with_multiple_vector_blocks_searches_all(vault, facts, monkeypatch):
    monkeypatch.setattr(vector_search, "BLOCK_CAPACITY", 2)
    monkeypatch.setattr(vector_search, "MAX_PASSAGES_PER_RECORD", 2)
    vault.index()
    assert [recall_top_text(vault, query) for query in ("my vehicle's colour", "supplier invoices")] == [
        FACTS[0],
        FACTS[3],
    ]


def test_find_nearest_memories_returns_only_valid_in_scope_memories(vault, facts):
    nearest, _, retired = (
        vault.remember(text, scope=scope).memory
        for text, scope in [("I ride a bus to town", None), ("My car is a Skoda", "shop"), ("Cars are grey", None)]
    )
    vault.retire(retired.id)
    vault.index()
    ((memory, cosine),) = find_nearest_memories(vault.store, facts[0].id, [""], 1)
    assert memory.id == nearest.id
    assert 0 < cosine < 1


def test_index_while_locked_returns_problem(vault, facts):
    vault.store.sidecar_directory.mkdir(exist_ok=True)
    with FileLock(vault.store.sidecar_directory / "index.lock"):
        result = vault.index(wait=False)
    assert (result.embedded, result.waiting) == (0, 4)
    assert result.problem


def test_index_as_reader_raises(vault):
    with pytest.raises(NotAllowed):
        vault.acting_as(Actor("reader")).index()


def test_index_of_concurrently_erased_record_stores_no_vector(vault, facts, monkeypatch):
    def embed_then_erase(*arguments, embed_records=embedding.embed_records):
        rows = embed_records(*arguments)
        with vault.store.write(Actor()) as tx:
            tx.erase_records([facts[0].id])
        return rows

    monkeypatch.setattr(embedding, "embed_records", embed_then_erase)
    vault.index()
    assert vault.store.fetch_value("SELECT count(*) FROM vectors") == 3


def test_index_rebuild_embeds_every_text_version(vault, facts):
    vault.index()
    vault.edit(facts[0].id, "My bicycle is a red Brompton.")
    result = vault.index(rebuild=True)
    assert (result.embedded, result.waiting) == (5, 0)
    assert recall_top_text(vault, "Brompton") == "My bicycle is a red Brompton."
    assert recall_top_text(vault, "who cannot eat meat") == FACTS[2]


def test_index_after_model_change_replaces_vectors(vault, facts, make_tiny_model, monkeypatch, caplog):
    vault.index()
    monkeypatch.setattr(indexer, "RECORDS_PER_BATCH", 3)
    with reverie.open(
        settings=replace(vault.settings, embedder=str(make_tiny_model(dimension=384)))
    ) as reconfigured_vault:
        hits = reconfigured_vault.recall("Skoda") + reconfigured_vault.recall("lease")
        assert [(hit.text, "meaning" in hit.why) for hit in hits] == [(FACTS[0], False), (FACTS[1], False)]
        assert [vault.settings.embedder in record.message for record in caplog.records] == [True]

        def raise_interrupt(embedded_count, total_count):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            reconfigured_vault.index(raise_interrupt)
        assert vault.store.fetch_value("SELECT count(*) FROM vectors") == 3
        assert reconfigured_vault.index().embedded == 1
    assert vault.index().replaced.endswith("tiny")


def test_recall_in_deep_mode_applies_cross_encoder(vault, facts):
    try:
        loader.load_cross_encoder(Settings())
    except ModelUnavailable as error:
        pytest.skip(f"needs the cross-encoder: {error}")
    top_hit = vault.recall("what colour is my car?", mode="deep", floor=False)[0]
    assert top_hit.text == FACTS[0]
    assert top_hit.why["reranker"] > 0
