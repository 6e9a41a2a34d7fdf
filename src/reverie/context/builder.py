"""Builds the three kinds of context: session start, topic and prompt."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched, islice

from reverie import context, storage, text
from reverie.context.buffer import Line
from reverie.context.markup import quote_text
from reverie.context.queries import ContextQueries
from reverie.context.request import ContextRequest
from reverie.context.sections import list_prompt_sections, list_start_sections
from reverie.context.selection import Selection
from reverie.context.spool import make_session_key
from reverie.storage.clock import get_vault_time
from reverie.storage.store import Store
from reverie.text.token_count import count_tokens
from reverie.types import NETWORKS, Memory

MAX_PROMPT_MATCHES = 5
MAX_MARGIN_GAP = 0.15  # a match this far below the best is noise; chosen by inspection
# The limits below were chosen by inspection.
MAX_CANDIDATES = 600  # loaded for one context; more than fit in the largest budget
MAX_PROMPT_CANDIDATES = 40
MAX_TOPIC_LINES = 200
MAX_REPORTED_OMISSIONS = 50
MAX_INDEX_TOPICS = 20
INDEX_TOKENS = 90  # reserved for the index of the memories that do not fit
_IDS_PER_QUERY = 200
ORDER_NOTE = Line("index", "Each list is newest first. Where two disagree, the newer holds.")


@dataclass
class Context:
    text: str = ""
    ids: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # relevant, but over the budget
    tokens: int = 0  # an estimate
    id: str | None = None  # of the injection record, for `trace`
    why: dict[str, str] = field(default_factory=dict)  # by id: the reason for each of `ids`, and for those requested


def build_context(store: Store, scopes: Collection[str], now: datetime, request: ContextRequest) -> Context:
    """Return the context for `request.topic`, otherwise for `request.prompt`, otherwise for a session start."""
    queries = ContextQueries(store, scopes, now)
    with store.snapshot():
        if request.topic is not None:
            selection = _select_for_topic(queries, request, request.topic)
        elif request.prompt is not None:
            selection = _select_for_prompt(queries, request, request.prompt)
        else:
            selection = _select_for_start(queries, request)
        reasons = {id: selection.reasons[id] for id in selection.memory_by_id}
        for id in request.explain:
            reasons[id] = reasons.get(id) or context.explanation.explain_omission(selection, request, id)
    context_text = selection.buffer.text
    omitted_ids = [memory.id for memory in selection.omitted_memories if memory.id not in selection.memory_by_id]
    return Context(
        text=context_text,
        ids=list(selection.memory_by_id),
        left_out=omitted_ids[:MAX_REPORTED_OMISSIONS],
        tokens=count_tokens(context_text),
        why=reasons,
    )


def list_blocks(store: Store, scopes: Collection[str]) -> list[Memory]:
    return ContextQueries(store, scopes, get_vault_time(store)).list_blocks()


def _select_for_start(queries: ContextQueries, request: ContextRequest) -> Selection:
    """Select the core blocks and every memory or, if those do not fit, the best supported ones and an index."""
    blocks = queries.list_blocks()
    project_block_names = {block.pinned for block in blocks if block.scope}
    blocks = [block for block in blocks if block.scope or block.pinned not in project_block_names]
    sections = [] if request.subagent else list_start_sections(queries, request)
    ranked = queries.rank_candidates()
    position_by_id = {row.id: position for position, row in enumerate(ranked)}
    selection = Selection(queries, request.budget, request.client)
    memories = list(islice(_iter_injectable(selection, list(position_by_id)), MAX_CANDIDATES))

    # Code misses some changed decisions, so the agent needs their order. Dates are the first thing to be left out.
    for has_dates, is_ranked in (True, False), (False, False), (False, True):
        selection = Selection(queries, request.budget, request.client, has_compact_dates=has_dates)
        selection.load_counterparts(memories)
        for block in blocks:
            selection.add_memory(block, "it is a core block", is_compact=True)
        for section in sections:
            selection.buffer.add_line(section, selection.buffer.remaining_tokens * 2 // 3)
        reserved_tokens = min(INDEX_TOKENS, request.budget // 4) if is_ranked else 0
        for memory in memories:
            position, reason = position_by_id[memory.id], "every memory fits"
            if is_ranked:
                reason = f"it ranks {position + 1} of {len(ranked)}, with a support of {ranked[position].support}"
            is_added = selection.add_memory(memory, reason, is_compact=True, reserved_tokens=reserved_tokens)
            if not (is_added or is_ranked):
                break
        if not selection.omitted_memories:
            break

    if len(selection.memory_by_id) > len(blocks) + 1:
        selection.buffer.add_lines([ORDER_NOTE], INDEX_TOKENS // 2 if selection.omitted_memories else 0)
    if selection.omitted_memories:
        unloaded = ranked[position_by_id[memories[-1].id] + 1 :] if len(memories) == MAX_CANDIDATES else []
        _add_index(selection, [row.kind for row in unloaded])
    return selection


def _select_for_topic(queries: ContextQueries, request: ContextRequest, topic: str) -> Selection:
    """A topic is requested explicitly, so it includes drafts and what the client loads itself."""
    selection = Selection(queries, request.budget)
    if topic in NETWORKS:
        memories = queries.list_by_kind(topic, MAX_TOPIC_LINES)
    else:
        entity_token = text.entities.make_entity_token(topic)
        entity_tokens = storage.aliases.AliasResolver(queries.store).expand_token(entity_token)
        memories = queries.list_by_entity(entity_tokens, MAX_TOPIC_LINES)
    selection.load_counterparts(memories)
    for memory in selection.exclude_redundant(memories):
        selection.add_memory(memory, "it is on the topic", reserved_tokens=min(INDEX_TOKENS, request.budget) // 4)
    if omitted_count := len(selection.omitted_memories):
        selection.buffer.add_line(f"Left out for space: {omitted_count} memories. `recall` finds them.")
        selection.add_previews()
    return selection


def _select_for_prompt(queries: ContextQueries, request: ContextRequest, prompt: str) -> Selection:
    session_key = make_session_key(request.session, request.subagent)
    state = context.injections.load_session_state(queries.store, session_key)
    known_ids = state.injected_ids
    if request.session and request.client and not request.subagent:
        known_ids = known_ids | queries.get_ids_written_in(request.session, request.client, state.started_at)
    selection = Selection(queries, request.budget, request.client, known_ids, has_compact_dates=False)
    if state.started_at:
        _add_updates(selection, queries.list_update_ids(known_ids, state.started_at))
    # Usually the session start had room for every memory, and then no model is loaded.
    candidate_ids = queries.list_candidate_ids(MAX_CANDIDATES)
    has_candidates = len(candidate_ids) == MAX_CANDIDATES or any(_iter_injectable(selection, candidate_ids))
    matches = []
    if prompt.strip() and has_candidates:
        matches = context.matcher.match_prompt(queries, request.settings, prompt, request.session)
    match_by_id = {match.id: match for match in matches}
    relevant_ids = [match.id for match in matches if match.margin >= 0]
    ranked_ids = list(match_by_id) if relevant_ids and state.is_start_incomplete else relevant_ids
    memories = list(islice(_iter_injectable(selection, ranked_ids), MAX_PROMPT_CANDIDATES))
    selection.load_counterparts(memories)

    def describe_match(id: str) -> str:
        return f"its match by {match_by_id[id].method} is {match_by_id[id].margin:+.2f} from the threshold"

    min_margin = max(match_by_id[memories[0].id].margin - MAX_MARGIN_GAP, 0) if memories else 0
    for memory in memories:
        line_count = len(selection.memory_by_id) + len(selection.list_group(memory))
        if match_by_id[memory.id].margin >= min_margin and line_count <= MAX_PROMPT_MATCHES:
            selection.add_memory(memory, describe_match(memory.id))
    selection.add_previews()
    for section in list_prompt_sections(queries, request):
        selection.buffer.add_line(section)
    if state.is_start_incomplete:  # the first prompt on a task tells which of the omitted memories to prefer
        for memory in memories:
            if memory.id not in selection.reasons:
                reason = "it did not fit at the session's start, and is among the nearest to the first prompt"
                selection.add_memory(memory, reason, is_compact=True)
    for id in match_by_id.keys() & request.explain:
        suffix = ", but others match better" if match_by_id[id].margin >= 0 else ""
        selection.reasons.setdefault(id, describe_match(id) + suffix)
    return selection


def _add_updates(selection: Selection, ids: list[str]) -> None:
    """A conversation may stay open for days, so what changed since its start is given whatever the prompt."""
    memories = list(islice(_iter_injectable(selection, ids), MAX_PROMPT_MATCHES))
    selection.load_counterparts(memories)
    for memory in memories:
        selection.add_memory(memory, "it is new since the conversation started", section="update")


def _iter_injectable(selection: Selection, ids: Sequence[str]) -> Iterator[Memory]:
    """Yield those of `ids` that are trusted and not redundant, in order."""
    new_ids = (id for id in ids if id not in selection.injected_ids and id not in selection.memory_by_id)
    for batch in batched(new_ids, _IDS_PER_QUERY, strict=False):
        yield from selection.exclude_redundant(selection.queries.list_trusted_by_id(batch))


def _add_index(selection: Selection, unloaded_kinds: list[str]) -> None:
    """Add one line with the number of omitted memories of each kind, and their most frequent entities."""
    memories = [memory for memory in selection.omitted_memories if memory.id not in selection.memory_by_id]
    kind_counts = Counter([*(memory.kind for memory in memories), *unloaded_kinds])
    entity_counts = Counter(name for memory in memories for name in text.entities.extract_entities(memory.text))
    topics = [quote_text(name) for name, _ in entity_counts.most_common(MAX_INDEX_TOPICS)]
    counts = ", ".join(f"{kind} {count}" for kind, count in kind_counts.most_common())
    for topic_count in range(len(topics), -1, -1):
        subjects = f" Topics: {', '.join(topics[:topic_count])}." if topic_count else ""
        line = f"Left out for space: {counts}.{subjects} `recall`, or `context` with a topic, loads them."
        if selection.buffer.add_lines([Line("index", line)]):
            break
    selection.add_previews()
