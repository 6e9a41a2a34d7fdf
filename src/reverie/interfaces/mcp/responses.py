"""Tool responses: the common JSON form of a result, without the fields that would only cost an agent tokens."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from reverie import Hit, Memory, StoredMessage, conversations, dream, erasure
from reverie.interfaces.formatting import CONTROL_CHARACTER_REPLACEMENTS
from reverie.serialization import to_json_value

type Response = dict[str, Any]

EXCLUDED_DIRECTORY_MESSAGE = "The person has excluded this directory (`reverie exclude`), so nothing from it is stored."
# Clients truncate a tool result at about 25,000 tokens.
MAX_TEXT_CHARS = 12_000
MAX_ADJACENT_MESSAGE_CHARS = 600
MAX_LIST_ITEMS = 40
_MAX_EXCHANGE_CHARS = {"request": 300, "reply": 900}
MAX_CONVERSATIONS = 10
_MAX_LISTED_FILES = 8
_TRUNCATION_NOTICE_CHARS = 100  # allowance for the suffix of an already truncated text
_MAX_PREVIEW_CHARS = 200

_MEMORY_FIELDS = (
    "id",
    "text",
    "kind",
    "scope",
    "status",
    "origin",
    "confidence",
    "confirmed",
    "disputed",
    "observed_at",
)
_MESSAGE_FIELDS = ("id", "text", "role", "speaker", "event", "scope", "time")
_PENDING_NOTE = "It waits for the person in `reverie review`."


class ConsentRequest(NamedTuple):
    """A review item, and the question that asks the person to decide it."""

    item_id: str
    message: str


def to_compact_json_value(result: Any) -> Any:
    """Return `result` without empty fields, and with long lists and texts truncated."""
    return _compact_value(to_json_value(result))


def summarize_record(record: Memory | StoredMessage, max_chars: int = MAX_TEXT_CHARS) -> Response:
    fields = to_json_value(record)
    summary = {name: fields[name] for name in (_MEMORY_FIELDS if isinstance(record, Memory) else _MESSAGE_FIELDS)}
    summary |= {"text": _truncate_text(record.text, max_chars), "disputed": fields.get("disputed") or None}
    return dict(_compact_value(summary))


def format_hits(hits: Sequence[Hit], *, used_vector_search: bool) -> Response:
    summaries = [
        summarize_record(hit.record)
        | _compact_value({"text": hit.text, "outdated": hit.outdated or None, "from": hit.mount})
        | _summarize_exchange(hit)
        for hit in hits
    ]
    if used_vector_search:
        return {"hits": summaries}
    return {"hits": summaries, "note": "By keywords only: the model is not loaded yet."}


def _summarize_exchange(hit: Hit) -> Response:
    """Return the request and the reply, except the one that is the hit itself."""
    messages = vars(hit.exchange) if hit.exchange else {}
    return {
        name: {"id": message.id, "text": _truncate_text(message.text, _MAX_EXCHANGE_CHARS[name])}
        for name, message in messages.items()
        if message.id != hit.id
    }


def format_conversation(messages: Sequence[StoredMessage], requested_id: str) -> list[Response]:
    return [
        summarize_record(message, MAX_TEXT_CHARS if message.id == requested_id else MAX_ADJACENT_MESSAGE_CHARS)
        for message in messages
    ]


def summarize_conversation(conversation: conversations.catalog.Conversation) -> Response:
    omitted_count = max(len(conversation.files) - _MAX_LISTED_FILES, 0)
    overrides = {"session": None, "files": conversation.files[:_MAX_LISTED_FILES], "more_files": omitted_count or None}
    return dict(_compact_value(to_json_value(conversation) | overrides))


def format_transcript(transcript: conversations.reading.Transcript, first_id: str) -> Response:
    """Return one page of messages from `first_id` on. "next" is the id at which the following page starts."""
    start = next((index for index, message in enumerate(transcript.messages) if message.id == first_id), 0)
    page, remainder = transcript.messages[start:][:MAX_LIST_ITEMS], transcript.messages[start + MAX_LIST_ITEMS :]
    messages = [
        {"id": message.id, "role": message.role, "text": _truncate_text(message.text, MAX_ADJACENT_MESSAGE_CHARS)}
        for message in page
    ]
    response = summarize_conversation(transcript.conversation) | {"messages": messages}
    return response | ({"next": remainder[0].id} if remainder else {})


def format_write_result(
    memory: Memory, outcome: str = "written", related: Sequence[Memory] = ()
) -> tuple[Response, ConsentRequest | None]:
    response = {"outcome": outcome} | summarize_record(memory)
    if related:
        response["related"] = [summarize_record(other) for other in related]
    if memory.status != "pending":
        return response, None
    scope_label = f"the project {memory.scope}" if memory.scope else "every project"
    condition = f"\nWhen: {memory.detail['when']}" if memory.detail.get("when") else ""
    replaced = "".join(f"\nIt may replace: {_format_preview(other)}" for other in related if other.status == "active")
    message = f"Remember this {memory.kind} for {scope_label}?\n\n{memory.text}{condition}\n{replaced}"
    request = ConsentRequest(memory.id, message.translate(CONTROL_CHARACTER_REPLACEMENTS).strip())
    return response | {"note": _PENDING_NOTE}, request


def format_forget_result(
    result: erasure.executor.Asked, requested_records: Sequence[Memory | StoredMessage]
) -> tuple[Response, ConsentRequest | None]:
    response = _compact_value({"retired": result.retired, "requested": result.requested})
    if result.request is None:
        return response, None
    bullets = "".join(f"\n- {_format_preview(record)}" for record in requested_records)
    message = f"Erase this for good, with its history, the passages it quotes and all that derives from it?\n{bullets}"
    return response | {"note": _PENDING_NOTE}, ConsentRequest(result.request, message)


def format_dream_run(run: dream.types.Run) -> Response:
    return {
        "id": run.id,
        "status": run.status,
        "message": run.message,
        "proposed": [summarize_record(memory) for memory in run.proposed],
        "requests": run.requests,
        "summaries": len(run.summarized),
        "waiting": run.waiting,
        "refused": [
            {"text": refusal.proposal and refusal.proposal.text, "reason": refusal.reason} for refusal in run.refused
        ],
    }


def _format_preview(record: Memory | StoredMessage) -> str:
    return _truncate_text(" ".join(record.text.split()), _MAX_PREVIEW_CHARS).translate(CONTROL_CHARACTER_REPLACEMENTS)


def _truncate_text(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else f"{text[:max_chars]}… ({len(text) - max_chars:,} more characters)"


def _compact_value(value: Any) -> Any:
    match value:
        case dict():
            return {key: _compact_value(item) for key, item in value.items() if item not in (None, "", [], {})}
        case list():
            notice = [f"… and {len(value) - MAX_LIST_ITEMS:,} more"] if len(value) > MAX_LIST_ITEMS else []
            return [_compact_value(item) for item in value[:MAX_LIST_ITEMS]] + notice
        case str():
            return _truncate_text(value, MAX_TEXT_CHARS + _TRUNCATION_NOTICE_CHARS)
    return value
