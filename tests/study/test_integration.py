import subprocess
import sys
from datetime import timedelta

import pytest

import reverie
from reverie import Actor, Anchor, InvalidInput, NotAllowed, NotFound, TooLarge
from reverie.study import database, inbox, integration


@pytest.fixture
def agent(vault):
    return vault.acting_as(Actor("agent", "codex", "shop"))


def test_context_line_reflects_current_mastery(vault, now):
    study, prompt = vault.study, "Fix the lifetime errors in this parser"
    study.add("What does 'static mean?", "It lives for the whole run", concept="Lifetimes")
    study.add("What is a monad?", "A burrito", concept="Monads")

    def get_context_text(days):
        return vault.context(prompt, now=now + timedelta(days=days)).text

    assert "is new to Lifetimes: explain" in get_context_text(0)
    study.review(1, "good", now=now)
    assert "is still learning Lifetimes" in get_context_text(0)
    study.review(1, "good", now=now + timedelta(days=3))
    assert "has mastered Lifetimes: skip the basics" in get_context_text(3)
    assert "has grown rusty on Lifetimes: explain" in get_context_text(120)
    assert "Monads" not in get_context_text(3)
    assert "static" not in get_context_text(3)
    assert vault.context("Rename this file").text == ""


@pytest.mark.parametrize(
    ("concept", "matching_prompt", "other_prompt"),
    [
        ("Go", "port it to Go.", "go ahead"),
        ("C++", "is c++ faster?", "write it in C"),
        ("C", "write it in C", "C# or C++"),
        ("Binary search", "two Binary-Searches", "search the binary"),
        ("SQL queries", "this sql query is slow", "sqlite query"),
        ("Generators", "use a generator", "generate a report"),
        ("Caches", "clear the cache", "cachet"),
        ("闭包", "这个闭包为什么泄漏", "关闭这个包"),
        ("Rust::Traits", "a trait in my rust crate", "personality traits"),
        ("Kubernetes", "部署到k8s上", "k9s"),
    ],
)
def test_context_lines_include_only_mentioned_concepts(study, now, concept, matching_prompt, other_prompt):
    study.add("q", "a", concept=concept)
    study.add_concept("Kubernetes", aliases=["k8s"])
    assert [concept in line for line in integration.build_context_lines(study.path, matching_prompt, now)] == [True]
    assert integration.build_context_lines(study.path, other_prompt, now) == []


def test_context_lines_many_concepts_fit_in_two_lines(study, now):
    names = [f"topic{index}" for index in range(12)]
    for name in names:
        study.add("q", "a", concept=name)
    study.review(1, "easy", now=now)
    study.review(11, "easy", now=now)
    lines = integration.build_context_lines(study.path, " ".join(names), now)
    assert len(lines) == 2
    assert "".join(lines).count("topic") == integration.MAX_CONTEXT_CONCEPTS


def test_recall_excludes_cards(vault):
    vault.study.add("Where is Quillmarsh?", "North")
    assert vault.recall("Where is Quillmarsh?", mode="fast", floor=False) == []


def test_context_lines_load_no_heavy_module(study):
    study.add("q", "a", concept="Monads")
    code = f"""
import sys, pathlib, datetime
from reverie.study.integration import build_context_lines
assert build_context_lines(pathlib.Path({str(study.path)!r}), "monads", datetime.datetime.now(datetime.UTC))
print(*sys.modules)"""
    loaded_modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"fsrs", "genanki", "markdown_it", "numpy", "reverie.study.types"}.isdisjoint(loaded_modules)


@pytest.mark.parametrize("corruption", ["removed", "overwritten", "truncated"])
def test_vault_with_missing_or_corrupt_study_keeps_working(vault, corruption):
    path = vault.study.path
    vault.study.add("q", "a", concept="Deploys")
    memory = vault.remember("Deploys go out from main").memory
    if corruption == "removed":
        path.unlink()
    else:
        path.write_bytes(b"noise" * 1000 if corruption == "overwritten" else path.read_bytes()[:5000])
    text = vault.context("where do deploys go out from?").text
    assert "go out from main" in text
    assert "new to" not in text
    assert (
        bool(integration.find_affected_records(path, [memory.id]).problem) == path.exists() == (corruption != "removed")
    )
    assert memory.id in vault.forget(memory.id).erased
    assert vault.verify().ok


