import json
from datetime import timedelta

import pytest

from reverie import Anchor, InvalidInput
from tests.support.governance import SECRET_TEXT, START_TIME, find_files_containing, insert_memory, insert_message


@pytest.mark.parametrize(
    ("stored_text", "query"),
    [
        ("QuillMarsh", "qUILLmARSH"),
        ("翠湖山庄", "翠湖"),
        ("Ｑｕｉｌｌ", "quill"),
        ("Đà Nẵng", "đà nang"),
        ("Straße", "STRASSE"),
        ("Привет", "ПРИВЕТ"),
        ("two\n  words", "two words"),
        ("翠湖\n山庄", "翠湖山庄"),
        ("翠湖7号 Villa", "翠湖 7 号Villa"),
        ('100%_"x"\\y', '0%_"x"\\'),
    ],
)
def test_forget_matching_searches_every_text_field(vault, stored_text, query):
    unrelated_id = insert_memory(vault, "Nothing to see", Anchor(insert_message(vault, "Nothing here, 100% sure")))
    expected_ids = {
        insert_message(vault, f"We meet at {stored_text} tonight"),
        edited_id := insert_memory(vault, f"Old version with {stored_text}"),
        insert_memory(vault, "A cue", cues=stored_text),
        insert_memory(vault, "A key", key=f"{stored_text}.place"),
        insert_memory(vault, "A block", pinned=stored_text),
        insert_memory(vault, "A detail", detail={"steps": [f"go to {stored_text}"]}),
        insert_memory(vault, "A reference", Anchor(reference=f"notes/{stored_text}.md")),
        insert_memory(vault, "An unresolved quote", Anchor(quote=f"never said {stored_text}")),
    }
    vault.edit(edited_id, "New version")
    metadata = {"session": stored_text, "speaker": stored_text, "source": f"/logs/{stored_text}.jsonl"}
    metadata_match_id = insert_message(vault, "Only my metadata", ref=stored_text, **metadata)
    vault.request_erasure(unrelated_id, reason=f"it is about {stored_text}")
    vault.vote(unrelated_id, reference=f"heard at {stored_text}")
    vault.suggest_learning(f"The history of {stored_text}", "it came up")

    receipt = vault.forget(matching=query)

    assert set(receipt.erased) == expected_ids
    assert receipt.redacted == [metadata_match_id]
    assert receipt.reweighed == [unrelated_id]
    assert vault.get(metadata_match_id).text == "Only my metadata"
    assert not vault.pending()
    assert not find_files_containing(stored_text, query, json.dumps(stored_text, ensure_ascii=False)[1:-1])
    assert vault.verify().ok


@pytest.mark.parametrize("condition", ["matching", "entity"])
@pytest.mark.parametrize(
    ("text", "name", "unrelated_quote", "expected_text"),
    [
        (
            f"We deploy from main. {SECRET_TEXT}, code 4417.",
            "Quillmarsh",
            "We deploy from main",
            "We deploy from main[…]",
        ),
        ("联系人是王建国，电话4417。发票寄到分公司。", "王建国", "发票寄到分公司", "[…]发票寄到分公司[…]"),
    ],
)
def test_forget_by_text_keeps_unrelated_memory_of_same_message(
    vault, tmp_path, condition, text, name, unrelated_quote, expected_text
):
    message_id = insert_message(vault, text, source=f"/logs/{name}.jsonl")
    reply_id = insert_message(vault, f"Noted: {name}. Anything else?")
    unrelated_id = insert_memory(vault, unrelated_quote, Anchor(message_id, unrelated_quote))
    derived_id = insert_memory(vault, "A secret is being kept", Anchor(message_id, name))
    vault.backup(tmp_path / "before.db")
    preview = vault.forget(**{condition: name}, dry_run=True)

    receipt = vault.forget(**{condition: name}, expect=preview.fingerprint)

    assert set(receipt.erased) == {reply_id, derived_id}
    assert receipt.redacted == [message_id]
    for _ in "after the erasure", "after a restore":
        assert vault.get(message_id).text == expected_text
        assert [anchor.quote for anchor in vault.get(unrelated_id).anchors] == [unrelated_quote]
        assert not find_files_containing(name, "code 4417", "电话4417")
        assert vault.verify().ok
        vault.restore(tmp_path / "before.db")


def test_forget_matching_erases_quotes_that_overlap_a_match_or_an_explicit_id(vault):
    message_id = insert_message(vault, f"{SECRET_TEXT}. I like tea.")
    overlapping_id = insert_memory(vault, "The venue is known", Anchor(message_id, "at Quillmarsh"))
    unrelated_id = insert_memory(vault, "Likes tea", Anchor(message_id, "I like tea"))
    preview = vault.forget(message_id, matching=SECRET_TEXT, dry_run=True)
    assert set(preview.erased) == {message_id, overlapping_id, unrelated_id}
    assert vault.forget(matching=SECRET_TEXT).erased == [overlapping_id]
    assert not find_files_containing("quillmarsh")


