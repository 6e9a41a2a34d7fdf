import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import reverie
from benchmarks.dream_factories import START_TIME, add_message
from reverie import InvalidInput, Message, NotAllowed, config
from reverie.dream import llm
from reverie.dream.types import LearnerError
from tests.support.dream import AGENT, parse_prompt_evidence, respond_with_first_turn, serve_scripted_model


@pytest.fixture
def install_client_stub(tmp_path, monkeypatch):
    """Return a function that installs a stub agent client on an otherwise empty PATH."""
    if sys.platform == "win32":
        pytest.skip("needs executable scripts")
    monkeypatch.setenv("PATH", str(tmp_path))

    def write_stub(name, body):
        invocation_path = tmp_path / "seen.json"
        (tmp_path / name).write_text(
            f"""#!{sys.executable}
import json, os, sys, time
prompt = sys.stdin.read()
json.dump([sys.argv[1:], os.environ["REVERIE_HOOKS"], os.listdir(), prompt], open({str(invocation_path)!r}, "w"))
first = dict(zip(("id", "text"), prompt.splitlines()[-2].split(" ", 1)))
reply = json.dumps(dict(proposals=[dict(anchors=[[first["id"], first["text"]]], text="Use tabs.", confidence=0.9)]))
{body}""",
            encoding="utf-8",
        )
        (tmp_path / name).chmod(0o700)
        return invocation_path

    return write_stub


def test_dream_provider_model_requests_once_and_logs_tokens(vault, scripted_model):
    add_message(vault, "tabs over spaces 东京")
    run = vault.dream()
    assert [memory.text for memory in run.proposed] == ["tabs over spaces 东京"]
    assert vault.dream_log()[0].tokens == run.tokens > len(scripted_model.prompts[0]) // 4
    assert vault.dream().status == "idle"
    assert len(scripted_model.prompts) == 1


@pytest.mark.parametrize("reply", [429, 500, "not json", '{"other": 1}', '{"proposals": 3}'])
def test_dream_provider_failure_sends_one_request_and_keeps_evidence(vault, scripted_model, reply):
    add_message(vault, "always use tabs")
    scripted_model.respond = lambda _: reply
    assert vault.dream().status == "failed"
    assert len(scripted_model.prompts) == 1
    assert vault.dream_if_due() is None
    assert vault.dream_due(datetime.now(UTC) + timedelta(hours=3))
    scripted_model.respond = respond_with_first_turn
    assert len(vault.dream().proposed) == 1


@pytest.mark.parametrize(
    "template", ["{}", '<think>Like {{"proposals": []}}?</think>Use {{braces}}:\n```json\n{}\n```']
)
def test_dream_provider_without_schema_output_answers_in_text(vault, scripted_model, monkeypatch, template):
    add_message(vault, "always use tabs")
    server = serve_scripted_model(lambda prompt: template.format(respond_with_first_turn(prompt)), accepts_schema=False)
    with server as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert [memory.text for memory in vault.dream().proposed] == ["always use tabs"]


def test_dream_all_after_failure_resumes_newest_first_past_daily_limit(vault, scripted_model):
    config.save_settings(dream_tokens_per_run=4000, dream_tokens_per_day=1)
    texts = [f"look at why order {index} was charged twice" for index in range(120)]
    for text in texts:
        add_message(vault, text)
    estimate = vault.estimate_dream()
    scripted_model.respond = lambda _: 500 if len(scripted_model.prompts) == 2 else '{"proposals": []}'
    assert [run.status for run in vault.dream_all()] == ["done", "failed"]
    assert texts[-1] in scripted_model.prompts[0]
    assert {run.status for run in vault.dream_all()} == {"done"}
    del scripted_model.prompts[1]
    assert sorted(item["text"] for item in parse_prompt_evidence("".join(scripted_model.prompts))) == sorted(texts)
    assert (estimate.turns, estimate.briefs) == (120, len(scripted_model.prompts))
    assert vault.status().dream_tokens_last_day == sum(run.tokens for run in vault.dream_log())


def test_dream_if_due_several_projects_reads_each_in_its_own_brief(vault, scripted_model):
    scripted_model.respond = lambda _: '{"proposals": []}'
    add_message(vault, "always use tabs", scope="blog")
    add_message(vault, "always use pnpm")
    assert vault.dream_if_due().status == "done"
    assert [[item["text"] for item in parse_prompt_evidence(prompt)] for prompt in scripted_model.prompts] == [
        ["always use pnpm"],
        ["always use tabs"],
    ]


def test_dream_malformed_proposal_keeps_valid_proposals(vault, scripted_model):
    add_message(vault, "always use tabs")
    scripted_model.respond = lambda prompt: respond_with_first_turn(prompt).replace("[", '[{"op": "format"}, ', 1)
    run = vault.dream()
    assert len(run.proposed) == 1
    assert [refusal.check for refusal in run.refused] == ["form"]


