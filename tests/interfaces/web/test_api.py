import inspect
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from annotationlib import Format
from concurrent.futures import ThreadPoolExecutor

import pytest

import reverie
from reverie import Vault, config
from reverie.inference import loader
from reverie.interfaces import background
from reverie.interfaces.web.api.endpoints import ENDPOINTS
from reverie.serialization import to_json_value
from reverie.storage import ledger, vectors
from reverie.study.library import Study
from tests.support.web import call_mcp_tools

FILE_TRANSFER_METHODS = {
    *("import_path", "import_export", "capture", "export", "backup"),
    *("study/import_file", "study/export"),
}
# These name another vault, a file to patch or a server, or replace the vault with a file's content.
CLI_ONLY_METHODS = {"grant", "revoke", "mount", "rules_diff", "hub_init", "hub_join", "restore"}
CLI_ONLY_METHODS |= {"sync_init", "sync_join", "sync_key", "sync_remove", "sync_leave"}
FILE_TRANSFER_ROUTE_COUNT = 5
TRANSCRIPT = json.dumps({"role": "user", "content": "我们从 main 分支部署", "time": "2026-03-01T10:00:00Z"})


def get_public_methods(cls):
    return {name: method for name, method in inspect.getmembers(cls, inspect.isfunction) if not name.startswith("_")}


