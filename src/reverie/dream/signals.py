"""Lexical signals, in English and Chinese, of whether a statement is persistent or specific to one task.

No signal is decisive: "never" also occurs in bug reports, and 以后 also means "after". `rule_detection` combines them.
"""

import re
from collections.abc import Callable
from functools import cache

from reverie.dream.utterances import mask_quotations
from reverie.text.wordlists import CLAUSE_FILLER_PATTERN

_CLAUSE_START = rf"(?:^|[,;:(，；：]\s*|\s[-–—]+\s|\b(?:and|but|please)\s){CLAUSE_FILLER_PATTERN}"
_IMPERATIVE = rf"{_CLAUSE_START}(?:let'?s |(?:can|could|would) (?:we|you) (?:please |also |just )*)?"
_NEVER = "never(?! mind)"
# A lookahead: "never call" is an instruction, whereas "never called" is a report.
_BASE_VERB = r"(?! (?:\w+[^e\W]ed|\w+[^s\W]s|got|had|saw|was|been|the|an?)\b)"

_ENGLISH_PATTERNS = {
    "persistence": (
        r"\b(?:from (?:now|here) on|going forward|in (?:the )?future(?= *[,.]| please| use| don|$)|for future"
        r"|next time|as a rule|^in general|general(?:ly| rule)|under no circumstances|no exceptions?|at all times"
        rf"|ever again|rule of thumb)\b|{_IMPERATIVE}(?:always|{_NEVER})\b{_BASE_VERB}"
        r"|\b(?:should|must|we|to"
        rf"|don'?t) (?:always|never|ever)\b|{_IMPERATIVE}(?:stop|quit) \w+ing\b"
    ),
    "universal": (
        r"\b(?:every(?:where|time)?|each|wherever|whenever|anywhere|throughout|for all|all (?:new|our|of our|\w+s)"
        r"|any (?:new|time)|(?:if|where|when) possible|consistent(?:ly)?)\b"
    ),
    "prohibition": (
        rf"{_IMPERATIVE}(?:don'?t|do not|{_NEVER}{_BASE_VERB}|avoid|stop \w+ing|quit \w+ing|no more)\b"
        r"(?! (?:we|you|worry|know))|\b(?:let'?s|can we|could we|can you|could you|we|able to) not\b"
        r"|\b(?:should|must)(?:n'?t| not)\b(?! (?:we|it|be an?))"
        r"|(?:^|[,;(] ?)no (?!need|wait|problem|worries|idea|thanks|i\b|it\b|that|this|don|let)"
        r"(?:(?:\S+ ){1,3}(?:in|for|on|please|needed)\b|(?:\S+ )?\w+s\W*$)"
        r"|\b(?:not allowed|off limits|forbidden|banned|read-only|(?:don'?t"
        r"|do not) (?:ever )?(?:want|use|do))\b"
        r"|\byou (?:don'?t (?:have|need) to|can skip)\b|^no need to\b|\b(?:isn|aren)'t to be\b"
    ),
    "obligation": (
        r"\b(?:make sure|ensure|be sure|must|ha(?:s|ve) to be|needs? to (?:be|go|have)|supposed to|required?"
        r"|(?<!how )(?<!what )should(?! (?:we|i)\b)|belongs? in|go(?:es)? (?:in|through)|only (?:ever|when|if))\b"
    ),
    "preference": (
        r"\b(?:prefer\w*|i'?d (?:also |really |much )?(?:like|rather)|i (?:really |don'?t |do not )*(?:like|hate"
        r"|want)|not a fan|favou?r|my (?:style|preference)|ideally|ask me|check with me)\b"
    ),
    "contrast": r"\b(?:instead|rather than|over)\b|(?:,|\s-) not \w",
    "convention": (
        r"\b(?:we(?:'re| are)? (?:only |all )?(?:use|using|follow|keep|write|name|put|are in)|use our"
        r"|we (?:don'?t|do not) (?:use|support|allow|commit|push|write)|(?:we'?re|i'?m) on|by default"
        r"|(?:in|for|across) (?:this|the|our) (?:\w+ )?(?:repo|repository|project|codebase|team|company)"
        r"|this (?:repo|project|codebase|team)|conventions?|polic(?:y|ies)|standard\w*|guid(?:ance|elines?)"
        r"|directive|principle|workflows?|on purpose|intentional\w*|(?:claude|agents)\.md)\b"
    ),
    "reminder": (
        r"\b(?:remember(?! (?:when|what|if|how))|don'?t forget|keep in mind|note (?:this|that)|you (?:keep|always"
        r"|forgot)|(?:i|already) (?:'ve |have |already |just )*(?:told|said|asked)|how many times|once again"
        r"|yet again|you did (?:it|that) again|i (?:didn'?t|never) (?:ask|tell))\b|^again\b"
    ),
    "reason": (
        r"\b(?:because|since|so that|so (?:we|you|i)|otherwise|to (?:save|avoid|keep)|too \w+|easier|harder|hard to"
        r"|(?:it|that|they)(?:'ll| will)? (?:makes?|breaks?|mess\w*)|make sense|readab\w+)\b"
    ),
    "work_method": (
        rf"{_IMPERATIVE}(?:always |only |not |don'?t |do not |never )?(?:use|keep(?! (?:in mind|going))|stick|follow"
        r"|prefer|prefix|name|reply|respond|answer|ask|include|reuse|match|leave|treat|wrap|pin|put|write|avoid)\b"
        r"|\b(?:be using|to use)\b"
    ),
    "engineering_topic": (
        r"\b(?:tests|testing|commits|committing|amend\w*|comments|replies|spelling|english|naming|names|prefix|style"
        r"|types|logg(?:ing|er)|dependenc(?:y|ies)|librar(?:y|ies)|duplicat\w+|existing|assert\w+|expectations?|docs"
        r"|subagents?|emojis?|branches|messages|secrets|tokens|imports|errors|functions|tools?|framework|quality"
        r"|language|lint\w*|format\w*|prs|changes)\b"
    ),
    "sequence": (
        r"\b(?:before|after|when) (?:\w+ing|you|we|each|every|any)\b|\b(?:unless|without (?:ask|my|check)\w*)\b"
    ),
    "emphasis": r"\b_\w+_\b|\*\w+\*|!|\bplease\b",
    "temporary": (
        r"\b(?:for now|right now|this time|this once|for the moment|today|tonight|tomorrow|temporar\w+|later|yet"
        r"|(?:in|for|on) this (?:branch|pr|one|case)|let'?s (?:see|try)|quick(?:ly)?)\b"
    ),
    "demonstrative": r"\b(?:this(?! (?:repo|project|codebase|team))|these|those|here|that one|both|it)\b",
    "task": (
        rf"{_IMPERATIVE}(?:fix|check|look|review|add|run|push|explain|show|create|open|implement|investigate|remove|delete"
        r"|revert|rebase|merge|try|update|move|rename|continue|go|do(?! not)|see|find|read|give|tell|help|double"
        r"|debug)\b"
    ),
    "report": (
        r"\b(?:fail(?:s|ed|ing|ure)?|error|bug|crash\w*|broke|(?:not|doesn'?t|isn'?t) work\w*|happen\w*|seems?|still"
        r"|i (?:just|did|ran|got|see|saw|have|had|was|am)|i'(?:ve|m)|was|were|did(?:n'?t)?)\b"
    ),
    "hedge": (
        r"\b(?:maybe|perhaps|might|wonder\w*|guess|not sure|probably|what if|how about|i think|i feel)\b"
        r"|\b[wc]ould\b(?! you)"
    ),
    "product_behaviour": (
        r"\b(?:the user|users?|if (?:the|a|there|it|we)|returns?|prints?|flag|field|button|page|option|case"
        r"|scenario)\b"
    ),
}
_CHINESE_PATTERNS = {
    "persistence": (
        r"(?:^|[，；\s你请])(?:以后|今后|往后|下次|下回)(?![再说]|有空|有时间)|从(?:现在|今)[起开往以]|一律|永远"
        r"|任何时候|凡是|一概|始终|统一|^请?记住[，：:]|绝不|绝对不|千万|没有例外|默认[用都走]|(?:别|不要)(?:老是?|总是?|再给我)"
    ),
    "universal": r"每[个次回条一天]|所有|任何|全都|都[要得用是从走归这按不有别放写必]|[^别的]都",
    "prohibition": (
        r"不要(?![了，。]|$)|(?<![分区特级类识性个告差])别(?![的人处])|不许|不准|不能|不得|不可以|禁止|严禁|不允许"
        r"|免了|可以省|不用每|少用|避免|不行|只读"
    ),
    "obligation": (
        r"必须|务必|一定要|[都就也还，]得|得[是有先]|(?<![不需只主想重])要[先用走写加带有记放]|都要|只[允能接准许用]"
        r"|才[能算行可]|应当"
    ),
    "preference": (
        r"喜欢|习惯|偏好|倾向|讨厌|优先|尽量|我希望|在我这|跟我(?:说(?!了)|确认|打个?招呼)|问我|给我过"
        r"|我(?:点头|确认)"
    ),
    "contrast": r"而不是|而非|，不是|，不用|，别|，不要|就[行好够]",
    "convention": (
        r"我们|咱们?|[这本]个?(?:仓库|项目|库)|团队|公司|规[矩范定则]|约定|惯例|官方|标准|我(?:的)?(?:机器|电脑)"
        r"|顺序是|原则"
    ),
    "reminder": (
        r"又[来是变不用忘没在写把]|怎么.{0,6}又|[说讲提]过|[上前][次回周]|说了|记住|(?<!你)(?<!还)记得(?![我吗])"
        r"|你(?:总是|老是|每次)|好几[回次]|多少[遍次]"
    ),
    "reason": r"不然|否则|因为|免得|以免|会[把让导]|害|方便|没法|太.{1,4}了|等于|坑|返工|才不",
    "work_method": (
        r"(?<![不费作应调引信采通试])用(?![户例了它])|走|[写排]成|放在?|遵[守循]|保持|按照|格式|命名|风格"
        r"|[归由].{1,8}管"
    ),
    "engineering_topic": (
        r"测试|注释|日志|提交信息|依赖|断言|类型|代码|文档|中文|英文|分支|生产|重构|异常|密钥|接口|组件|脚本|环境"
        r"|回[复答]"
    ),
    "sequence": r"先.{1,20}再|之前|[^以目当之]前[先必要都得]|的时候|[^超暂小同]时[，要都先]",
    "emphasis": r"！|啊",
    "temporary": (
        r"[这本][次回]|暂时|暂且|先(?:不|别|放|跳|设|换|这样|到|把)|今[天晚]|明天|昨[天晚]|下[午周]|刚才?|现在|临时"
        r"|再说|试试|目前"
    ),
    "demonstrative": r"[这那]一?(?:个(?!仓库|项目|坑)|[条行句里块批几边两张])|它",
    "task": (r"帮[我忙]|[看查跑试改记起][一]?下|看看|[加写画建开打换]一?个|^把|，把|改成|删[掉了]|给我看看|一下|吧$"),
    "report": r"报错|挂了|超时|不显示|一直在|(?<![你们])总是|崩|白屏|失败了",
    "hedge": r"可能|也许|说不定|感觉|好像|要不|是不是|有点",
    "product_behaviour": r"用户[点反]|按钮|页面|弹窗|文案|提示|模式下|参数|开关|标题",
}
_NEGATIVE_SIGNALS = frozenset(("temporary", "demonstrative", "task", "report", "hedge", "product_behaviour"))
_UPPERCASE_EMPHASIS_PATTERN = re.compile(r"\b(?:[A-Z]{3,} [A-Z]{3,}|NOT|NEVER|ALWAYS|ALL|ONLY)\b")
_QUESTION_PATTERN = re.compile(
    rf"^(?:q(?:uestion)?:\s*)?{CLAUSE_FILLER_PATTERN}(?:what|why|how|where|which|who"
    r"|(?:is|are|does|did|was|were|has)(?:n'?t)? "
    r"|(?:do|have|don'?t) (?:we|you|i)\b)|为什么|为啥|多少(?![遍次])|多久|哪[个张一里]|会不会|[吗呢][？?]?$",
    re.IGNORECASE,
)
# A lasting effect of one task is not a lasting instruction: "add an index so that queries are fast from now on".
_PURPOSE_PATTERN = re.compile(
    r"^(?:this|that|it)(?: will|'ll| would| way)\b|(?<=\w),? (?:so (?:that|we|i|you|it|they)|for future reference)\b"
)
_ENGLISH_CHARACTER_PATTERN = re.compile("[a-z!*_]")
_REQUEST_PATTERN = re.compile(r"\b(?:can|could|would|will) (?:we|you)\b|\bable to\b|能不能|可不可以", re.IGNORECASE)
_IDENTIFIER_PATTERN = re.compile(r"https?://\S+|[a-z]+[A-Z]\w*|\w+_\w+|\w+\.[a-z]{1,4}\b|\w+/\w+|\d+", re.ASCII)
_PLURAL_PATTERN = re.compile(
    r"\b(?!does|always|yes|lets|thanks|looks|seems|sounds|works|makes|needs)[a-z]{3,}[^\Wsui']s\b", re.I
)
_DEFINITE_PATTERN = re.compile(r"\b(?:the|this|that|these|those|it|them|some|both)\b", re.IGNORECASE)
_APPROVAL_PATTERN = re.compile(
    r"\b(?:perfect|exactly|much better|that's (?:it|better|right)|love (?:it|this|that)|well done|good call)\b"
    r"|很好|不错|就是这样|完美|好多了",
    re.IGNORECASE,
)

