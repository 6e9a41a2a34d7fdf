"""With one vault's token, another vault's ids must produce the same responses as ids that do not exist."""

import re

import pytest

import reverie
from reverie.interfaces.web import pages
from reverie.storage import ledger
from tests.support.web import call_mcp_tools, populate_vault

# Every other parameter is treated as an id, so that a new one is tested unless it is listed here.
NON_ID_PARAMETERS = """text query prompt question answer topic reason name new_name alias one other concept scope scopes
    key kind status tier mode speaker quote reference when cues client signal description steps matching entity expect
    action tags requires part_of related aliases rating keep grounds toml host subject relation value messages
    proposals limit offset turns budget days before session version duration_ms confidence recent actions
    examples paths commands file branch subagent error""".split()  # noqa: SIM905
VALID_ARGUMENTS = {"kind": "fact", "rating": "good", "signal": "helpful", "keep": "new", "messages": []}


@pytest.fixture
def other_vault(home):
    with reverie.open(home / "other.db") as vault:
        yield vault


@pytest.fixture
def foreign_ids(other_vault):
    return populate_vault(other_vault)


def iter_id_pairs(foreign_ids):
    """Yield each foreign id with a nonexistent id of the same format."""
    for id in vars(foreign_ids).values():
        yield id, id + 7_000 if isinstance(id, int) else id[0] + id[:0:-1]


def normalize_response(text, request_id):
    """Mask `request_id`, and the ids and timestamps that each call generates."""
    text = re.sub(rf"\b{request_id}\b", "ID", text) if isinstance(request_id, str) else re.sub(r"\d+", "0", text)
    return re.sub(r"\b[mn][0-9a-f]{12,16}\b|\d\d:\d\d:\d\d\.\d+", "NEW", text)


def iter_id_parameters(openapi):
    """Yield (path, required arguments, parameter name, its schema as text) for each parameter that takes an id."""
    for path, operation in openapi["paths"].items():
        if not (model_match := re.search(r"schemas/(\w+Arguments)", str(operation["post"].get("requestBody")))):
            continue
        schema = openapi["components"]["schemas"][model_match[1]]
        required_arguments = {name: VALID_ARGUMENTS.get(name, "words") for name in schema.get("required", ())}
        for name, parameter_schema in schema.get("properties", {}).items():
            schema_text = str(parameter_schema)
            if name not in NON_ID_PARAMETERS and "'boolean'" not in schema_text and "date-time" not in schema_text:
                yield path, required_arguments, name, schema_text


def wrap_id(id, parameter_name, schema_text):
    return [[id, "pnpm"]] if parameter_name == "anchors" else [id] if "'array'" in schema_text else id


@pytest.mark.parametrize(("role", "scope"), [("person", None), ("agent", "shop")])
def test_api_with_foreign_id_responds_as_for_unknown_id(make_client, vault, other_vault, foreign_ids, role, scope):
    vault.remember("This vault has a memory of its own")
    client, head_seq, tested_paths = make_client(role, scope), ledger.get_head_seq(other_vault.store), set()
    for path, required_arguments, name, schema_text in iter_id_parameters(client.get("/openapi.json").json()):
        for foreign_id, unknown_id in iter_id_pairs(foreign_ids):
            if isinstance(foreign_id, int) != ("'integer'" in schema_text):
                continue
            actual, expected = (
                client.post(path, json=required_arguments | {name: wrap_id(id, name, schema_text)})
                for id in (foreign_id, unknown_id)
            )
            assert actual.status_code == expected.status_code < 500, (path, name, actual.text)
            assert normalize_response(actual.text, foreign_id) == normalize_response(expected.text, unknown_id), path
            tested_paths.add(path)
    assert len(tested_paths) > 25
    assert ledger.get_head_seq(other_vault.store) == head_seq
    owner = make_client(role, scope, vault=other_vault)
    assert "pnpm" in owner.post("/api/get", json={"id": foreign_ids.memory}).text


def test_page_with_foreign_id_responds_as_for_unknown_id(make_client, other_vault, foreign_ids):
    client, head_seq, cards = make_client("person"), ledger.get_head_seq(other_vault.store), other_vault.study.search()

    def send_request(method, path_template, id):
        field_names = ("card", "review", "suggestion") if isinstance(id, int) else ("id", "decision", "session")
        form = dict.fromkeys(field_names, id) | {"text": "words", "question": "Why?", "expect": "x", **VALID_ARGUMENTS}
        response = client.request(method, path_template.format(id=id), data=form if method == "POST" else None)
        assert response.status_code < 500, path_template
        return response.status_code, normalize_response(response.text, id)

    routes = [route for module in pages.PAGE_MODULES for route in module.router.routes]
    assert len(routes) > 35
    for route in routes:
        (method,) = route.methods
        if "{id}" not in route.path and (method == "GET" or route.path in ("/memories", "/audit/assess", "/dreams")):
            continue  # takes no id
        for foreign_id, unknown_id in iter_id_pairs(foreign_ids):
            actual = send_request(method, route.path, foreign_id)
            assert actual == send_request(method, route.path, unknown_id), route.path
    assert ledger.get_head_seq(other_vault.store) == head_seq
    assert other_vault.study.search() == cards
    assert "pnpm" in make_client("person", vault=other_vault).get(f"/memories/{foreign_ids.memory}").text


def test_mcp_with_foreign_id_responds_as_for_unknown_id(make_client, other_vault, foreign_ids):
    request_ids = [id for pair in iter_id_pairs(foreign_ids) for id in pair if isinstance(id, str)]
    argument_builders = {
        "get": lambda id: {"id": id},
        "trace": lambda id: {"id": id},
        "forget": lambda id: {"ids": [id]},
        "feedback": lambda id: {"signal": "helpful", "id": id},
        "remember": lambda id: {"text": "words", "supersedes": id},
        "suggest_learning": lambda id: {"topic": "words", "reason": "words", "anchor": id},
        "dream": lambda id: {"brief": id, "proposals": []},
    }
    tool_calls = [(tool_name, build(id)) for tool_name, build in argument_builders.items() for id in request_ids]
    results = call_mcp_tools(make_client("agent", "shop"), *tool_calls)
    texts = [
        normalize_response(result.content[0].text, id)
        for result, id in zip(results, request_ids * len(argument_builders), strict=True)
    ]
    assert texts[::2] == texts[1::2]
    owner = make_client("agent", "shop", vault=other_vault)
    assert "pnpm" in call_mcp_tools(owner, ("get", {"id": foreign_ids.memory}))[0].content[0].text
