"""No click does what the person did not choose, and no page reports what did not happen."""

import re
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from reverie import Message, config
from reverie.dream import llm
from reverie.interfaces.web import tokens
from tests.support.browser import (
    assert_notice_contains,
    assert_page_contains,
    click_and_wait,
    get_memory_texts,
    press_keys,
)
from tests.support.dream import serve_scripted_model
from tests.support.web import NOW, ingest_conversation, list_page_paths


def list_control_boxes(card):
    return card.evaluate(
        """card => [...card.querySelectorAll('footer > form button, summary, .sides button')]
            .map(control => control.getBoundingClientRect()).map(box => [box.x, box.y + scrollY, box.width])"""
    )


def test_focusing_or_editing_a_card_moves_no_control(sample_ids, page, server):
    for path in "/", "/conflicts":
        page.goto(server.url + path)
        for card in page.locator("article:has(summary)").all()[::-1]:
            page.evaluate("document.querySelector('.current')?.classList.remove('current')")
            expected_boxes = list_control_boxes(card)
            for _ in "open", "close":
                card.locator("summary").click()
                assert list_control_boxes(card) == expected_boxes


def test_second_click_of_a_double_click_decides_nothing(sample_ids, page, vault):
    page.get_by_role("button", name="Reject", exact=True).first.dispatch_event("click", {"detail": 2})
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
    assert not get_memory_texts(vault, status="rejected")


def test_as_of_day_excludes_the_next_midnight_like_the_cli(page, server, vault, cli):
    page.goto(server.url + "/memories")
    for year, day in (1980, "2025-10-05"), (1983, "2025-12-01"):
        page.keyboard.press("n")
        page.get_by_label("Statement").fill(f"The office was built in {year}")
        page.get_by_label("True from").fill(day)
        click_and_wait(page, "Remember")
        page.goto(server.url + "/memories")
    for conflict in vault.conflicts():
        vault.resolve(conflict.id, "new")
    assert "1983" not in cli("recall", "office", "--as-of", "2025-11-30")
    for query in "office", "":
        page.goto(f"{server.url}/memories?q={query}&as_of=2025-11-30")
        expect(page.locator(".statement")).to_have_text(["The office was built in 1980"])


def test_new_block_uses_selected_project_and_keeps_a_block_of_its_name(page, server, vault):
    vault.remember("Prices are cents", scope="shop")
    page.goto(server.url + "/context")
    page.get_by_label("Scope").select_option("shop")
    for text in "Ship the checkout", "Fix the search":
        page.get_by_text("New core block").click()
        page.locator(".apart [name=name]").fill("focus")
        page.locator(".apart textarea").fill(text)
        click_and_wait(page, "Save")
    assert_page_contains(page, "already named")
    assert [(block.scope, block.text) for block in vault.blocks("shop")] == [("shop", "Ship the checkout")]

    click_and_wait(page, "Go back")
    expect(page.locator(".apart textarea")).to_be_visible()
    expect(page.locator(".apart textarea")).to_have_value("Fix the search")
    expect(page.locator(".apart [name=name]")).to_have_value("focus")


def test_rollback_is_confirmed_undone_and_dreamed_again(page, server, vault):
    for session in "migrations", "packages":
        ingest_conversation(vault, session, 1)
    approved, edited = vault.dream().proposed[:2]
    vault.approve(approved.id)
    vault.approve(edited.id, text="Keep this wording")
    page.goto(server.url + "/dreams")
    for next_action in "Undo the rollback", "Dream on its evidence again":
        click_and_wait(page, "Roll back", "link")
        assert vault.get(approved.id).status == "active"
        assert_page_contains(page, "Keep this wording")
        click_and_wait(page, "Roll back")
        assert vault.get(approved.id).status == "retired"
        assert_notice_contains(page, "still live: Keep this wording")
        click_and_wait(page, next_action)
    assert approved.text in [item.text for item in vault.pending()]
    assert vault.verify().ok


