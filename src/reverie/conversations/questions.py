"""Answers the recall queries that ask about conversations or about a file's changes, and name no other subject."""

import re
from dataclasses import replace
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from reverie import text as reverie_text
from reverie.conversations import catalog
from reverie.conversations.excerpts import is_substantial, make_title, summarize_reply
from reverie.database import get_current_time, to_epoch_microseconds
from reverie.storage import conversations
from reverie.storage.connection import BaseStore
from reverie.storage.messages import find_message, list_turns
from reverie.types import Exchange, Hit, StoredMessage

if TYPE_CHECKING:
    from reverie.retrieval.request import SearchRequest

MAX_QUESTION_CHARS = 200
MAX_SKIPPED_REQUESTS = 3
MAX_EXCHANGE_MESSAGES = 100  # read on each side of a file change

# A query is about conversations if it consists of these words alone, and has one of the first list.
_ACTIVITY_WORDS = """
do did doing done work worked working stop stopped leave left happen happened finish finished end ended discuss
discussed talk talked accomplish accomplished progress recap summarize summarise summary continue resume catch were
remain remains remaining unfinished
conversation conversations session sessions chat chats change changed changes
做 干 搞 弄 忙 聊 谈 说 讨论 进行 进展 进度 停 完成 继续 总结 回顾 对话 会话 工作 改 剩 剩下
"""
_FUNCTION_WORDS = """
what where which who why when how we i you me us our my the a an this that it is are was be been have has had s ve
get got on in at of to up off about with from for and so far last latest previous previously recent recently earlier
before time pick remind tell show list give can could please again all project here things everything know known file
still not yet next there anything lately
history edit edited edits modify modified touch touched
我们 咱们 我 你 上次 上回 上一次 之前 最近 刚才 最后 到 在 哪里 哪儿 哪些 哪 什么 啥 了 的 都 呢 吗 吧 过 些
一下 一步 是 有 请 怎么样 如何 这个 项目 关于 知道 了解 对 文件 修 动 为 谁 事情 事 还 没 没有 未 完 要
"""
# These make a query about conversations although it has no activity word, as in "what have we been up to lately".
_RECENCY_WORDS = frozenset({"recently", "lately", "最近", "上次", "上回", "上一次"})
_KNOWN_WORDS = frozenset(f"{_ACTIVITY_WORDS} {_FUNCTION_WORDS}".split())
_MAX_CHINESE_WORD_CHARS = max(len(word) for word in _KNOWN_WORDS if not word.isascii())
_PATH_PATTERN = r"(?a)(?:\b[A-Za-z]:)?[\w.@/\\-]*\w[./\\]\w[\w.@/\\-]*(?<!\.)"


class _Question(NamedTuple):
    path: str | None
    days: tuple[date, date] | None  # the first and the last day that it names
    now: datetime


