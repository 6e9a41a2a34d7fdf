"""Keywords match across Chinese and English, with no model."""

import pytest

from reverie.text.translation import translate_query

CACHE_TEXT = "We delete the cache before each deployment"
INVOICE_TEXT = "发票寄到上海的仓库"


@pytest.fixture
def bilingual_vault(vault, make_message):
    fillers = ["The garden needs water in August", "Lunch is at noon", "周末去爬山", "孩子明天开学"]
    vault.ingest(map(make_message, [CACHE_TEXT, INVOICE_TEXT, *fillers]))
    return vault


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("我们部署之前为什么删除缓存？", CACHE_TEXT),
        ("緩存", CACHE_TEXT),
        ("which warehouse did we mail our invoices to?", INVOICE_TEXT),
        ("invoice", INVOICE_TEXT),
    ],
)
def test_recall_in_other_language_matches_by_keyword(bilingual_vault, query, expected):
    assert [hit.text for hit in bilingual_vault.recall(query, mode="fast")] == [expected]


def test_recall_ranks_own_language_above_translation(bilingual_vault, make_message):
    bilingual_vault.ingest([make_message("The invoice was paid by transfer")])
    assert bilingual_vault.recall("invoice", mode="fast")[0].text == "The invoice was paid by transfer"


def test_recall_by_translation_excludes_other_projects(vault):
    vault.remember(CACHE_TEXT, scope="shop")
    assert vault.recall("缓存", scope="shop", mode="fast")
    assert not vault.recall("缓存", scope="blog", mode="fast")


def test_recall_of_long_message_by_translation_returns_matching_snippet(vault, make_message):
    vault.ingest([make_message("The weather was mild all week. " * 100 + CACHE_TEXT)])
    assert CACHE_TEXT in vault.recall("缓存", mode="fast")[0].text


def test_translate_query_segments_by_longest_word():
    (translation,) = translate_query("数据库", {"数据", "据库"})
    assert translation.word == "数据库"
    assert "databas" in translation.target_terms
