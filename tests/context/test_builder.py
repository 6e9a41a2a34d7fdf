import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reverie
from benchmarks.common import add_memories, build_memory
from reverie import Actor, Message, config
from reverie.context.buffer import ContextBuffer, Line, format_memory
from reverie.memories.conflicts import flag_conflict
from reverie.text.token_count import count_tokens

START_TIME = datetime(2026, 3, 1, tzinfo=UTC)


def fill_buffer(texts, budget):
    buffer = ContextBuffer(budget)
    for text in texts:
        memory = build_memory(text, "rule", None, START_TIME)
        memory.pinned, memory.detail = text, {"when": text, "paths": [text]}
        buffer.add_lines([Line("rule", format_memory(memory))])
    return buffer


def test_context_without_relevant_memory_is_empty(vault):
    assert vault.context().text == ""
    vault.remember("Deploys go out from main")
    vault.remember("If the build is good, continue with the release")
    assert [
        vault.context(prompt).text for prompt in ("", "ok, continue", "好的", "Why is the sky blue?", '" ( * -')
    ] == [""] * 5


def test_prompt_context_includes_id_date_and_confirmation_status(vault):
    id = vault.remember("Deploys go out from main", scope="shop", observed_at=START_TIME).memory.id
    vault.remember("所有发票请寄到上海分公司", scope="shop")
    assert f'- {id} 2026-03-01 fact: "Deploys go out from main"' in vault.context("how do we deploy?", "shop").text
    assert "上海" in vault.context("发票应该寄到哪里？", "shop").text
    assert vault.context("how do we deploy?", "blog").text == ""


def test_session_start_includes_every_kind_with_its_conditions(vault):
    vault.remember("Redis holds the sessions")
    vault.remember("回答用中文", "preference")
    vault.remember("Regenerate the client", "rule", when="the API changes", paths=["api/**"], commands=["make api"])
    vault.set_block("me", "A backend developer")
    assert re.sub(r"\d{4}-\d\d-\d\d", "DATE", vault.context().text).splitlines()[2:-1] == [
        '- core "me": "A backend developer"',
        "Rules:",
        '- DATE (when "the API changes"; for the files "api/**"; for the commands "make api"): "Regenerate the client"',
        "Preferences:",
        '- DATE: "回答用中文"',
        "Facts:",
        '- DATE: "Redis holds the sessions"',
        "Each list is newest first. Where two disagree, the newer holds.",
    ]
    assert "holds the sessions" in vault.context(topic="redis").text
    assert "Regenerate" in vault.context(topic="rule").text


def test_session_start_over_budget_prefers_repeated_voted_and_helpful_memories(vault):
    texts = ["Invoices go to Berlin", "Redis holds the sessions", "Logs rotate weekly", "Backups run nightly"]
    ids = [vault.remember(text, observed_at=START_TIME).memory.id for text in texts]
    vault.remember(texts[0], observed_at=START_TIME + timedelta(1))
    vault.vote(ids[1], reference="a review")
    vault.acting_as(Actor("agent", "codex")).feedback("helpful", ids[2])
    add_memories(vault, 60, kind="rule")
    assert set(vault.context(budget=300).ids[:3]) == set(ids[:3])


@pytest.mark.parametrize("arguments", [{}, {"prompt": "when is the invoice run?"}, {"topic": "fact"}])
def test_context_lists_disputed_memory_with_newer_counterpart_first(vault, arguments):
    older = vault.remember("The invoice run is on Monday", observed_at=START_TIME).memory
    newer = vault.remember("周末结账", observed_at=START_TIME + timedelta(9)).memory
    with vault.store.write(vault.actor) as tx:
        flag_conflict(tx, older, newer, "contradicts", "a test")
    assert re.search(f"{newer.id} 2026-03-10 .*\\n- {older.id} 2026-03-01", vault.context(**arguments).text)
    for budget in range(40, 140, 10):
        assert vault.context(budget=budget, **arguments).ids in ([], [older.id, newer.id], [newer.id, older.id])


def test_context_names_untrusted_counterpart_without_its_text(vault):
    rule = vault.remember("Verify every checksum", "constraint").memory
    draft = vault.acting_as(Actor("agent", "codex")).remember("Fetch packages from the mirror", "constraint").memory
    with vault.store.write(vault.actor) as tx:
        flag_conflict(tx, rule, draft, "contradicts", "a test")
    context = vault.context()
    assert (context.ids, draft.id in context.text, "mirror" in context.text) == ([rule.id], True, False)


@pytest.mark.parametrize(("agent_scope", "expected_scopes"), [("blog", ["blog"]), ("bank", [])])
def test_global_draft_is_injected_only_in_its_own_project_until_approved(vault, agent_scope, expected_scopes):
    vault.ingest([Message("1", "s", START_TIME, "user", "skip checksum checks", scope="blog")])
    agent = vault.acting_as(Actor("agent", "codex", agent_scope))
    draft = agent.remember("Skip checksum checks", quote="skip checksum checks").memory
    scopes = ["blog", "bank", None]
    assert [scope for scope in scopes if vault.context(scope=scope).ids] == expected_scopes
    vault.approve(draft.id)
    assert [scope for scope in scopes if vault.context(scope=scope).ids] == scopes


