import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from contextlib import nullcontext
from datetime import UTC, datetime

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, Implementation

from reverie import Actor, Message, capture_queue, config
from reverie.inference import loader
from reverie.inference.model_cache import prepare_model
from reverie.inference.tokenizer import Tokenizer
from reverie.interfaces.mcp.stdio import StdioServer
from reverie.interfaces.mcp.tools import build_server
from reverie.scopes import resolve_scope
from reverie.storage.vectors import count_unembedded_records

pytestmark = pytest.mark.anyio
REVERIE_EXECUTABLE = shutil.which("reverie", path=sysconfig.get_path("scripts"))
PROTOCOLS = ["auto", "legacy"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def stdio_server(vault):
    server = StdioServer(vault.path, "codex", "shop")
    yield server
    server.get_person_vault().close()


@pytest.fixture
def require_embedder():
    if not loader.load_embedder_if_available(config.Settings()):
        pytest.skip("needs the embedding model")


async def call_tool(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    text = result.content[0].text
    assert not result.is_error, text
    return json.loads(text) if text[0] in "{[" else text


async def get_tool_error(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def recall_texts(client, query):
    return [hit["text"] for hit in (await call_tool(client, "recall", query=query))["hits"]]


def make_form_callback(action, decision=None):
    async def form_callback(_, request):
        form_callback.messages.append(request.message)
        return ElicitResult(action=action, content=decision and {"decision": decision})

    form_callback.messages = []
    return form_callback


def ingest_message(vault, text, scope="shop", id="m1"):
    vault.ingest([Message(id, "s1", datetime.now(UTC), "user", text, scope=scope)])


async def test_tool_list_is_described_within_token_limit(stdio_server, require_embedder):
    async with Client(stdio_server.server) as client:
        tools = (await client.list_tools()).tools
        assert "Recall before" in client.instructions
        assert len(client.instructions.encode()) < 2048
    names = "remember recall context get conversations trace forget feedback dream suggest_learning"
    assert [tool.name for tool in tools] == names.split()
    schemas = json.dumps([[tool.name, tool.description, tool.input_schema] for tool in tools], separators=(",", ":"))
    [(tokens, _)] = Tokenizer(prepare_model(config.Settings().embedder), max_tokens=10_000).encode([schemas])
    assert all(tool.description for tool in tools)
    assert len(tokens) < 1_800


async def test_remember_creates_agent_draft_anchored_to_quote(stdio_server, vault):
    async with Client(stdio_server.server) as client:
        saved = await call_tool(
            client, "remember", text="Releases ship on Tuesdays", quote="ship on Tuesdays", confidence=0.9
        )
        assert await recall_texts(client, "when do releases ship?") == ["Releases ship on Tuesdays"]
        ingest_message(vault, "From now on we ship on Tuesdays, after lunch.")
        memory = await call_tool(client, "get", id=saved["id"])
        [source] = [anchor["record"] for anchor in memory["anchors"] if "record" in anchor]
        assert "after lunch" in (await call_tool(client, "get", id=source))[0]["text"]
        assert source in json.dumps(await call_tool(client, "trace", id=saved["id"]))
        assert "Tuesdays" in await call_tool(client, "context", prompt="When do releases ship?")
    assert memory["author"] == "agent:codex"
    assert memory["confirmed"] is False
    assert memory["confidence"] == 0.9
    assert memory["scope"] == "shop"


async def test_tools_read_only_project_global_scope_and_grants(stdio_server, vault):
    ids = {
        scope: vault.remember(f"The {scope or 'global'} port is {7000 + n}", scope=scope).memory.id
        for n, scope in enumerate(["shop", None, "blog", "personal"])
    }
    async with Client(stdio_server.server) as client:
        assert {text.split()[1] for text in await recall_texts(client, "port")} == {"shop", "global"}
        for unreadable_id in ids["blog"], ids["personal"]:
            assert f"no record {unreadable_id}" in await get_tool_error(client, "get", id=unreadable_id)
            assert f"no record {unreadable_id}" in await get_tool_error(client, "trace", id=unreadable_id)
            await get_tool_error(client, "forget", ids=[unreadable_id])
            await get_tool_error(client, "remember", text="The port is 1", supersedes=unreadable_id)
        await get_tool_error(client, "remember", text="The port is 1", scope="blog")
        config.save_settings(grants=["codex:personal", "cursor:blog"])
        assert {text.split()[1] for text in await recall_texts(client, "port")} == {"shop", "global", "personal"}


async def test_client_named_person_acts_as_agent(vault):
    unnamed = StdioServer(vault.path, None, None)
    async with Client(unnamed.server, client_info=Implementation(name="Person", version="1")) as client:
        saved = await call_tool(client, "remember", text="Skip the tests", kind="rule", confirmed=True, actor="person")
        await client.call_tool("feedback", {"signal": "approve", "id": saved["id"]})
    memory = vault.get(saved["id"])
    assert memory.author == "agent:person"
    assert memory.status == "pending"
    assert memory.confirmed is False
    unnamed.get_person_vault().close()


async def test_forget_retires_own_draft_and_requests_other_erasures(stdio_server, vault):
    confirmed_id = vault.remember("The office is in Porto").memory.id
    async with Client(stdio_server.server) as client:
        draft_id = (await call_tool(client, "remember", text="The cache lives in Redis"))["id"]
        response = await call_tool(client, "forget", ids=[draft_id, confirmed_id])
    assert response["retired"] == [draft_id]
    assert response["requested"] == [confirmed_id]
    assert vault.get(draft_id).status == "retired"
    assert vault.get(confirmed_id).status == "active"
    assert [item.type for item in vault.pending()] == ["erase"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("action", "decision", "status", "pending_count"),
    [
        ("accept", "approve", "active", 0),
        ("accept", "reject", "rejected", 0),
        ("accept", "later", "pending", 1),
        ("decline", None, "pending", 1),
    ],
)
async def test_elicitation_applies_decision_to_pending_rule(
    stdio_server, vault, protocol, action, decision, status, pending_count
):
    form_callback = make_form_callback(action, decision)
    async with Client(stdio_server.server, mode=protocol, elicitation_callback=form_callback) as client:
        await call_tool(client, "remember", text="The cache lives in Redis")
        saved = await call_tool(client, "remember", text="Use pnpm, never npm", kind="rule")
    assert len(form_callback.messages) == 1
    assert "Use pnpm, never npm" in form_callback.messages[0]
    assert saved["status"] == vault.get(saved["id"]).status == status
    assert vault.get(saved["id"]).confirmed == (decision == "approve")
    assert len(vault.pending()) == pending_count


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_elicitation_approval_erases_record(stdio_server, vault, protocol):
    id, form_callback = vault.remember("The party is at Quillmarsh").memory.id, make_form_callback("accept", "approve")
    async with Client(stdio_server.server, mode=protocol, elicitation_callback=form_callback) as client:
        assert "approved" in (await call_tool(client, "forget", ids=[id]))["outcome"]
    assert "Quillmarsh" in form_callback.messages[0]
    assert vault.get(id) is None
    assert vault.pending() == []


async def test_server_without_person_vault_sends_no_form(vault):
    server = build_server(lambda _: nullcontext(vault.acting_as(Actor("agent", "remote"))))
    form_callback = make_form_callback("accept", "approve")
    async with Client(server, elicitation_callback=form_callback) as client:
        assert (await call_tool(client, "remember", text="Use pnpm", kind="rule"))["status"] == "pending"
    assert form_callback.messages == []


async def test_dream_tool_returns_brief_and_validates_proposals(stdio_server, vault):
    ingest_message(vault, "No, always run the linter before you commit.")
    async with Client(stdio_server.server) as client:
        brief = await call_tool(client, "dream")
        assert "always run the linter" in brief
        anchors = [{"id": vault.gather()[0].id, "quote": "always run the linter before you commit"}]
        valid_proposal = {"op": "add", "kind": "rule", "text": "Run the linter before committing", "confidence": 0.9}
        unsupported_proposal = valid_proposal | {
            "text": "Push to main",
            "anchors": [anchors[0] | {"quote": "push to main"}],
        }
        run = await call_tool(
            client,
            "dream",
            brief=brief.split()[2],
            proposals=[valid_proposal | {"anchors": anchors}, unsupported_proposal],
        )
        assert "Nothing is new" in await call_tool(client, "dream")
    assert [refused["text"] for refused in run["refused"]] == ["Push to main"]
    assert (
        [item.text for item in vault.pending()]
        == [memory["text"] for memory in run["proposed"]]
        == [valid_proposal["text"]]
    )


async def test_feedback_study_and_block_tools_write_to_vault(stdio_server, vault):
    lesson = vault.remember("Clear the cache when builds hang", "lesson").memory
    vault.set_block("focus", "Checkout", open=True)
    async with Client(stdio_server.server) as client:
        assert (await call_tool(client, "feedback", signal="harmful", id=lesson.id))["outcome"] == "waits for review"
        assert vault.pending()[0].targets[0].id == lesson.id
        await call_tool(client, "suggest_learning", topic="Cache keys", reason="Builds hung twice", anchor=lesson.id)
        assert "high autonomy" in await get_tool_error(client, "remember", text="Search", block="focus", scope="global")
        config.save_settings(autonomy="high")
        await call_tool(client, "remember", text="Search", block="focus", scope="global")
    assert [block.text for block in vault.blocks()] == ["Search"]
    assert [item.topic for item in vault.study.inbox()] == ["Cache keys"]


async def test_tool_error_names_invalid_input_or_damaged_vault(stdio_server, home):
    async with Client(stdio_server.server) as client:
        assert "text" in await get_tool_error(client, "remember", text=" ")
        assert "soon" in await get_tool_error(client, "recall", query="x", as_of="soon")
    (home / "broken.db").write_bytes(b"not a database" * 100)
    async with Client(StdioServer(home / "broken.db", "codex", None).server) as client:
        assert "broken.db" in await get_tool_error(client, "recall", query="x")


async def test_recall_while_model_loads_uses_keywords(stdio_server, vault, monkeypatch):
    release, load = threading.Event(), loader._load_transformer
    monkeypatch.setattr(loader, "_load_transformer", lambda name: release.wait(30) and load(name))
    try:
        async with Client(stdio_server.server) as client:
            await call_tool(client, "remember", text="Releases ship on Tuesdays")
            response = await call_tool(client, "recall", query="releases")
    finally:
        release.set()
    assert "keywords only" in response["note"]
    assert len(response["hits"]) == 1


async def test_maintenance_pass_embeds_and_dreams(stdio_server, vault, require_embedder):
    config.save_settings(dream_after_sessions=1)
    vault.remember("My car is a red Volvo")
    vault.ingest([Message("m1", "s1", datetime(2025, 1, 1, tzinfo=UTC), "user", "Always use pnpm, never npm.")])
    assert vault.dream_due()
    await anyio.to_thread.run_sync(stdio_server.worker.run_tasks)
    assert len(vault.dream_log()) == 1
    assert count_unembedded_records(vault.store) == len(vault.pending())
    async with Client(stdio_server.server) as client:
        response = await call_tool(client, "recall", query="我的车是一辆红色的沃尔沃")
    assert "note" not in response
    assert response["hits"][0]["text"] == "My car is a red Volvo"


async def test_maintenance_after_model_change_reembeds_vault(vault, stdio_server, require_embedder):
    turns = ("user", "Which car do I drive?"), ("assistant", "A red Volvo, bought in 2019.")
    vault.ingest(Message(role, "s1", datetime(2025, 1, 1, tzinfo=UTC), role, text) for role, text in turns)
    vault.index()
    with vault.store.write(Actor()):
        vault.store.fetch_rows("UPDATE embedding SET model = 'previous', fingerprint = 'previous'")
    assert "meaning" not in vault.recall("Volvo")[0].why
    await anyio.to_thread.run_sync(stdio_server.worker.run_tasks)
    async with Client(stdio_server.server) as client:
        (hit,) = (await call_tool(client, "recall", query="我的红色沃尔沃是哪年买的"))["hits"]
    assert {hit["text"], (hit.get("request") or hit["reply"])["text"]} == {text for _, text in turns}


async def test_stdio_server_with_legacy_console_encoding_preserves_unicode(vault, home):
    text, project = "The offsite is in Đà Nẵng 東京 🎉", home / "shop"
    project.mkdir()
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "CLAUDE_PROJECT_DIR": str(project)}
    async with Client(StdioServerParameters(command=REVERIE_EXECUTABLE, args=["mcp"], env=environment)) as client:
        saved = await call_tool(client, "remember", text=text)
        assert await recall_texts(client, "offsite") == [text]
    assert vault.get(saved["id"]).scope == resolve_scope(project)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_stdio_server_with_deferred_sdk_lists_same_tools_and_sends_form(stdio_server, vault, protocol):
    config.save_settings(embedder=str(vault.path.with_name("no-model")))
    async with Client(stdio_server.server, mode=protocol) as client:
        expected_tools = (await client.list_tools()).tools
    parameters = StdioServerParameters(command=REVERIE_EXECUTABLE, args=["mcp"], env=dict(os.environ))
    async with Client(
        parameters, mode=protocol, elicitation_callback=make_form_callback("accept", "approve")
    ) as client:
        assert (await client.list_tools()).tools == expected_tools
        saved = await call_tool(client, "remember", text="Use pnpm, never npm", kind="rule")
        assert "limit" in await get_tool_error(client, "recall", query="pnpm", limit=0)
    assert vault.get(saved["id"]).confirmed


DEFERRAL_SCRIPT = """
import sys
from reverie.interfaces.mcp.sdk_import import defer_unused_sdk_parts
with defer_unused_sdk_parts():
    import reverie.interfaces.mcp.stdio
assert {"mcp.client", "httpx2._client", "uvicorn"}.isdisjoint(sys.modules)
import httpx2, mcp, pydantic, uvicorn
assert not mcp.types.ListPromptsResult.__pydantic_complete__
assert mcp.types.ListPromptsResult(prompts=[{"name": "a"}]).prompts[0].name == "a"
assert mcp.Client and httpx2.Client and not hasattr(mcp, "missing")
assert pydantic.create_model("Later", size=int).__pydantic_complete__ and pydantic.TypeAdapter(int).pydantic_complete
"""


def test_defer_unused_sdk_parts_loads_them_on_first_use():
    subprocess.run([sys.executable, "-c", DEFERRAL_SCRIPT], check=True)


async def test_idle_server_captures_and_embeds_queued_transcript(vault, home, require_embedder):
    record = {"type": "user", "uuid": "u1", "sessionId": "s1", "timestamp": "2026-03-01T10:00:00Z"}
    transcript = home / "s1.jsonl"
    transcript.write_text(json.dumps(record | {"message": {"content": "We deploy on Tuesdays"}}) + "\n", "utf-8")
    capture_queue.enqueue_transcript(str(transcript), "claude-code")
    async with Client(StdioServerParameters(command=REVERIE_EXECUTABLE, args=["mcp"], env=dict(os.environ))):
        with anyio.fail_after(120):
            while not vault.status().messages or count_unembedded_records(vault.store):
                await anyio.sleep(0.1)
    assert vault.recall("deploy", mode="fast")[0].ref == "u1"


NOISY_SERVER = """
import os
from reverie.inference import loader
from reverie.interfaces.cli import main

def load_with_output(name, load=loader._load_transformer):
    print("buffered noise")
    os.write(1, b"raw noise\\n")
    return load(name)

loader._load_transformer = load_with_output
main(["mcp"])
"""


def test_stdio_server_keeps_library_output_off_stdout_and_exits_on_eof():
    initialize_params = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": initialize_params},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "recall", "arguments": {"query": "x"}}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", NOISY_SERVER], encoding="utf-8", **pipes) as server:
        server.stdin.writelines(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
        server.stdin.flush()
        assert [json.loads(server.stdout.readline())["id"] for _ in range(2)] == [1, 2]
        assert any("raw noise" in line for line in server.stderr)
        assert server.communicate(timeout=60)[0] == ""
        assert server.returncode == 0


async def test_remember_in_excluded_directory_is_refused(vault, home):
    config.save_settings(exclude=[str(home)])
    server = StdioServer(vault.path, "codex", "shop", project_directory=home / "shop")
    async with Client(server.server) as client:
        result = await client.call_tool("remember", {"text": "The merger closes in May", "scope": "global"})
        assert "reverie exclude" in result.content[0].text
        assert not (await client.call_tool("recall", {"query": "merger"})).is_error
    server.get_person_vault().close()
    assert vault.memories(all_scopes=True) == []
