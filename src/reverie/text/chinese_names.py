"""Finds the names of people, places, works and components in Simplified Chinese text."""

import re
from collections.abc import Iterator
from functools import cache

from reverie.text import lexicons
from reverie.text.lexicons import SURNAMES
from reverie.text.wordlists import STOP_CHARACTERS

# The most frequent surnames, except those that are usually function words or measure words (于, 向, 万, 段).
_UNAMBIGUOUS_SURNAMES = "王李刘陈杨赵吴郭郑邓冯曹彭潘蒋蔡"  # rarely part of a common word
_COMPOUND_SURNAMES = "欧阳|司马|诸葛|上官|司徒|慕容|皇甫|夏侯|令狐"
# Common words that the lexicon lacks, or lists as names.
_COMMON_WORDS_TEXT = """
张表 张图 张贴 陈设 陈旧 黄金 周报 周会 周天 胡同 林业 罗列 宋体 许可 许愿 韩文 肖像 余量 余数 苏打 范式 范本 夏令 雷同
黎明 贺卡 莫名 汤圆 高亮 高危 高可 高并 金丝 王道 王子 高明 高超
"""
_COMMON_WORDS = frozenset(_COMMON_WORDS_TEXT.split())
_TITLES = "老师|经理|医生|先生|女士|教授|主任|师傅|阿姨|律师|老板|同学|总|工|姐|哥"
_BEFORE_NAME = "和跟与给找叫是问请让由向对同陪帮约见"
_AFTER_NAME = "说的是在和跟与对把给去来也都就会要已住负喜提发打约一了"
_CITIES = "北京|上海|广州|深圳|杭州|成都|南京|武汉|西安|重庆|天津|苏州|长沙|厦门|青岛|香港|台北|东京"
_COMPONENT_NOUNS = "服务器?|模块|系统|平台|组件|引擎|网关|中心|插件|数据库|队列|集群|项目|团队|公司|大学|医院|银行"
# What precedes a component's name without being part of it: a verb or a determiner.
_COMPONENT_PREFIXES = (
    "启动|重启|停止|关闭|打开|安装|卸载|部署|发布|更新|升级|修改|修复|检查|查看|测试|创建|添加|删除|使用|调用|连接|加载|负责|"
    "迁移|重构|维护|运行|构建|实现|需要|支持|通过|当前|其他|所有|整个|现有|如果|因为|然后|可以"
)


def find_chinese_names(text: str) -> list[tuple[int, int]]:
    """Return the (start, stop) offsets of each name, in order."""
    fixed_pattern, surname_pattern, component_pattern = _compile_patterns()
    spans = [match.span() for match in fixed_pattern.finditer(text) if not _splits_word(text, match)]
    spans += [
        match.span(1)
        for match in component_pattern.finditer(text)
        if lexicons.is_chinese_word(match[2][:2]) and lexicons.is_chinese_word(match[2][-2:])
    ]
    spans += _iter_full_names(text, surname_pattern)
    disjoint_spans: list[tuple[int, int]] = []
    for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not disjoint_spans or start >= disjoint_spans[-1][1]:
            disjoint_spans.append((start, stop))
    return disjoint_spans


@cache
def _compile_patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    non_han = r"\x00-\u4dff\ua000-\U0010ffff"  # a negated class compiles much faster
    delimiters = non_han + "".join(sorted({*STOP_CHARACTERS, *_BEFORE_NAME, *"到从用将为该每各"}))
    return (
        re.compile(
            r"(?<=[《「])[^《》「」\n]{2,30}(?=[》」])"
            f"|{_CITIES}|[小老](?P<last>[{SURNAMES}])|(?P<first>[{SURNAMES}])(?:{_TITLES})"
        ),
        re.compile(f"(?=({_COMPOUND_SURNAMES}|(?!周[一二三四五六日末])[{SURNAMES}])([^{non_han}]{{1,2}}))"),
        re.compile(
            f"(?<![^{delimiters}])(?:{_COMPONENT_PREFIXES})*+"
            f"(((?:[^{delimiters}]{{2}}){{1,2}}?)(?:{_COMPONENT_NOUNS}))",
        ),
    )


def _iter_full_names(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """A name needs two of three signs: a delimiter before it, one after it, and typical given-name characters."""
    for match in pattern.finditer(text):
        start, given_start = match.span(1)
        has_left_boundary = _is_boundary(text[start - 1 : start], _BEFORE_NAME)
        if _is_common_word(text[start : given_start + 1]) or (not has_left_boundary and _ends_word(text, start)):
            continue
        for stop in range(match.end(2), given_start, -1):
            given_name = text[given_start:stop]
            if any(character in _AFTER_NAME or character in STOP_CHARACTERS for character in given_name):
                continue
            has_right_boundary = _is_boundary(text[stop : stop + 1], _AFTER_NAME)
            is_typical = lexicons.is_given_name(given_name)
            is_distinctive = is_typical and len(given_name) == 2 and match[1] in _UNAMBIGUOUS_SURNAMES
            if is_distinctive or has_left_boundary + has_right_boundary + is_typical >= 2:
                yield start, stop
                break


def _splits_word(text: str, match: re.Match[str]) -> bool:
    """Return whether the surname in `match` belongs to a common word, as in 小程序 and 流程总是."""
    if match["last"]:
        return _is_common_word(text[match.end() - 1 : match.end() + 1])
    return bool(match["first"]) and _ends_word(text, match.start())


def _ends_word(text: str, index: int) -> bool:
    """Return whether `text[index]` forms a word with the previous character, and that one does not end another."""
    return _is_common_word(text[index - 1 : index + 1]) and not _is_common_word(text[index - 2 : index])


def _is_boundary(character: str, delimiters: str) -> bool:
    return not "\u4e00" <= character <= "\u9fff" or character in delimiters


def _is_common_word(pair: str) -> bool:
    return pair in _COMMON_WORDS or lexicons.is_chinese_word(pair)
