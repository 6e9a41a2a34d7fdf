"""On a vault whose own text is all Chinese, any English word on a Chinese page is untranslated product text."""

import html
import re
from datetime import timedelta

import pytest

from reverie import Actor, Message
from tests.support.web import NOW, STATIC_PAGE_PATHS, make_proposal

PROJECT = "商店"
PROPER_NAME_PATTERN = re.compile(
    r"Reverie|English|Claude Code|Codex|Cursor|Gemini|Qwen Code|Kimi Code|Copilot|Antigravity|CLI|ChatGPT|claude\.ai"
    r"|SpecStory|Mem0|MCP|Markdown|JSON( Lines)?|[CT]SV|UTF-8|MiB|NUL|Anki|Excel|Postgres|\w*\.(md|jsonl?|[ct]sv|txt)"
    r"|\b(zip|token|ID|glob|global|personal|role|content|default)\b|--\w+"  # written so in Chinese too, or typed so
    r"|\b[mtn]?[0-9a-f]{10,}\b"
)
LITERAL_ELEMENT_PATTERN = re.compile(r'(?s)<(code|kbd|pre|datalist)\b.*?</\1>|<select name="client">.*?</select>')


def list_english_words(response):
    markup = LITERAL_ELEMENT_PATTERN.sub(" ", response.text)
    labels = re.findall(r'\b(?:title|placeholder|aria-label)="([^"]*)"', markup)
    text = html.unescape(" ".join([re.sub(r"<[^>]*>", " ", markup), *labels]))
    return re.findall(r"[A-Za-z]{2,}", PROPER_NAME_PATTERN.sub(" ", text))


@pytest.fixture
def client(make_client):
    client = make_client("person")
    client.headers["Accept-Language"] = "zh-CN"
    client.follow_redirects = True
    return client


def populate_chinese_vault(vault):
    """Return the paths of the pages that show one record."""
    agent = vault.acting_as(Actor("agent", "助手", PROJECT))
    turns = [
        ("user", "以后提交信息一律用英文写。"),
        ("assistant", "好的，已经改成英文。"),
        ("user", "我说过，提交信息用英文写。"),
    ]
    vault.ingest(Message(str(index), "对话", NOW, *turn, scope=PROJECT) for index, turn in enumerate(turns))
    first_id, reply_id, second_id = (message.id for message in vault.read_conversation("对话").messages)
    run = vault.dream(
        [
            make_proposal("提交信息一律用英文写", first_id, "提交信息一律用英文写", 0.9),
            make_proposal("提交信息的写法", first_id, "提交信息一律用英文写", 0.9, op="study"),
            make_proposal("周五不跑测试", first_id, "不存在的引文", 0.9),
        ]
    )
    rule = vault.approve(run.proposed[0].id).memory
    vault.dream([make_proposal("", second_id, "提交信息用英文写", 0.9, op="upvote", targets=[rule.id])])
    agent.feedback("harmful", rule.id)
    for text in "订单保存在 Postgres 里", "Postgres 每晚备份", "全文搜索用 Postgres 实现":
        fact = agent.remember(text, scope=PROJECT).memory
    vault.reject(agent.request_erasure(fact.id, reason="已经过时").id)
    for days_ago, city in (30, "北京"), (1, "上海"):
        moved = vault.remember(f"办公室在{city}", key="office", observed_at=NOW - timedelta(days_ago)).memory
    agent.remember("办公室在深圳", key="office")
    vault.remember("会话超时是30分钟", scope=PROJECT, observed_at=NOW - timedelta(30))
    agent.remember("会话超时是60分钟", scope=PROJECT)
    vault.set_block("我", "回答要简短")
    agent.context(scope=PROJECT, session="对话")
    vault.study.add_concept("索引", requires=["查询"])
    vault.study.review(vault.study.add("什么是索引？", "加快查找的结构", concept="索引")[0].id, "good")
    vault.study.add("什么是事务？", "一组操作")
    receipt = vault.forget(vault.remember("门禁密码已更换").memory.id)
    return [
        *(f"/memories/{memory.id}" for memory in (rule, fact, moved)),
        *(f"/messages/{id}" for id in (first_id, reply_id)),
        *(f"/conversations/{first_id}", f"/dreams/{run.id}/rollback", f"/receipts/{receipt.id}"),
    ]


def test_pages_in_chinese_show_no_english(vault, client):
    paths = [*STATIC_PAGE_PATHS, *populate_chinese_vault(vault), "/entity?name=Postgres", "/memories?q=提交信息"]
    responses = {path: client.get(path) for path in paths}
    responses["level"] = client.post("/audit/assess")
    responses["preview"] = client.post("/forget/preview", data={"matching": "英文"})
    fingerprint = re.search(r'name="expect" value="(\w+)"', responses["preview"].text)[1]
    responses["receipt"] = client.post("/forget", data={"matching": "英文", "expect": fingerprint})
    responses["import"] = client.post(
        "/import", files={"file": ("记录.jsonl", '{"role":"user","content":"你好"}\n坏\n')}
    )
    assert "某一行" in responses["import"].text
    vault.store.fetch_rows("UPDATE records SET text = '被改动的文字' WHERE text = '回答要简短'")
    responses["verification"] = client.post("/audit/verify")
    assert {name: response.status_code for name, response in responses.items() if not response.is_success} == {}
    assert {name: words for name, response in responses.items() if (words := list_english_words(response))} == {}


def test_errors_in_chinese_show_no_english(vault, client):
    memory = vault.remember("价格以分为单位").memory
    missing_id = "m" + "0" * 12
    responses = [
        *map(client.get, ["/missing", "/undo", "/memories?kind=无", "/entity?name=无名", "/study/map?concept=无"]),
        client.post("/memories", data={"text": "长" * 30_000}),
        client.post("/memories", data={"text": "事实", "observed_at": "2026-02-01", "valid_to": "2026-01-01"}),
        client.post(f"/memories/{memory.id}/restore"),
        client.post(
            f"/memories/{memory.id}/edit", data={"kind": "rule", "text": "规则", "has_triggers": 1, "enforce": 1}
        ),
        client.post("/review/approve", data={"id": missing_id}),
        client.post("/forget/preview", data={"matching": "甲", "entity": "乙"}),
        client.post("/study/cards", data={"question": "没有答案"}),
        client.post("/study/import", files={"file": ("卡片.csv", "问,答".encode("gbk"))}),
        client.post("/import", files={"file": ("记录.json", "[1, 2]")}),
        client.post("/import", files={"file": ("记录.jsonl", "")}),
        client.get("/", headers={"Authorization": "Bearer none"}),
    ]
    assert [str(response.url) for response in responses if not response.is_client_error] == []
    assert [(response.url.path, words) for response in responses if (words := list_english_words(response))] == []


def test_api_error_stays_english_when_chinese_is_accepted(client):
    assert client.post("/api/missing").json() == {"error": "There is nothing at this address."}
