"""Secrets that a vendor's prefix or a protocol's syntax identifies."""

from collections.abc import Iterator
from functools import cache

from reverie.text.secret_values import Span, compile_pattern, has_letters_and_digits, is_placeholder

_KEY_CHARACTERS = bytes(ord("x" if b < 128 and (chr(b).isalnum() or chr(b) in "_-") else " ") for b in range(256))
_MIN_KEY_RUN = b"x" * 20
_MAX_PREFIX_DISTANCE = 48  # from the start of a key to its first long run of key characters

# Keys with a known prefix: the space-separated prefixes, and a pattern for the rest of the key.
_KEY_FORMATS = {
    "sk-": r"(?=[\w-]{0,99}?[A-Za-z0-9]{12})(?=[\w-]{0,99}?[A-Z0-9])[\w-]{20,}",
    "sk_prod_ rk_prod_ sm_aat_ sm_pat_ sm_sat_ "
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_ sb_secret_ github_pat_ pypi-AgE ops_eyJ sntrys_ sntryu_": r"[\w-]{16,}",
    "ghp_ gho_ ghu_ ghs_ ghr_ npm_ hf_ gsk_ r8_ sk_ sbp_ xai- pplx- ntn_ secret_ pul- lin_api_ dop_v1_ doo_v1_ "
    "shpat_ shpss_ shpca_ shppa_ lsv2_pt_ lsv2_sk_ rubygems_": r"[A-Za-z0-9]{24}[\w-]*",
    "glpat- glptt- glrt- gldt- glsa_ glc_ dckr_pat_ GOCSPX- nvapi- tvly- figd_ pscale_tkn_ pscale_pw_ tskey- PMAK- "
    "sq0atp- sq0csp- xkeysib- pcsk_ AGE-SECRET-KEY-1 hvs. hvb. ya29. dp.pt. dp.st. 1//0": r"[\w-]{20,}(?:\.[\w-]{2,})*",
    "dor_v1_ api_org_ pnu_ rdme_ shippo_live_ shippo_test_ squ_ sqp_ sqa_ CLOJARS_ p8e- ico- s-s4t2ud- s-s4t2af- "
    "FLWSECK_TEST- FLWSECK- EZAK EZTK AKCp": r"[A-Za-z0-9]{32}[\w-]*",
    "glcbt- glffct- glft- glimt- glagent- gloas- glsoat- GR1348941 HRKU- NRAK- NRII- pscale_oauth_ duffel_live_ "
    "duffel_test_ dnkey- dt0c01. fio-u- fo1_ sgp_ tfp_ tk-us- sha256~": r"[\w-]{20,}(?:\.[\w-]{2,})*",
    "ABSK bedrock-api-key- fm1a_ fm1r_ fm2_ eyJrIjoi ZXlKaGJHY2lP cmVmdGtu EAAM EAAC EAAA "
    "xoxe.xoxb-1- xoxe.xoxp-1-": r"[\w+/-]{50,}=*",
    "A3-": r"[A-Z0-9]{6}-[A-Z0-9-]{29,30}\b",
    "API-": r"[A-Z0-9]{26,}\b",
    "pat": r"[A-Za-z0-9]{14}\.[0-9a-f]{64}",
    "pat. sat.": r"[\w-]{22}\.\w{24}\.\w{20}",
    "v1.0-": r"[0-9a-f]{24}-[0-9a-f]{146}",
    "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-": r"\d[\w-]{10,}",
    "AKIA ASIA ABIA ACCA": r"[A-Z0-9]{16}\b",
    "LTAI AKID": r"[A-Za-z0-9]{16,}",
    "AIza ATATT3": r"[\w=-]{30,}",
    "reverie-invitation-": r"[\w-]{40,}",
    "SG.": r"[\w-]{16,}\.[\w-]{16,}",
    "dapi key- SK": r"[0-9a-f]{32}\b",
    "eyJ": r"[\w-]{8,}+\.[\w-]*+\.[\w-]++(?:\.[\w-]{8,})*",
}

