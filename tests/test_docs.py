"""The manual's examples run, and its commands, options and links exist."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import reverie
from reverie.interfaces.cli import build_app
from tests.reference import list_commands

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]}
COMMON_OPTIONS = {"--json", "--vault", "--as-person", "--help"}


def list_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.S | re.M)


@pytest.fixture(scope="module")
def commands():
    return dict(list_commands(get_command(build_app())))


# The example in ledger.md is a verifier, which the audit tests run on tampered vaults.
@pytest.mark.parametrize("page", [name for name in sorted(PAGES.keys() - {"ledger.md"}) if "```python" in PAGES[name]])
def test_python_examples_run_and_create_vault(page, home):
    namespace = {}
    for example in list_code_blocks(page, "python"):
        exec(example, namespace)
    assert list(home.rglob("*.db")) != []


def test_readme_python_example_prints_recalled_memory(capsys):
    exec(list_code_blocks("README.md", "python")[0], {})
    with reverie.open("notes.db") as vault:
        (memory,) = vault.memories(all_scopes=True)
    assert capsys.readouterr().out.strip() == memory.text


def test_readme_commands_recall_current_and_past_value(cli):
    outputs = [
        cli(*shlex.split(line, comments=True)[1:]) for line in list_code_blocks("README.md", "sh")[1].splitlines()
    ]
    current_output, past_output = outputs[2:4]
    assert "Thursdays" in current_output
    assert "Tuesdays" not in current_output
    assert "Tuesdays" in past_output
    assert "Thursdays" not in past_output


def test_every_command_has_help(commands):
    assert [path for path, command in commands.items() if not command.help] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_page_names_only_existing_commands_and_options(page, commands):
    for line in re.findall(r"(?:`|^|\$ )reverie ([a-z][^`#\n>]*)", PAGES[page], re.M):
        words = tuple(line.split())
        assert words[:1] in commands, line
        command = commands.get(words[:2]) or commands[words[:1]]
        options = {name for parameter in command.params for name in [*parameter.opts, *parameter.secondary_opts]}
        assert set(re.findall(r"--[a-z-]+", line)) <= options | COMMON_OPTIONS, line


@pytest.mark.parametrize("page", sorted(PAGES))
def test_page_links_only_to_existing_files(page):
    directory = ROOT if page.startswith("README") else ROOT / "docs"
    links = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S))
    assert [link for link in links if not (directory / link).exists()] == []


def test_help_names_every_command(cli, commands):
    assert {path[0] for path in commands} <= set(re.findall(r"\w+", cli("--help")))
