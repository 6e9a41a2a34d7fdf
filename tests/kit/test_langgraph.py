import asyncio
import json
import random

import pytest
from langgraph.store.memory import InMemoryStore

from reverie import NotAllowed
from reverie.kit.langgraph import ReverieStore


def test_store_matches_in_memory_store_on_random_operations(memory, vault):
    rng, stores = random.Random(0), (ReverieStore(memory), InMemoryStore())
    namespaces = [("users", "a"), ("users", "A"), ("users", "a/b %"), ("users",), ("笔记", "a")]
    values = [{"city": "Oslo", "n": 1}, {"city": "oslo", "n": 1}, {"city": "now Rome", "n": 2}, {"n": 3, "x": [None]}]
    for step in range(120):
        namespace, key, value = rng.choice(namespaces), rng.choice(["k", "K", "k 2"]), rng.choice([*values, None])
        options = {"filter": rng.choice([None, {"city": "Oslo"}, {"n": {"$gte": 2}}]), "limit": 99}
        results = []
        for store in stores:
            store.put(namespace, key, value) if value else store.delete(namespace, key)
            item = store.get(namespace, key)
            items = {(hit.namespace, hit.key): hit.value for hit in store.search(namespace[:1], **options)}
            results.append((item and item.value, items))
        assert results[0] == results[1]
        if step % 20 == 0:
            vault.index()
    assert vault.pending() == []


def test_list_namespaces_applies_conditions_and_depth(memory):
    store = ReverieStore(memory)
    for namespace in ("a", "b", "c"), ("a", "d", "c"), ("e", "b"):
        store.put(namespace, "key", {"n": 1})
    assert store.list_namespaces(prefix=("a",), max_depth=2) == [("a", "b"), ("a", "d")]
    assert store.list_namespaces(suffix=("*", "b")) == [("e", "b")]


def test_put_on_confirmed_item_waits_for_review(memory, vault):
    store = ReverieStore(memory)
    store.put(("users",), "city", {"name": "Oslo"})
    vault.approve(vault.memories(memory.scope)[0].id)
    with pytest.raises(NotAllowed):
        store.put(("users",), "city", {"name": "Rome"})
    assert store.get(("users",), "city").value == {"name": "Oslo"}


def test_graph_tool_searches_store_by_relevance(memory, model):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.config import get_store

    async def search_notes(query: str) -> str:
        """Search the notes."""
        return json.dumps([item.key for item in await get_store().asearch(("notes",), query=query, limit=1)])

    store = ReverieStore(memory)
    store.put(("notes",), "first", {"text": "Invoices go to Porto"})
    store.put(("notes",), "second", {"text": "The kiln is fired on Mondays"})
    model.script = [("search_notes", {"query": "where do invoices go"})]
    agent = create_agent(ChatOpenAI(model="scripted", use_responses_api=False), [search_notes], store=store)
    asyncio.run(agent.ainvoke({"messages": ["Hello"]}))
    assert model.requests[-1]["messages"][-1]["content"] == '["first"]'
