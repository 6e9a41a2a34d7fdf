"""What the pages offer in place of the terminal: conversations, triggers, restoring, dates and cards."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from reverie import InvalidInput
from reverie.interfaces.web.pages.base import PAGE_SIZE
from reverie.interfaces.web.pages.conversations import MESSAGES_PER_PAGE
from tests.support.browser import assert_page_contains, click_and_wait, get_memory_texts, press_keys
from tests.support.transcripts import TranscriptWriter
from tests.support.web import NOW, ingest_conversation, make_proposal


def test_conversation_is_filtered_and_read_to_its_end(sample_ids, page, server, vault, home):
    writer = TranscriptWriter(home / "blog", "long")
    for index in range(MESSAGES_PER_PAGE // 2 + 1):
        writer.add_prompt(f"Please rename the module number {index}").add_reply(f"Renamed module {index}.")
    vault.import_path(writer.path)
    page.goto(server.url + "/conversations")
    page.get_by_label("Agent").select_option("claude-code")
    click_and_wait(page, "Show")
    expect(page.locator(".record")).to_have_count(1)
    click_and_wait(page, "Please rename", "link")
    click_and_wait(page, "Later messages", "link")
    expect(page.locator(".turn").last).to_contain_text(f"Renamed module {MESSAGES_PER_PAGE // 2}.")

    vault.context(scope="shop", session="packages")
    page.goto(f"{server.url}/conversations/{sample_ids.message}")
    expect(page.locator("section", has_text="Memories drawn from it")).to_contain_text("never npm")
    expect(page.locator("section", has_text="Given to the agent")).to_contain_text("Prices are whole cents")


def test_queue_shows_repeats_and_saves_triggers(page, vault):
    first_id, second_id = ingest_conversation(vault, "packages", 20), ingest_conversation(vault, "packages again", 2)
    proposal = make_proposal("Always use pnpm in this repo", first_id, "Always use pnpm in this repo", 0.9)
    proposal.anchors.append((second_id, "I told you before: always use pnpm"))
    (rule,) = vault.dream([proposal]).proposed
    page.reload()
    assert_page_contains(page, "Said 2 times in 2 conversations")
    expect(page.locator(".grounds")).to_contain_text("I told you before")
    page.keyboard.press("e")
    page.get_by_label("Commands").fill("npm install\n\nnpm ci")
    page.get_by_label("Enforce").check()
    click_and_wait(page, "Save and approve")
    approved = vault.get(rule.id)
    assert approved.confirmed
    assert (approved.detail["commands"], approved.detail["enforce"]) == (["npm install", "npm ci"], True)
    click_and_wait(page, "Dreams", "link")
    click_and_wait(page, "Rules", "link")
    expect(page.locator(".chart figcaption")).to_contain_text("1 time in 13 weeks")


def test_restore_returns_each_memory_to_its_previous_status(sample_ids, page, server, vault):
    change = next(item for item in vault.pending() if item.type == "change")
    vault.approve(change.id)
    rejected = vault.reject(vault.pending()[0].id).memory
    vault.retire(sample_ids.memory)
    for status, id, expected_status in [
        ("superseded", change.targets[0].id, "active"),
        ("rejected", rejected.id, "pending"),
        ("retired", sample_ids.memory, "active"),
    ]:
        page.goto(f"{server.url}/memories?status={status}")
        click_and_wait(page, "Restore")
        assert (vault.get(id).status, vault.get(id).valid_to) == (expected_status, None)
    assert (change.targets[0].id, change.id) in [(conflict.old, conflict.new) for conflict in vault.conflicts()]
    press_keys(page, "u")
    assert vault.get(sample_ids.memory).status == "retired"
    vault.remember(vault.get(sample_ids.memory).text, "rule", scope="shop")
    with pytest.raises(InvalidInput, match="already has this text"):
        vault.reinstate(sample_ids.memory)
    assert vault.verify().ok


def test_automatic_replacement_is_listed_and_undone(page, server, vault):
    texts = ["The office is in Lyon", "The office is in Porto"]
    for days_ago, text in zip((9, 1), texts, strict=True):
        vault.remember(text, key="office", observed_at=NOW - timedelta(days_ago))
    page.goto(server.url + "/replacements")
    expect(page.locator(".decision a")).to_have_text(texts)
    click_and_wait(page, "Undo")
    assert get_memory_texts(vault) == set(texts)


def test_edit_form_changes_a_date_unless_the_memory_was_reworded(page, server, vault):
    memory = vault.remember("The office is in Lyon").memory
    page.goto(f"{server.url}/memories/{memory.id}")
    page.keyboard.press("e")
    page.get_by_label("True from").fill("2024-03-01")
    click_and_wait(page, "Save")
    assert vault.get(memory.id).valid_from == datetime(2024, 3, 1, tzinfo=vault.settings.zone)
    vault.edit(memory.id, "The office is in Porto")
    with pytest.raises(InvalidInput, match="date is fixed"):
        vault.edit(memory.id, observed_at=NOW)


def test_cards_concepts_and_dismissed_suggestions_are_managed(page, server, vault):
    study = vault.study
    (card,) = study.add("What is MVCC?", "Row versions", concept="Databases")
    study.dismiss(vault.suggest_learning("Locks", "A deadlock came up").id)
    page.goto(server.url + "/study/inbox")
    click_and_wait(page, "Restore")
    assert [item.topic for item in study.inbox()] == ["Locks"]

    click_and_wait(page, "Cards", "link")
    page.keyboard.press("e")
    page.get_by_label("Answer").fill("Several versions of a row")
    click_and_wait(page, "Save")
    assert study.get(card.id).answer == "Several versions of a row"

    click_and_wait(page, "Concepts", "link")
    page.keyboard.press("e")
    page.get_by_label("Name").fill("Postgres")
    click_and_wait(page, "Rename")
    assert study.get(card.id).concept == "Postgres"
    page.keyboard.press("e")
    page.get_by_label("Other concept").fill("SQL")
    click_and_wait(page, "Link")
    assert study.concept("Postgres").prerequisites == ["SQL"]
    for path in "/study/concepts", "/study/cards":
        page.goto(server.url + path)
        page.get_by_text("Delete…").first.click()
        click_and_wait(page, "Delete for good")
    assert ([concept.name for concept in study.concepts()], study.search()) == (["Postgres"], [])


def test_oldest_receipt_is_reachable(page, server, vault):
    receipt_ids = [vault.forget(vault.remember(f"Door code {index}").memory.id).id for index in range(PAGE_SIZE + 1)]
    page.goto(server.url + "/audit")
    for name in "All receipts", "Next", "1 record erased":
        click_and_wait(page, name, "link")
    assert_page_contains(page, receipt_ids[0])
