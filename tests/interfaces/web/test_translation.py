import re
from collections import Counter
from typing import get_args

import pytest
from playwright.sync_api import expect

from reverie import types
from reverie.dream.types import RunStatus
from reverie.interfaces.formatting import RELATION_DESCRIPTIONS
from reverie.interfaces.web import labels, translation
from reverie.interfaces.web.library_messages import translate_message, translate_reason
from reverie.retrieval.request import CHANNELS
from reverie.study.mastery import Level
from reverie.study.types import State
from tests.support.browser import assert_notice_contains, click_and_wait, press_keys
from tests.support.catalogues import EXTRACTORS_BY_DOMAIN, TRANSLATED_LANGUAGES, WEB_DIRECTORY
from tests.support.library_messages import extract_argument_values
from tests.support.web import list_page_paths

PLACEHOLDER_PATTERN = re.compile(r"%\(\w+\)s|\{\d+\}|</?\w+>|`")


def get_first_form(value):
    return value if isinstance(value, str) else value[0]


@pytest.mark.parametrize("domain", EXTRACTORS_BY_DOMAIN)
@pytest.mark.parametrize("language", TRANSLATED_LANGUAGES)
def test_catalogue_translates_every_message_with_its_placeholders(language, domain):
    """After changing a message, run `python -m tests.support.catalogues` and translate the new entries."""
    messages = list(translation.load_catalogue(language, domain))[1:]
    assert {message.id for message in messages} == set(EXTRACTORS_BY_DOMAIN[domain]())
    for message in messages:
        source, translated = get_first_form(message.id), get_first_form(message.string)
        assert translated and not message.fuzzy, source
        expected, actual = (Counter(PLACEHOLDER_PATTERN.findall(text)) for text in (source, translated))
        assert actual == expected if domain == "pages" else actual <= expected, source


def test_terms_cover_the_enumerations():
    values = {value for literal in (types.Kind, types.Status, RunStatus, Level, State) for value in get_args(literal)}
    actions = {value for value in extract_argument_values("action") if " " not in value}
    assert {*values, *actions, *CHANNELS, *RELATION_DESCRIPTIONS.values()} - labels.TERMS == set()


@pytest.mark.parametrize(
    ("translate", "text", "expected"),
    [
        (translate_message, "line 3: question must not be empty.", "第 3 行：问题不能为空。"),
        (translate_message, "m1 is retired already.", "m1 的状态已经是“已停用”。"),
        (
            translate_message,
            "Nothing was imported from a {0}, b.md: an empty file.",
            "没有从 a {0}, b.md 导入任何内容：文件是空的。",
        ),
        (translate_message, "no catalogue has this: one, two and three", "no catalogue has this: one, two and three"),
        (translate_reason, "an agent reported it as harmful", "智能体反馈：有害"),
        (translate_reason, "The old server is shut down already.", "The old server is shut down already."),
    ],
)
def test_library_message_in_chinese_translates_its_parts_and_keeps_other_text(translate, text, expected):
    with translation.current_language.set("zh"):
        assert translate(text) == expected
    assert translate(text) == text


def test_templates_have_no_unmarked_text():
    for path in (WEB_DIRECTORY / "templates").glob("*.html"):
        markup = re.sub(r"(?s)\{#.*?#\}|\{%.*?%\}|\{\{(?:'[^'\n]*'|.)*?\}\}", "", path.read_text(encoding="utf-8"))
        assert set(re.findall(r"[A-Za-z]{2,}", re.sub(r"<[^>]*>", " ", markup))) <= {"Reverie"}, path.name


@pytest.mark.parametrize(
    ("chosen", "header", "expected"),
    [
        (None, "zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        (None, "en;q=0.5, zh-Hans", "zh"),
        (None, "fr, en-GB;q=0.8, zh;q=0.7", "en"),
        (None, "zh;q=0", "en"),
        ("en", "zh", "en"),
        ("../x", ";;q=", "en"),
    ],
)
def test_select_language_prefers_choice_then_weight(chosen, header, expected):
    assert translation.select_language(chosen, header) == expected


def test_pages_follow_accept_language_and_the_switch(sample_ids, page, server, make_client):
    client = make_client("person")
    for path in [*list_page_paths(sample_ids), "/missing"]:
        response = client.get(path, headers={"Accept-Language": "zh-CN"})
        assert re.search(r'(?s)lang="zh-Hans".*<title>[\u4e00-\u9fff]', response.text), path
    page.goto(server.url + "/memories?q=orders")
    click_and_wait(page, "中文")
    expect(page.get_by_label("搜索")).to_have_value("orders")
    click_and_wait(page, "审核", "link")
    press_keys(page, "a")
    assert_notice_contains(page, "已批准 1 项。")
    click_and_wait(page, "English")
    expect(page.locator("h1")).to_have_text("Review")