def wait_until(predicate, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_endpoints_cover_every_public_method():
    method_paths = set(get_public_methods(Vault)) - {"close", "acting_as"}
    method_paths |= {f"study/{name}" for name in get_public_methods(Study)}
    assert method_paths - FILE_TRANSFER_METHODS - CLI_ONLY_METHODS == {endpoint.path for endpoint in ENDPOINTS}


def test_endpoints_declare_no_path_parameter():
    for endpoint in ENDPOINTS:
        method = get_public_methods(Study if endpoint.tag == "study" else Vault)[endpoint.method]
        signature = inspect.signature(method, annotation_format=Format.STRING)
        for name, parameter in signature.parameters.items():
            if name not in (*endpoint.excluded_parameters, *endpoint.narrowed_types):
                assert not any(word in str(parameter.annotation) for word in ("Path", "File")), (endpoint, name)


def test_request_with_file_path_returns_422(make_client, home):
    person, target_path = make_client("person"), home / "target"
    for method_name, parameter in ("checkpoint", "path"), ("export_skills", "folder"), ("check_receipt", "receipt"):
        assert person.post(f"/api/{method_name}", json={parameter: str(target_path)}).status_code == 422
    assert not target_path.exists()


def test_responses_equal_library_results(make_client, vault, sample_ids):
    person, memory_id = make_client("person"), sample_ids.memory
    assert person.post("/api/get", json={"id": memory_id}).json() == to_json_value(vault.get(memory_id))
    assert person.post("/api/pending").json() == to_json_value(vault.pending())
    assert person.post("/api/forget", json={"ids": [memory_id], "dry_run": True}).json()["erased"] == [memory_id]
    intervals = person.post("/api/study/intervals", json={"card": sample_ids.card}).json()
    assert set(intervals) == {"again", "hard", "good", "easy"}
    message = {"id": "x", "session": "s", "time": "2026-03-01T10:00:00+08:00", "role": "user", "text": "我住在杭州"}
    assert person.post("/api/ingest", json={"messages": [message]}).json()["added"] == 1
    assert person.post("/api/recall", json={"query": "杭州"}).json()[0]["ref"] == "x"


def test_invalid_request_returns_error_naming_parameter_or_value(make_client):
    person = make_client("person")
    for method_name, body, expected_status, expected_fragment in [
        ("remember", {}, 422, "text: Field required"),
        ("remember", {"text": "x", "kynd": "rule"}, 422, "kynd"),
        ("remember", {"text": "x", "observed_at": "2026-03-01T10:00"}, 422, "timezone"),
        ("remember", {"text": "word " * 5_000}, 413, "20,000"),
        ("memories", {"limit": 10**30}, 422, "limit"),
        ("approve", {"id": "m0"}, 404, "m0"),
    ]:
        response = person.post(f"/api/{method_name}", json=body)
        assert response.status_code == expected_status, response.text
        assert expected_fragment in response.json()["error"]


def test_agent_token_cannot_approve_or_erase(make_client, vault, sample_ids):
    agent, head_seq = make_client("agent", "shop"), ledger.get_head_seq(vault.store)
    for method_name, body in [
        ("approve", {"id": sample_ids.proposal}),
        ("approve", {"id": sample_ids.request}),
        ("reject", {"id": sample_ids.proposal}),
        ("resolve", {"id": sample_ids.conflict, "keep": "new"}),
        ("forget", {"ids": [sample_ids.memory]}),
        ("rollback", {"run_id": sample_ids.run}),
        ("undo", {"decision": sample_ids.decision}),
        ("study/remove", {"ids": [sample_ids.card]}),
        ("export", {}),
        ("backup", {}),
    ]:
        assert agent.post(f"/api/{method_name}", json=body).status_code == 403, method_name
    assert agent.post("/api/import", files={"file": ("chat.jsonl", TRANSCRIPT)}).status_code == 403
    assert agent.post("/review/approve", data={"id": sample_ids.proposal}).status_code == 403
    assert agent.post("/forget", data={"id": sample_ids.memory, "expect": "x"}).status_code == 403
    assert ledger.get_head_seq(vault.store) == head_seq


def test_remember_with_agent_token_creates_draft_in_its_scope(make_client):
    body = {"text": "The linter is ruff", "scope": "shop"}
    draft = make_client("agent", "shop").post("/api/remember", json=body).json()["memory"]
    assert draft["author"] == "agent:tester"
    assert draft["confirmed"] is False
    assert make_client("agent", "blog").post("/api/get", json={"id": draft["id"]}).json() is None


def test_reader_token_cannot_write_through_any_endpoint(make_client, vault, sample_ids):
    reader, head_seq = make_client("reader"), ledger.get_head_seq(vault.store)
    valid_arguments = {
        "id": sample_ids.memory,
        "ids": [sample_ids.memory],
        "run_id": sample_ids.run,
        "decision": sample_ids.decision,
        "messages": [],
    }
    schemas = reader.get("/openapi.json").json()["components"]["schemas"]
    status_codes = set()
    for endpoint in ENDPOINTS:
        schema = schemas["".join(endpoint.path.replace("/", "_").title().split("_")) + "Arguments"]
        names = {*schema.get("required", ()), *valid_arguments.keys() & schema.get("properties", ())}
        body = {name: valid_arguments.get(name, "pnpm") for name in names}
        status_codes.add(reader.post(f"/api/{endpoint.path}", json=body).status_code)
    assert {200, 403} <= status_codes <= {200, 403, 404, 422}
    assert ledger.get_head_seq(vault.store) == head_seq


def test_file_transfers_round_trip_and_leave_no_temporary_files(make_client, home, monkeypatch):
    (temporary_directory := home / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    person = make_client("person")
    assert person.post("/api/import", files={"file": ("../../chat.jsonl", TRANSCRIPT)}).json()["messages"] == 1
    assert person.post("/api/import", files={"file": ("chat.jsonl", TRANSCRIPT)}).json()["messages"] == 0
    assert person.post("/api/study/import", files={"file": ("a.csv", "front,back\nQ,A\n")}).json()["added"] == 1
    assert "Q" in person.post("/api/study/export").text

    with reverie.open(home / "other.db") as other_vault:
        upload = {"file": ("export.jsonl", person.post("/api/export").content)}
        assert make_client("person", vault=other_vault).post("/api/import", files=upload).json()["messages"] == 1
    assert zipfile.ZipFile(io.BytesIO(person.post("/api/export?markdown=true").content)).namelist()
    zipfile.ZipFile(io.BytesIO(person.post("/api/backup").content)).extractall(home / "extracted")
    with reverie.open(home / "restored.db") as restored_vault:
        restored_vault.restore(home / "extracted" / "backup.db")
        assert restored_vault.recall("部署", mode="fast")
        assert restored_vault.study.search("Q")

    wait_until(lambda: not list(temporary_directory.iterdir()))
    assert not (home / "chat.jsonl").exists()


def test_mcp_uses_role_and_scope_of_token(make_client, vault):
    vault.remember("The blog deploys on Fridays", scope="blog")
    remember_call = "remember", {"text": "The shop deploys on Tuesdays"}
    _, recall_result = call_mcp_tools(make_client("agent", "shop"), remember_call, ("recall", {"query": "deploys"}))
    assert "Tuesdays" in recall_result.content[0].text
    assert "Fridays" not in recall_result.content[0].text
    assert [(memory.author, memory.confirmed) for memory in vault.memories("shop")] == [("agent:tester", False)]
    assert call_mcp_tools(make_client("reader"), remember_call)[0].is_error
    assert make_client("person").post("/mcp", json={}).status_code == 403


def test_remember_from_concurrent_clients_loses_no_write(make_client, vault):
    def write_memories(client, client_index):
        texts = [f"Ticket {client_index}x{index} is about feature {client_index * 100 + index}" for index in range(5)]
        return [client.post("/api/remember", json={"text": text}).json()["memory"]["id"] for text in texts]

    clients = [make_client("person") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        memory_ids = {id for ids in pool.map(write_memories, clients, range(8)) for id in ids}
    assert len(memory_ids) == 40
    assert all(map(vault.get, memory_ids))
    assert vault.verify().ok


def test_idle_server_embeds_new_memories(make_client, vault, monkeypatch):
    if loader.load_embedder_if_available(config.Settings()) is None:
        pytest.skip("needs the embedding model")
    config.get_settings_path().unlink()
    monkeypatch.setattr(background, "IDLE_SECONDS", 0.05)
    person = make_client("person")
    person.post("/api/remember", json={"text": "I am allergic to peanuts"})
    wait_until(lambda: vectors.count_unembedded_records(vault.store) == 0)
    assert "allergic to peanuts" in person.get("/memories", params={"q": "我对花生过敏吗"}).text


@pytest.mark.usefixtures("sample_ids")
def test_fuzzing_with_schemathesis_finds_no_server_error(make_client, server):
    """REVERIE_FUZZ_EXAMPLES sets the number of examples per endpoint."""
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    process = subprocess.run(
        [
            *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
            *("run", f"{server.url}/openapi.json", "--checks", checks, "--seed", "10", "--phases", "fuzzing"),
            *("--max-examples", os.environ.get("REVERIE_FUZZ_EXAMPLES", "4"), "--generation-database", "none"),
            *("--suppress-health-check", "all", "--request-timeout", "60", "--no-color"),
            *("--header", f"Authorization: {make_client('person').headers['authorization']}"),
        ],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONUTF8": "1", "NO_PROXY": "127.0.0.1"},
    )
    assert process.returncode == 0, process.stdout[-20_000:] + process.stderr
    assert f"Tested: {len(ENDPOINTS) + FILE_TRANSFER_ROUTE_COUNT}" in process.stdout


def test_scope_argument_resolves_as_in_the_cli(vault, make_client):
    project_memory = vault.remember("We deploy from main", scope="shop-3fa9c1").memory
    global_memory = vault.remember("We deploy from main").memory
    agent, person = make_client("agent", "shop-3fa9c1"), make_client("person")
    hits = agent.post("/api/recall", json={"query": "deploy", "scope": "shop"}).json()
    assert project_memory.id in [hit["id"] for hit in hits]
    for scope_name, expected_scope in ("shop", "shop-3fa9c1"), ("global", None):
        memory = person.post("/api/remember", json={"text": "Tea is at four", "scope": scope_name}).json()["memory"]
        assert memory["scope"] == expected_scope
    erased_ids = person.post("/api/forget", json={"scope": "global"}).json()["erased"]
    assert set(erased_ids) == {global_memory.id, memory["id"]}
