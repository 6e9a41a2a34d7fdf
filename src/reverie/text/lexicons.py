"""The word and character lists in `data`, which `hatch_build.py` writes when the package is built.

That script runs this module by itself, so it imports nothing from Reverie. Each list is read on first use, and searched
by bisection, since building a set would cost a hook more than all its lookups.
"""

from bisect import bisect_left
from functools import cache, lru_cache
from pathlib import Path

DATA_DIRECTORY = Path(__file__).with_name("data")
SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶程苏魏吕丁沈姚卢姜崔钟谭陆汪范"
    "廖贾夏韦邹孟熊秦邱江尹薛闫雷侯陶黎贺顾郝龚邵覃戴莫孔汤高金石史毛钱严武赖乔萧洪阎傅邢柳倪聂庞俞翟詹殷欧耿祁焦"
)
MAX_CHINESE_WORD_CHARS = 4
_MIN_BASE_CHARS = 3
_INFLECTIONS = (
    *(("s", ""), ("es", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ied", "y")),
    *(("ing", ""), ("ing", "e"), ("ings", ""), ("ly", "")),
)


@cache
def load_simplification_table() -> dict[int, int]:
    """Return a `str.translate` table from Traditional to Simplified Chinese characters."""
    traditional, simplified = _read_lines("simplified.txt")
    return str.maketrans(traditional, simplified)


def is_given_name(text: str) -> bool:
    """Return whether every character of `text` is common in Chinese given names."""
    return all(character in _read_lines("given_names.txt")[0] for character in text)


def is_chinese_word(pair: str) -> bool:
    """Return whether `pair` is a common word of two characters."""
    words = _read_lines("chinese.txt")
    index = bisect_left(words, pair)
    return words[index : index + 1] == [pair]


@lru_cache(maxsize=20_000)
def is_english_word(word: str, *, include_names: bool = True) -> bool:
    """Return whether lowercase `word` is a common word. `include_names` counts "grace" and "mark", which are both."""
    forms = [word, *list_base_forms(word)]
    if any(_has_english_entry(form) for form in forms):
        return True
    return any(_has_english_entry(form.title()) for form in (forms if include_names else forms[1:]))


def list_base_forms(word: str) -> list[str]:
    """Return the words of which `word` could be a regular inflection."""
    forms = [word.removesuffix(suffix) + ending for suffix, ending in _INFLECTIONS if word.endswith(suffix)]
    if word.endswith(("ed", "ing")):
        forms += [form[:-1] for form in forms if form[-2:] == form[-1:] * 2]  # "skipped"
    return [form for form in forms if len(form) >= _MIN_BASE_CHARS]


def translate_chinese(word: str) -> list[str]:
    """Return the stems of the English translations of `word`."""
    return _look_up_entry("chinese_english.txt", word)


def translate_english(stem: str) -> list[str]:
    """Return an index term for each Chinese translation of `stem`."""
    return _look_up_entry("english_chinese.txt", stem)


def _look_up_entry(file_name: str, key: str) -> list[str]:
    """A line is a key and its values, separated by spaces."""
    lines, prefix = _read_lines(file_name), f"{key} "
    index = bisect_left(lines, prefix)
    return lines[index].split()[1:] if index < len(lines) and lines[index].startswith(prefix) else []


def _has_english_entry(entry: str) -> bool:
    entries = _read_lines("english.txt")  # sorted without regard to case
    index = bisect_left(entries, entry.lower(), key=str.lower)
    return entries[index : index + 1] == [entry]


@cache
def _read_lines(file_name: str) -> list[str]:
    """Return the lines after the credit."""
    return (DATA_DIRECTORY / file_name).read_text(encoding="utf-8").splitlines()[1:]
