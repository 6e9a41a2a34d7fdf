"""Translate the short ids of a brief, in a model's untrusted answer, to record ids."""

from collections.abc import Mapping, Sequence
from typing import Any

from reverie.types import Proposal


def expand_short_ids(candidate: object, short_ids: Mapping[str, Sequence[str]]) -> object:
    """Return `candidate` with record ids. The copies of an anchored or repeated line become `repeats`.

    Anything malformed or unknown stays as it is, for the guard to refuse.
    """
    if not short_ids or not isinstance(candidate, Proposal | Mapping):
        return candidate
    items = (vars(candidate) if isinstance(candidate, Proposal) else candidate).items()
    fields = {name: value for name, value in items if value is not None}  # a model writes null for an omitted field
    copy_ids: list[Any] = []

    def expand_id(short_id: Any) -> Any:
        record_id, *copies = short_ids.get(str(short_id), [short_id])
        copy_ids.extend(copies)
        return record_id

    def expand_anchor(anchor: Any) -> Any:
        match anchor:
            case {"id": short_id}:
                return {**anchor, "id": expand_id(short_id)}
            case [short_id, quote]:
                return expand_id(short_id), quote
        return anchor

    fields.setdefault("repeats", [])
    for name, expand in ("anchors", expand_anchor), ("targets", expand_id), ("repeats", expand_id):
        if isinstance(fields.get(name), list | tuple):
            fields[name] = list(map(expand, fields[name]))
    if isinstance(fields["repeats"], list):
        fields["repeats"] = [*map(str, fields["repeats"]), *copy_ids]
    return fields