def test_forget_matching_ignores_ids_and_json_keys(vault):
    memory_id = insert_memory(vault, "Tabs", detail={"when": "always", "shadows": ["m0123456789ab"]})
    for query in "when", "0123", "person", "call":
        assert not vault.forget(matching=query).changes
    assert vault.get(memory_id)


def test_forget_entity_erases_its_messages_and_quotes_of_its_aliases(vault):
    authored_id = insert_message(vault, "I like tea", speaker="Ana")
    mention_id = insert_message(vault, "Ana called. We told Nita about it.")
    derived_ids = {
        insert_memory(vault, "Likes tea", Anchor(authored_id, "like tea")),
        insert_memory(vault, "She knows", Anchor(mention_id, "told Nita")),
    }
    vault.alias("Nita", "Ana")
    assert set(vault.forget(entity="Ana").erased) == {authored_id, mention_id, *derived_ids}


def test_forget_entity_matches_whole_names_and_aliases(vault):
    expected_ids = {
        insert_message(vault, "I met Ana today"),
        insert_message(vault, "我和ana吃饭"),
        insert_message(vault, "Hello", speaker="Ana"),
        insert_memory(vault, "Ana's cat is black"),
        insert_memory(vault, "We call her Nita"),
    }
    insert_message(vault, "A banana for Anabel")
    vault.alias("Nita", "Ana")
    vault.suggest_learning("Banana bread", "it came up")
    assert set(vault.forget(entity="Ana").erased) == expected_ids
    assert not find_files_containing("nita")
    assert find_files_containing("banana bread")


def test_forget_last_mention_removes_observation_and_alias(vault):
    predicates = "plays chess", "sails", "has a cat"
    first_id, *other_ids = (vault.remember(f"Our friend Quillmarsh {predicate}").memory.id for predicate in predicates)
    vault.alias("Quilly", "Quillmarsh")
    assert vault.entity("Quilly").observation
    vault.forget(first_id)
    assert not find_files_containing("chess")
    assert vault.entity("Quilly").timeline
    vault.forget(*other_ids)
    assert not find_files_containing("quill")


def test_forget_scope_or_session_erases_its_name(vault, tmp_path):
    retained_ids = {insert_message(vault, "Elsewhere", scope="blog"), insert_memory(vault, "Global")}
    message_id = insert_message(
        vault, "In the project", scope="quillshop", session="talk-quill", source="/quillshop/talk-quill.log"
    )
    derived_id = insert_memory(vault, "A global conclusion", Anchor(message_id, "project"))
    vault.add_skill("Ship zanzibar", "1. Tag it.", scope="quillshop")
    vault.export_skills(tmp_path / "skills", "quillshop")
    vault.context(scope="quillshop", session="talk-quill")

    assert vault.forget(session="talk-quill").erased == [message_id, derived_id]
    assert not find_files_containing("talk-quill")
    assert len(vault.forget(scope="quillshop").erased) == 1
    assert not find_files_containing("quillshop")
    assert not list((tmp_path / "skills").rglob("SKILL.md"))
    assert all(map(vault.get, retained_ids))
    assert vault.verify().ok


def test_forget_with_several_conditions_selects_their_intersection(vault):
    ids = [
        insert_message(vault, f"tea on day {day}", day=day, scope=scope) for day in range(3) for scope in (None, "shop")
    ]

    def select_indices(**conditions):
        return sorted(map(ids.index, vault.forget(dry_run=True, **conditions).erased))

    assert select_indices(since=START_TIME + timedelta(1), until=START_TIME + timedelta(2)) == [2, 3]
    assert select_indices(matching="tea", scope="shop", since=START_TIME + timedelta(1)) == [3, 5]
    assert select_indices(scope="") == [0, 2, 4]
    assert select_indices(matching="coffee", scope="shop") == []


@pytest.mark.parametrize(
    "conditions",
    [
        {},
        {"matching": ""},
        {"matching": " \n"},
        {"entity": ""},
        {"matching": "a", "entity": "b"},
        {"matching": 7},
        {"since": START_TIME, "until": START_TIME},
        {"since": START_TIME.replace(tzinfo=None)},
        {"session": ["s1"]},
    ],
)
def test_forget_with_invalid_conditions_erases_nothing(vault, conditions):
    message_id = insert_message(vault, "a b")
    with pytest.raises(InvalidInput):
        vault.forget(**conditions)
    assert vault.get(message_id)
