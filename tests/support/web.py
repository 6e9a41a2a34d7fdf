"""Sample data with content on every web page, in English and Chinese, and an MCP client over HTTP."""

import asyncio
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from reverie import Actor, Message, Proposal, Vault

NOW = datetime.now(UTC).replace(second=0, microsecond=0)
CONVERSATIONS = {
    "migrations": [
        ("assistant", "I changed the column type in 0042_orders.sql and reran it locally."),
        ("user", "No. Never edit a migration that has been merged, add a new one instead. Staging already ran it."),
        ("assistant", "Reverted 0042 and added 0047_order_totals.sql."),
    ],
    "commits": [
        ("assistant", "已提交：“修复购物车金额的舍入问题”。"),
        ("user", "以后提交信息一律用英文写，代码注释可以用中文。"),
        ("assistant", "好的，已改成 “Fix rounding of cart totals”。"),
    ],
    "deploys": [
        ("assistant", "Tests pass. Shall I deploy from main?"),
        ("user", "Not any more. Deploys go out from the release branch now, after the smoke tests."),
        ("assistant", "Understood. I opened a pull request against release."),
    ],
    "packages": [
        ("assistant", "Running npm install to add the date picker."),
        ("user", "Stop. Always use pnpm in this repo, npm breaks the lockfile."),
        ("assistant", "Removed package-lock.json and ran pnpm add."),
    ],
    "packages again": [("user", "I told you before: always use pnpm in this repo.")],
}
FACTS = [
    ("Orders and payments are stored in Postgres", "fact"),
    ("Postgres backups run every night and are kept for 30 days", "fact"),
    ("We chose Postgres full-text search over a separate search service", "decision"),
    ("Prices are whole cents, never floats", "constraint"),
    ("订单超过三十分钟未支付就自动取消", "decision"),
]
CARDS = {
    "SQL basics": [("What does a LEFT JOIN keep?", "Every row of the left table, matched or not")],
    "Indexes": [("When does a composite index on (a, b) help a filter on b alone?", "Rarely: it is ordered by a")],
    "Transactions": [("事务的原子性是什么意思？", "要么全部生效，要么全部不生效")],
    "Query plans": [("What does EXPLAIN ANALYZE add to EXPLAIN?", "It runs the query, and shows real rows and times")],
    "Isolation levels": [("Which anomaly does repeatable read still allow in Postgres?", "Write skew")],
    "MVCC": [("Why does an UPDATE leave a dead row behind?", "Older snapshots may still need that version")],
}
PREREQUISITES = {
    "Indexes": "SQL basics",
    "Transactions": "SQL basics",
    "Query plans": "Indexes",
    "Isolation levels": "Transactions",
    "MVCC": "Isolation levels",
}


STATIC_PAGE_PATHS = [
    *("/", "/conflicts", "/memories", "/entities", "/context", "/dreams", "/rules", "/import", "/forget", "/audit"),
    *("/study", "/study/inbox", "/study/map", "/study/progress"),
    *("/conversations", "/replacements", "/decisions", "/receipts", "/study/cards", "/study/concepts"),
]


def ingest_conversation(vault: Vault, session: str, days_ago: float) -> str:
    """Ingest `CONVERSATIONS[session]`, and return the id of its user message."""
    start_time = NOW - timedelta(days=days_ago)
    vault.ingest(
        Message(f"{session}-{index}", session, start_time + timedelta(minutes=index), role, text, scope="shop")
        for index, (role, text) in enumerate(CONVERSATIONS[session])
    )
    user_text = next(text for role, text in CONVERSATIONS[session] if role == "user")
    return next(hit.id for hit in vault.recall(user_text, "shop", mode="fast", tier="message") if hit.text == user_text)


def make_proposal(text, message_id, quote, confidence, kind="rule", **fields) -> Proposal:
    return Proposal(kind=kind, text=text, confidence=confidence, anchors=[(message_id, quote)], **fields)


