from benchmarks.dream_factories import add_message


def test_gather_correction_ranks_first_with_preceding_turns(vault):
    add_message(vault, "why does the build fail?")
    add_message(vault, "ok")
    reply_id = add_message(vault, "I'll install it with npm.", "assistant")
    rejection_id = add_message(vault, "$ npm i\nThe person rejected this tool call.", "tool", event="rejection")
    message_id = add_message(vault, "we use pnpm in this repo, never run npm")
    first, second = vault.gather()
    assert first.id == message_id
    assert first.kind == "correction"
    assert [passage.id for passage in first.context] == [reply_id, rejection_id]
    assert first.ref == vault.get(message_id).ref
    assert second.text == "why does the build fail?"
    assert vault.gather(limit=1) == [first]


def test_gather_tool_outcomes_returns_recoveries(vault):
    add_message(vault, "$ cat notes\nno such file", "tool", event="failure")
    add_message(vault, "$ make test\nsyntax error", "tool", event="failure")
    failure_id = add_message(vault, "$ make test\nno rule to make target", "tool", event="failure")
    success_id = add_message(vault, "$ make test\nWorked after failing.", "tool", event="success")
    assert [(item.kind, item.id, item.context[-1].id) for item in vault.gather()] == [
        ("failure", failure_id, success_id)
    ]
