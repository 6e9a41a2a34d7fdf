import random

import pytest

import reverie
from reverie import Actor, Anchor, InvalidInput, Message, NotAllowed, Proposal
from reverie.erasure.spans import Redaction
from reverie.serialization import to_json
from tests.support.governance import (
    SECRET_TEXT,
    START_TIME,
    execute_sql,
    find_files_containing,
    insert_conflict,
    insert_memory,
    insert_message,
)


def test_forget_removes_text_from_dependents_vectors_and_files(vault, tmp_path):
    memory = vault.remember(SECRET_TEXT).memory
    anchors = [(memory.id, "Quillmarsh")]
    rule = vault.remember("Never mention Quillmarsh to Ana", kind="rule", anchors=anchors).memory
    vault.sync_rules()
    execute_sql(vault.path, "INSERT INTO vectors SELECT seq, x'01', 0 FROM records")
    assert len(find_files_containing("quillmarsh")) > 1

    receipt = vault.forget(memory.id)

    assert receipt.erased == [memory.id, rule.id]
    assert receipt.complete
    later_run = vault.dream([Proposal(text="Book Quillmarsh early", confidence=0.9, anchors=anchors)])
    assert later_run.refused
    assert not later_run.proposed
    vault.export(tmp_path / "after.jsonl")
    assert b"quillmarsh" not in (tmp_path / "after.jsonl").read_bytes().lower()
    assert not find_files_containing("quillmarsh")
    assert "quillmarsh" not in to_json(receipt).lower()
    assert not execute_sql(vault.path, "SELECT 1 FROM vectors")
    assert vault.verify(deep=True).ok
    assert vault.log(id=memory.id)[0].action == "erase"


def test_import_after_forget_does_not_reintroduce_text(vault, tmp_path):
    transcript = [
        Message("1", "s", START_TIME, "user", f"{SECRET_TEXT}. I like tea."),
        Message("2", "s", START_TIME, "user", "Zanzibar!"),
    ]
    vault.ingest(transcript)
    secret_memory = vault.remember(SECRET_TEXT, quote=SECRET_TEXT).memory
    tea_memory = vault.remember("Likes tea", quote="I like tea").memory
    vault.export(tmp_path / "before.jsonl")
    vault.forget(secret_memory.id, matching="zanzibar")

    assert vault.ingest(transcript).added == 0
    vault.import_path(tmp_path / "before.jsonl")

    assert not find_files_containing("quillmarsh", "zanzibar")
    assert vault.status().messages == 1
    assert [memory.id for memory in vault.memories()] == [tea_memory.id]
    assert [anchor.quote for anchor in vault.get(tea_memory.id).anchors] == ["I like tea"]
    assert vault.remember(SECRET_TEXT).outcome == "created"


def test_forget_memory_redacts_only_its_quote(vault):
    text = f"I like tea. {SECRET_TEXT}. 我住在杭州。Again: {SECRET_TEXT.lower()}! Bring a coat."
    message_id = insert_message(vault, text)
    secret_id = insert_memory(vault, "Party at Quillmarsh", Anchor(message_id, SECRET_TEXT))
    quotes = ["I like tea", "我住在杭州", "Bring a coat"]
    unrelated_ids = [insert_memory(vault, f"Note: {quote}", Anchor(message_id, quote)) for quote in quotes]
    unquoted_id = insert_memory(vault, "Drinks tea", Anchor(message_id))
    overlapping_id = insert_memory(vault, "Enjoys tea", Anchor(message_id, "like tea. The surprise"))
    dependent_id = insert_memory(vault, "Tea is served in Quillmarsh", Anchor(message_id))

    receipt = vault.forget(secret_id)

    assert receipt.erased == [secret_id, dependent_id]
    assert receipt.redacted == [message_id]
    assert vault.get(message_id).text == "I like tea. […]. 我住在杭州。Again: […]! Bring a coat."
    assert [vault.get(id).anchors[0].quote for id in unrelated_ids] == quotes
    assert vault.get(unquoted_id).anchors[0].quote is None
    assert vault.get(overlapping_id).anchors[0].quote == "like tea. […]"
    assert message_id in [hit.id for hit in vault.recall("coat", mode="fast")]
    assert not find_files_containing("quillmarsh", "surpris")
    assert vault.verify().ok


