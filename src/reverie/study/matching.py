"""Text normalization for comparing concept names. The results are stored in the `key` and `head` columns."""

import re
import unicodedata

# In scripts without spaces, each character is a token. "C++" and "C#" are distinct from "C".
_TOKEN_PATTERN = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+[+#]*"
MIN_CASEFOLDED_CHARS = 3  # in a shorter word, case distinguishes "Go" from "go"


def fold_text(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, character width or whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def tokenize_name(text: str) -> list[str]:
    """Return singular, case-folded tokens. A stemmer would wrongly match "Generators" in "generate a report"."""
    tokens = re.findall(_TOKEN_PATTERN, unicodedata.normalize("NFKC", text))
    return [
        token if len(token) < MIN_CASEFOLDED_CHARS and token.isalpha() else _strip_plural_suffix(token.casefold())
        for token in tokens
    ]


def _strip_plural_suffix(word: str) -> str:
    if len(word) > 4 and word.endswith(("ies", "ie")):
        return word.removesuffix("s")[:-2] + "y"
    if word.endswith(("sses", "xes", "ches", "shes", "che")):
        return word.removesuffix("s")[:-1]
    return word[:-1] if len(word) > 3 and word.endswith("s") and not word.endswith("ss") else word
