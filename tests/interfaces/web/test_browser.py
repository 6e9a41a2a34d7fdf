import json
from datetime import timedelta

from playwright.sync_api import expect

from reverie import Actor, Message
from tests.support.browser import (
    assert_page_contains,
    click_and_wait,
    get_memory_texts,
    press_keys,
)
from tests.support.web import CONVERSATIONS, NOW, list_page_paths

MARKUP = '<img src=x onerror="document.title=1"></textarea><script>document.title=1</script>{{7*7}}'


def test_workflow_from_empty_vault_completes_in_browser(page, vault, home):
    assert_page_contains(page, "Start with what you have already said")
    turns = [*CONVERSATIONS["packages"], ("user", "From now on, never force push to a shared branch.")]
    lines = [json.dumps({"role": role, "content": text, "time": NOW.isoformat()}) for role, text in turns]
    (home / "chat.jsonl").write_text("\n".join(lines), encoding="utf-8")
    click_and_wait(page, "Import a file", "link")
    page.set_input_files("[name=file]", home / "chat.jsonl")
    click_and_wait(page, "Import", exact=True)
    assert vault.status().messages == 4

    click_and_wait(page, "Dream on it")
    proposal = page.locator("article", has=page.locator(".statement", has_text="force push"))
    expect(proposal.locator("mark")).to_contain_text("never force push to a shared branch")
    proposal.focus()
    press_keys(page, "a")
    assert any("force push" in text for text in get_memory_texts(vault, confirmed=True))

    vault.remember("The session timeout is 30 minutes", observed_at=NOW - timedelta(9))
    vault.acting_as(Actor("agent", "codex")).remember("The session timeout is 60 minutes")
    click_and_wait(page, "Conflicts", "link")
    expect(page.locator(".sides .statement")).to_have_text(
        ["The session timeout is 30 minutes", "The session timeout is 60 minutes"]
    )
    press_keys(page, "2")
    assert_page_contains(page, "No conflicts")
    assert get_memory_texts(vault, status="superseded") == {"The session timeout is 30 minutes"}

    press_keys(page, "g", "f")
    page.keyboard.press("/")
    page.keyboard.type("force push")
    press_keys(page, "Enter")
    expect(page.locator(".layers > li")).to_have_count(4)
    assert vault.recall("force push", mode="fast")
    click_and_wait(page, "Erase for good")
    assert_page_contains(page, "No byte of it is left")
    assert "force push" not in page.content()
    assert not vault.recall("force push", mode="fast")
    click_and_wait(page, vault.receipts()[0]["id"], "link")
    assert_page_contains(page, "The signature holds")

    click_and_wait(page, "Verify the vault")
    assert_page_contains(page, "The vault verifies")
    click_and_wait(page, "Check which level is met")
    assert_page_contains(page, "This vault meets level 3")

    press_keys(page, "g", "s")
    page.keyboard.press("n")
    page.keyboard.insert_text("什么是幂等？")
    page.get_by_label("Answer").fill("做一次和做多次，结果相同")
    press_keys(page, "Control+Enter")
    expect(page.locator(".back")).to_be_hidden()
    page.keyboard.press("4")  # ignored until the answer is shown
    page.keyboard.press("Space")
    expect(page.locator(".back")).to_be_visible()
    press_keys(page, "4")
    assert_page_contains(page, "Done for today")
    assert [review.rating for review in vault.study.history(1)] == ["easy"]
    press_keys(page, "u")
    assert_page_contains(page, "什么是幂等？")
    assert vault.study.history(1) == []


def test_review_queue_is_operable_by_keyboard(sample_ids, page, vault):
    pending_ids = [item.id for item in vault.pending()]
    expect(page.locator(".diff del")).to_have_text("main")

    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.keyboard.press("a")  # the item is outside the viewport, so this only scrolls to it
    expect(page.locator("article.current")).to_be_in_viewport()
    assert vault.get(pending_ids[0]).status == "pending"

    press_keys(page, "j", "r")
    assert vault.get(pending_ids[1]).status == "rejected"
    expect(page.locator("article.current")).to_contain_text("提交信息")  # the selection index is preserved
    press_keys(page, "u")
    assert vault.get(pending_ids[1]).status == "pending"

    press_keys(page, "*", "A")
    assert [item.type for item in vault.pending()] == ["conflict", "erase"]
    press_keys(page, "u")
    assert {item.id for item in vault.pending()} == set(pending_ids)

    page.reload()
    press_keys(page, "x", "j", "x", "R")
    assert [vault.get(id).status for id in pending_ids[:3]] == ["rejected", "rejected", "pending"]

    page.locator("article").first.focus()
    page.keyboard.press("e")
    page.keyboard.type(", a rule")  # these letters are shortcuts outside a text field
    press_keys(page, "Control+Enter")
    edited_memory = vault.get(pending_ids[2])
    assert edited_memory.text == "提交信息一律用英文写，代码注释可以用中文, a rule"
    assert edited_memory.confirmed

    press_keys(page, "j", "a")  # approving an erasure opens its preview
    assert_page_contains(page, "What would go")
    assert [item.type for item in vault.pending()] == ["conflict", "erase"]
    click_and_wait(page, "Erase for good")
    assert [item.type for item in vault.pending()] == ["conflict"]


def test_every_page_fits_phone_width_and_labels_its_controls(sample_ids, page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    find_unlabeled_fields_script = """[...document.querySelectorAll('input:not([type=hidden]), select, textarea')]
        .filter(field => !field.labels.length && !field.ariaLabel).map(field => field.outerHTML)"""
    for path in list_page_paths(sample_ids):
        assert page.goto(server.url + path).status == 200, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(find_unlabeled_fields_script) == [], path
    light_background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light_background


def test_stored_markup_is_rendered_as_text(page, server, vault):
    text = f"Always write {MARKUP} in Alpha templates"
    vault.ingest([Message("x", MARKUP, NOW, "user", text, speaker=MARKUP, source=MARKUP)])
    message_id = vault.recall("templates", mode="fast")[0].id
    agent = vault.acting_as(Actor("agent", MARKUP))
    agent.remember(f"Never skip {MARKUP}", "rule", quote=text)
    agent.suggest_learning(MARKUP, MARKUP)
    memory = vault.remember(text, "rule", anchors=[(message_id, MARKUP)]).memory
    agent.request_erasure(memory.id, reason=MARKUP)
    vault.set_block("<i>me</i>", MARKUP)
    vault.study.add_concept(MARKUP, requires=["<i>x</i>"])
    vault.study.add(MARKUP, MARKUP, concept=MARKUP)
    for path in [
        *("/", "/memories", "/memories?q=templates", f"/memories/{memory.id}", f"/messages/{message_id}", "/context"),
        *(
            "/conversations",
            f"/conversations/{message_id}",
            "/study/cards",
            "/study/concepts",
            "/rules",
            "/entity?name=Alpha",
            "/study",
            "/study/inbox",
            "/study/map",
            "/memories/<img src=x onerror=1>",
        ),
    ]:
        page.goto(server.url + path)
        assert_page_contains(page, "<img src=x onerror")
        expect(page.locator("main :is(script, i, img[onerror])")).to_have_count(0)