def test_complete_prompt_unresponsive_server_times_out(scripted_model):
    release_event = threading.Event()
    scripted_model.respond = lambda _: release_event.wait(30) and 500
    with pytest.raises(LearnerError, match="Timeout"):
        llm.ProviderModel("openai-chat:scripted", timeout_seconds=0.2).complete_prompt("hello", {"type": "object"}, 10)
    release_event.set()


def test_dream_repeated_failures_stay_within_token_limits(vault, scripted_model):
    config.save_settings(dream_tokens_per_run=5000, dream_tokens_per_day=12_000)
    vault.ingest(
        Message(str(worker_index), "s", START_TIME, "user", f"never skip check {worker_index}")
        for worker_index in range(1000)
    )
    scripted_model.respond = lambda _: "garbage"
    runs = [vault.dream() for _ in range(9)]
    assert all(run.tokens <= 5000 for run in runs)
    assert 5000 < sum(run.tokens for run in vault.dream_log()) <= 12_000
    assert runs[-1].status == "capped"
    assert len(scripted_model.prompts) == sum(run.status == "failed" for run in runs)
    assert len(vault.gather(limit=2000)) == 1000


def test_dream_awaiting_model_does_not_block_writers(vault, scripted_model):
    add_message(vault, "always use tabs")

    def write_memories(worker_index):
        with reverie.open(wait=20) as other_vault:
            return [
                other_vault.remember(f"Locker {worker_index}x{i} is taken", key=f"{worker_index}x{i}").outcome
                for i in range(5)
            ]

    def respond_after_concurrent_writes(prompt):
        with ThreadPoolExecutor(4) as pool:
            outcomes.extend(pool.map(write_memories, range(4)))
        return respond_with_first_turn(prompt)

    outcomes, scripted_model.respond = [], respond_after_concurrent_writes
    assert len(vault.dream().proposed) == 1
    assert outcomes == [["created"] * 5] * 4


def test_dream_evidence_forgotten_during_request_is_not_written_back(vault, scripted_model, home):
    message_id = add_message(vault, "Never mention the party at Quillmarsh")

    def respond_after_forget(prompt):
        vault.forget(message_id)
        return respond_with_first_turn(prompt)

    scripted_model.respond = respond_after_forget
    run = vault.dream()
    assert run.proposed == []
    assert run.refused[0].check == "anchor"
    assert vault.verify().ok
    vault.close()
    assert [path for path in home.rglob("*") if path.is_file() and b"quillmarsh" in path.read_bytes().lower()] == []


@pytest.mark.parametrize(
    ("name", "body", "flags"),
    [
        (
            "claude",
            "print(json.dumps(dict(result='Here:\\n```json\\n' + reply + '\\n```', usage=dict(output_tokens=7))))",
            {"--safe-mode", "--no-session-persistence", "--tools", ""},
        ),
        ("codex", "open(sys.argv[-2], 'w').write(reply)", {"--ephemeral", "features.hooks=false", "read-only"}),
    ],
)
def test_dream_agent_client_runs_without_hooks_in_empty_directory(vault, install_client_stub, name, body, flags):
    invocation_path = install_client_stub(name, body)
    add_message(vault, "always use tabs")
    run = vault.dream(learner=name)
    arguments, hooks, files, prompt = json.loads(invocation_path.read_text(encoding="utf-8"))
    assert [memory.text for memory in run.proposed] == ["Use tabs."]
    assert run.tokens
    assert flags <= set(arguments)
    assert hooks == "off"
    assert set(files) <= {"reply.txt"}
    assert prompt.startswith("<reverie-dream>")
    assert "REVERIE_HOOKS" not in os.environ


@pytest.mark.parametrize("body", [None, "sys.exit('limit: ' + prompt[-100:])", "print('[]')"])
def test_dream_agent_client_failure_logs_no_evidence_text(vault, install_client_stub, body):
    if body:
        install_client_stub("claude", body)
    add_message(vault, "always use tabs")
    assert vault.dream(learner="claude").status == "failed"
    assert len(vault.brief().evidence) == 1
    assert "claude" in vault.dream_log()[1].message
    assert "tabs" not in vault.dream_log()[1].message


def test_complete_prompt_unresponsive_client_times_out(install_client_stub):
    install_client_stub("claude", "time.sleep(60)")
    with pytest.raises(LearnerError, match=r"0\.3 s"):
        llm.ClaudeCliModel(timeout_seconds=0.3).complete_prompt("1 text\n.", {"type": "object"}, 10)


def test_dream_learner_from_agent_or_unknown_is_rejected(vault):
    with pytest.raises(NotAllowed):
        vault.acting_as(AGENT).dream(learner="openai-chat:other")
    with pytest.raises(InvalidInput, match="cloude"):
        vault.dream(learner="cloude")
