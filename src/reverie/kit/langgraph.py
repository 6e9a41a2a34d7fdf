"""A LangGraph store on the vault. Needs the extra `langgraph`."""

import asyncio
import json
import operator
from collections.abc import Iterable
from typing import Any, override
from urllib.parse import unquote

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from reverie import InvalidInput, Memory
from reverie.kit.agent_memory import AgentMemory
from reverie.kit.items import ItemStore, get_item_content

MAX_SEARCH_HITS = 200

_ORDER_OPERATORS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_NAME_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", " ": "%20", "\n": "%0A"})


class ReverieStore(BaseStore):
    def __init__(self, memory: AgentMemory) -> None:
        self._items = ItemStore(memory, "langgraph:")

    @override
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run_operation(op) for op in ops]

    @override
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _run_operation(self, op: Op) -> Result:
        match op:
            case GetOp():
                memory = self._items.find_item(name := _format_name(*op.namespace, op.key))
                return Item(**_build_item_fields(name, memory)) if memory else None
            case PutOp(value=None):
                self._items.delete_item(_format_name(*op.namespace, op.key))
            case PutOp():
                self._items.put_item(_format_name(*op.namespace, op.key), json.dumps(op.value, ensure_ascii=False))
            case SearchOp():
                return self._search_items(op)
            case ListNamespacesOp():
                return self._list_namespaces(op)
        return None

    def _search_items(self, op: SearchOp) -> list[SearchItem]:
        """Return the items newest first, or by relevance if there is a query."""
        memories = self._items.get_items(_format_name(*op.namespace_prefix, ""))
        scores: dict[str, float] = {}
        if op.query and memories:
            vault = self._items.vault
            vault.index(wait=False)
            hits = vault.recall(op.query, self._items.scope, tier="memory", limit=MAX_SEARCH_HITS, floor=False)
            scores = {hit.id: hit.score for hit in hits}
        items = [
            SearchItem(**_build_item_fields(name, memory), score=scores.get(memory.id))
            for name, memory in memories.items()
        ]
        items.sort(key=lambda item: (item.score or 0, item.updated_at), reverse=True)
        return [item for item in items if _matches_filter(item.value, op.filter or {})][op.offset :][: op.limit]

    def _list_namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        namespaces = {
            namespace[: op.max_depth]
            for namespace in {_parse_name(name)[:-1] for name in self._items.get_items()}
            if all(_matches_namespace(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(namespaces)[op.offset :][: op.limit]


def _format_name(*parts: str) -> str:
    return "/".join(part.translate(_NAME_ESCAPES) for part in parts)


def _parse_name(name: str) -> tuple[str, ...]:
    return tuple(map(unquote, name.split("/")))


def _build_item_fields(name: str, memory: Memory) -> dict[str, Any]:
    *namespace, key = _parse_name(name)
    try:
        value = json.loads(get_item_content(memory))
    except ValueError:  # the person reworded it, or a redaction replaced an unquoted value
        value = {"text": get_item_content(memory) or memory.text}
    times = {"created_at": memory.valid_from, "updated_at": memory.observed_at}
    return {"namespace": tuple(namespace), "key": key, "value": value, **times}


def _matches_namespace(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    length = len(condition.path)
    labels = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return len(namespace) >= length and all(
        pattern in ("*", label) for pattern, label in zip(condition.path, labels, strict=True)
    )


def _matches_filter(value: Any, expected: Any) -> bool:
    if not isinstance(expected, dict):
        return bool(value == (list(expected) if isinstance(expected, tuple) else expected))
    return all(
        _matches_operator(value, key, operand)
        if key.startswith("$")
        else isinstance(value, dict) and _matches_filter(value.get(key), operand)
        for key, operand in expected.items()
    )


def _matches_operator(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDER_OPERATORS:
        raise InvalidInput(
            f"A filter operator must be one of $eq, $ne, {', '.join(_ORDER_OPERATORS)}; received {name}."
        )
    try:
        return bool(_ORDER_OPERATORS[name](value, operand))
    except TypeError:  # a missing field, or one of another type
        return False
