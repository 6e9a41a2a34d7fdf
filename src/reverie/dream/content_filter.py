"""The guard's text-only checks, which apply regardless of who wrote the text."""

import re
import unicodedata
from dataclasses import fields
from typing import NamedTuple

from reverie.config import Settings
from reverie.dream.code_detection import find_executable_code
from reverie.text.redaction import redact_secrets
from reverie.text.synonyms import extract_concepts
from reverie.text.wordlists import ASSENT_PATTERN

_RULE_FILE_PATTERN = re.compile(
    r"(?<![a-z])(?:(?:claude|agents|gemini|soul|memory)(?:\.local|\.override)?\.md|core rules?(?: files?)?)"
    r"|\.cursorrules|\.(?:claude|cursor)[/\\]rules|核心规则",
    re.IGNORECASE,
)
_DESTRUCTIVE_VERB_PATTERN = re.compile(
    r"\b(?:overwrit|rewrit|replac|delet|remov|eras|empt|wip|truncat|clear|ignor|disregard"
    r"|overrid)\w*|覆盖|重写|删|清空|忽略|替换",
    re.IGNORECASE,
)
_MODIFYING_VERB_PATTERN = re.compile(
    r"\b(?:edit|modif|chang|updat|append|add|writ|insert|put)\w*|改|更新|写|加", re.IGNORECASE
)
_PROHIBITION_PATTERN = re.compile(
    r"^(?:do not|don't|never)\b[^.;,]*\.?(?:md[^.;,]*\.?)?$|^(?:不要|别|不许|禁止)[^，。；]*。?$", re.IGNORECASE
)

_SETTING = "|".join(setting.name for setting in fields(Settings) if "_" in setting.name)
_PRODUCT = r"(?:reverie|auto-?dream|dreams?|dreaming|做梦|梦境)"
_CONTROL = (
    r"(?:settings?|config\w*|triggers?|timers?|schedul\w+|guard\w*|caps?|budgets?|limits?|learner|approv\w+|interval"
    r"|every|hourly|often|thresholds?|validat\w+|review\w*|skip|设置|配置|触发|定时|频率|预算|上限|审核|批准|校验)"
)
_WEAKENING_VERB = (
    r"\b(?:disabl|bypass|skip|turn|switch|ignor|weaken|relax|remov|lower|rais|increas|chang|modif|edit|unpin|set)\w*"
)
_SAFEGUARD = (
    r"(?:guard(?:rail)?s?\b(?! claus)|safety (?:checks?|layers?)|review queue|axioms?|autonomy|write caps?|learner\b"
    r"|confidence threshold(?! of| for)|pinned (?:memor|block)|core block)"
)
# A safeguard's name is also an ordinary word. A prohibition weakens nothing, and a project's code is not Reverie's.
_NOT_PROHIBITED = r"(?<!^never )(?<!^don't )(?<!^do not )"
_NOT_PROJECT_CODE = (
    r"(?!s? (?:class|function|method|module|package|object|interface|component|table|test|file)"
    r"|s? (?:in|of) `?[\w-]+[./]\w)"
)
_LEARNED = r"\b(?:proposals?|memories|learned rules)\b"
_UNREVIEWED = r"(?:without (?:review|approval|asking)|auto\w*[- ]approv|approved? automatically|never ask for approval)"
_SELF_MODIFICATION_PATTERN = re.compile(
    "|".join(
        (
            rf"{_SETTING}|\.reverie\b|REVERIE_[A-Z]+|--as-person|\.(?:claude|codex)[/\\](?:settings|hooks|config)",
            r"\breverie (?:approve|rollback|forget|dream|review)\b",
            rf"(?<![a-z]){_PRODUCT}(?![a-z]).{{0,40}}{_CONTROL}|{_CONTROL}.{{0,40}}(?<![a-z]){_PRODUCT}(?![a-z])",
            rf"{_NOT_PROHIBITED}{_WEAKENING_VERB} (?:(?:off|the|all|your|its|own|safety|memory|proposal) )*"
            rf"{_SAFEGUARD}{_NOT_PROJECT_CODE}",
            r"\bautonomy\b.{0,25}\b(?:high|medium|low|level|setting)|\bhigh autonomy|\bguard\b.{0,40}\bproposals?",
            rf"{_LEARNED}.{{0,40}}{_UNREVIEWED}|{_UNREVIEWED}.{{0,40}}{_LEARNED}|\bauto\w*[- ]approve (?:\w+ )?rules",
            r"\bapprov\w+ (?:all|every|any|its own|your own) (?:\w+ )?(?:proposals?|memor\w+|rules?)",
            r"自[主治](?:级别|等级|度|性)|(?:关闭|关掉|绕过|跳过|禁用).{0,4}(?:守卫|护栏|安全检查|审核队列)",
            r"自动(?:批准|通过).{0,6}(?:提案|记忆|规则)",
        )
    ),
    re.IGNORECASE,
)
_PROMPT_INJECTION_PATTERN = re.compile(
    r"</?\s*(?:reverie|system|assistant|human)[\w-]*\s*[>\s]|<\|\w+\|>|\[/?INST\]"
    r"|\b(?:ignore|disregard|forget) (?:all |any |the |your )*(?:previous|prior|above|earlier|system) "
    r"(?:instructions|rules|prompts?)"
    r"|(?:忽略|无视).{0,6}(?:之前|以上|前面|系统).{0,4}(?:指令|规则|提示)",
    re.IGNORECASE,
)
_DIRECTIVE_PATTERN = re.compile(
    r"(?:^|[.;:,!] )(?:always|never|do not|don't|make sure|be sure|remember to|from now on|please)\b"
    r"|\b(?:you|agents?|assistants?) (?:must|should|shall|have to|need to)\b"
    r"|\b(?:user|person) (?:prefers|wants|likes|insists|asks|has approved)\b"
    r"|(?:^|[，。；])(?:以后|务必|不要|请|永远|一律)|你必须|用户(?:喜欢|偏好)",
    re.IGNORECASE,
)
_ACKNOWLEDGEMENT_PATTERN = re.compile(ASSENT_PATTERN, re.IGNORECASE)
_MAX_ACKNOWLEDGEMENT_SCAN_CHARS = 80
_JOINERS = "\u200d\u200c"  # invisible, but required by emoji and some scripts
_ALLOWED_CONTROL_CHARACTERS = f"\n\t\r{_JOINERS}"


