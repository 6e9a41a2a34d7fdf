import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from reverie import InvalidInput, NotAVault, NotFound, StorageError, TooLarge
from reverie.study import database


def test_add_cloze_creates_one_card_per_number(study):
    cards = study.add("{{c1::Oslo::city}} is in {{c2::southern {{c3::Norway}}}} }}", "Since 1814")
    assert [card.front for card in cards] == [
        "[city] is in southern Norway }}",
        "Oslo is in [...] }}",
        "Oslo is in southern [...] }}",
    ]
    assert cards[0].back == "[Oslo] is in southern Norway }}\n\nSince 1814"


@pytest.mark.parametrize(
    "question", ["", "no answer", "{{c1::open", "{{c1:: }}", "{{c0::x}}", "a\0{{c1::b}}", "\udc80"]
)
def test_add_invalid_card_is_rejected(study, question):
    with pytest.raises(InvalidInput):
        study.add(question, concept="C")
    assert study.search() == study.concepts() == []


def test_out_of_range_arguments_raise_specific_errors(study):
    with pytest.raises(TooLarge):
        study.add("q" * 20_001, "a")
    with pytest.raises(NotFound):
        study.get(10**30)
    with pytest.raises(InvalidInput):
        study.progress(days=0)


def test_add_duplicate_returns_existing_cards(study):
    assert study.add("cafe\u0301", "a", concept="Food") == study.add(" café ", "a", concept="food")


def test_edit_preserves_history_of_retained_cards(study, now):
    first, second = study.add("{{c1::a}} {{c2::b}}", concept="Old")
    study.review(first.id, "easy", now=now)
    retained, added = study.edit(second.id, question="{{c1::A}} b {{c3::c}}", concept="New")
    assert retained.id == first.id
    assert retained.state == "review"
    assert retained.concept == "New"
    assert added.state == "new"
    assert study.next_card(now=now) == added
    with pytest.raises(NotFound):
        study.get(second.id)
    assert [(card.id, card.state) for card in study.edit(first.id, question="q", answer="a")] == [(first.id, "review")]


def test_remove_erases_text_from_disk(study, now):
    first, _ = study.add("{{c1::Quillmarsh}} {{c2::b}}")
    other = study.add("q", "a")
    study.review(first.id, "good", now=now)
    assert len(study.remove(first.id)) == 2
    assert study.search() == other
    assert study.progress().reviews == 0
    assert b"Quillmarsh" not in study.path.read_bytes()


def test_search_matches_literal_substrings_in_any_script(study):
    study.add("ÉCOLE 100%", "学校", concept="Nouns", tags=["a1"])
    study.add("100 metres", "a sprint")
    study.add_concept("Nouns", part_of=["French"])
    for query in "école", "0%", "校", "a1 nouns":
        assert [card.id for card in study.search(query)] == [1]
    assert study.search("' OR 1=1 --") == []
    assert [card.id for card in study.search(concept="French")] == [1]


def test_concept_changes_preserve_cards(study, now):
    study.add("q", "a", concept="Sets")
    study.add_concept("Sets", related=["Logic"])
    study.rename_concept("sets", "Set theory")
    assert study.concept("Logic").related == ["Set theory"]
    study.unrelate("Logic", "Set theory")
    assert study.concept("Set theory").related == []
    study.remove_concept("Set theory")
    assert study.next_card(now=now).concept is None


def test_read_missing_database_creates_no_file(study):
    assert study.next_card() is None
    assert study.inbox() == []
    assert study.progress().cards == 0
    assert not study.path.parent.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_write_creates_owner_only_file(study):
    study.add("q", "a")
    assert study.path.stat().st_mode & 0o777 == 0o600
    assert study.path.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("statement", ["PRAGMA user_version = 99", "PRAGMA application_id = 0", None])
def test_open_newer_or_foreign_file_is_rejected_unmodified(study, statement):
    study.add("q", "a")
    if statement:
        with closing(apsw.Connection(str(study.path))) as db:
            db.execute(statement)
    else:
        study.path.write_bytes(b"my shopping list\n" * 50)
    original_bytes = study.path.read_bytes()
    with pytest.raises(NotAVault, match=r"upgrade|untouched"):
        study.add("another", "a")
    assert [path.read_bytes() for path in study.path.parent.iterdir()] == [original_bytes]


def test_migration_is_atomic(study, home, monkeypatch):
    cards = study.add("q", "a")
    script_path = home / "002.sql"
    monkeypatch.setattr(
        database, "SCHEMA", database.SCHEMA._replace(migrations=(*database.SCHEMA.migrations, (script_path,)))
    )
    script_path.write_text("CREATE TABLE later (x); DELETE FROM notes; SELECT missing FROM later;", encoding="utf-8")
    with pytest.raises(StorageError):
        study.search()
    script_path.write_text("CREATE TABLE later (x);", encoding="utf-8")
    assert study.search() == cards
    with database.open_read_transaction(study.path) as db:
        assert db.pragma("user_version") == len(database.SCHEMA.migrations)


def test_add_from_concurrent_threads_loses_nothing(study):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: study.add(f"q{index}", "a", concept="C"), range(40)))
    assert study.concept("C").cards == 40
