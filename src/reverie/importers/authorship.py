"""Separates what the person typed from the text that a client, a wrapper or an agent put into the user's turn."""

import re

from reverie.importers.content import extract_element, remove_elements

# The names of elements that a program adds next to the person's text. People write <context> or <instructions>
# themselves, so only compound names count.
_GENERATED_ELEMENT_PATTERN = (
    r"<((?:system|ide|hook|local)[-_](?:reminder|instruction|message|context|result|opened|selection|diagnostics)\w{0,9}"
    r"|(?:session|environment|codex_internal)_context|reverie-memory|qwen:[\w-]{1,40})[ >]"
)
_MAX_ELEMENT_NAMES = 20  # each name costs one pass over the text
# A program wrote the whole of a text that starts with one of these.
_GENERATED_PREFIXES = (
    # Reports of tasks, timers and other agents
    *("<task-notification>", "<agent-message", "<cross-session-message", "<teammate-message", "<channel source="),
    *("<subagent_notification>", "<heartbeat>", "<scheduled-task", "<tick>", "<<autonomous-loop"),
    # Shell commands, hooks and the client's own notices
    *("<local-command-", "<bash-", "<user_shell_command>", "<turn_aborted>", "<user_action>", "[Request interrupted"),
    *("<user-prompt-submit-hook>", "<hook_prompt", "Operation stopped by hook:", "Stop hook feedback"),
    *("Caveat: The messages below were generated", "Base directory for this skill:", "[SUGGESTION MODE"),
    "The user wants to clarify these questions.",
    # The model's own summaries and plans
    *("This session is being continued from a", "Another language model started to solve", "<state_snapshot>"),
    *("Implement the following plan:\n\n#", "PLEASE IMPLEMENT THIS PLAN:\n", "A previous agent produced the plan"),
)
_GENERATED_TEXT_PATTERN = (
    r"Tool loaded\.|Continue from where you left off\.|Unknown (?:skill|slash command|command): \S+"
    r'|\{"task_id":"\w+",.*\}|(?:\[Image(?: #\d+|: [^\]\n]*)\]\s*)+'
)
_IDE_CONTEXT_PREFIXES = ("# Context from my IDE setup", "# Files mentioned by the user")
_IDE_REQUEST_PATTERN = r"(?m)^## My request(?: for Codex)?:"

_MIN_TEMPLATE_CHARS = 500  # by inspection: a person's own "You are ..." is a sentence or two
_ROLE_ASSIGNMENT_PATTERN = r"(?:#+ .*\n+)?(?:You are |You're an? |Your (?:task|job|role) is |你是一|你的任务是)"
_SPEAKER_LABEL_PATTERN = r"(?im)^[#*\[< ]{0,6}(user|human|assistant)(?:#\d{1,5})?[*\]]{0,2}[:>\]]"
_SINGLE_ELEMENT_PATTERN = r"(?s)<(?!pasted_content)([a-z]{1,20}[-_][\w-]{1,40})(?: [^<>]*)?>.*</\1>"


def extract_typed_text(prompt: str) -> str:
    """Return `prompt` without the parts that a program is known to have written."""
    element_names = list(dict.fromkeys(re.findall(_GENERATED_ELEMENT_PATTERN, prompt))) if "<" in prompt else []
    text = remove_elements(prompt, *element_names[:_MAX_ELEMENT_NAMES]).strip()
    if text.startswith(("<command-name>", "<command-message>", "<command-args>")):
        return extract_element(text, "command-args").strip()
    if text.startswith(_IDE_CONTEXT_PREFIXES) or "\n## My request for Codex:" in f"\n{text}":
        *ide_context, request = re.split(_IDE_REQUEST_PATTERN, text)
        return request.strip() if ide_context else ""
    return "" if text.startswith(_GENERATED_PREFIXES) or re.fullmatch(_GENERATED_TEXT_PATTERN, text) else text


def remove_slash_command(text: str) -> str:
    """Return the arguments of a slash command, or else `text`. The dream's command stays, since it mutes its turn."""
    return re.sub(r"^/(?!reverie-dream)[\w:-]+(?:[ \t]+|\Z)", "", text)


def is_probably_scripted(text: str, *, is_first_prompt: bool) -> bool:
    """Whether `text` has the form of a script's or a wrapper's prompt, which transcripts record like a typed one.

    That is a single element with a compound name or, at the start of a conversation, a long template that assigns a
    role or embeds another conversation.
    """
    if text.startswith("<") and re.fullmatch(_SINGLE_ELEMENT_PATTERN, text):
        return True
    if not is_first_prompt or len(text) < _MIN_TEMPLATE_CHARS:
        return False
    if re.match(_ROLE_ASSIGNMENT_PATTERN, text):
        return True
    # Prose before the first speaker label would be the person's request about a pasted conversation.
    first_label = re.search(_SPEAKER_LABEL_PATTERN, text)
    return bool(first_label and all(line[:1] in "-=#<[" for line in text[: first_label.start()].splitlines()))