def merge_answers(store: BaseStore, request: SearchRequest, zone: tzinfo | None, hits: list[Hit]) -> list[Hit]:
    """Return `hits`, unless the query is such a question. The memories that name its file precede the exchanges."""
    if (question := _parse_question(request, zone)) is None:
        return hits
    answers = _answer_question(store, request, zone, question)
    scope = request.current_scope
    if scope and not question.days and (request.scopes is None or {scope} < set(request.scopes) - {""}):
        # Newer conversations of other projects must not displace those of the current one.
        other_answers = [answer for answer in answers if answer.scope != scope]
        answers = _answer_question(store, replace(request, scopes=(scope,)), zone, question) + other_answers
    if not answers:
        return [hit for hit in hits if not question.days or _is_about_days(hit, *question.days, zone)]
    names = [path.replace("\\", "/").rpartition("/")[2] for path in _list_paths(request.query)]
    memory_hits = [hit for hit in hits if hit.tier == "memory" and any(name in hit.text for name in names)]
    return [*memory_hits[: request.limit // 2], *answers][: request.limit]


def _is_about_days(hit: Hit, first_day: date, last_day: date, zone: tzinfo | None) -> bool:
    """Whether `hit` is dated within the days, or its text mentions one of them."""
    day = hit.time.astimezone(zone).date()
    periods = reverie_text.dates.parse_periods(hit.text, day)
    return first_day <= day <= last_day or any(first <= last_day and first_day <= last for first, last, _ in periods)


def _list_paths(query: str) -> list[str]:
    return [path for path in re.findall(_PATH_PATTERN, query) if re.search("[A-Za-z]", path)]  # not a date


def _parse_question(request: SearchRequest, zone: tzinfo | None) -> _Question | None:
    """Return None unless `request.query` is such a question and its filters admit messages."""
    has_filter = request.kind or request.tier == "memory" or request.speaker or request.confirmed is not None
    if has_filter or len(request.query) > MAX_QUESTION_CHARS:
        return None
    now = request.now or request.as_of or get_current_time()
    paths = _list_paths(request.query)
    query = request.query.replace(paths[0], " ") if paths else request.query
    periods, remainder = reverie_text.dates.parse_query_periods(query, now.astimezone(zone).date())
    if (words := _split_known_words(remainder)) is None or not (paths or _has_activity_word(words)):
        return None
    days = (min(period.first for period in periods), max(period.last for period in periods)) if periods else None
    return _Question(paths[0] if paths else None, days, now)


def _answer_question(store: BaseStore, request: SearchRequest, zone: tzinfo | None, question: _Question) -> list[Hit]:
    path, days, now = question
    starts = [datetime.combine(days[0], time.min, zone)] if days else []
    ends = [datetime.combine(days[1], time.max, zone)] if days else []
    exclusive_end = request.until and request.until - timedelta(microseconds=1)
    start = max((to_epoch_microseconds(bound) for bound in [*starts, request.since] if bound), default=-(1 << 62))
    end = min(to_epoch_microseconds(bound) for bound in [*ends, exclusive_end, request.as_of, now] if bound)
    if path:
        answers = _list_changing_exchanges(store, request, path, start, end)
    else:
        answers = _list_conversation_answers(store, request, start, end)[:: -1 if days else 1]
    channel = "entities" if path else "time"
    return [
        Hit(
            message.id,
            message.ref,
            text,
            1.0,
            {channel: 1.0},
            "message",
            message.time,
            message.scope,
            message,
            exchange=_find_exchange(store, message),
        )
        for message, text in answers
    ]


def _find_exchange(store: BaseStore, reply: StoredMessage) -> Exchange | None:
    """As in a search, a request such as "go ahead" is replaced by the one before it."""
    requests = conversations.list_preceding_requests(store, reply, MAX_SKIPPED_REQUESTS + 1)
    if reply.role != "assistant" or not requests:
        return None
    return Exchange(
        next(
            (request for request in requests if not reverie_text.utterance_types.is_small_talk(request.text)),
            requests[0],
        ),
        reply,
    )


def _split_known_words(text: str) -> list[str] | None:
    """Return None if `text` has a word outside both lists, which is then the query's subject."""
    words = []
    for run in re.findall(r"[a-z]+|[^\Wa-z]+", text.lower()):
        while run:  # Chinese has no spaces, so the longest known prefix is taken
            lengths = [len(run)] if run.isascii() else range(_MAX_CHINESE_WORD_CHARS, 0, -1)
            if not (word := next((run[:length] for length in lengths if run[:length] in _KNOWN_WORDS), None)):
                return None
            words.append(word)
            run = run[len(word) :]
    return words


def _has_activity_word(words: list[str]) -> bool:
    """An auxiliary "do" or "did" is followed by the subject and another verb, as in "what do you know"."""
    is_activity = not _RECENCY_WORDS.union(_ACTIVITY_WORDS.split()).isdisjoint(words)
    return is_activity and not {"know", "who"}.intersection(words)


def _list_conversation_answers(
    store: BaseStore, request: SearchRequest, start_time: int, end_time: int
) -> list[tuple[StoredMessage, str]]:
    """Return each conversation's closing message and description, newest first."""
    answers: list[tuple[StoredMessage, str]] = []
    for span in conversations.list_spans(store, request.scopes):
        if len(answers) == request.limit:
            break
        if not conversations.has_message_between(store, span, start_time, end_time):
            continue
        conversation = catalog.describe_conversation(store, span)
        messages = conversations.list_closing_messages(store, span, catalog.CLOSING_MESSAGE_COUNT, end_time)
        reply = catalog.find_closing_reply(messages)
        if reply and not is_trivial(conversation):
            ending = summarize_reply(catalog.build_closing_text(messages), catalog.MAX_ENDING_TOKENS)
            is_complete = span.last_time <= end_time
            answers.append((reply, f"{conversation.title}\n{(is_complete and conversation.summary) or ending}"))
    return answers


def is_trivial(conversation: catalog.Conversation) -> bool:
    """Whether `conversation` changed no file and holds only a greeting or a question about earlier conversations."""
    requests = conversation.title, conversation.last_request
    has_subject = any(is_substantial(text) and _split_known_words(text) is None for text in requests)
    return not conversation.files and not (has_subject and conversation.ending)


def _list_changing_exchanges(
    store: BaseStore, request: SearchRequest, path: str, start_time: int, end_time: int
) -> list[tuple[StoredMessage, str]]:
    """Return the closing message and description of each exchange that changed `path`, newest first."""
    answers: dict[str, tuple[StoredMessage, str]] = {}
    for _, _, message_id in conversations.list_changes_of_file(store, request.scopes, catalog.normalize_path(path)):
        if len(answers) == request.limit:
            break
        message = find_message(store, message_id)
        if not message or not start_time <= to_epoch_microseconds(message.time) <= end_time:
            continue
        earlier_messages = list_turns(store, message, -MAX_EXCHANGE_MESSAGES, 0)
        prompt = next((other for other in reversed(earlier_messages) if other.role == "user"), message)
        later_messages = list_turns(store, message, 1, MAX_EXCHANGE_MESSAGES)
        exchange = [message, *takewhile(lambda other: other.role != "user", later_messages)]
        reply = catalog.find_closing_reply(exchange) or message
        ending = summarize_reply(catalog.build_closing_text(exchange) or reply.text, catalog.MAX_ENDING_TOKENS)
        answers.setdefault(reply.id, (reply, f"{make_title([prompt])}\n{ending}"))
    return list(answers.values())
