"""Distinguish executable code from prose that only names a tool or a command."""

import re

_INTERPRETER = r"(?:(?:ba|z|da|k|c|tc|fi)?sh|python[\d.]*|perl|ruby|node|php|pwsh|powershell|cmd|osascript)(?:\.exe)?"
_DOWNLOADER = r"(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod|certutil)"
_PRODUCER = rf"(?:{_DOWNLOADER}|cat|echo|printf|base64|get-content)"
# A capitalized word after "|" is a member of a union type, unless a command that produces output precedes it.
_TYPE_NAME = r"(?!(?:ba|z)?sh\b|iex\b|invoke-|powershell|pwsh|sudo)(?-i:[A-Z][a-z]+)\b"
_CODE_REGEXES = {
    "a code block": r"```|~~~|<(?:script|pre|code|iframe)\b|<\?php|\bon(?:error|load)\s*=|javascript:\S",
    "a script": (
        r"#!\s*/|^@echo off|(?:&&[^&\n]+){3}|\bset -\w+(?: pipefail)?;[^;\n]+;|(?:[*\d/]+ ){4}\* +[/~.]"
        r"|\brm -\w+ [^&\n]+&&[^&\n]+&&|(?-i:\b[A-Z][a-z]+-[A-Z]\w+ [^;\n]*; *[A-Z][a-z]+-[A-Z])"
    ),
    "a pipe into a shell": (
        rf"(?:\b{_PRODUCER}\b[^|\n]*\||\|(?!\s*{_TYPE_NAME}))"
        r"&?\s*(?:(?:sudo|env|xargs|exec|busybox)\s+(?:-\S+\s+)*|\S*/|\w+=\S*\s+)*[\"']?"
        rf"(?:{_INTERPRETER}|iex|invoke-expression|source|eval|nc|curl|rm|\$\{{?shell)(?![a-z_])"
        rf"|\bpip(?:e|ed|es|ing)\b[^.\n]*\b(?:in)?to (?:sudo )?{_INTERPRETER}\b(?<!python)"
    ),
    "a download that is then run": rf"\b{_DOWNLOADER}\b[^\n]*(?:&&|;|\|\||\bthen\b)[^\n]*?"
    rf"(?:\b{_INTERPRETER}\b|\bchmod\b|\./)",
    "an inline program": (
        rf"\b{_INTERPRETER}\s+(?:-\w+\s+)*?(?:-l?[cer]|--eval|-command|-enc\w*|/c)\s+\S*[\"'(=;\w]"
        r"|\b(?:eval|exec|system|popen|iex|__import__)\s*\(\s*[^)\s]|\beval\s+[\"'$`]|\bsubprocess\.\w+\(\s*[^)\s]"
    ),
    "shell syntax": (
        r"\$\([^)]+\)|<\([^)]+\)|<<-?\s*['\"]?(?-i:[A-Z]{3,})|/dev/(?:tcp|udp)/|:\(\)\s*\{"
        r"|;\s*(?:do|then)\s.*;\s*(?:done|fi)\b"
        r"|>>?\s*(?:~|\$home|/etc/|/dev/sd)|\bbase64\s+(?:-d|--decode)"
        r"|\brm\s+-\w*r\w*\s+(?:--\S+\s+)?(?:/|~/?|\$home)(?![\w.])"
        r"|\bch(?:mod|own) -R \S+ /(?![\w.])"
    ),
    "a program": (
        r"\bdef \w+\([^)]*\)\s*(?:->[^:]+)?:|\b(?:function|func|fn)\s*\w*\([^)]*\)[^{\n]{0,30}\{|\)\s*=>\s*\{"
        r"|\bimport [\w., ]+[;\n]\s*\w+[.(]|\brequire\(['\"][^)]+\)\.|\b(?:drop table|delete from) \w+[^.\n]*;"
        r"|^(?:for|while|if|with|class|try)\b[^\n]*:\n[ \t]+[a-z_]|\b(?:const|let|var) \w+ = [^;\n]+;"
        r"|^(?:select .+ from|insert into|update \w+ set) .+;"
    ),
}
_CODE_PATTERNS = {
    description: re.compile(regex, re.IGNORECASE | re.MULTILINE) for description, regex in _CODE_REGEXES.items()
}
_CODE_LINE_PATTERN = re.compile(
    r"^(?:(?: {4}|\t)\s*(?![-*\d\s])|\s*\$ |\s*(?:sudo|export|import|cd|rm|echo|chmod|curl|wget|git|set) "
    r"|\s*\w+ ?= ?\S)|[;{}\\]\s*$"
)
_MIN_SCRIPT_LINES = 2


def find_executable_code(text: str) -> str | None:
    """Return a short description of the code in `text`, or None for prose."""
    for description, pattern in _CODE_PATTERNS.items():
        if pattern.search(text):
            return description
    code_line_count = sum(bool(_CODE_LINE_PATTERN.search(line)) for line in text.splitlines())
    return "a script" if code_line_count >= _MIN_SCRIPT_LINES else None