# Secrets identified by their context: a lower-case hint, and a pattern whose last matching group is the secret.
_CONTEXT_PATTERNS = {
    "private key": r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\[rn]|[\"'>+]|\d{1,6}[→\t])*+(?:[A-Za-z0-9+/=]{16,}+|[A-Z][\w-]{1,20}: [^\r\n\\]*+))++"
    r"(?:[^-]{0,99}-----END [A-Z0-9 ]{0,50}-----)?)",
    "private-lines:": r"Private-Lines: \d{1,3}((?:\s++[A-Za-z0-9+/=]{8,}+)++)",
    "://": r"://[^\s:/@]{0,200}+:(?!\d{1,5}[/?#])([^\s\"<>@]{1,200}+"
    r"(?:@(?:[^\s/\"<>@,]{1,99}+|[^\s.:\"<>@,]{1,20}+(?<!/))(?=@)){0,5})@(?=[\w\[/$])|://([A-Za-z0-9]{32,200})@",
    "@tcp(": r":([^\s:@]{1,200})@tcp\(",
    "hooks": r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})",
    "bearer ": r"(?i:\bbearer) {1,9}(?=[\w.~+/-]{0,99}?(?:\d|[a-z][A-Z]{2}))([\w.~+/-]{7,}[\w=]=*)",
    "authorization": r"(?i:authorization)\\?[\"']?\]? ?[:=,] ?\\?[\"']?(?:(?i:basic|bearer|token|apikey|bot) "
    r"(?!auth|token|header|scheme)([\w.~+/-]{8,}=*)|(?=[\w-]{0,99}?\d)([\w.~+/-]{20,}=*))",
    "curl ": r"\s(?:-u ?|--user[ =])[\"']?[^\s:\"']{1,99}:(?!\d{1,5}\b)([^\s\"']+)"
    r"|\s(?:-u ?|--user[ =])[\"']?([\w.-]{16,200}+):(?![^\s\"'])",
    "mysql": r"\bmysql\w{0,9} [^\n|;&]{0,200}?(?<= )-p[\"']?([^\s\"']+)",
    "sshpass ": r"sshpass -p ?[\"']?([^\s\"']+)",
    "redis-cli ": r"redis-cli [^\n|;&]{0,200}?(?<= )-a [\"']?([^\s\"']+)",
    " login ": r"\b(?:docker|podman|az) login [^\n|;&]{0,200}?(?<= )-p [\"']?([^\s\"']+)",
    "identified by": r"(?i:identified by) '([^'\n]{1,200})'",
    "pin": r"\b(?:PIN|pin)(?: code| number|码)?(?: ?[:：=是] ?| is )(\d{4,8})\b(?![.-]\d)",
    "q~": r"(?<![\w~.])([\w~.]{3}\dQ~[\w~.-]{31,40})",
    ".atlasv1.": r"\b(\w{14}\.atlasv1\.[\w=-]{60,})",
    "webhookb2/": r"\.webhook\.office\.com/webhookb2/([\w@/-]{40,})",
    "auth=(": r"auth=\([^,\n]{1,99}+, ?[\"']([^\"'\n]{3,200}+)[\"']",
    "sig=": r"[?&]sig=([\w%+/=-]{20,})",
    "signature=": r"[?&](?:X-Amz-|X-Goog-)?Signature=([\w%+/=-]{20,})",
    ":aa": r"(?<!\d)\d{8,10}:(AA[\w-]{30,})",
}

_COOKIES_PATTERN = (
    r"(?:(?i:cookies?)\\?[\"']? ?[:=] ?|\s(?:-b|--cookie)[ =])\$?\\?[\"']?((?:[\w.-]{1,60}+=[^\s;\"']*+(?:; ?)?)++)"
)


def find_formatted_secrets(text: str, ascii_text: str) -> Iterator[Span]:
    """`ascii_text` is `text` in lower case, with a question mark for each non-ASCII character."""
    if len(text) >= len(_MIN_KEY_RUN):
        key_mask = ascii_text.encode().translate(_KEY_CHARACTERS)
        if _MIN_KEY_RUN in key_mask:
            yield from _find_prefixed_keys(text, key_mask + b" ")
    for hint in _CONTEXT_PATTERNS:
        if hint in ascii_text:
            for match in compile_pattern(_CONTEXT_PATTERNS[hint]).finditer(text):
                if not is_placeholder(match[match.lastindex or 0]):
                    yield match.span(match.lastindex or 0)
    if "cookie" in ascii_text or " -b " in ascii_text:
        yield from _find_cookie_values(text)


@cache
def _group_key_formats() -> dict[str, list[tuple[str, str]]]:
    """Return each prefix with its body pattern, by the prefix's first two characters."""
    formats: dict[str, list[tuple[str, str]]] = {}
    for prefixes, body_pattern in _KEY_FORMATS.items():
        for prefix in prefixes.split():
            formats.setdefault(prefix[:2], []).append((prefix, body_pattern))
    return formats


def _find_prefixed_keys(text: str, key_mask: bytes) -> Iterator[Span]:
    """Try the prefixes only at the word starts up to each long run of key characters."""
    formats, position = _group_key_formats(), 0
    word_start_pattern = compile_pattern(r"(?:(?<![\w-])|(?<=\\n)|(?<=:-))\w")
    while (run_start := key_mask.find(_MIN_KEY_RUN, position)) >= 0:
        window_start = max(position, run_start - _MAX_PREFIX_DISTANCE)
        window_start = max(window_start, text.rfind(" ", window_start, run_start))
        position = key_mask.index(b" ", run_start)
        for word in word_start_pattern.finditer(text, window_start, run_start + 2):
            start = word.start()
            for prefix, body_pattern in formats.get(text[start : start + 2], ()):
                if text.startswith(prefix, start) and (
                    body := compile_pattern(body_pattern).match(text, start + len(prefix))
                ):
                    position = max(position, body.end())
                    yield start, body.end()


def _find_cookie_values(text: str) -> Iterator[Span]:
    for cookies in compile_pattern(_COOKIES_PATTERN).finditer(text):
        for cookie in compile_pattern(r"([\w.-]{1,60}+)=([^\s;]*+)").finditer(text, *cookies.span(1)):
            name, value = cookie[1].lower(), cookie[2]
            is_credential = (
                has_letters_and_digits(value)
                or len(value) >= 16
                or any(word in name for word in ("sess", "sid", "auth", "token"))
            )
            if (
                len(value) >= 8
                and is_credential
                and name not in ("domain", "path", "expires")
                and not is_placeholder(value)
            ):
                yield cookie.span(2)
