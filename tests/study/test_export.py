import json
from datetime import timedelta

import pytest

from reverie import InvalidInput
from reverie.study.library import Study


@pytest.fixture
def anki(home):
    collection = pytest.importorskip("anki.collection", reason="needs the anki package").Collection(
        str(home / "c.anki2")
    )
    yield collection
    collection.close()


def export_to_anki(study, anki, home, now):
    from anki.collection import ImportAnkiPackageRequest

    study.export(home / "cards.apkg", now=now)
    return anki.import_anki_package(ImportAnkiPackageRequest(package_path=str(home / "cards.apkg"))).log


def import_from_anki(study, anki, home):
    columns = dict.fromkeys(("with_html", "with_tags", "with_deck", "with_notetype", "with_guid"), True)
    anki.export_note_csv(out_path=str(home / "notes.txt"), limit=None, **columns)
    return study.import_file(home / "notes.txt")


def test_export_apkg_twice_updates_anki_notes(study, anki, home, now):
    study.add("Is <script>x</script> & Vec<T> text?", "Yes,\n当然", concept="HTML", tags=["web"])
    study.add("{{c1::Oslo}} is in {{c2::Norway}}")
    assert len(export_to_anki(study, anki, home, now).new) == 2
    basic = anki.get_card(anki.find_cards("deck:Reverie::HTML tag:web")[0])
    assert "Is &lt;script&gt;x&lt;/script&gt; &amp; Vec&lt;T&gt; text?" in basic.question()
    assert "Yes,<br>当然" in basic.answer()
    assert ["[...]" in anki.get_card(id).question() for id in anki.find_cards("Oslo")] == [True, True]

    study.edit(1, question="Is it text?", answer="Always")
    assert len(export_to_anki(study, anki, home, now).new) == 0
    assert anki.note_count() == 2
    assert anki.card_count() == 3
    assert anki.get_note(basic.nid).fields == ["Is it text?", "Always"]


def test_import_anki_round_trip_applies_only_edits(study, anki, home, samples_directory, now):
    study.import_file(samples_directory / "rust.md")
    original_cards = study.search()
    export_to_anki(study, anki, home, now)
    assert import_from_anki(study, anki, home).unchanged == 4
    assert study.search() == original_cards
    note = anki.get_note(anki.find_notes("early")[0])
    note.fields = ["Which function frees a value?", "drop"]
    anki.update_note(note)
    assert import_from_anki(study, anki, home).updated == 1
    assert study.get(4).question == "Which function frees a value?"
    assert study.progress().cards == 5


def test_import_anki_text_export_reads_builtin_note_types(study, anki, home):
    for note_type, fields in [
        ("Basic", ['#include "a" &lt;T&gt;', 'x<br>y<div>z</div><img src="a.png">']),
        ("Cloze", ["{{c1::uno}} dos", ""]),
        ("Basic (and reversed card)", ["cat", "gato"]),
        ("Basic (optional reversed card)", ["dog", "perro", ""]),
    ]:
        note = anki.new_note(anki.models.by_name(note_type))
        note.fields, note.tags = fields, ["a1", "noun"]
        anki.add_note(note, anki.decks.id("Spanish::Words"))
    import_from_anki(study, anki, home)
    assert [(card.front, card.back) for card in study.search("a1 noun", concept="Spanish")] == [
        ('#include "a" <T>', "x\ny\nz\n[image: a.png]"),
        ("[...] dos", "[uno] dos"),
        ("cat", "gato"),
        ("gato", "cat"),
        ("dog", "perro"),
    ]
    assert import_from_anki(study, anki, home).unchanged == 5


def test_export_json_round_trip_preserves_history(study, samples_directory, home, now):
    study.import_file(samples_directory / "rust.md")
    for days, rating in enumerate(["again", "good", "easy"]):
        study.review(3, rating, now=now + timedelta(days=days), duration_ms=900)
    assert study.export(home / "a.json", now=now) == 5
    notes = json.loads((home / "a.json").read_bytes())["notes"]
    reviews = [review for note in notes for card in note["cards"] for review in card["reviews"]]
    assert reviews[0] == {"at": "2026-03-02T09:00:00+00:00", "rating": "again", "duration_ms": 900}

    restored = Study(home / "restored.db")
    for _ in range(2):
        restored.import_file(home / "a.json")
        restored.export(home / "b.json", now=now)
        assert (home / "b.json").read_bytes() == (home / "a.json").read_bytes()


def test_export_unknown_suffix_is_rejected(study, home):
    with pytest.raises(InvalidInput, match="apkg"):
        study.export(home / "cards.pdf")
