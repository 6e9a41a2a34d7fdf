import anthropic
import pytest
from anthropic.lib.tools import ToolError

from reverie.kit.anthropic import ReverieMemoryTool

PATH = "/memories/shop/notes.md"


@pytest.fixture
def tool(memory):
    memory_tool = ReverieMemoryTool(memory)
    memory_tool.call({"command": "create", "path": PATH, "file_text": "  port 7000\nhost kiln\n"})
    return memory_tool


def test_tool_runner_edits_and_views_files(tool, model, vault, memory):
    commands = [
        {"command": "str_replace", "path": PATH, "old_str": "7000", "new_str": "7001"},
        {"command": "insert", "path": PATH, "insert_line": 2, "insert_text": "region north\n"},
        {"command": "rename", "old_path": "/memories/shop", "new_path": "/memories/store"},
        {"command": "view", "path": "/memories/store/notes.md"},
    ]
    model.script = [("memory", command) for command in commands]
    messages = [{"role": "user", "content": "Hello"}]
    runner = anthropic.Anthropic().beta.messages.tool_runner(
        model="scripted", max_tokens=100, messages=messages, tools=[tool]
    )
    runner.until_done()
    (result,) = model.requests[-1]["messages"][-1]["content"]
    assert result["content"] == "     1\t  port 7001\n     2\thost kiln\n     3\tregion north"
    assert [hit.record.key for hit in vault.recall("kiln", memory.scope, mode="fast")] == [
        "file:/memories/store/notes.md"
    ]


def test_delete_directory_removes_only_its_files(tool):
    tool.call({"command": "create", "path": "/memories/shop2.md", "file_text": ""})
    tool.call({"command": "delete", "path": "/memories/shop"})
    assert tool.call({"command": "view", "path": "/memories/"}).splitlines()[1:] == ["0\t/memories/shop2.md"]


@pytest.mark.parametrize(
    "command",
    [
        {"command": "view", "path": "/memories/../notes"},
        {"command": "view", "path": "/memories/missing"},
        {"command": "create", "path": "/memories-2/a", "file_text": "a"},
        {"command": "create", "path": "/memories/shop", "file_text": "a"},
        {"command": "create", "path": PATH, "file_text": "a" * 30_000},
        {"command": "str_replace", "path": PATH, "old_str": "o", "new_str": "a"},
        {"command": "insert", "path": PATH, "insert_line": 3, "insert_text": "a"},
        {"command": "rename", "old_path": PATH, "new_path": "/memories/shop"},
        {"command": "delete", "path": "/memories"},
    ],
)
def test_invalid_command_raises_tool_error_and_changes_nothing(tool, command):
    with pytest.raises(ToolError):
        tool.call(command)
    assert tool.call({"command": "view", "path": PATH, "view_range": [2, -1]}) == "     2\thost kiln"
