"""Memories that state a relation of the ontology."""

from datetime import datetime
from typing import TYPE_CHECKING

from reverie.errors import InvalidInput
from reverie.memories import writer
from reverie.memories.operations import build_memory
from reverie.sharing.hub.ontology import (
    MAX_FACT_FIELD_CHARS,
    Fact,
    OntologyVersions,
    canonicalize_value,
    get_latest_ontology,
    render_fact,
    translate_relation,
)
from reverie.storage import memories
from reverie.storage.validation import hash_normalized_text, sanitize_text
from reverie.types import Memory, Remembered

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction


def find_fact(memory: Memory) -> Fact | None:
    """Return the fact that `memory` states. After an edit of its text it is free text, since the meaning may differ."""
    fact_fields = memory.detail.get("fact")
    return (
        Fact(**fact_fields)
        if fact_fields and memory.detail.get("worded") == hash_normalized_text(memory.text)
        else None
    )


def remember_fact(
    tx: Transaction,
    ontologies: OntologyVersions,
    subject: str,
    relation: str,
    value: str,
    scope: str | None,
    observed_at: datetime | None,
) -> Remembered:
    ontology = get_latest_ontology(ontologies)
    if relation not in ontology.relations:
        names = ", ".join(ontology.relations) or "none; the steward adds them with `reverie hub model FILE`"
        raise InvalidInput(f"relation {relation!r} is not in the hub's model. Its relations: {names}.")
    relation_type = ontology.relations[relation]
    fact = Fact(
        subject=sanitize_text(subject, "subject", MAX_FACT_FIELD_CHARS).strip(),
        relation=relation,
        value=sanitize_text(value, "value", MAX_FACT_FIELD_CHARS).strip(),
        model=ontology.version,
    )
    if not fact.subject or not fact.value:
        raise InvalidInput("subject and value must not be empty.")
    if canonicalize_value(fact.value, relation_type.object) is None:
        example = "2026-03-14" if relation_type.object == "date" else "1250.5"
        raise InvalidInput(
            f"value of {relation} must be a {relation_type.object}, such as {example}; received {fact.value!r}."
        )
    text = render_fact(fact, relation_type)
    if sanitize_text(text, "The fact") != text:
        raise InvalidInput("The fact appears to contain a secret, which Reverie does not store; remove it.")

    key_prefix = " ".join(fact.subject.casefold().split())
    former_names = {
        name
        for version, earlier_ontology in ontologies.items()
        for name in earlier_ontology.relations
        if relation_type.single and translate_relation(name, version, ontologies, ontology.version) == relation
    }
    superseded_ids = [
        memory.id
        for name in former_names - {relation}
        for memory in memories.list_memories(tx.store, [scope or ""], key=f"{key_prefix} {name}")
    ]
    new_memory = build_memory(
        tx.actor,
        text,
        "fact",
        scope=scope,
        observed_at=observed_at or tx.now,
        key=f"{key_prefix} {relation}" + ("" if relation_type.single else f" {fact.value.casefold()}"),
        detail={"fact": vars(fact), "worded": hash_normalized_text(text)},
    )
    return writer.write_memory(tx, new_memory, superseded_ids)