def test_study_with_deleted_vault_keeps_working(home):
    with reverie.open(home / "v.db") as vault:
        vault.suggest_learning("Monads", "It came up", anchor=vault.remember("We use monads").memory.id)
        cards = vault.study.add("q", "a")
    (home / "v.db").unlink()
    with reverie.open(home / "v.db") as vault:
        assert vault.study.next_card() == cards[0]
        assert vault.study.add("q2", "a", suggestion=vault.study.inbox()[0].id)[0].concept == "Monads"


def test_context_lines_locked_database_returns_nothing(study, now):
    study.add("q", "a", concept="Monads")
    with database.open_connection(study.path) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert integration.build_context_lines(study.path, "monads", now) == []


def test_suggest_by_agent_creates_inbox_item_only(vault, agent):
    first = agent.suggest_learning("Window functions", "You asked twice", anchor=Anchor(reference="report.sql"))
    with pytest.raises(NotAllowed):
        agent.study.inbox()
    (item,) = vault.study.inbox()
    assert item.reason == "You asked twice"
    assert item.author == "agent:codex"
    assert item.anchor.reference == "report.sql"
    assert vault.study.search() == []
    assert vault.context("window functions").text == ""
    vault.study.dismiss(first.id)
    assert agent.suggest_learning("window  FUNCTIONS", "Again").outcome == "duplicate"
    assert vault.study.inbox() == []


def test_suggest_invalid_input_is_rejected(vault, agent, monkeypatch):
    unreadable_id = vault.remember("The blog uses Hugo", scope="blog").memory.id
    for anchor in unreadable_id, "no-such-id":
        with pytest.raises(NotFound):
            agent.suggest_learning("Hugo", "why", anchor=anchor)
    for topic, reason in ("", "why"), ("Hugo", " "), ("x" * 201, "why"):
        with pytest.raises(InvalidInput):
            agent.suggest_learning(topic, reason)
    with pytest.raises(NotAllowed):
        vault.acting_as(Actor("reader")).suggest_learning("Hugo", "why")
    monkeypatch.setattr(inbox, "MAX_OPEN_SUGGESTIONS", 1)
    agent.suggest_learning("One", "why")
    with pytest.raises(TooLarge):
        agent.suggest_learning("Two", "why")
    assert [item.topic for item in vault.study.inbox()] == ["One"]


def test_suggest_secrets_are_redacted(vault, agent):
    url = "postgres://app:hunter2secret@db/shop"
    agent.suggest_learning(f"Pooling {url}", f"It failed on {url}", anchor=Anchor(quote=url, reference=url))
    assert b"hunter2secret" not in vault.study.path.read_bytes()
    assert vault.study.inbox()[0].reason.startswith("It failed on postgres://app:")


@pytest.mark.parametrize("by_text", [False, True])
def test_forget_erases_suggestions_and_reports_cards(vault, by_text):
    source_id = vault.remember("The surprise party is at Quillmarsh").memory.id
    item = vault.suggest_learning("Maps of Quillmarsh", "To find Quillmarsh", anchor=None if by_text else source_id)
    for index in range(30):
        vault.suggest_learning(f"Other {index}", "padding " * 40)
    created_cards = vault.study.add("Which way is north?", "Up", concept="Maps", suggestion=item.id)
    vault.study.add("Unrelated", "card")

    ids, matching = ([], "QUILLMARSH") if by_text else ([source_id], None)
    affected = integration.find_affected_records(
        vault.study.path, ids, matching and (lambda text: matching.lower() in text.lower())
    )
    assert [suggestion.id for suggestion in affected.suggestions] == [item.id]
    assert affected.cards == created_cards
    preview = vault.forget(*ids, matching=matching, dry_run=True)
    assert f"study cards {created_cards[0].id}" in " ".join(preview.out_of_reach)
    assert b"Quillmarsh" in vault.study.path.read_bytes()
    vault.forget(*ids, matching=matching)
    assert all(b"quillmarsh" not in path.read_bytes().lower() for path in vault.study.path.parent.glob("study.db*"))
    assert len(vault.study.inbox()) == 30
    assert vault.study.get(created_cards[0].id) == created_cards[0]
    with pytest.raises(NotFound):
        vault.suggest_learning("Maps of Quillmarsh", "A dream that was still reading", anchor=source_id)
