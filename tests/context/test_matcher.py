import pytest

from benchmarks.common import add_memories
from reverie import config
from reverie.inference import loader

FACTS_AND_PROMPTS = [
    ("Deploys go out from main", "I need to deploy the hotfix before lunch"),
    ("Redis holds the sessions", "users get logged out whenever redis restarts, can you look?"),
    ("The staging database runs Postgres 16", "write a migration and try it against the staging database first"),
    ("My daughter is allergic to peanuts", "what is my daughter allergic to?"),
    ("The API listens on port 7001", "which port does the API use?"),
    ("所有发票请寄到上海分公司", "发票应该寄到哪里？"),
    ("数据库每天凌晨三点备份", "帮我查一下昨晚数据库备份为什么没跑"),
    ("小王对花生过敏", "帮我给小王订一份午餐"),
    ("我住在成都", "我住在哪里？"),
]
UNRELATED_PROMPTS = [
    "ok, go ahead",
    "add a new file and make it work",
    "What is a mutex?",
    "rename the variable in this function",
    "什么是递归？",
    "上个月的销量是多少",
    "把标题加粗",
]


@pytest.fixture(autouse=True)
def require_embedder():
    if not loader.load_embedder_if_available(config.Settings()):
        pytest.skip("needs the embedding model")


@pytest.mark.parametrize(("fact", "prompt"), FACTS_AND_PROMPTS)
def test_prompt_matches_only_fact_in_vault(vault, fact, prompt):
    id = vault.remember(fact).memory.id
    assert vault.context(prompt).ids == [id]


def test_prompt_ranks_own_fact_first_and_unrelated_prompt_matches_none(vault):
    ids = [vault.remember(fact).memory.id for fact, _ in FACTS_AND_PROMPTS]
    assert [vault.context(prompt).ids[0] for _, prompt in FACTS_AND_PROMPTS] == ids
    assert {prompt: text for prompt in UNRELATED_PROMPTS if (text := vault.context(prompt).text)} == {}


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        ("I prefer vegetarian food and avoid spicy dishes.", "Which restaurants should I try in Chengdu?"),
        ("数据库迁移文件合并以后不能再改", "write a database migration that adds a nickname column"),
    ],
)
def test_prompt_matches_memory_without_shared_word(vault, text, prompt):
    id = vault.remember(text, "preference").memory.id
    assert vault.context(prompt).ids == [id]


@pytest.mark.parametrize("arguments", [{"cues": ["pricing", "discount"]}, {"examples": ["offer a coupon at checkout"]}])
def test_prompt_matches_cues_and_examples(vault, arguments):
    prompt = "add a student discount at checkout"
    id = vault.remember("Ask Ana first", "rule").memory.id
    assert vault.context(prompt).ids == []
    vault.retire(id)
    id = vault.remember("Ask Ana first", "rule", **arguments).memory.id
    assert vault.context(prompt).ids == [id]


def test_prompt_without_cached_model_matches_keywords_and_downloads_nothing(vault, monkeypatch, tmp_path):
    monkeypatch.setenv("REVERIE_CACHE", str(tmp_path))
    ids = [vault.remember(fact).memory.id for fact, _ in FACTS_AND_PROMPTS]
    assert vault.context("which port does the API use?").ids == [ids[4]]
    assert vault.context("发票应该寄到哪里？").ids == [ids[5]]
    assert vault.context("Why is the sky blue?").ids == []
    assert list(tmp_path.iterdir()) == []


def test_prompt_matches_are_limited_to_five(vault):
    for noun in "messages", "authors", "trailers", "hooks", "signatures", "dates", "titles":
        vault.remember(f"Leave commit {noun} as the template has them", "rule", key=noun)
    assert len(vault.context("commit this with the template").ids) == 5


def test_first_relevant_prompt_completes_incomplete_session_start(vault):
    fact = vault.remember("Redis holds the sessions").memory
    add_memories(vault, 30, kind="rule")
    assert fact.id not in vault.context(budget=200, session="s").ids
    assert vault.context("Why is the sky blue?", session="s").ids == []
    ids = vault.context("restart Redis and keep the sessions", session="s").ids
    assert (ids[0], len(ids) > 5) == (fact.id, True)
    assert vault.context("restart Redis and keep the sessions", session="s").ids == []


def test_prompt_stores_vectors_of_new_memories(vault):
    vault.remember("Redis holds the sessions")
    vault.context("restart Redis")
    assert vault.index().embedded == 0