@pytest.mark.parametrize("failure", ["error", "timeout"])
def test_dream_with_failing_learner_reports_it_and_keeps_evidence(page, server, vault, monkeypatch, failure):
    ingest_conversation(vault, "packages", 1)
    create_model, is_finished = llm.create_language_model, threading.Event()
    if failure == "timeout":
        monkeypatch.setattr(llm, "create_language_model", lambda name: replace(create_model(name), timeout_seconds=0.2))

    def respond(prompt):
        is_finished.wait(60 if failure == "timeout" else 0)
        return 500

    with serve_scripted_model(respond) as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        config.save_settings(learner="openai-chat:scripted")
        page.goto(server.url + "/dreams")
        page.set_default_timeout(120_000)
        click_and_wait(page, "Dream now")
        is_finished.set()
    assert_notice_contains(page, "did not finish")
    expect(page.locator(".run .tag")).to_have_text("failed")
    assert vault.gather()


def test_audit_after_failed_verification_links_the_record_and_stays_failed(page, server, vault):
    vault.remember("Deploys go out from main")
    vault.verify_if_due()
    vault.store.fetch_rows("UPDATE records SET text = 'Deploys go out from anywhere'")
    page.goto(server.url + "/audit")
    click_and_wait(page, "Verify now")
    click_and_wait(page, "Deploys go out from anywhere", "link")
    click_and_wait(page, "Audit", "link")
    expect(page.locator(".big").first).to_have_text("Problems found")
    vault.store.fetch_rows("UPDATE records SET text = 'Deploys go out from main'")
    assert vault.verify().ok
    assert vault.last_verification().ok


def test_undo_of_changed_memory_reports_nothing_taken_back(sample_ids, page, vault):
    text = vault.pending()[0].text
    press_keys(page, "a")
    vault.edit(next(memory.id for memory in vault.memories("shop") if memory.text == text), "Reworded elsewhere")
    press_keys(page, "u")
    assert_notice_contains(page, "Nothing was taken back.")
    assert_notice_contains(page, "Reworded elsewhere")


def test_provenance_omits_undone_approval_and_rejected_replacement(sample_ids, page, server, vault):
    item = next(item for item in vault.pending() if item.type == "change")
    vault.undo(vault.approve(item.id).decision)
    vault.reject(item.id)
    for id in item.id, item.targets[0].id:
        page.goto(f"{server.url}/memories/{id}")
        expect(page.locator(".graph")).to_contain_text("replacement not applied")
        assert not re.search("Approved by you|replaces it|replaced", page.locator(".graph").text_content())


def test_forget_previews_the_match_and_survives_a_reload(page, server, vault):
    vault.ingest([Message("1", "chat", NOW, "user", "word " * 300 + "the QUILLON plan " + "word " * 300)])
    message_id = vault.list_conversations()[0].id
    page.goto(server.url + "/forget")
    page.get_by_label("A conversation's id").fill(message_id)
    click_and_wait(page, "Preview")
    assert_page_contains(page, "No conversation has the id")
    click_and_wait(page, "Go back")
    expect(page.get_by_label("A conversation's id")).to_have_value(message_id)

    page.get_by_label("A conversation's id").clear()
    page.get_by_label("Words that it contains").fill("quillon")
    click_and_wait(page, "Preview")
    expect(page.locator(".layers mark")).to_have_text("QUILLON")
    click_and_wait(page, "Erase for good")
    page.reload()
    assert_page_contains(page, "Erased 1 record.")


def test_search_applies_status_filter(page, server, vault):
    vault.remember("Backups run nightly")
    for text in "Backups are on tape", "Lunch is at noon":
        vault.retire(vault.remember(text).memory.id)
    page.goto(server.url + "/memories?q=backups")
    page.get_by_label("Status").select_option("retired")
    click_and_wait(page, "Search")
    expect(page.locator(".statement")).to_have_text(["Backups are on tape"])


def test_duplicate_card_and_stale_grade_change_nothing(page, server, vault):
    (card,) = vault.study.add("What is MVCC?", "Row versions")
    page.goto(server.url + "/study")
    page.keyboard.press("n")
    page.get_by_label("Question").fill(card.question)
    page.get_by_label("Answer", exact=True).fill(card.answer)
    click_and_wait(page, "Add", exact=True)
    assert_notice_contains(page, "nothing was added")
    vault.study.review(card.id, "good")
    press_keys(page, "Space", "4")
    assert_notice_contains(page, "was not counted")
    assert len(vault.study.history(card.id)) == 1


