"""Matches a trigger's command prefix against commands, in any of their equivalent spellings.

This module runs before tool calls, so it must import little.
"""

import re
from collections.abc import Callable
from itertools import pairwise, takewhile

from reverie.context.shell import get_program_name, parse_command_line

# By program, because a letter means different things: `-f` is `--filename` to kubectl.
_PACKAGE_MANAGER_OPTIONS = {"--global": "-g"}
_OPTION_ALIASES = {
    "git": {"--force": "-f"},
    "rm": {"--force": "-f", "--recursive": "-r", "-R": "-r"},
    "npm": _PACKAGE_MANAGER_OPTIONS,
    "pnpm": _PACKAGE_MANAGER_OPTIONS,
}
_SUBCOMMAND_ALIASES = {"npm": {"i": "install", "add": "install"}, "pnpm": {"i": "install"}}
_GIT_DIRECTORY_OPTIONS = ("-C", "--git-dir", "--work-tree")
_GIT_VALUE_OPTIONS = (*_GIT_DIRECTORY_OPTIONS, "-c", "--namespace")  # they precede the subcommand
_PUSH_VALUE_OPTIONS = ("-o", "--push-option", "--repo", "--receive-pack", "--exec")
_FILE_OPERAND_PATTERN = re.compile(r".*(?:\.[A-Za-z]*|/)")  # `git checkout a.txt` stays on the branch
_COMBINED_OPTIONS_PATTERN = re.compile(r"-[A-Za-z]{2,4}")  # a longer word is one option, as in `find -delete`


def add_equivalent_commands(commands: list[list[str]], find_branch: Callable[[], str | None]) -> list[list[str]]:
    """Return `commands` and other spellings of them. `find_branch` returns the branch on which the line starts."""
    equivalents: list[list[str]] = []
    switched_branches: list[str | None] = []  # None if a command changed the directory
    for program, *arguments in commands:
        name = get_program_name(program)
        if name in ("cd", "pushd"):
            switched_branches.append(None)
        elif re.fullmatch(r"python[\d.]*", name) and arguments[:1] == ["-m"] and arguments[1:]:
            equivalents.append(arguments[1:])
        elif name == "git":
            is_elsewhere = False
            while arguments[:1] and arguments[0].startswith("-"):
                is_elsewhere |= arguments[0].partition("=")[0] in _GIT_DIRECTORY_OPTIONS
                arguments = arguments[2 if arguments[0] in _GIT_VALUE_OPTIONS else 1 :]
            equivalents.append([program, *arguments])
            subcommand, *operands = [
                word
                for previous, word in pairwise(["", *arguments])
                if not word.startswith("-") and previous not in _PUSH_VALUE_OPTIONS
            ] or [""]
            if subcommand in ("checkout", "switch") and operands and "--" not in arguments:
                may_name_files = subcommand == "checkout" and "-b" not in arguments
                if not (may_name_files and any(map(_FILE_OPERAND_PATTERN.fullmatch, operands))):
                    switched_branches.append(operands[0])
            elif subcommand == "push":
                branch = None if is_elsewhere else switched_branches[-1] if switched_branches else find_branch()
                equivalents += _expand_push(arguments, operands, branch)
    return [*commands, *equivalents]


def matches_prefix(commands: list[list[str]], prefix: str) -> bool:
    program, *arguments = prefix.split()
    if "'" in prefix or '"' in prefix:
        program, *arguments = next(iter(parse_command_line(prefix)[0]), [prefix])
    name = get_program_name(program)
    return any(
        _starts_with_arguments(name, _normalize_arguments(name, words[1:]), _normalize_arguments(name, arguments))
        for words in commands
        if program.removeprefix("./") in (words[0].removeprefix("./"), get_program_name(words[0]))
    )


def _expand_push(arguments: list[str], operands: list[str], branch: str | None) -> list[list[str]]:
    """Return `git push REMOTE BRANCH` for each branch that is written, such as main for `HEAD:main`."""
    options = [word for word in arguments if word.startswith("-")]
    remote, *refspecs = operands or ["origin"]
    commands = []
    for refspec in refspecs or ([] if "--tags" in options else ["HEAD"]):
        destination = refspec.rpartition(":")[2].removeprefix("+").removeprefix("refs/heads/")
        if target := branch if destination == "HEAD" else destination:
            commands.append(["git", "push", *options, *["-f"] * refspec.startswith("+"), remote, target])
    return commands


def _normalize_arguments(program_name: str, arguments: list[str]) -> list[str]:
    """Split combined options such as `-rf`, and replace aliases."""
    aliases = _OPTION_ALIASES.get(program_name, {}) | _SUBCOMMAND_ALIASES.get(program_name, {})
    words: list[str] = []
    for word in arguments:
        words += [f"-{letter}" for letter in word[1:]] if _COMBINED_OPTIONS_PATTERN.fullmatch(word) else [word]
    return [aliases.get(word, word) for word in words]


def _starts_with_arguments(program_name: str, words: list[str], arguments: list[str]) -> bool:
    """The operands of `words` must start with those of `arguments`, and include their options in any order."""
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if [word for word in words if not word.startswith("-")][: len(operands)] != operands:
        return False
    # Without a subcommand, an option after an operand may be a script's: `python tool.py -c`.
    is_any_order = bool(operands) or program_name in _OPTION_ALIASES
    searched_words = words if is_any_order else list(takewhile(lambda word: word.startswith("-"), words))
    options = {*searched_words, *(word.partition("=")[0] for word in searched_words)}
    return options.issuperset(argument for argument in arguments if argument.startswith("-"))