_MAX_SENTENCE_CHARS = 400
_MAX_IDENTIFIER_SCAN_CHARS = 1000
_MAX_APPROVAL_SCAN_CHARS = 100

POSITIVE_SIGNALS = frozenset({*_ENGLISH_PATTERNS, "generic"}) - _NEGATIVE_SIGNALS


def detect_signals(sentence: str) -> set[str]:
    """Return the names of the signals in `sentence`. A question for information has no positive signals."""
    text = mask_quotations(sentence[:_MAX_SENTENCE_CHARS]).replace("’", "'")
    lowercase_text = text.lower()
    signals: set[str] = set()
    if _ENGLISH_CHARACTER_PATTERN.search(lowercase_text):
        signals |= {name for name, search in _compile_searches(is_chinese=False) if search(lowercase_text)}
    if not lowercase_text.isascii():
        signals |= {name for name, search in _compile_searches(is_chinese=True) if search(lowercase_text)}
    if _UPPERCASE_EMPHASIS_PATTERN.search(text):
        signals.add("emphasis")
    if _QUESTION_PATTERN.search(text) and not _REQUEST_PATTERN.search(text) and "reminder" not in signals:
        return (signals - POSITIVE_SIGNALS) | {"question"}
    if "persistence" in signals and (purpose := _PURPOSE_PATTERN.search(lowercase_text)):
        signals -= {"persistence"} - detect_signals(text[: purpose.start()])
    if "persistence" in signals:
        signals -= {"task", "demonstrative", "report"}
    elif "reminder" in signals:
        signals.discard("report")
    if _PLURAL_PATTERN.search(text) and not _DEFINITE_PATTERN.search(text):
        signals.add("generic")  # "commits" names a class, whereas "the commits" names instances
    if text.endswith(("?", "？")):
        signals.add("question_mark")
    return signals


def count_identifiers(text: str) -> int:
    """Count the identifiers, paths, URLs and numbers, which tie `text` to the current task."""
    return len(_IDENTIFIER_PATTERN.findall(text[:_MAX_IDENTIFIER_SCAN_CHARS]))


def is_approval(text: str) -> bool:
    return _APPROVAL_PATTERN.search(text[:_MAX_APPROVAL_SCAN_CHARS]) is not None


@cache
def _compile_searches(*, is_chinese: bool) -> list[tuple[str, Callable[[str], object]]]:
    """The searches expect lower-case text, since re.IGNORECASE is nearly twice as slow."""
    patterns = _CHINESE_PATTERNS if is_chinese else _ENGLISH_PATTERNS
    return [(name, re.compile(pattern, re.ASCII).search) for name, pattern in patterns.items()]