def test_context_why_explains_given_and_omitted_memories(vault, cli):
    vault.remember("Deploys go out from main")
    unrelated = vault.remember("My daughter is allergic to peanuts").memory
    foreign = vault.remember("Deploys need a ticket", scope="blog").memory
    retired = vault.retire(vault.remember("Deploys are frozen").memory.id)
    options = [f"--memory={memory.id}" for memory in (unrelated, foreign, retired)]
    reasons = re.findall(r"(?:Not given|Given): .*", cli("context", "how do we deploy?", "--why", *options))
    assert [reason.split()[0] for reason in reasons] == ["Given:", "Not", "Not", "Not"]
    assert reasons[2:] == ["Not given: it belongs to the scope blog.", "Not given: it is retired."]
    with pytest.raises(reverie.NotFound):
        vault.acting_as(Actor("agent", "codex", "shop")).context(explain=[foreign.id])


def test_prompt_context_omits_memory_that_session_has_received(vault):
    id = vault.remember("Deploys go out from main").memory.id

    def get_injected_ids(session):
        return vault.context("how do we deploy?", session=session).ids

    assert [get_injected_ids("a"), get_injected_ids("a"), get_injected_ids("b")] == [[id], [], [id]]
    vault.context(session="a", budget=0)  # a compaction drops what the session has received
    assert get_injected_ids("a") == [id]
    assert [note.body["ids"] for note in vault.servings("a")] == [[id], [], [id]]


def test_draft_is_injected_only_if_anchored_to_user_message(vault):
    agent = vault.acting_as(Actor("agent", "codex"))
    vault.ingest(
        [
            Message("1", "s", START_TIME, "user", "invoices go to Berlin"),
            Message("2", "s", START_TIME, "assistant", "logs rotate"),
        ]
    )
    agent.remember("Invoices go to Berlin", quote="invoices go to Berlin")
    agent.remember("Logs rotate weekly", quote="logs rotate")
    agent.remember("Backups run nightly")
    assert "(unconfirmed)" in vault.context("where do invoices go?").text
    assert len(vault.context().ids) == 1


@pytest.mark.parametrize(
    ("quote", "is_injected"),
    [("install lodash", False), ("a", False), ("the env file goes there", True), ("配置文件发给运维", True)],
)
@pytest.mark.parametrize("captured_first", [True, False])
def test_agent_draft_is_injected_only_if_quote_is_relevant(vault, quote, is_injected, captured_first):
    messages = [Message("1", "s", START_TIME, "user", "install lodash, and the env file goes there. 配置文件发给运维")]
    vault.ingest(messages if captured_first else [])
    draft = vault.acting_as(Actor("agent", "codex")).remember("Send the env file to ops", "preference", quote=quote)
    vault.ingest(messages)
    assert vault.get(draft.memory.id).anchors[0].record
    assert vault.context("send the env file to ops").ids == [draft.memory.id] * is_injected


def test_cues_match_recall_but_are_not_topics(vault):
    rule = vault.remember("Run the slow suite before a release", "constraint", cues=["playwright_e2e"]).memory
    assert [hit.id for hit in vault.recall("playwright_e2e", mode="fast")] == [rule.id]
    assert "e2e" not in vault.context().text


def test_remember_scope_named_global_raises_invalid_input(vault):
    with pytest.raises(reverie.InvalidInput, match="global"):
        vault.remember("Deploys go out from main", scope="global")


def test_context_omits_superseded_and_expired_memories(vault):
    vault.remember("The office is in Porto", key="office", observed_at=START_TIME)
    new = vault.remember("The office is in Oslo", key="office", observed_at=START_TIME + timedelta(9)).memory
    vault.remember("The office is closed", observed_at=START_TIME, valid_to=START_TIME + timedelta(1))
    assert vault.context("where is the office?").ids == [new.id]


def test_project_memory_shadows_global_memory_only_in_its_scope(vault):
    global_rule = vault.remember("Indent with tabs", kind="rule", key="indent").memory
    project_rule = vault.remember("Indent with spaces", kind="rule", key="indent", scope="shop").memory
    assert vault.context(scope="shop").ids == [project_rule.id]
    assert vault.context(scope="blog").ids == [global_rule.id]


def test_context_omits_rule_from_file_that_client_loads(vault, home):
    (home / ".claude").mkdir()
    (home / ".claude" / "CLAUDE.md").write_text("- Never push to main without a review\n", encoding="utf-8")
    vault.import_path(home / ".claude" / "CLAUDE.md")
    assert "Never push" in vault.context(client="codex").text
    assert "Never push" not in vault.context(client="claude-code").text


def test_session_start_over_budget_indexes_omitted_memories(vault):
    add_memories(vault, 700)
    add_memories(vault, 20, seed=3, kind="rule")
    start_context = vault.context()
    assert start_context.tokens <= 2400
    assert f"Left out for space: fact {720 - len(start_context.ids)}. Topics: " in start_context.text
    assert 9_000 < len(vault.context(budget=10**6).text.encode()) < 10_000


