"""Recognize a sentence that states a choice of tool, a preference, a decision or a fact outright."""

import re

from reverie.dream.signals import detect_signals

# A preference is "I", any adverbs, a verb of attitude or habit, and an object that doesn't point at the task at hand.
_LEADING_CLAUSE = r"(?:(?:due to|because|since|as|for|when|after|given|being|personally|in general)\b[^,]{0,80}, )?"
_ADVERBS = r"(?:(?:\w+ly|much|just|also|really|still) )*"
_NEGATION = r"(?:do ?n[o']t|can ?n[o']t|can't|won't|will not)"
_ATTITUDE = (
    r"(?:prefer|dislike|hate|love|like|enjoy|avoid|despise|detest|loathe|refuse|favou?r|value|tend to|struggle with"
    r"|stay away from|steer clear of|insist on|stick (?:to|with)"
    rf"|{_NEGATION} {_ADVERBS}(?:like|enjoy|care for|stand|tolerate|eat|drink|wear|buy|watch|play|own|drive)"
    r"|(?:always|never|only|exclusively|usually|rarely|strictly) "
    r"(?!\w+ed\b|got|said|saw|see|had|meant|want|need|have)\w+"
    r"|have (?:an? |no )?(?:[\w-]+ ){0,3}"
    r"(?:aversion|preference|dislike|fear|phobia|allerg\w+|intolerance|interest|passion)"
    r"|follow an? (?:[\w-]+ ){0,3}diet|find (?!that|out)(?:[\w-]+ ){1,8}(?:and (?:\w+ )?prefer|too|\w+ing\b))"
)
_DISPOSITION = (
    rf"(?:am|'m) (?:not )?(?:very )?{_ADVERBS}(?:allergic|intolerant|interested|afraid|scared|terrified|fascinated"
    r"|passionate|(?:un)?comfortable with|sensitive to|opposed|averse|into|fond|keen"
    r"|an? (?:\w+ )?(?:fan|vegan|vegetarian))"
)
_PRESENT_OBJECT = (
    r"(?! (?:\w+ing |(?:not )?to \w+ |in |of |with )?"
    r"(?:the|th(?:is|at|ese|ose|em)|it|you|your|how|what|where|both|all|option"
    r"|approach|\w\W*$|\d+)(?!\w)(?! use of))"
)
_NAME = r"(?!(?:it|th(?:is|at|ese|ose|em)|one|both|yet|now)\b)`?[a-z@][\w@/.+-]*`?"
_STATEMENT_REGEXES = {
    # A choice between two names is about tools. With an article or a pronoun, it is about the task at hand.
    "rule": (
        rf"(?:use {_NAME}(?:(?:,| -| and) (?:not|never)|,? (?:instead of|rather than)) {_NAME}"
        rf"|(?:要|请|改)?用 ?{_NAME} ?[，,]? ?(?:不用|不要用?|别用|而?不是) ?{_NAME})\W*$"
    ),
    "decision": r"we(?:'ve| have)? (?:decided|agreed|settled) (?:to|on|that)\b|我们(?:已经)?(?:决定|定了)",
    "preference": (
        rf"{_LEADING_CLAUSE}i ?{_ADVERBS}(?:{_ATTITUDE}|{_DISPOSITION})\b{_PRESENT_OBJECT}(?=.*\w)"
        r"|我(?:个人|一直|平时|一般|比较|更|很|非常|特别|真的|最|不太?)*(?:喜欢|习惯|讨厌|偏好|偏爱|受不了|害怕|爱[吃喝看用])(?![这那第你它])"
        r"|我(?:从来?不|从不|不能?[吃喝穿]|只[吃喝穿用看])|我对.{1,12}(?:过敏|没兴趣|不感兴趣)"
    ),
    "fact": (
        r"we (?:only |all )?(?:deploy|release|ship|host|publish|track|store|use) (?!it\b|th(?:is|at|em)\b)"
        r"|our [\w -]{2,30} (?:runs? on|lives? (?:in|on|at)|(?:is|are) (?:hosted|deployed|stored|called))\b"
        r"|remember that |my name is |i (?:live in|work at|work for) "
        r"|我们(?:是|都)?(?:从|在|用).{1,20}(?:部署|发布|发版|上线)|我住在|我叫|记住[，：]"
    ),
}
_STATEMENT_PATTERNS = {kind: re.compile(regex, re.IGNORECASE) for kind, regex in _STATEMENT_REGEXES.items()}
_UNCERTAINTY_SIGNALS = {"question", "question_mark", "temporary", "hedge"}


def find_statement_kind(sentence: str) -> str | None:
    text = sentence.replace("’", "'").lstrip('"“')
    kind = next((kind for kind, pattern in _STATEMENT_PATTERNS.items() if pattern.match(text)), None)
    if kind is None:
        return None
    # "I am" and "I have" signal a report, but they also begin many preferences.
    excluded_signals = _UNCERTAINTY_SIGNALS if kind == "preference" else {*_UNCERTAINTY_SIGNALS, "report"}
    return None if detect_signals(sentence) & excluded_signals else kind
