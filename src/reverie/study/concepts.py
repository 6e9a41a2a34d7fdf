"""Concepts, their relations, and their learning order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import get_args

import apsw

from reverie.errors import InvalidInput, NotFound
from reverie.study.mastery import compute_mastery
from reverie.study.matching import fold_text, tokenize_name
from reverie.study.types import Concept, Relation, RelationKind
from reverie.study.validation import validate_name


def get_concept_id(db: apsw.Connection, name: str) -> int:
    if (id := _find_concept_id(db, name)) is None:
        raise NotFound(f"There is no concept {name!r}; `reverie study concepts` lists them.")
    return id


def ensure_concept(db: apsw.Connection, name: str) -> int:
    """Return the id of the concept `name`, creating it if it is missing."""
    if (id := _find_concept_id(db, name)) is None:
        name = validate_name(name)
        id = db.execute("SELECT coalesce(max(id), 0) + 1 FROM concepts").get
        db.execute(
            "INSERT INTO concepts (id, name, key, position) VALUES (?1, ?2, ?3, ?1)", (id, name, fold_text(name))
        )
        add_alias(db, id, name)
    return int(id)


def _find_concept_id(db: apsw.Connection, name: str) -> int | None:
    id: int | None = db.execute("SELECT id FROM concepts WHERE key = ?", (fold_text(validate_name(name)),)).get
    return id


def add_alias(db: apsw.Connection, concept_id: int, alias: str) -> None:
    alias = validate_name(alias, "alias")
    first_token = "".join(tokenize_name(alias)[:1]).casefold()
    db.execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", (concept_id, alias, first_token))


def rename_concept(db: apsw.Connection, name: str, new_name: str) -> None:
    id, new_name = get_concept_id(db, name), validate_name(new_name, "new_name")
    if _find_concept_id(db, new_name) not in (None, id):
        raise InvalidInput(f"new_name ({new_name!r}) already belongs to another concept.")
    db.execute("DELETE FROM names WHERE concept = ?1 AND name = (SELECT name FROM concepts WHERE id = ?1)", (id,))
    db.execute("UPDATE concepts SET name = ?, key = ? WHERE id = ?", (new_name, fold_text(new_name), id))
    add_alias(db, id, new_name)


def delete_concept(db: apsw.Connection, name: str) -> None:
    db.execute("DELETE FROM concepts WHERE id = ?", (get_concept_id(db, name),))
    _update_positions(db)


def add_relations(db: apsw.Connection, relations: Sequence[Relation]) -> None:
    """Add `relations` and any missing concepts. Raise InvalidInput for a cycle of prerequisites or of parts."""
    source_locations: dict[tuple[int, str, int], str] = {}
    for relation in relations:
        if relation.kind not in get_args(RelationKind):
            raise InvalidInput(f"kind must be one of {', '.join(get_args(RelationKind))}; got {relation.kind!r}.")
        source_id, target_id = ensure_concept(db, relation.source), ensure_concept(db, relation.target)
        if relation.kind == "related":
            source_id, target_id = sorted((source_id, target_id))
            if source_id == target_id:
                raise InvalidInput(f"The concept {relation.source!r} cannot be related to itself.")
        db.execute("INSERT OR IGNORE INTO relations VALUES (?, ?, ?)", (source_id, relation.kind, target_id))
        source_locations[source_id, relation.kind, target_id] = relation.source_location
    for kind, description in (("prerequisite", "prerequisites"), ("part_of", "parts")):
        try:
            TopologicalSorter(_get_sources_by_target(db, kind)).prepare()
        except CycleError as error:
            cycle, names = error.args[1], _get_names_by_id(db)
            edges = [(source_id, kind, target_id) for source_id, target_id in pairwise(cycle)]
            locations = ", ".join(filter(None, map(source_locations.get, edges)))
            raise InvalidInput(
                f"The relations form a cycle of {description}: {' -> '.join(names[id] for id in cycle)}"
                f"{locations and f' ({locations})'}. Remove one of them."
            ) from None
    _update_positions(db)


def delete_relations(db: apsw.Connection, first_name: str, second_name: str) -> None:
    db.execute(
        "DELETE FROM relations WHERE (source = ?1 AND target = ?2) OR (source = ?2 AND target = ?1)",
        (get_concept_id(db, first_name), get_concept_id(db, second_name)),
    )
    if not db.changes():
        raise NotFound(f"There is no relation between {first_name!r} and {second_name!r}.")
    _update_positions(db)


def load_concepts(db: apsw.Connection, now: int) -> dict[int, Concept]:
    """Return all concepts by id, prerequisites first."""
    names, prerequisite_ids = _get_names_by_id(db), _get_sources_by_target(db, "prerequisite")
    parent_names, related_names, aliases = (defaultdict[int, list[str]](list) for _ in range(3))
    for source_id, kind, target_id in db.execute("SELECT * FROM relations WHERE kind != 'prerequisite'"):
        (parent_names if kind == "part_of" else related_names)[source_id].append(names[target_id])
        if kind == "related":
            related_names[target_id].append(names[source_id])
    for id, alias in db.execute("SELECT concept, name FROM names"):
        if alias != names[id]:
            aliases[id].append(alias)
    positions = dict(db.execute("SELECT id, position FROM concepts"))
    concepts: dict[int, Concept] = {}
    for id in sorted(names, key=positions.__getitem__):
        prerequisites = [concepts[prerequisite_id] for prerequisite_id in prerequisite_ids[id]]
        mastery = compute_mastery(db, id, now)
        concepts[id] = Concept(
            name=names[id],
            level=mastery.level,
            mastery=mastery.score,
            cards=mastery.card_count,
            aliases=aliases[id],
            prerequisites=[prerequisite.name for prerequisite in prerequisites],
            part_of=parent_names[id],
            related=related_names[id],
            depth=max((prerequisite.depth + 1 for prerequisite in prerequisites), default=0),
        )
    return concepts


def list_required_concept_ids(db: apsw.Connection, concept_id: int) -> list[int]:
    """Return `concept_id`, its parts, and their transitive prerequisites."""
    names = _get_names_by_id(db)
    return [node for node in _sort_topologically([-concept_id], _build_dependency_graph(db)) if node in names]


def _get_names_by_id(db: apsw.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM concepts ORDER BY id"))


def _get_sources_by_target(db: apsw.Connection, kind: str) -> defaultdict[int, list[int]]:
    source_ids = defaultdict(list)
    for source_id, target_id in db.execute("SELECT source, target FROM relations WHERE kind = ?", (kind,)):
        source_ids[target_id].append(source_id)
    return source_ids


def _build_dependency_graph(db: apsw.Connection) -> dict[int, list[int]]:
    """Map each node to its predecessors. A concept has three nodes:

    - `id`: its own cards
    - `-id`: the concept with all its parts
    - `id + offset`: its start, through which a part inherits the prerequisites of its parent
    """
    prerequisite_ids, part_ids = _get_sources_by_target(db, "prerequisite"), _get_sources_by_target(db, "part_of")
    ids = list(_get_names_by_id(db))
    offset = max(ids, default=0)
    predecessors = {id: [id + offset] for id in ids}
    predecessors |= {-id: [id, *(-part_id for part_id in part_ids[id])] for id in ids}
    predecessors |= {id + offset: [-prerequisite_id for prerequisite_id in prerequisite_ids[id]] for id in ids}
    for parent_id in ids:
        for part_id in part_ids[parent_id]:
            predecessors[part_id + offset].append(parent_id + offset)
    return predecessors


def _update_positions(db: apsw.Connection) -> None:
    """Order the concepts by creation, moving each prerequisite before its dependents."""
    names = _get_names_by_id(db)
    preferred_order = [node for node in _sort_topologically(names, _build_dependency_graph(db)) if node in names]
    # Inherited prerequisites can form a cycle, so the explicit ones take precedence.
    order = _sort_topologically(preferred_order, _get_sources_by_target(db, "prerequisite"))
    db.executemany("UPDATE concepts SET position = ?1 WHERE id = ?2 AND position != ?1", enumerate(order, 1))


def _sort_topologically(nodes: Iterable[int], predecessors: Mapping[int, list[int]]) -> list[int]:
    """Return a depth-first post-order. Unlike graphlib, this keeps each chain contiguous and tolerates cycles."""
    order, visited, stack = [], set(), [(0, iter(nodes))]
    while stack:
        next_node = next((node for node in stack[-1][1] if node not in visited), None)
        if next_node is None:
            order.append(stack.pop()[0])
        else:
            visited.add(next_node)
            stack.append((next_node, iter(predecessors[next_node])))
    return order[:-1]
