import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from reverie import NotAllowed, NotFound, Vault
from reverie.kit import AgentMemory
from reverie.kit.items import ItemStore
from reverie.scopes import delete_cached_scope, find_short_name, resolve_scope
from reverie.storage.messages import list_messages_between

FACT = {"text": "Staging listens on port 7001", "quote": "port 7001", "kind": "fact", "supersedes": ""}
TURN = [
    {"role": "user", "content": "Use port 7001"},
    {"role": "assistant", "content": [{"type": "text", "text": "OK"}]},
]


async def run_pydantic_ai(tools):
    from pydantic_ai import Agent

    await Agent("openai-chat:scripted", tools=tools).run("Hello")


async def run_openai_agents(tools):
    import agents
    from openai import AsyncOpenAI

    model = agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
    agent = agents.Agent("helper", model=model, tools=list(map(agents.function_tool, tools)))
    await agents.Runner.run(agent, "Hello", run_config=agents.RunConfig(tracing_disabled=True))


async def run_langchain(tools):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    await create_agent(ChatOpenAI(model="scripted", use_responses_api=False), tools).ainvoke({"messages": ["Hello"]})


@pytest.mark.parametrize("run_agent", [run_pydantic_ai, run_openai_agents, run_langchain])
def test_tools_work_in_framework_off_the_event_loop(run_agent, memory, model, monkeypatch):
    threads, remember = [], Vault.remember
    monkeypatch.setattr(
        Vault, "remember", lambda *a, **k: threads.append(threading.current_thread()) or remember(*a, **k)
    )
    model.script = [("remember", FACT), ("recall", {"query": "staging port"})]
    asyncio.run(run_agent(memory.tools))
    assert json.loads(model.requests[-1]["messages"][-1]["content"])["hits"][0]["text"] == FACT["text"]
    assert threads != [threading.main_thread()]


def test_get_context_repeats_rules_for_each_request(memory, vault):
    vault.remember("Never push to main", "rule", scope=memory.scope)
    vault.remember("Write in French", "rule", scope="other")
    for prompt in "fix the build", "push to main":
        assert memory.get_context(prompt).count("Never push to main") == 1
    assert "French" not in asyncio.run(memory.get_context_async("write in French"))


def test_record_turn_stores_new_text_of_whole_history_once(memory, vault):
    assert memory.record_turn([{"role": "system", "content": "Be brief"}, *TURN]) == 2
    tool_messages = [{"role": "assistant", "content": None}, {"role": "tool", "content": "42"}]
    assert memory.record_turn([*TURN, *tool_messages, {"role": "user", "content": "Thanks"}]) == 1
    messages = list_messages_between(vault.store)
    assert [message.text for message in messages] == ["Use port 7001", "OK", "Thanks"]
    assert {message.scope for message in messages} == {memory.scope}


@pytest.mark.parametrize("command", [["pause"], ["exclude", "shop"]])
def test_record_turn_honours_pause_and_exclusion(memory, cli, command):
    cli(*command)
    assert memory.record_turn(TURN) == 0


@pytest.mark.parametrize(
    ("excluded_path", "stored_count"),
    [("clients", 0), ("clients/acme/app", 0), ("clients/acme/app/private", 2), ("clients/other", 2)],
)
@pytest.mark.parametrize("remote_url", [None, "", "git@example.org:acme/billing.git"])
def test_record_turn_with_project_name_honours_exclusion(vault, cli, tmp_path, remote_url, excluded_path, stored_count):
    project = tmp_path / "clients/acme/app"
    for directory in project / "private", tmp_path / "clients/other":
        directory.mkdir(parents=True)
    if remote_url is not None:
        subprocess.run(["git", "init", "-q", project], check=True)
    if remote_url:
        subprocess.run(["git", "-C", project, "remote", "add", "origin", remote_url], check=True)
    vault.remember("Invoices are monthly", scope=(scope := resolve_scope(project)))
    if remote_url:
        delete_cached_scope(scope)  # as if the project had come from another machine
    with AgentMemory("helper", find_short_name(scope)) as memory:
        cli("exclude", str(tmp_path / excluded_path))
        assert memory.record_turn(TURN) == stored_count


def test_write_in_excluded_directory_is_refused(memory, vault, cli):
    cli("exclude", "shop")
    _, remember, _ = memory.tools
    assert "excluded" in json.loads(remember(**FACT))["error"]
    with pytest.raises(NotAllowed, match="excluded"):
        ItemStore(memory, "file:").put_item("notes", FACT["text"])
    assert vault.memories(all_scopes=True) == []


def test_agent_memory_has_only_an_agents_rights(memory, vault):
    recall, remember, forget = memory.tools
    own, foreign = (vault.remember("The vault code is teal", scope=scope).memory for scope in (memory.scope, "other"))
    assert [hit["id"] for hit in json.loads(recall("vault code"))["hits"]] == [own.id]
    assert json.loads(remember("Always squash", "squash", "rule"))["status"] == "pending"
    assert json.loads(forget(own.id))["requested"] == [own.id]
    assert "requested" not in json.loads(forget(foreign.id))
    with pytest.raises(NotAllowed):
        memory.vault.forget(own.id)


def test_project_accepts_short_name_and_rejects_unknown_one(memory, monkeypatch, tmp_path):
    memory.record_turn(TURN)
    monkeypatch.chdir(tmp_path)
    with AgentMemory("other", "shop") as other_memory:
        assert other_memory.scope == memory.scope
    with pytest.raises(NotFound):
        AgentMemory("other", "shpo")


def test_example_agent_gets_fact_from_its_earlier_run(model, home):
    (home / "shop").mkdir()
    model.script = [("remember", FACT)]
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "agent.py", "openai-chat:scripted"]
    for prompt in b"Staging is on port 7001\n", b"Which port does staging listen on?\n":
        subprocess.run(command, input=prompt, cwd=home / "shop", check=True)
    assert FACT["text"] in json.dumps(model.requests[-1]["messages"])


def test_import_of_kit_loads_no_framework():
    script = "import sys, reverie.kit; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").split()
    assert {"pydantic_ai", "agents", "langchain", "langgraph", "anthropic", "mcp"}.isdisjoint(modules)