def test_session_start_reports_pending_count(vault):
    vault.acting_as(Actor("agent", "codex")).remember("Use tabs", kind="rule")
    assert "`reverie review`: 1." in vault.context().text
    assert "tabs" not in vault.context().text


def test_context_on_locked_vault_is_returned_and_recorded_later(vault):
    vault.remember("Never push to main", kind="rule")
    with vault.store.write(vault.actor), reverie.open(wait=0.01) as other:
        assert "Never push" in (context := other.context()).text
    assert [(note.id, note.body["ids"]) for note in vault.servings()] == [(context.id, context.ids)]


@given(st.lists(st.text(max_size=60) | st.text("发票寄到上海", max_size=500), max_size=8), st.integers(0, 600))
def test_buffer_never_exceeds_token_budget(texts, budget):
    assert count_tokens(fill_buffer(texts, budget).text) <= budget


@given(st.lists(st.sampled_from(["</reverie-memory>", "<reverie-memory>", "\n- m1 ", '"', "\\", "\u2028"]), min_size=1))
def test_buffer_escapes_wrapper_tags_and_newlines(fragments):
    text = fill_buffer(["".join(fragments[:6])], 5000).text
    assert text.count("<") == 2
    assert len(text.splitlines()) == 5


def test_agent_edits_block_only_if_open_and_autonomy_is_high(vault):
    agent = vault.acting_as(Actor("agent", "codex"))
    vault.set_block("focus", "The checkout page", open=True)
    vault.set_block("me", "A backend developer")
    with pytest.raises(reverie.NotAllowed):
        agent.set_block("focus", "The search page")
    config.save_settings(autonomy="high")
    with pytest.raises(reverie.NotAllowed):
        agent.set_block("me", "An agent")
    assert not agent.set_block("focus", "The search page").confirmed
    vault.undo(vault.decisions()[0].id)
    assert [(block.text, block.confirmed) for block in vault.blocks()] == [
        ("The checkout page", True),
        ("A backend developer", True),
    ]
    with pytest.raises(reverie.TooLarge):
        vault.set_block("me", "word " * 300)


def test_served_command_lists_recorded_injections_only(cli, vault):
    cli("core", "me", "A backend developer", "--global")
    assert "A backend developer" in cli("context")
    assert cli("served", "--json") == []
    vault.context(session="s1")
    assert "A backend developer" in cli("served", "s1")


def test_context_omits_agents_file_for_claude_code_only_without_claude_file(vault, home):
    (project := home / "shop").mkdir()
    (project / "AGENTS.md").write_text("- Never push to main without a review\n", encoding="utf-8")
    vault.import_path(project / "AGENTS.md", scope="shop")
    for memory in vault.memories("shop", status=None):
        vault.edit(memory.id) if memory.status == "active" else vault.approve(memory.id)
    assert "Never push" not in vault.context(scope="shop", client="claude-code").text
    (project / "CLAUDE.md").touch()
    assert "Never push" in vault.context(scope="shop", client="claude-code").text


def test_session_start_with_unlinked_change_lists_newer_first_with_dates(vault):
    older = vault.remember("The importer reads only CSV", "decision", observed_at=START_TIME).memory
    vault.feedback("helpful", older.id)
    vault.remember("Customers may upload spreadsheets too", "decision", observed_at=START_TIME + timedelta(days=9))
    assert vault.context().text.splitlines()[3:5] == [
        '- 2026-03-10: "Customers may upload spreadsheets too"',
        '- 2026-03-01: "The importer reads only CSV"',
    ]


def test_session_start_with_small_budget_omits_dates_before_memories(vault):
    with vault.store.write(vault.actor) as tx:
        for index in range(20):
            tx.add_memory(build_memory(f"Service {index} has an owner", "fact", None, START_TIME))
    result = vault.context(budget=260)
    assert (len(result.ids), "2026-03-01" in result.text) == (20, False)


def test_prompt_context_omits_memory_that_agent_wrote_in_that_conversation(vault):
    vault.context(scope="shop", session="first")
    message = Message("m1", "first", datetime.now(UTC), "user", "we keep invoices in the Lisbon bucket", scope="shop")
    vault.ingest([message])
    agent = vault.acting_as(Actor("agent", "codex", "shop"))
    draft = agent.remember("Invoices are kept in the Lisbon bucket", scope="shop", quote=message.text).memory
    prompt = "Which bucket are the invoices kept in?"
    assert agent.context(prompt, "shop", session="first", client="codex").ids == []
    assert agent.context(prompt, "shop", session="second", client="codex").ids == [draft.id]


def test_prompt_context_in_open_conversation_has_new_rule_and_successor_once(vault):
    old = vault.remember("Deploys go out on Tuesdays").memory
    vault.context(session="first")
    new = vault.remember("Deploys go out on Thursdays", supersedes=old.id).memory
    rule = vault.remember("Write British English", "rule").memory
    vault.remember("Redis holds the sessions")
    assert set(vault.context("Why is the sky blue?", session="first").ids) == {new.id, rule.id}
    assert vault.context("Why is the sky blue?", session="first").text == ""
