"""The ontology (the hub's "semantic model"): object types, relations, precedence, and renames between versions."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StrictBool, StrictInt, TypeAdapter, ValidationError, with_config

from reverie.errors import InvalidInput
from reverie.storage.validation import hash_normalized_text

MAX_FACT_FIELD_CHARS = 1000
BUILTIN_TYPES = ("text", "number", "date")

Identifier = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=64)]
ConflictType = Literal[
    "temporal_update",
    "preference_change",
    "scope_difference",
    "precision_difference",
    "contradiction",
    "source_conflict",
]
_forbid_unknown_keys = with_config(ConfigDict(extra="forbid"))


@_forbid_unknown_keys
@dataclass
class RelationType:
    subject: Identifier
    object: Identifier
    single: StrictBool  # whether a subject has one value at a time
    wording: str = ""  # a sentence template with {subject} and {value}


@_forbid_unknown_keys
@dataclass
class PrecedenceRule:
    """Selects the winner of the conflicts that match all of its filters."""

    prefer: Literal["newer", "older"] | Annotated[list[Identifier], Field(min_length=1)]
    relation: Identifier | None = None
    conflict: ConflictType | None = None
    scope: str | None = None


@_forbid_unknown_keys
@dataclass
class Renames:
    """Maps the previous version's names to this version's."""

    types: dict[Identifier, Identifier] = field(default_factory=dict)
    relations: dict[Identifier, Identifier] = field(default_factory=dict)


@_forbid_unknown_keys
@dataclass
class Ontology:
    version: Annotated[StrictInt, Field(ge=1)]
    types: dict[Identifier, str] = field(default_factory=dict)  # each type's description
    relations: dict[Identifier, RelationType] = field(default_factory=dict)
    precedence: list[PrecedenceRule] = field(default_factory=list)
    renames: Renames = field(default_factory=Renames)


@dataclass(frozen=True)
class Fact:
    """A subject-relation-value triple under version `model` of the ontology."""

    subject: Annotated[str, Field(min_length=1, max_length=MAX_FACT_FIELD_CHARS)]
    relation: Identifier
    value: Annotated[str, Field(min_length=1, max_length=MAX_FACT_FIELD_CHARS)]
    model: int


type OntologyVersions = Mapping[int, Ontology]
EMPTY_ONTOLOGY = Ontology(0)
_ONTOLOGY_ADAPTER = TypeAdapter(Ontology)


def read_ontology_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8, which TOML requires; save it in that encoding.") from None


def parse_ontology(source: str) -> Ontology:
    try:
        ontology = _ONTOLOGY_ADAPTER.validate_python(tomllib.loads(source))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"The model is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise InvalidInput(f"Invalid model: {_describe_first_error(error)}.") from None
    for name in ontology.types.keys() & set(BUILTIN_TYPES):
        raise InvalidInput(f"Invalid model: {name} is a built-in type; remove it from [types].")
    for name, relation in ontology.relations.items():
        _require_declared(relation.subject, ontology.types, f"relations.{name}.subject", "[types]")
        if relation.object not in BUILTIN_TYPES:
            section = "[types], nor text, number or date"
            _require_declared(relation.object, ontology.types, f"relations.{name}.object", section)
        if relation.wording and set(re.findall(r"\{(\w*)\}", relation.wording)) != {"subject", "value"}:
            raise InvalidInput(
                f"Invalid model: relations.{name}.wording must have exactly the placeholders {{subject}} and {{value}}."
            )
    for number, rule in enumerate(ontology.precedence, 1):
        if rule.relation:
            _require_declared(rule.relation, ontology.relations, f"precedence.{number}.relation", "[relations]")
    for old_name, new_name in ontology.renames.types.items():
        _require_declared(new_name, ontology.types, f"renames.types.{old_name}", "[types]")
    for old_name, new_name in ontology.renames.relations.items():
        _require_declared(new_name, ontology.relations, f"renames.relations.{old_name}", "[relations]")
    return ontology


def validate_next_version(old: Ontology, new: Ontology) -> None:
    if new.version != old.version + 1:
        raise InvalidInput(
            f"version is {new.version}, but the hub's model is at {old.version}; set version = {old.version + 1}."
        )
    for name in new.renames.types:
        _require_declared(name, old.types, "a key of renames.types", f"version {old.version}")
    for name in new.renames.relations:
        _require_declared(name, old.relations, "a key of renames.relations", f"version {old.version}")


def _require_declared(name: str, declarations: Mapping[str, object], key_path: str, section: str) -> None:
    if name not in declarations:
        raise InvalidInput(f"Invalid model: {key_path} is {name!r}, which is not in {section}.")


def _describe_first_error(error: ValidationError) -> str:
    details = error.errors()[0]
    key_path = [str(part + 1) if isinstance(part, int) else part for part in details["loc"]]
    if key_path[0] == "precedence" and key_path[2:3] == ["prefer"]:
        return f'{".".join(key_path[:3])} must be "newer", "older" or a list of writers'
    messages = {"unexpected_keyword_argument": "unknown key", "missing": "missing key"}
    return f"{'.'.join(key_path)}: {messages.get(details['type'], details['msg'])}"


def get_latest_ontology(ontologies: OntologyVersions) -> Ontology:
    return ontologies[max(ontologies)] if ontologies else EMPTY_ONTOLOGY


def translate_relation(name: str, from_version: int, ontologies: OntologyVersions, to_version: int) -> str | None:
    """Return the relation's name in `to_version`, or None if a version in between dropped it or changed its types."""
    if from_version > to_version or name not in ontologies.get(from_version, EMPTY_ONTOLOGY).relations:
        return None
    for version in range(from_version + 1, to_version + 1):
        old, ontology = ontologies[version - 1].relations[name], ontologies.get(version, EMPTY_ONTOLOGY)
        name = ontology.renames.relations.get(name, name)
        new = ontology.relations.get(name)
        expected_types = [ontology.renames.types.get(type_name, type_name) for type_name in (old.subject, old.object)]
        if new is None or expected_types != [new.subject, new.object]:
            return None
    return name


def canonicalize_value(value: str, type_name: str) -> object:
    """Return an object that is equal for all spellings of `value`, or None if `value` is invalid for `type_name`."""
    try:
        if type_name == "number":
            return number if (number := Decimal(value)).is_finite() else None
        return date.fromisoformat(value) if type_name == "date" else hash_normalized_text(value)
    except ArithmeticError, ValueError:
        return None


def render_fact(fact: Fact, relation: RelationType) -> str:
    template = relation.wording or f"The {fact.relation.replace('_', ' ')} of {{subject}} is {{value}}"
    return re.sub(r"\{(subject|value)\}", lambda match: str(getattr(fact, match[1])), template)
