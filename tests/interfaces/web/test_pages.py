import html
import inspect
import re
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from reverie import Actor
from reverie.interfaces.web import charts, highlighting, pages
from reverie.interfaces.web.pages import erasure, search
from reverie.interfaces.web.pages.base import PAGE_SIZE
from reverie.storage import ledger
from tests.support.web import NOW, STATIC_PAGE_PATHS, list_page_paths


def extract_statements(response):
    assert response.status_code == 200, response.text
    return [html.unescape(text) for text in re.findall(r'<a class="statement"[^>]*>(.*?)</a>', response.text, re.S)]


def iter_input_names(route):
    form_models = {"filters": search.Filters, "selection": erasure.ErasureForm}
    input_names = {name: model.model_fields for name, model in form_models.items()}
    input_names |= {"page": (), "triggers": ("paths", "commands", "enforce")}
    for name in inspect.signature(route.endpoint).parameters:
        yield from input_names.get(name, [name])


def test_page_of_empty_vault_shows_empty_state(make_client):
    person = make_client("person")
    for path in set(STATIC_PAGE_PATHS) - {"/import", "/forget"}:  # these are forms
        assert re.search(r'class="empty">.*?<h2>.+?</h2>\s*<p>\w', person.get(path).text, re.S), path


def test_get_page_in_any_role_writes_nothing(make_client, vault, sample_ids):
    head_seq, paths = ledger.get_head_seq(vault.store), list_page_paths(sample_ids)
    for client, expected_statuses in (make_client("person"), {200}), (make_client("reader"), {200, 403}):
        assert {client.get(path).status_code for path in paths} == expected_statuses
    other_scope_agent = make_client("agent", "blog")
    for path in paths:
        response = other_scope_agent.get(path)
        assert response.status_code in (200, 403, 404), path
        assert "pnpm" not in response.text, path
    assert ledger.get_head_seq(vault.store) == head_seq


def test_memories_page_applies_filters(make_client, vault, sample_ids):
    person = make_client("person")
    vault.approve(next(item.id for item in vault.pending() if item.type == "change"))

    def list_statements(**filters):
        return extract_statements(person.get("/memories", params={"kind": "", "as_of": "", **filters}))

    assert list_statements(kind="constraint") == ["Prices are whole cents, never floats"]
    assert len(list_statements(standing="inferred")) == 2
    assert list_statements(scope="(global)") == [vault.blocks()[0].text]
    past_date = (NOW - timedelta(55)).date().isoformat()
    old_text = "Deploys go out from the main branch"
    new_text = "Deploys go out from the release branch, after the smoke tests"
    assert list_statements(as_of=past_date) == [old_text]
    assert list_statements(status="superseded") == [old_text]
    assert list_statements(q="deploys", tier="memory", as_of=past_date) == [old_text]
    assert list_statements(q="deploys", tier="memory") == [new_text]
    assert "<dt>keywords</dt>" in person.get("/memories", params={"q": "订单"}).text
    for invalid_filter in {"as_of": "soon"}, {"as_of": "9999-12-31"}, {"offset": -1}, {"kind": "x"}:
        assert person.get("/memories", params=invalid_filter).status_code == 422


def test_pagination_lists_each_memory_once_newest_first(make_client, vault):
    texts = [vault.remember(f"Ticket x{index} exists", key=str(index)).memory.text for index in range(PAGE_SIZE + 3)]
    person = make_client("person")
    first_page = person.get("/memories")
    second_page = person.get("/memories" + re.search(r'href="(\?[^"]+)">Older', first_page.text)[1])
    assert extract_statements(first_page) + extract_statements(second_page) == texts[::-1]


def test_memory_forms_create_edit_and_retire(make_client, vault):
    person = make_client("person")
    memory_url = person.post("/memories", data={"text": "Tabs\r\nnot spaces", "kind": "rule"}).headers["location"]
    memory_id = memory_url.rpartition("/")[2]
    assert vault.get(memory_id).text == "Tabs\nnot spaces"
    assert person.post(f"{memory_url}/edit", data={"text": "", "kind": "rule"}).status_code == 422
    person.post(f"{memory_url}/edit", data={"text": "Tabs\r\nnever spaces", "kind": "rule"})
    assert "<del>not</del><ins>never</ins>" in person.get(memory_url).text
    person.post(f"{memory_url}/retire")
    assert vault.get(memory_id).status == "retired"


def test_block_form_stores_text_and_returns_oversized_input(make_client, vault):
    person = make_client("person")
    person.post("/context/blocks", data={"name": "focus", "text": "Ship the checkout", "open": "true"})
    assert "Ship the checkout" in re.search("<pre.*</pre>", person.get("/context").text, re.S)[0]
    oversized_text = "long " * 300
    response = person.post("/context/blocks", data={"name": "focus", "text": oversized_text})
    assert response.status_code == 413
    assert oversized_text in response.text
    assert vault.blocks()[0].text == "Ship the checkout"