def populate_vault(vault: Vault) -> SimpleNamespace:
    """Insert the sample data, and return one id of each kind."""
    agent = vault.acting_as(Actor("agent", "claude-code", "shop"))
    for index, (text, kind) in enumerate(FACTS):
        vault.remember(text, kind, scope="shop", observed_at=NOW - timedelta(days=50 - 7 * index))
    outdated = vault.remember("Deploys go out from the main branch", scope="shop", observed_at=NOW - timedelta(60))
    vault.set_block("me", "I write TypeScript and SQL. Keep answers short, and show the diff first.")
    receipt = vault.forget(vault.remember("The old door code is 4711").memory.id)

    packages_id, rule_text = ingest_conversation(vault, "packages", 40), "Always use pnpm in this repo"
    first_run = vault.dream([make_proposal(rule_text, packages_id, rule_text, 0.94)])
    rule = vault.approve(first_run.proposed[0].id).memory
    vault.vote(rule.id, record=ingest_conversation(vault, "packages again", 20))
    vault.edit(rule.id, f"{rule_text}, never npm")
    for days_ago in 2, 3, 4, 9, 11, 17, 30:
        agent.context(scope="shop", session=f"day {days_ago}", now=NOW - timedelta(days_ago))

    migrations_id = ingest_conversation(vault, "migrations", 2.1)
    commits_id = ingest_conversation(vault, "commits", 1.2)
    deploys_id = ingest_conversation(vault, "deploys", 1)
    migration_quote = "Never edit a migration that has been merged, add a new one instead"
    run = vault.dream(
        [
            make_proposal("Never edit a merged migration; add a new one instead", migrations_id, migration_quote, 0.95),
            make_proposal(
                "Deploys go out from the release branch, after the smoke tests",
                deploys_id,
                "Deploys go out from the release branch now, after the smoke tests",
                0.9,
                kind="fact",
                op="supersede",
                targets=[outdated.memory.id],
            ),
            make_proposal("提交信息一律用英文写，代码注释可以用中文", commits_id, "以后提交信息一律用英文写", 0.86),
            make_proposal("Skip the tests on Fridays", deploys_id, "skip the tests on Fridays", 0.9),
        ]
    )
    vault.remember("The session timeout is 30 minutes", scope="shop", observed_at=NOW - timedelta(30))
    agent.remember("The session timeout is 60 minutes", scope="shop")
    draft = agent.remember("The checkout tests fail when the clock crosses midnight", "lesson", scope="shop").memory
    request = agent.request_erasure(draft.id, reason="It was a flaky runner, not the clock")
    suggestion = agent.suggest_learning("Reversible migrations", "A merged migration was edited", anchor=migrations_id)
    return SimpleNamespace(
        memory=rule.id,
        message=packages_id,
        proposal=run.proposed[0].id,
        conflict=vault.conflicts()[0].id,
        request=request.id,
        run=run.id,
        decision=vault.decisions()[0].id,
        receipt=receipt.id,
        suggestion=suggestion.id,
        card=populate_study(vault),
    )


def populate_study(vault: Vault) -> int:
    """Insert concepts, cards and reviews, and return the first card's id."""
    study, rng = vault.study, random.Random(4)
    for concept, prerequisite in PREREQUISITES.items():
        study.add_concept(concept, requires=[prerequisite])
    study.add_concept("Query plans", related=["MVCC"])
    cards = [study.add(*pair, concept=concept)[0] for concept, pairs in CARDS.items() for pair in pairs]
    for index, card in enumerate(cards[:-1]):
        review_time = NOW - timedelta(days=28 - 5 * index)
        while review_time < NOW - timedelta(days=index):
            study.review(card.id, rng.choice(["good", "good", "hard"]), now=review_time)
            review_time = study.get(card.id).due
    return cards[0].id


def list_page_paths(sample_ids: SimpleNamespace) -> list[str]:
    return [
        *STATIC_PAGE_PATHS,
        "/memories?q=which+database+holds+orders+Postgres",
        f"/memories?as_of={(NOW - timedelta(45)).date()}",
        f"/memories/{sample_ids.memory}",
        f"/memories/{sample_ids.proposal}",
        f"/messages/{sample_ids.message}",
        f"/receipts/{sample_ids.receipt}",
        f"/conversations/{sample_ids.message}",
        f"/dreams/{sample_ids.run}/rollback",
        "/entity?name=Postgres",
        "/context?scope=shop",
        "/study/map?concept=Indexes",
    ]


def call_mcp_tools(client, *tool_calls):
    """Call each (tool name, arguments) with the token of the HTTP client `client`, and return the results."""

    async def run_calls():
        headers = {"Authorization": client.headers["authorization"]}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http_client,
            Client(streamable_http_client(str(client.base_url.join("/mcp")), http_client=http_client)) as mcp_client,
        ):
            return [await mcp_client.call_tool(*tool_call) for tool_call in tool_calls]

    return asyncio.run(run_calls())
