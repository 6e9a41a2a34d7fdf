"""Replaces secrets and private passages before a text is stored.

Every write passes through here, hooks included, so a pattern is compiled only once a cheap hint has matched.
Each repetition is bounded, possessive or consumed by its match, which keeps the time linear.
"""

from collections.abc import Iterator

from reverie.text.secret_formats import find_formatted_secrets
from reverie.text.secret_labels import find_labelled_secrets
from reverie.text.secret_values import Span, compile_pattern

REDACTED_PLACEHOLDER = "[REDACTED]"
PRIVATE_PLACEHOLDER = "[private]"
MIN_SECRET_TEXT_CHARS = 6  # a label and a value
_ID_CHARACTERS = "0123456789abcdef-"  # of a UUID or a digest; no label or key prefix consists of these

_PRIVATE_TOKEN_PATTERN = r"""(?x)
    (?P<fence> ``` ) | `` [^\n]{1,500}? `` | ` [^`\n]++ `  # a tag in a code span is only text
  | (?!(?<=\w)<Private>)  # Key<Private> is code
    (?i: (?P<opening> <private (?: \s++ [\w-]++ = [^<>]{0,200}+ )? \s*+ > ) | (?P<closing> </private \s*+ > ) )
"""


def clean_text(text: str) -> str:
    """Return `text` as valid Unicode without NULs or secrets."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return redact_secrets(text.replace("\0", "\ufffd"))


def redact_secrets(text: str) -> str:
    """Return `text` without its secrets and `<private>` passages. It is idempotent."""
    if len(text) < MIN_SECRET_TEXT_CHARS or not text.lstrip(_ID_CHARACTERS):
        return text
    while True:
        if "<" in text and (spans := list(find_private_spans(text))):
            text = replace_spans(text, spans, PRIVATE_PLACEHOLDER)
        elif spans := find_secret_spans(text):
            text = replace_spans(text, spans, REDACTED_PLACEHOLDER)
        else:
            return text


def replace_spans(text: str, spans: list[Span], placeholder: str) -> str:
    pieces, position = [], 0
    for start, stop in sorted(spans):
        if start >= position:
            pieces += [text[position:start], placeholder]
        position = max(position, stop)
    return "".join(pieces) + text[position:]


def find_private_spans(text: str) -> Iterator[Span]:
    """Yield each `<private>` element. An unclosed one runs to the end of `text`, unless it opens in a code block."""
    if "<private" not in text.lower():
        return
    depth = start = 0
    last_closing_offset = _to_lowercase_ascii(text).rfind("</private")
    is_in_code_block = is_opened_in_code_block = False
    for token in compile_pattern(_PRIVATE_TOKEN_PATTERN).finditer(text):
        if token["fence"]:
            is_in_code_block = not is_in_code_block
            if is_opened_in_code_block and token.start() > last_closing_offset:
                depth = 0
        elif token["opening"]:
            if not depth:
                start, is_opened_in_code_block = token.start(), is_in_code_block
            depth += 1
        elif token["closing"] and depth:
            depth -= 1
            if not depth:
                yield start, token.end()
    if depth:
        yield start, len(text)


def _to_lowercase_ascii(text: str) -> str:
    """Unlike `str.lower`, this keeps every offset."""
    return (text if text.isascii() else text.encode("ascii", "replace").decode()).lower()


def find_secret_spans(text: str) -> list[Span]:
    ascii_text = _to_lowercase_ascii(text)
    return [*find_formatted_secrets(text, ascii_text), *find_labelled_secrets(text, ascii_text)]
