"""The line that invites the agent to store a correction. The hook imports this module on every prompt."""

import re

# Capture removes the element, so the line never counts as the user's words.
INVITATION = (
    "<reverie-memory>If this prompt corrects you or states something lasting, call Reverie's `remember` with it, "
    "and with the user's exact words as `quote`.</reverie-memory>"
)
_MAX_SCANNED_CHARS = 400  # at each end: the middle of a long prompt is mostly pasted text
_CLAUSE_START = r"(?:^|[.,;:!?\n-] ?|\b(?:and|but|please|also|so) )"
_ENGLISH_REGEX = (
    rf"{_CLAUSE_START}(?:always|never(?! mind)|do(?:n'?t| not)(?! (?:we|you|worry|know))|stop \w+ing|avoid|remember)\b"
    r"|\b(?:from now on|going forward|in (?:the )?future|next time|every time|whenever|keep in mind|as a rule|prefer"
    r"|(?:should|must|we|i|you) (?:always|never)|(?:should|must)(?:n'?t| not)|you (?:should|keep|forgot|need to)"
    r"|i (?:already )?(?:told|said|asked)|i (?:don'?t (?:like|want)|hate|dislike|avoid)|we (?:don'?t |only )?use"
    r"|why (?:did|are|do) you|not supposed to|make sure|rather than|instead of)\b"
    r"|^(?:no|nope|nah|wrong)\b(?! (?:need|worries|problem|thanks))\W+(?:\S+ ){2}"  # a refusal that goes on
    r"|\w(?:,| -) not (?!sure|just|only|yet)\S|\b(?:that|this)(?:'s| is) (?:wrong|incorrect|not (?:what|how|right))"
    r"|\b(?:any ?more|no longer|changed my mind"
    r"|(?:we|i)(?:'ve| have)? (?:decided|agreed|(?:switched|moved) (?:to|from)))\b"
)
_CHINESE_REGEX = (
    "以后|今后|下次|每次|记住|记得|一律|永远|必须|务必|一定要|不要|不许|不准|禁止"
    "|别再|别用|不应该|说过|怎么又|我(?:不|更|比较)?(?:喜欢|习惯)"
    "|^(?:不对|不是|错了|不[，,]).{4}|而不是|[，,]不[是用]|不再|改用|决定"
)


def is_invitation_due(prompt: str) -> bool:
    """Return whether `prompt` looks like a correction or a lasting statement. The agent judges whether it is one."""
    if len(prompt) > 2 * _MAX_SCANNED_CHARS:
        prompt = f"{prompt[:_MAX_SCANNED_CHARS]} {prompt[-_MAX_SCANNED_CHARS:]}"
    text = prompt.lower().replace("’", "'")
    return bool(re.search(_ENGLISH_REGEX, text) or (not text.isascii() and re.search(_CHINESE_REGEX, text)))