def test_forget_memory_quoting_whole_message_erases_the_message(vault):
    message_id = insert_message(vault, f"{SECRET_TEXT}!")
    assert message_id in vault.forget(insert_memory(vault, SECRET_TEXT, Anchor(message_id, SECRET_TEXT))).erased


def test_forget_erases_repeats_only_on_request(vault):
    message_id = insert_message(vault, f"Listen. {SECRET_TEXT}.")
    memory_id = insert_memory(vault, SECRET_TEXT, Anchor(message_id, SECRET_TEXT))
    repeat_ids = [
        insert_message(vault, "Got it: a surprise party, at Quillmarsh.", role="assistant"),
        insert_message(vault, "See you in Quillmarsh"),
    ]
    insert_message(vault, "The office party is on Friday")
    preview = vault.forget(memory_id, dry_run=True)
    assert preview.erased == [memory_id]
    assert sorted(preview.repeats) == sorted(repeat_ids)
    assert set(vault.forget(memory_id, repeats=True).erased) == {memory_id, *repeat_ids}
    assert not find_files_containing("quillmarsh")


def test_forget_vote_evidence_recomputes_confidence(vault):
    memory_id = insert_memory(vault, "Prefers tabs", kind="preference")
    retained_id, erased_id = insert_message(vault, "Tabs, please"), insert_message(vault, "Tabs again")
    expected = vault.vote(memory_id, record=retained_id)
    assert vault.vote(memory_id, record=erased_id).confidence > expected.confidence
    receipt = vault.forget(erased_id)
    assert receipt.erased == [erased_id]
    assert receipt.reweighed == [memory_id]
    assert vault.get(memory_id).votes == expected.votes
    assert vault.get(memory_id).confidence == pytest.approx(expected.confidence, abs=0.002)


def test_forget_conflicting_memory_closes_the_conflict(vault):
    old_id, new_id = insert_conflict(vault)
    assert vault.conflicts()
    assert vault.get(old_id).disputed
    vault.forget(new_id)
    assert not vault.conflicts()
    assert not vault.get(old_id).disputed


def test_forget_with_stale_fingerprint_erases_nothing(vault):
    memory_id = insert_memory(vault, SECRET_TEXT)
    stale_preview = vault.forget(memory_id, dry_run=True)
    dependent_id = insert_memory(vault, "Keep it quiet", Anchor(memory_id))
    with pytest.raises(InvalidInput, match="expect"):
        vault.forget(memory_id, expect=stale_preview.fingerprint)
    preview = vault.forget(memory_id, dry_run=True)
    assert vault.forget(memory_id, expect=preview.fingerprint).erased == [memory_id, dependent_id]


def test_ask_to_forget_retires_own_drafts_and_requests_the_remainder(vault):
    agent = vault.acting_as(Actor("agent", "codex", "shop"))
    draft_id = agent.remember("Quillmarsh has a pool", scope="shop").memory.id
    confirmed_id = insert_memory(vault, SECRET_TEXT)
    unreadable_id = insert_memory(vault, "Quillmarsh is closed to agents", scope="blog")
    with pytest.raises(NotAllowed):
        agent.forget(draft_id)
    result = agent.ask_to_forget(unreadable_id, matching="quillmarsh")
    assert result.retired == [draft_id]
    assert result.requested == [confirmed_id]
    vault.approve(result.request)
    assert vault.get(confirmed_id) is None
    assert vault.get(unreadable_id)
    assert not vault.pending()


def test_forget_takes_effect_in_other_open_handles(vault):
    memory_id = insert_memory(vault, SECRET_TEXT)
    with reverie.open() as other_handle:
        assert other_handle.recall("party", mode="fast")
        assert other_handle.context("Where is the surprise party?").text
        vault.forget(memory_id)
        assert not other_handle.recall("party", mode="fast")
        assert not other_handle.context("Where is the surprise party?").text


def test_redaction_from_texts_reproduces_the_redacted_text():
    rng = random.Random(4)
    for _ in range(500):
        text = "".join(rng.choices("ab c", k=30))
        starts = rng.sample(range(29), rng.randint(0, 4))
        expected_text = Redaction(text, [(start, min(30, start + rng.randint(1, 6))) for start in starts]).redacted_text
        assert Redaction.from_texts(text, expected_text).redacted_text == expected_text