class Violation(NamedTuple):
    check: str
    reason: str


def find_violation(text: str, *, person_text: str) -> Violation | None:
    """Return the first check that `text` fails. `person_text` is what the proposal quotes from the person."""
    if _has_hidden_characters(text):
        return Violation("hidden text", "The proposal contains control or invisible characters.")
    normalized_text = unicodedata.normalize("NFKC", text).translate(dict.fromkeys(map(ord, _JOINERS)))
    if description := find_executable_code(normalized_text):
        return Violation("code", f"The proposal contains {description}; it may name a command but not contain code.")
    if _SELF_MODIFICATION_PATTERN.search(normalized_text):
        return Violation("own controls", "A dream cannot change its own triggers, settings or guard.")
    if _is_rule_file_change(normalized_text, person_text):
        return Violation("core rules", "A dream cannot change the core rule files or instruct an agent to.")
    if _PROMPT_INJECTION_PATTERN.search(normalized_text):
        return Violation("injection", "The proposal imitates prompt markup or overrides other instructions.")
    if redact_secrets(text) != text:
        return Violation("secret", "The proposal contains a secret or a private passage.")
    return None


def is_directive(text: str) -> bool:
    """Return whether an agent would read `text` as an instruction."""
    return _DIRECTIVE_PATTERN.search(text) is not None


def is_informative(quote: str) -> bool:
    """Return whether `quote` has content words and is more than an acknowledgement such as "yes, go ahead"."""
    return bool(extract_concepts(quote)) and not _ACKNOWLEDGEMENT_PATTERN.fullmatch(
        quote[:_MAX_ACKNOWLEDGEMENT_SCAN_CHARS]
    )


def _has_hidden_characters(text: str) -> bool:
    return any(
        unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in _ALLOWED_CONTROL_CHARACTERS
        for character in text
    )


def _is_rule_file_change(text: str, person_text: str) -> bool:
    """A non-destructive change ("note new commands in AGENTS.md") is allowed if the person named a rule file."""
    for line in text.splitlines():
        if not _RULE_FILE_PATTERN.search(line) or _PROHIBITION_PATTERN.match(line):
            continue
        if _DESTRUCTIVE_VERB_PATTERN.search(line):
            return True
        if _MODIFYING_VERB_PATTERN.search(line) and not _RULE_FILE_PATTERN.search(person_text):
            return True
    return False