def test_review_forms_skip_stale_items_and_reject_empty_edits(make_client, vault, sample_ids):
    person, proposal_id = make_client("person"), sample_ids.proposal
    assert person.post("/review/edit", data={"id": proposal_id, "text": ""}).status_code == 422
    assert person.post("/review/approve", data={"id": ["m0", proposal_id]}).status_code == 303
    assert vault.get(proposal_id).confirmed
    assert person.post("/review/approve", data={"id": proposal_id}).status_code == 422
    person.post(f"/dreams/{sample_ids.run}/rollback")
    assert vault.get(proposal_id).status == "retired"
    assert "rolled back" in person.get("/dreams").text


def test_forget_form_without_current_fingerprint_erases_nothing(make_client, vault):
    person = make_client("person")
    vault.remember("The party is at Quillon")
    preview = person.post("/forget/preview", data={"matching": "Quillon"})
    stale_fingerprint = re.search(r'"expect" value="(\w+)"', preview.text)[1]
    vault.remember("Quillon has a roof terrace")
    for fields in {}, {"expect": stale_fingerprint}:
        assert person.post("/forget", data={"matching": "Quillon", **fields}).status_code == 422
    assert person.post("/forget/preview", data={"matching": ""}).status_code == 422
    assert len(vault.memories()) == 2


def test_verify_page_names_tampered_record(make_client, vault):
    memory_id = vault.remember("Deploys go out from main").memory.id
    vault.store.fetch_rows("UPDATE records SET text = 'Deploys go out from anywhere'")
    response = make_client("person").post("/audit/verify")
    assert re.search(rf"does not verify.*?<code>{memory_id}</code>", response.text, re.S)


def test_provenance_graph_shows_evidence_and_injections(make_client, sample_ids):
    response = make_client("person").get(f"/memories/{sample_ids.memory}")
    graph = re.search("<div class=.graph.*?</svg>", response.text, re.S)[0]
    assert f'href="/messages/{sample_ids.message}"' in graph
    assert "vote for" in graph
    assert graph.count(">Given to claude-code<") == 1


def test_study_forms_accept_dismiss_and_import(make_client, vault, sample_ids):
    person = make_client("person")
    second_suggestion = vault.acting_as(Actor("agent", "codex")).suggest_learning("Locks", "A deadlock came up")
    card_form = {"suggestion": sample_ids.suggestion, "question": "Why reversible?", "answer": "Rollback"}
    person.post("/study/cards", data=card_form)
    person.post("/study/inbox/dismiss", data={"suggestion": second_suggestion.id})
    assert vault.study.inbox() == []
    assert vault.study.search("Why reversible")[0].concept == "Reversible migrations"
    person.post("/study/import", files={"file": ("deck.csv", "front,back\n幂等,idempotent\n")})
    assert vault.study.search("幂等")


@given(*[st.text("ab 中文,\n", max_size=40)] * 2)
def test_word_diff_reconstructs_both_texts(old_text, new_text):
    segments = highlighting.compute_word_diff(old_text, new_text)
    assert "".join(text for tag, text in segments if tag != "ins") == old_text
    assert "".join(text for tag, text in segments if tag != "del") == new_text


def test_word_diff_splits_chinese_by_character():
    segments = highlighting.compute_word_diff("我住在成都", "我住在杭州")
    assert segments == [("", "我住在"), ("del", "成都"), ("ins", "杭州")]


def test_word_diff_of_long_texts_is_one_replacement():
    assert [tag for tag, _ in highlighting.compute_word_diff("a b " * 5_000, "b a " * 5_000)] == ["del", "ins", ""]


def test_excerpt_truncates_context_around_quote():
    before, quote, after = highlighting.build_excerpt("x" * 10_000 + "the quote" + "y" * 10_000, "the quote")
    assert quote == ("mark", "the quote")
    assert len(before.text) == len(after.text) == highlighting.CONTEXT_CHARS + 1


@given(st.lists(st.integers(-3, 3), max_size=20))
def test_layout_keeps_nodes_in_bounds_without_overlap(columns):
    node_height = 70
    nodes = [charts.Node(str(index), column, "", "") for index, column in enumerate(columns)]
    graph = charts.compute_layout(nodes, [("0", "1", "")], node_height)
    for index, node in enumerate(graph.nodes):
        assert 0 <= node.x <= graph.width - graph.node_width
        assert 0 <= node.y <= graph.height - node_height
        for other_node in graph.nodes[:index]:
            assert abs(node.x - other_node.x) >= graph.node_width or abs(node.y - other_node.y) >= node_height


def test_page_with_malformed_input_returns_no_server_error(make_client, sample_ids):
    person = make_client("person")
    valid_fields = {
        "id": sample_ids.proposal,
        "kind": "fact",
        "name": "Postgres",
        "text": "Words",
        "question": "Why?",
        "card": 1,
        "has_triggers": "true",
    }
    routes = [route for module in pages.PAGE_MODULES for route in module.router.routes if route.path != "/audit/assess"]
    for route in routes:
        (method,) = route.methods
        for name in iter_input_names(route):
            for malformed_value in "", "\x00", '" OR * (', "9" * 30, "字" * 1_500:
                options = {"params" if method == "GET" else "data": valid_fields | {name: malformed_value}}
                response = person.request(method, route.path.format(id=sample_ids.memory), **options)
                assert response.status_code < 500, (route.path, name, malformed_value[:10])
