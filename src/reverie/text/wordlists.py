"""Word lists in English and Chinese. Those named `..._TEXT` are whitespace-separated and not stemmed."""

# Index tokens depend on the stop words and the number words, and are stored: a change needs a migration.
_STOP_WORDS_TEXT = """
a about after again all also am an and any are as at be because been before being both but by can cannot could did do
does doing during each for from had has have having he her here hers herself him himself his how i if in into is it its
itself just me might more most must my myself no nor not of on or other our ours ourselves own shall she should so some
such than that the their theirs them themselves then there these they this those through to too until us very was we
were what when where which while who whom whose why will with would you your yours yourself yourselves
"""
STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())
# Stop words that are also common given names, surnames or titles.
NAME_STOP_WORDS = frozenset(["will", "can", "an", "do", "he", "her", "my", "so", "more", "who", "you"])
STOP_CHARACTERS = frozenset(
    "的了是在我你您他她它们这那哪个些么什吗呢吧啊呀嘛和与及或也都就还又很把被给之而着得有不一谁怎"
)

_NUMBER_WORDS_TEXT = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: value for value, word in enumerate(_NUMBER_WORDS_TEXT.split())}
CHINESE_DIGITS = dict(zip("零一二三四五六七八九两", (*range(10), 2), strict=True))
CHINESE_POWERS_OF_TEN = {"十": 10, "百": 100, "千": 1000, "万": 10_000}

# The lists below overlap, but each is tuned to its use, so merging them would change results.

# A recall query that consists only of these asks for nothing.
SMALL_TALK_TEXT = """
ok okay k kk yes yeah yep yup no nope nah sure right fine good great nice cool awesome perfect thanks thank thx ty
cheers please sorry hi hello hey bye goodbye morning night hm hmm um uh oh ah wow lol haha continue proceed go ahead
carry keep going wait stop hold sec got see sounds looks makes sense never mind alright lgtm done well lot agreed try
"""
CHINESE_SMALL_TALK_PATTERN = (
    r"不用|多谢|感谢|继续|收到|可以|明白|知道|了解|没问题|没事|算了|再见|稍等|一下|辛苦"
    r"|[好嗯哦噢哈对行是不谢等的了吧啊呀你您请\W]"
)

# Matches the whole of a reply that only acknowledges or agrees. Use it with re.IGNORECASE.
ASSENT_PATTERN = (
    r"(?:\W|_|yes|yeah|yep|no|ok|okay|sure|fine|thanks|thank you|please|go|on|ahead|do|it|that|continue|sounds"
    r"|looks|good|[好的嗯行是对吧了]|可以|继续|谢谢)*"
)

# Matches the filler words at the start of a clause.
CLAUSE_FILLER_PATTERN = (
    r"(?:(?:and|but|so|also|oh|ok|okay|yes|yeah|yep|no|well|hmm+|then|please|pls|just|btw|actually)\W+)*"
)
