"""Playwright actions and assertions for the web pages."""

from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def press_keys(page, *keys):
    """Press `keys`, and wait for the navigation that the last one triggers."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def click_and_wait(page, name, role="button", *, exact=False):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=exact).first.click()


def assert_page_contains(page, text):
    expect(page.locator("main")).to_contain_text(text)


def get_memory_texts(vault, **filters):
    return {memory.text for memory in vault.memories(all_scopes=True, **filters)}


def assert_notice_contains(page, text):
    expect(page.locator(".notice")).to_contain_text(text)
