"""Cloze deletions in Anki's notation: {{c1::hidden}} or {{c1::hidden::hint}}, which may nest."""

import re

from reverie.errors import InvalidInput

CLOZE_START_PATTERN = re.compile(r"\{\{c(\d+)::")
MAX_CLOZE_NUMBER = 500
_DELIMITER_PATTERN = re.compile(rf"{CLOZE_START_PATTERN.pattern}|[{{}}]")


def list_cloze_numbers(text: str) -> list[int]:
    """Return the cloze numbers in `text`, or [0] if it has none. Raise InvalidInput for a malformed deletion."""
    numbers = set(CLOZE_START_PATTERN.findall(text))
    if not all(len(number) < 4 and 0 < int(number) <= MAX_CLOZE_NUMBER for number in numbers):
        raise InvalidInput(f"Cloze numbers must be from c1 to c{MAX_CLOZE_NUMBER}.")
    render_cloze(text, 0, reveal=True)  # validates the nesting
    return sorted(set(map(int, numbers))) or [0]


def render_cloze(text: str, cloze_number: int, *, reveal: bool) -> str:
    """Return `text` with deletion `cloze_number` in brackets, hidden or revealed, and the others as plain text."""
    stack: list[tuple[int, list[str]]] = [(0, [])]  # the number and the rendered pieces of each open deletion
    offset = 0
    for start, stop, opened_number in _list_delimiters(text, balance_braces=True) or _list_delimiters(text):
        number, pieces = stack[-1]
        piece, offset = text[offset:start], stop
        if opened_number:
            pieces.append(piece)
            stack.append((int(opened_number), []))
            continue
        piece, _, hint = piece.partition("::")
        content = "".join(pieces) + piece
        if not content.strip():
            raise InvalidInput(f"The cloze deletion c{number} is empty; write {{{{c{number}::hidden words}}}}.")
        stack.pop()
        stack[-1][1].append(content if number != cloze_number else f"[{content if reveal else hint or '...'}]")
    if len(stack) > 1:
        raise InvalidInput(f"The cloze deletion c{stack[-1][0]} is not closed; end it with }}}}.")
    return "".join(stack[0][1]) + text[offset:]


def _list_delimiters(text: str, *, balance_braces: bool = False) -> list[tuple[int, int, str | None]]:
    """Return (start, stop, cloze number or None) of each opening and closing delimiter.

    With `balance_braces`, braces opened inside a deletion close first, as in LaTeX; if they never do, return [].
    """
    delimiters: list[tuple[int, int, str | None]] = []
    brace_depths: list[int] = []  # one for each open deletion
    for match in _DELIMITER_PATTERN.finditer(text):
        if match[1]:
            delimiters.append((*match.span(), match[1]))
            brace_depths.append(0)
        elif not brace_depths or match.start() < delimiters[-1][1]:
            continue
        elif match[0] == "{":
            brace_depths[-1] += balance_braces
        elif brace_depths[-1]:
            brace_depths[-1] -= 1
        elif text.startswith("}}", match.start()):
            delimiters.append((match.start(), match.start() + 2, None))
            brace_depths.pop()
    return [] if balance_braces and brace_depths else delimiters
