import io
import json
import random
import re
import zipfile
from compression import zstd

import pytest

from reverie.errors import InvalidInput, NotFound, TooLarge
from reverie.importers import files
from reverie.scopes import resolve_scope


def make_codex_record(kind, **payload):
    return {"timestamp": "2026-03-02T09:00:00Z", "type": kind, "payload": payload}


def make_codex_message(role, text):
    return make_codex_record("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def make_codex_shell_call(call, command, output):
    arguments = json.dumps({"command": ["bash", "-lc", command]})
    return [
        make_codex_record("response_item", type="function_call", name="shell", call_id=call, arguments=arguments),
        make_codex_record("response_item", type="function_call_output", call_id=call, output=output),
    ]


def make_chatgpt_node(key, parent, role, text, time=1772442000.5):
    content = {"content_type": "text", "parts": [text]}
    return {key: {"parent": parent, "message": {"author": {"role": role}, "create_time": time, "content": content}}}


def make_chatgpt_conversation(id, text):
    mapping = make_chatgpt_node(f"{id}-a", None, "user", "first try") | make_chatgpt_node(
        f"{id}-b", None, "user", text, 1772442001
    )
    mapping |= make_chatgpt_node(f"{id}-c", f"{id}-b", "assistant", "Yes【3†source】.", 1772442002)
    return {"id": id, "create_time": 1772442000, "current_node": "gone", "mapping": mapping}


def make_claude_ai_conversation(text):
    turns = [("a", "root", "human", "first try"), ("b", "root", "human", text), ("c", "b", "assistant", "Yes.")]
    keys = ("uuid", "parent_message_uuid", "sender", "text")
    return {"uuid": "c1", "chat_messages": [dict(zip(keys, turn, strict=True)) for turn in turns]}


def make_cursor_record(role, text):
    return {"role": role, "message": {"content": [{"type": "text", "text": text}]}}


ROLLOUT = [
    make_codex_record(
        "session_meta", id="r1", cwd="/nowhere/shop", git={"repository_url": "git@example.com:ana/shop.git"}
    ),
    make_codex_message("user", "<environment_context>zsh</environment_context>"),
    make_codex_message("user", "run the tests"),
    make_codex_record("event_msg", type="user_message", message="# Open tabs\n## My request for Codex:\nrun the tests"),
    *make_codex_shell_call("c1", "make test", "Exit code: 2\nWall time: 1 seconds\nOutput:\n1 failed"),
    *make_codex_shell_call("c2", "make test", json.dumps({"output": "ok", "metadata": {"exit_code": 0}})),
    *make_codex_shell_call("c3", "git push", "exec command rejected by user"),
    make_codex_record("event_msg", type="agent_message", message="They pass."),
    make_codex_message("assistant", "They pass."),
]
TEXT = "Đà Nẵng 東京 🎉"
GEMINI_MESSAGE = {"id": "g1", "timestamp": "2026-03-02T09:00:00Z", "type": "user", "content": [{"text": TEXT}]}
# Format name -> (records, whether the file is one JSON document).
SAMPLES = {
    "claude-code": ([{"type": "user", "uuid": "u1", "sessionId": "s", "message": {"content": TEXT}}], False),
    "codex": ([ROLLOUT[0], make_codex_message("user", TEXT), *ROLLOUT[4:]], False),
    "cursor": (
        [make_cursor_record("user", f"<user_query>\n{TEXT}\n</user_query>"), make_cursor_record("assistant", "Yes.")],
        False,
    ),
    "gemini-cli": (
        [{"sessionId": "g", "projectHash": "ab12"}, GEMINI_MESSAGE, {"$set": {"messages": [GEMINI_MESSAGE]}}],
        False,
    ),
    "chatgpt": ([make_chatgpt_conversation("c1", TEXT)], True),
    "claude-ai": ([make_claude_ai_conversation(TEXT)], True),
    "plain": ([{"role": "system", "content": "Be kind"}, {"role": "user", "content": TEXT}], False),
}


def serialize_records(records, is_document, **options):
    return (
        json.dumps(records, indent=1, **options)
        if is_document
        else "".join(json.dumps(record, **options) + "\n" for record in records)
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_import_bom_and_crlf_preserves_text(vault, write_file, list_texts, name):
    text = "\ufeff" + serialize_records(*SAMPLES[name], ensure_ascii=False).replace("\n", "\r\n")
    report = vault.import_path(write_file("export.txt", text))
    assert report.formats == {name: 1}
    assert report.problems == []
    assert list_texts() == [TEXT]


@pytest.mark.parametrize("name", SAMPLES)
def test_import_lone_surrogate_replaces_one_character(vault, write_file, list_texts, name):
    vault.import_path(write_file("export.json", serialize_records(*SAMPLES[name]).replace("\\ud83c", "")))
    assert list_texts() == [TEXT[:-1] + "?"]


@pytest.mark.parametrize("json_prefix", ["", "item"])
def test_iter_json_items_at_any_chunk_boundary_matches_json_module(monkeypatch, json_prefix):
    values = [{"number": -1.5e-3, "flags": [True, None, {"]": "["}]}] * 3
    for is_ascii in True, False:
        values[0]["text"] = "🎉\ud83c 汉字" if is_ascii else "🎉 汉字"
        text = json.dumps(values, ensure_ascii=is_ascii, indent=1)
        data = ("\ufeff" + (text if json_prefix else text[1:-1])).encode()
        for chunk_bytes in range(1, 60):
            monkeypatch.setattr(files, "_CHUNK_BYTES", chunk_bytes)
            assert list(files.iter_json_items(io.BytesIO(data), json_prefix)) == values


def test_iter_json_items_fuzzed_input_raises_only_invalid_input(monkeypatch):
    rng, error_count = random.Random(0), 0
    monkeypatch.setattr(files, "_CHUNK_BYTES", 7)
    for _ in range(3_000):
        data = b"".join(rng.choices([*(bytes([byte]) for byte in b'[]{}",:\\u1e- \xff'), b"null", b'"a"'], k=12))
        try:
            list(files.iter_json_items(io.BytesIO(data), rng.choice(["", "item"])))
        except InvalidInput:
            error_count += 1
    assert 0 < error_count < 3_000


@pytest.mark.parametrize("value", ["[" * 1_500_000, '"' + "a" * 5_000_000], ids=["nesting", "length"])
def test_iter_json_items_past_limit_raises_too_large(monkeypatch, value):
    monkeypatch.setattr(files, "MAX_JSON_VALUE_CHARS", 2_000_000)
    with pytest.raises(TooLarge):
        list(files.iter_json_items(io.BytesIO(f"[{value}".encode()), "item"))


def test_import_codex_rollout_stores_messages_and_events(vault, write_file, list_messages, home):
    vault.import_path(write_file("rollout.jsonl", ROLLOUT))
    assert [(message.role, message.event, message.text) for message in list_messages()] == [
        ("user", None, "run the tests"),
        ("tool", "failure", "$ make test\nExit code 2\n1 failed"),
        ("tool", "success", "$ make test\nWorked after failing."),
        ("tool", "rejection", "$ git push\nThe person rejected this tool call."),
        ("assistant", None, "They pass."),
    ]
    assert {message.scope for message in list_messages()} == {
        resolve_scope(home / "gone", "https://example.com/ana/shop")
    }
    compressed = home / "rollout.jsonl.zst"
    compressed.write_bytes(zstd.compress((home / "rollout.jsonl").read_bytes()))
    assert vault.import_path(compressed).duplicates == 5


def test_import_codex_fork_and_subagent_adds_only_new_prompts(vault, write_file, list_texts):
    replay = [record | {"timestamp": "2026-04-01T09:00:00Z"} for record in ROLLOUT]
    header = ROLLOUT[0]["payload"]
    new_prompt = make_codex_record("event_msg", type="user_message", message="now lint")
    write_file("codex/a.jsonl", ROLLOUT)
    write_file(
        "codex/b.jsonl",
        [make_codex_record("session_meta", **header | {"id": "r2", "forked_from_id": "r1"}), *replay, new_prompt],
    )
    path = write_file(
        "codex/c.jsonl", [make_codex_record("session_meta", id="r3", source={"subagent": "review"}), new_prompt]
    )
    vault.import_path(path.parent)
    assert list_texts() == ["run the tests", "now lint"]


def test_import_cursor_resolves_scope_and_timestamp(vault, write_file, list_messages, home):
    directory = write_file("my-shop.v2/readme", "").parent.resolve()
    slug = re.sub(r"[^A-Za-z0-9]+", "-", str(directory)).strip("-")
    prompt = "<timestamp>Friday, Oct 2, 2026, 9:07 PM (UTC+8)</timestamp>\n<user_query>hi</user_query>"
    for name in slug, "somewhere-gone":
        records = [make_cursor_record("user", prompt + " "), make_cursor_record("assistant", f"{name}\n\n[REDACTED]")]
        write_file(f".cursor/projects/{name}/agent-transcripts/{name[:4]}/{name[:4]}.jsonl", records)
    vault.import_path(home / ".cursor")
    scopes = {message.text: message.scope for message in list_messages() if message.role == "assistant"}
    assert scopes[slug] == resolve_scope(directory)
    assert scopes["somewhere-gone"].startswith("somewhere-gone-")
    assert {message.time.isoformat() for message in list_messages()} == {"2026-10-02T21:07:00+08:00"}


def test_import_gemini_resolves_scope_from_project_root(vault, write_file, list_messages, home):
    write_file(".gemini/tmp/shop/.project_root", str(home / "shop"))
    response = {"functionResponse": {"response": {"output": "Output: oops\nExit Code: 1"}}}
    call = {
        "id": "t",
        "name": "run_shell_command",
        "args": {"command": "make"},
        "status": "success",
        "result": [response],
    }
    reply = {"id": "g2", "type": "gemini", "content": "", "toolCalls": [call]}
    session_record = {"sessionId": "g", "projectHash": "ab12", "messages": [GEMINI_MESSAGE, reply]}
    vault.import_path(write_file(".gemini/tmp/shop/chats/session-1.json", json.dumps(session_record, indent=2)))
    assert [(message.event, message.scope) for message in list_messages()] == [
        (event, resolve_scope(home / "shop")) for event in (None, "failure")
    ]


def test_import_nested_zip_reads_all_exports(vault, home, list_messages):
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("conversations.json", json.dumps([make_claude_ai_conversation("to Claude")]))
    with zipfile.ZipFile(home / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations-000.json", json.dumps([make_chatgpt_conversation("c1", "to ChatGPT")]))
        archive.writestr("__MACOSX/._conversations-000.json", "junk")
        archive.writestr("more.zip", inner.getvalue())
    fractions = []
    report = vault.import_path(home / "export.zip", progress=lambda done, total: fractions.append(done / total))
    assert [message.text for message in list_messages()] == ["to ChatGPT", "Yes.", "to Claude", "Yes."]
    assert report.scopes == ["personal"]
    assert report.problems == []
    assert fractions[-1] == 1
    assert fractions == sorted(fractions)
    assert vault.import_path(home / "export.zip").unchanged == 2


def test_import_truncated_export_keeps_preceding_records(vault, write_file, list_texts):
    report = vault.import_path(
        write_file(
            "cut.json",
            json.dumps([make_chatgpt_conversation("c1", "one"), make_chatgpt_conversation("c2", "two")])[:-40],
        )
    )
    assert list_texts() == ["one"]
    assert "truncated" in report.problems[0].reason


def test_import_plain_files_with_same_name_get_distinct_sessions(vault, write_file, list_texts, list_messages, home):
    for directory in "ab":
        turns = [
            {"id": 1, "role": "User", "content": directory, "time": 1772442000000},
            {"role": "user", "content": "ok"},
        ]
        write_file(f"chats/{directory}/chat.jsonl", turns)
    vault.import_path(home / "chats", scope="shop")
    assert list_texts() == ["a", "ok", "b", "ok"]
    assert {(message.scope, message.time.isoformat()) for message in list_messages()} == {
        ("shop", "2026-03-02T09:00:00+00:00")
    }


def test_import_invalid_lines_are_reported_and_skipped(vault, transcript, list_texts, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 10_000)
    transcript.add_user_message("before")
    transcript.append_bytes(
        b'{"type": \n[1]\n{"type": "user", "message": 7}\n\n{"a": "caf\xe9"}\n' + b"[" * 5_000 + b"\n"
    )
    transcript.add_record("hologram")
    transcript.add_user_message("x" * 30_000)
    transcript.add_user_message("after")
    problems = vault.import_path(transcript.path).problems
    assert list_texts() == ["before", "after"]
    assert [(problem.line, problem.count) for problem in problems] == [(2, 2), (3, 1), (4, 1), (6, 1), (8, 1), (9, 1)]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", b"a,b\n1,2\n", "unknown format. Known formats: .*Claude Code.*Codex"),
        ("a.json", b'{"name": "shop"}', "unknown format"),
        ("a.jsonl", b"", "empty"),
        ("a.jsonl", b'{"role": "user", "content": "hi"}\r' * 2, "bare CR"),
        ("a.json", b'// saved today\n[{"chat_messages": []}]', "before the JSON"),
        ("a.jsonl", '{"role": "user", "content": "hi"}'.encode("utf-16"), "UTF-8"),
        ("a.md", "café".encode("cp1252"), "UTF-8"),
        ("a.zip", b"PK but no zip", "not a zip"),
        ("a.jsonl.zst", b"no zstd", "zstd"),
        ("manifest-1.json", b'{"data_files": []}', "download the zips"),
    ],
)
def test_import_invalid_file_reports_cause(vault, home, name, data, cause):
    (home / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=cause):
        vault.import_path(home / name)


def test_import_missing_path_raises_not_found(vault):
    with pytest.raises(NotFound):
        vault.import_path("nowhere")


def mutate_value(value, rng):
    if rng.random() < 0.04:
        return rng.choice(
            [None, True, -1, 1e308, "", "\ud800", "\0", "x" * 5_000, [], [None], {}, {"type": []}, "0001-01-01"]
        )
    if isinstance(value, dict):
        return {key: mutate_value(part, rng) for key, part in value.items() if rng.random() > 0.03}
    return [mutate_value(part, rng) for part in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", SAMPLES)
def test_import_fuzzed_records_keeps_later_records(vault, write_file, list_texts, name):
    rng, (records, is_document) = random.Random(name), SAMPLES[name]
    mutated_records = [mutate_value(record, rng) for _ in range(300) for record in records]
    final_records = json.loads(
        re.sub(r'"(u1|g1|c1|c1-\w|[abc])"', r'"\1z"', json.dumps(records)).replace("N\\u1eb5ng", "last")
    )
    report = vault.import_path(
        write_file("fuzzed.json", serialize_records([*records, *mutated_records, *final_records], is_document))
    )
    assert any("last" in text for text in list_texts()), report


@pytest.mark.parametrize("name", SAMPLES)
def test_import_fuzzed_bytes_succeeds_or_raises_invalid_input(vault, home, name):
    rng, file_counts = random.Random(name), set()
    for number in range(20):
        data = bytearray(serialize_records(*SAMPLES[name]).encode())
        if number % 2:
            compressed = io.BytesIO()
            with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(zipfile.ZipInfo("a.json"), bytes(data), zipfile.ZIP_DEFLATED)
            data = bytearray(compressed.getvalue())
        for _ in range(rng.randint(0, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        path = home / f"{number}.{'zip' if number % 2 else 'json'}"
        path.write_bytes(data)
        try:
            file_counts.add(vault.import_path(path).files)
        except InvalidInput as error:
            assert str(error).startswith("Nothing was imported")
    assert file_counts == {1}


def test_import_command_reports_counts_and_problems(cli, transcript):
    transcript.add_user_message("We deploy from the release branch")
    transcript.append_bytes(b"oops\n")
    output = cli("import", transcript.path.parent)
    assert "Imported 1 message from 1 file (claude-code)" in output
    assert "s1.jsonl:2" in output
    assert cli("import", transcript.path, "--json")["messages"] == 0
    assert "nowhere" in cli("import", "nowhere", code=1)


@pytest.mark.parametrize("name", SAMPLES)
def test_import_records_in_one_array_detects_format(vault, write_file, list_texts, name):
    report = vault.import_path(write_file("records.json", json.dumps(SAMPLES[name][0])))
    assert report.formats == {name: 1}
    assert list_texts() == [TEXT]
