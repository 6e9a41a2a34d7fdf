"""Splits a shell line into its commands, for matching triggers. Nothing is expanded or run.

`shlex` does not suffice: it drops the difference between a quoted and an unquoted `;`, and rejects here-documents.
"""

import re
from itertools import pairwise

MAX_NESTING_DEPTH = 4
_TOKEN_PATTERN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<heredoc>(?<!<)<<-?[ \t]*\\?['"]?(?P<delimiter>[A-Za-z_][\w.-]*)['"]?)
    |(?P<redirection>(?:\d?>[>|&]?|&>>?|\d?<+&?)(?!\())
    |(?P<separator>[;&|()`\n])
    |\\\n
    |(?P<word>(?:[^\s;&|()`<>'"\\]+|\\.|'[^']*'|"(?:
        \$\(cat\s*<<-?\s*['"]?(?P<end>\w+).*?\n[ \t]*(?P=end)\s*\)  # a here-document, whose quotes do not end the word
        |[^"\\$]+|\\.|\$)*+")++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING_PATTERN = re.compile(r"""'([^']*)'|"((?:[^"\\]+|\\.)*+)"|\\\n|\\([^\w.])""", re.DOTALL)
_SUBSTITUTION_PATTERN = re.compile(r"(?<!\\)(?:\$\(((?:[^()]+|\([^()]*\))*+)\)|`([^`]*)`)")
_KEYWORDS = frozenset(("if", "then", "elif", "else", "while", "until", "do", "!", "{"))
# Programs that run the command in their arguments, with their options that take a value.
_WRAPPER_OPTIONS = {
    "sudo": ("-u", "-g"),
    "env": ("-u", "-C"),
    "nice": ("-n",),
    "timeout": ("-s", "-k"),
    "xargs": ("-I", "-n", "-P", "-L", "-d"),
    **dict.fromkeys(("command", "exec", "nohup", "time"), ()),
}
_SHELLS = frozenset(("sh", "bash", "zsh", "dash"))


def parse_command_line(line: str, depth: int = 0) -> tuple[list[list[str]], list[str]]:
    """Return the words of each command in `line`, and the files that it redirects from or to.

    A wrapped command (`sudo rm x`) is returned both with and without its wrapper.
    """
    commands: list[list[str]] = [[]]
    redirected_paths: list[str] = []
    nested_lines, delimiters = [], []
    position, is_redirection = 0, False
    while match := _TOKEN_PATTERN.search(line, position):
        position, token = match.end(), match[0]
        if match["heredoc"]:
            delimiters.append(match["delimiter"])
        elif match["separator"]:
            commands.append([])
            while token == "\n" and delimiters:  # a here-document is data
                end = re.compile(rf"(?m)^[ \t]*+{re.escape(delimiters.pop(0))}\r?$").search(line, position)
                position = end.end() if end else len(line)
        elif match["word"]:
            word = _QUOTING_PATTERN.sub(lambda part: part[1] or part[2] or part[3] or "", token)
            (redirected_paths if is_redirection else commands[-1]).append(word)
            if not match["end"]:
                for part in _QUOTING_PATTERN.finditer(token):
                    nested_lines += ["".join(groups) for groups in _SUBSTITUTION_PATTERN.findall(part[2] or "")]
        is_redirection = bool(match["redirection"])

    commands = [unwrapped for words in commands for unwrapped in _unwrap_command(words)]
    for program, *arguments in commands:
        if program == "eval":
            nested_lines.append(" ".join(arguments))
        elif get_program_name(program) in _SHELLS:
            nested_lines += [value for option, value in pairwise(arguments) if re.fullmatch(r"-[a-z]*c", option)]
    for nested_line in nested_lines if depth < MAX_NESTING_DEPTH else ():
        nested_commands, nested_paths = parse_command_line(nested_line, depth + 1)
        commands += nested_commands
        redirected_paths += nested_paths
    return commands, redirected_paths


def get_program_name(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")


def _unwrap_command(words: list[str]) -> list[list[str]]:
    commands: list[list[str]] = []
    index = 0
    while index < len(words) and len(commands) <= MAX_NESTING_DEPTH:
        word = words[index]
        index += 1
        if word in _KEYWORDS or ("=" in word and word.partition("=")[0].isidentifier()):
            continue
        commands.append(words[index - 1 :])
        options = _WRAPPER_OPTIONS.get(get_program_name(word))
        if options is None or words[index - 1 : index + 1] == ["command", "-v"]:
            break
        while index < len(words) and words[index][:1] in "-0123456789":  # an option, or a duration
            index += 2 if words[index] in options else 1
    return commands
