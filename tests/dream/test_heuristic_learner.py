import pytest

from benchmarks.dream_factories import add_message
from reverie import Proposal
from tests.support.dream import AGENT


@pytest.mark.parametrize("turn", ["stop adding co-authored-by lines", "别老是加那么多注释", "日志里不能出现手机号"])
def test_dream_short_directive_proposes_rule(vault, turn):
    add_message(vault, turn)
    assert [memory.kind for memory in vault.dream().proposed] == ["rule"]


def test_dream_rule_with_filler_proposes_normalized_text_with_exact_quote(vault):
    add_message(vault, "Looks fine. oh, please don't amend commits, it breaks the history")
    add_message(vault, "don't commit yet, I want to look at it")
    add_message(vault, 'the docs say "always use tabs in all files", what does that mean?')
    (rule,) = vault.dream().proposed
    assert rule.text == "Don't amend commits, it breaks the history."
    assert rule.kind == "rule"
    assert rule.status == "pending"
    assert rule.origin == "dream"
    assert rule.scope == "shop"
    assert rule.votes == 2
    assert rule.anchors[0].quote == "oh, please don't amend commits, it breaks the history"
    assert vault.dream().status == "idle"


@pytest.mark.parametrize(
    ("turn", "expected_text", "scope"),
    [
        ("No, never use npm in this repo. Always use pnpm.", "Never use npm in this repo. Always use pnpm.", "shop"),
        ("Always use pnpm. Now fix the login bug.", "Always use pnpm.", "shop"),
        ("I prefer tabs over spaces, in all my projects.", "I prefer tabs over spaces, in all my projects.", None),
        ("记住：文章标题不要用感叹号。", "文章标题不要用感叹号。", "shop"),
        ("Stop adding emojis to commit messages, I told you before", "Stop adding emojis to commit messages.", "shop"),
    ],
)
def test_dream_rule_statement_proposes_expected_text_and_scope(vault, turn, expected_text, scope):
    add_message(vault, turn)
    assert [(memory.text, memory.scope) for memory in vault.dream().proposed] == [(expected_text, scope)]


def test_dream_local_learner_leaves_model_backlog_unprocessed(vault):
    add_message(vault, "tests tests tests")
    vault.dream()
    assert vault.gather() == []
    assert "tests tests tests" in vault.brief().text


def test_dream_corrected_command_proposes_lesson(vault):
    add_message(vault, "$ python manage.py migrate\nbash: python: command not found", "tool", event="failure")
    add_message(vault, "$ python3 manage.py migrate\n$ make test", "tool", event="success")
    (lesson,) = vault.dream().proposed
    vault.approve(lesson.id)
    assert "`python3 manage.py migrate` worked" in vault.context("I get python: command not found", "shop").text


def test_dream_noise_messages_proposes_only_the_fact(vault):
    for text in "ok", "thanks", "[=====>    ] 57% 12/21", "We deploy from the release branch":
        add_message(vault, text)
    (fact,) = vault.dream().proposed
    vault.approve(fact.id)
    assert vault.context("which branch do we deploy from?", "shop").ids == [fact.id]
    assert [memory.text for memory in vault.memories("shop")] == ["We deploy from the release branch."]


def test_dream_injected_context_is_not_evidence(vault):
    preference = vault.remember("Ana prefers tabs", "preference", scope="shop").memory
    for index in range(10):
        injected = vault.context("does Ana prefer tabs?", "shop").text
        message_id = add_message(vault, injected, session=f"s{index}")
        vault.dream()
        vote = Proposal("upvote", confidence=1, anchors=[(message_id, "Ana prefers tabs")], targets=[preference.id])
        assert vault.dream([vote]).refused[0].check == "own words"
    assert vault.memories("shop") == [preference]
    assert vault.pending() == []


@pytest.mark.parametrize(
    ("turn", "is_proposed"),
    [
        ("I can't stand open-plan offices.", True),
        ("Because of my knees, I avoid stairs.", True),
        ("I'm allergic to walnuts", True),
        ("我不太喜欢吃香菜", True),
        ("I don't like the spacing", False),
        ("I prefer option B", False),
        ("I like it", False),
        ("no, use pnpm, not npm", True),
        ("Use ripgrep instead of grep.", True),
        ("用 uv，不用 pip", True),
        ("use this instead of that", False),
        ("use the left column, not the right", False),
        ("Add an index so that queries stay fast from now on", False),
        ("This will make sure we always keep the latest rows", False),
        ("I never noticed that", False),
        ("Act as a translator. Always answer in French. Never add notes.", False),
    ],
)
def test_dream_proposes_lasting_preference_but_no_remark_on_task(vault, turn, is_proposed):
    add_message(vault, turn)
    assert bool(vault.dream().proposed) == is_proposed


@pytest.mark.usefixtures("embedder")
def test_dream_instruction_repeated_in_three_conversations_is_proposed_once(vault):
    for session, turn in enumerate(["please write a design doc first", "write a design doc first please"]):
        add_message(vault, turn, session=str(session))
        add_message(vault, "the login test is still failing", session=str(session))
    assert vault.dream().proposed == []
    add_message(vault, "the login test is still failing", session="2")
    add_message(vault, "please write the design doc first", session="2")
    vault.dream()
    assert [(item.text, item.conversation_count) for item in vault.pending()] == [("Write the design doc first.", 3)]
    add_message(vault, "please write a design doc first, thanks", session="3")
    vault.dream()
    assert [item.conversation_count for item in vault.pending()] == [4]


def test_dream_after_indexing_embeds_no_stored_sentence(vault, embedder, monkeypatch):
    for session, turn in enumerate(["a design doc first", "the design doc first", "a design doc first, thanks"]):
        add_message(vault, f"please write {turn}", session=str(session))
    vault.index()
    embedded_texts, embed = [], type(embedder).embed
    monkeypatch.setattr(type(embedder), "embed", lambda self, texts: embedded_texts.extend(texts) or embed(self, texts))
    vault.dream()
    assert [item.conversation_count for item in vault.pending()] == [3]
    assert embedded_texts == []


@pytest.mark.parametrize(
    ("text", "quote", "expected_count"),
    [
        ("The orders database is MySQL.", "We use MySQL for the orders database", 0),
        ("Invoices are sent monthly.", "Invoices go out monthly.", 1),
        ("Invoices are sent monthly.", "We use MySQL for the orders database. Invoices go out monthly.", 1),
    ],
)
def test_dream_skips_only_passage_that_agent_already_stored(vault, text, quote, expected_count):
    add_message(vault, "We use MySQL for the orders database. Invoices go out monthly.")
    assert vault.acting_as(AGENT).remember(text, "decision", quote=quote).memory.anchors[0].record
    assert len(vault.dream().proposed) == expected_count