@pytest.mark.parametrize(("role", "scope"), [("reader", None), ("agent", "shop")])
def test_restricted_role_sees_only_usable_controls(sample_ids, page, server, vault, make_client, role, scope):
    page.goto(f"{server.url}/?token={tokens.create_token(vault, 'tester', role, scope)[1]}")
    actions, links = set(), set()
    for path in list_page_paths(sample_ids):
        if page.goto(server.url + path).status == 200:
            actions |= set(
                page.eval_on_selector_all("form[method=post]", "all => all.map(f => f.getAttribute('action'))")
            )
            links |= set(page.eval_on_selector_all("nav a, a.button", "all => all.map(link => link.href)"))
    expected_actions = {"reader": {"/audit/verify"}, "agent": {"/memories", "/memories/ID/edit"}}[role]
    assert {re.sub(r"\bm[0-9a-f]{12,}", "ID", action) for action in actions} == {"/language", *expected_actions}
    client = make_client(role, scope)
    assert {client.get(link).status_code for link in links} == {200}


def test_memory_true_through_a_day_is_found_as_of_that_day(page, server, cli):
    page.goto(server.url + "/memories")
    page.keyboard.press("n")
    page.get_by_label("Statement").fill("The release is frozen")
    for label in "True from", "True through":
        page.get_by_label(label).fill("2025-10-05")
    click_and_wait(page, "Remember")
    expect(page.locator("header.subject")).to_contain_text("held until 5 Oct 2025")
    for day, expected_count in ("2025-10-04", 0), ("2025-10-05", 1), ("2025-10-06", 0):
        page.goto(f"{server.url}/memories?q=frozen&as_of={day}")
        expect(page.locator(".record")).to_have_count(expected_count)
    assert "The release is frozen" in cli("recall", "frozen", "--as-of", "2025-10-05")


def test_forget_preview_marks_a_match_in_another_script_or_width(page, server, vault):
    vault.ingest([Message("1", "chat", NOW, "user", "填充" * 300 + "我們的計畫 ＡＣＭＥ" + "填充" * 300)])
    page.goto(server.url + "/forget")
    for phrase, expected in ("我们", "我們"), ("acme", "ＡＣＭＥ"):
        page.get_by_label("Words that it contains").fill(phrase)
        click_and_wait(page, "Preview")
        expect(page.locator(".layers mark")).to_have_text(expected)


def test_stale_tab_neither_dismisses_an_accepted_suggestion_nor_shows_a_bare_id(sample_ids, page, server, vault):
    item = vault.pending()[0]
    vault.approve(item.id)
    press_keys(page, "r")
    click_and_wait(page, item.id, "link")
    expect(page.locator("h1")).to_have_text(item.text)

    page.goto(server.url + "/study/inbox")
    vault.study.add("Why are migrations reversible?", "To roll back", suggestion=sample_ids.suggestion)
    click_and_wait(page, "Dismiss")
    assert_notice_contains(page, "Nothing was changed.")
    assert vault.study.inbox(dismissed=True) == []


def test_approval_with_unchanged_text_is_taken_back_by_a_rollback(sample_ids, page, vault):
    item = vault.pending()[0]
    page.keyboard.press("e")
    click_and_wait(page, "Save and approve")
    assert_notice_contains(page, "Approved 1 item.")
    assert item.id in vault.rollback(sample_ids.run).undone


def test_decisions_show_what_a_rejected_request_asked(sample_ids, page, server, vault):
    vault.reject(sample_ids.request)
    page.goto(server.url + "/decisions")
    expect(page.locator(".decision").first).to_contain_text(re.compile(r"A request: Erase\s+The checkout tests fail"))


def test_project_is_shown_without_its_hash_unless_that_is_ambiguous(page, server, vault):
    for scope in "blog-1a2b3c", "shop-1a2b3c", "shop-4d5e6f":
        vault.remember("Prices are cents", scope=scope)
    page.goto(server.url + "/context")
    expect(page.get_by_label("Scope").locator("option")).to_have_text(
        ["(global)", "blog", "shop-1a2b3c", "shop-4d5e6f"]
    )
