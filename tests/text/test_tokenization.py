import re
from importlib import resources

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie.text.entities import extract_entities, extract_entity_tokens, make_entity_token
from reverie.text.segmentation import get_utf8_size, split_passages
from reverie.text.tokenization import extract_terms

ANY_TEXT = st.text(st.characters(exclude_categories=[]))


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("renewing certificates", "We renew the certificate"),
        ("buy", "I bought it"),
        ("refresh token", "rotateRefreshToken"),
        ("github", "on GitHub"),
        ("max retry", "MAX_RETRY_COUNT"),
        ("cafe gomez", "Café Go\u0301mez"),
        ("da nang", "Đà Nẵng"),
        ("VPN", "先连接ＶＰＮ再"),
        ("猫", "邻居家的猫每天"),
        ("数据库", "备份数据库到"),
        ("회의실", "회의실은 삼층"),
        ("O'Neill", "O’Neill’s laptop"),
        ("привет", "Привет, мир"),
        ("елка", "Ёлка в офисе"),
        ("αθηνα", "Αθήνα"),
        ("مدرسة", "مَدْرَسَة"),
        ("שלום", "שָׁלוֹם"),
        ("oeuvre", "œuvre"),
        ("软件测试", "軟件測試"),
        ("裡面", "在里面"),
        ("c0ffee1", "reverted c0ffee1d2a9b44e07f3c5d6e7f8091a2b3c4d5e6"),
        ("db.py", "see src/store/db.py"),
        ("Will", "I paired with Will today"),
        ("Will", "Will owns the billing code"),
        ("Do", "Minh Do joined"),
    ],
)
def test_extract_terms_of_matching_text_includes_query_terms(query, text):
    assert extract_terms(query)
    assert set(extract_terms(query)) <= set(extract_terms(text))


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("C++", "C# and C"),
        ("3.11", "11.3"),
        ("OR", "this or that"),
        ("Will", "Will you check? It will fail."),
        ("かき", "がぎ"),
    ],
)
def test_extract_terms_of_lookalike_text_lacks_a_query_term(query, text):
    assert set(extract_terms(query)) - set(extract_terms(text))


def test_extract_terms_drops_stop_words_and_punctuation():
    assert extract_terms("What is it that you don't have? ( ) * ⚠️ 的了吗 這麼") == []


@given(ANY_TEXT)
def test_index_tokens_of_any_text_contain_no_fts_syntax(text):
    for token in extract_terms(text) + extract_entity_tokens(text):
        assert all(not character.isascii() or character.isalnum() or character == "_" for character in token)
        assert token.split() == [token]
    assert not any(term.startswith("_") for term in extract_terms(text))


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("Hana leads the team in New York.", ["Hana", "New York"]),
        ("Thanks, Mel! Running on Friday is fine.", ["Mel"]),
        ("Fix src/auth/session.py with `uv` for PAY-4817", ["src/auth/session.py", "uv", "PAY-4817"]),
        ("call parseInvoiceDate or read_config in main.rs", ["parseInvoiceDate", "read_config", "main.rs"]),
        ("我和张伟明去了杭州，王经理用Redis", ["张伟明", "杭州", "王经理", "Redis"]),
        ("程序在这里，范围是整张表。谢谢，马上就好，请程晓东来", ["程晓东"]),
        ("昨天王曉東重寫了支付網關", ["王曉東", "支付網關"]),
        ("小程序的流程总是很高效，高峰期金额很大", []),
        ("## Next Steps\n| Status | Lint |\nBEGIN;\n- **Test Plan**: run `pnpm test` on FUSE", ["pnpm", "FUSE"]),
        ("```\nSELECT id FROM Orders WHERE user_id = 1\n```", ["user_id"]),
        ("A read-only check of eslint-plugin at db.py:85. Will agrees.", ["eslint-plugin", "db.py", "Will"]),
        ("it costs 3.50, e.g. for and/or", []),
    ],
)
def test_extract_entities_returns_names_in_order(text, expected_names):
    assert extract_entities(text) == expected_names


def test_extract_entities_ignores_chinese_glossary_words():
    glossary = resources.files("reverie.text").joinpath("glossary.txt").read_text(encoding="utf-8")
    words = re.findall(r"[\u4e00-\u9fff]+", glossary)
    assert "张表" in words
    assert [word for word in words if extract_entities(word)] == []


def test_make_entity_token_ignores_case_accents_and_punctuation():
    assert (
        make_entity_token("Café Lumière")
        == make_entity_token("cafe-lumiere")
        == make_entity_token(make_entity_token("CafeLumiere"))
    )


@given(st.text(st.sampled_from("ab .!\n好。"), max_size=300))
def test_split_passages_preserves_text_within_size_limit(text):
    pieces = list(split_passages(text, 10, 20))
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < get_utf8_size(piece) < 30 for piece in pieces)
