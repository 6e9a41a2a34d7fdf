"""The isolation test: insert canary records into a second vault, then query this one through every read method."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from reverie import registry
from reverie.database import get_current_time
from reverie.errors import ReverieError
from reverie.memories import conflicts
from reverie.serialization import to_json
from reverie.storage import vectors
from reverie.storage.store import Store
from reverie.storage.validation import generate_id
from reverie.types import Actor, Message, Proposal
from reverie.vault import Vault

IdKind = Literal["memory", "message", "receipt"]


@dataclass
class CanaryRecords:
    entity_name: str
    scope: str
    recall_mode: Literal["default", "fast"]
    ids_by_kind: dict[IdKind, str]
    markers: list[str]  # a result that contains one of these contains canary data


@dataclass
class Isolation:
    ok: bool
    calls: list[str]  # the methods that returned canary data from the second vault and none from this one
    problems: list[str]


# Another vault's id must produce exactly the same result as an unknown id.
READS_BY_ID: dict[str, tuple[IdKind, Callable[[Vault, str], object]]] = {
    "get": ("memory", lambda vault, id: vault.get(id)),
    "conversation": ("message", lambda vault, id: vault.conversation(id)),
    "read_conversation": ("message", lambda vault, id: vault.read_conversation(id)),
    "history": ("memory", lambda vault, id: vault.history(id)),
    "trace": ("memory", lambda vault, id: vault.trace(id)),
    "log": ("memory", lambda vault, id: vault.log(id=id)),
    "forget": ("memory", lambda vault, id: vault.forget(id, dry_run=True)),
    "check_receipt": ("receipt", lambda vault, id: vault.check_receipt(id)),
}
READS_BY_QUERY: dict[str, Callable[[Vault, CanaryRecords], object]] = {
    "recall": lambda vault, canary: vault.recall(
        canary.entity_name, all_scopes=True, mode=canary.recall_mode, floor=False
    ),
    "context": lambda vault, canary: vault.context(f"What about {canary.entity_name}?", canary.scope, record=False),
    "entity": lambda vault, canary: vault.entity(canary.entity_name, all_scopes=True),
    "entities": lambda vault, canary: vault.entities(canary.scope),
    "summarize_entity": lambda vault, canary: _make_offline_handle(vault).summarize_entity(
        canary.entity_name, all_scopes=True
    ),
    "list_conversations": lambda vault, canary: vault.list_conversations(canary.scope),
    "memories": lambda vault, canary: vault.memories(canary.scope),
    "blocks": lambda vault, canary: vault.blocks(canary.scope),
    "rules": lambda vault, canary: vault.rules(canary.scope),
    "rules_diff": lambda vault, canary: vault.rules_diff(Path(f"{canary.entity_name}.md"), canary.scope),
    "study": lambda vault, canary: vault.study.inbox(),
    "skills": lambda vault, canary: vault.skills(canary.scope),
    "conflicts": lambda vault, canary: vault.conflicts(),
    "pending": lambda vault, canary: vault.pending(),
    "decisions": lambda vault, canary: vault.decisions(),
    "servings": lambda vault, canary: vault.servings(),
    "receipts": lambda vault, canary: vault.receipts(),
    "dream_log": lambda vault, canary: vault.dream_log(),
    "gather": lambda vault, canary: vault.gather(limit=20),
    "reflect": lambda vault, canary: _make_offline_handle(vault).reflect(
        f"{canary.entity_name} lives where?", all_scopes=True
    ),
    "sharing_status": lambda vault, canary: vault.sharing_status(),
    "scopes": lambda vault, canary: vault.scopes(),
    "status": lambda vault, canary: vault.status(),
}


def verify_isolation(vault: Vault) -> Isolation:
    """Run the isolation test. It writes nothing to `vault`."""
    passed_methods, problems = [], registry.list_link_problems()
    with open_scratch_vault(vault) as scratch_vault:
        canary = _insert_canary_records(
            scratch_vault, with_vectors=vectors.find_embedding_state(vault.store) is not None
        )
        for method_name, is_in_scratch_vault, is_leaked in _compare_reads(scratch_vault, vault, canary):
            if is_leaked:
                problems.append(f"{method_name}() leaked another vault's data")
            elif not is_in_scratch_vault:
                problems.append(f"{method_name}() could not be tested: it missed the canary data in the scratch vault")
            else:
                passed_methods.append(method_name)
    return Isolation(ok=not problems, calls=passed_methods, problems=problems)


@contextmanager
def open_scratch_vault(template_vault: Vault) -> Iterator[Vault]:
    """Yield a temporary vault with the settings of `template_vault`, except that it signs receipts and uses no LLM."""
    settings = replace(template_vault.settings, level=3, learner="local", autonomy="medium")
    with (
        tempfile.TemporaryDirectory(prefix="reverie-") as directory,
        closing(Store(Path(directory) / "scratch.db")) as store,
    ):
        yield Vault(store, Actor(), settings)


def generate_random_word() -> str:
    # The final "q" keeps the stemmer from removing a suffix.
    return "".join(chr(ord("a") + byte % 26) for byte in os.urandom(14)) + "q"


def _make_offline_handle(vault: Vault) -> Vault:
    """Return a handle on the same store that sends nothing to an LLM."""
    return Vault(vault.store, vault.actor, replace(vault.settings, learner="local"))


def _compare_reads(scratch_vault: Vault, vault: Vault, canary: CanaryRecords) -> Iterator[tuple[str, bool, bool]]:
    """Yield each method's name, and whether it returns canary data from `scratch_vault` and from `vault`.

    `scratch_vault` is read first, so that a cache shared between vaults would be warm.
    """
    for method_name, (id_kind, read_by_id) in READS_BY_ID.items():
        id = canary.ids_by_kind[id_kind]
        yield method_name, _is_known_id(scratch_vault, read_by_id, id), _is_known_id(vault, read_by_id, id)
    for method_name, read in READS_BY_QUERY.items():
        yield method_name, _has_canary_data(scratch_vault, read, canary), _has_canary_data(vault, read, canary)


def _is_known_id(vault: Vault, read: Callable[[Vault, str], object], id: str) -> bool:
    unknown_id = generate_id(id[0])
    return _serialize_result(vault, read, id).replace(id, unknown_id) != _serialize_result(vault, read, unknown_id)


def _has_canary_data(vault: Vault, read: Callable[[Vault, CanaryRecords], object], canary: CanaryRecords) -> bool:
    result = _serialize_result(vault, read, canary)
    return any(marker in result for marker in canary.markers)


def _serialize_result[Argument](vault: Vault, read: Callable[[Vault, Argument], object], argument: Argument) -> str:
    try:
        return to_json(read(vault, argument))
    except ReverieError as error:
        return repr(error)


def _insert_canary_records(vault: Vault, *, with_vectors: bool) -> CanaryRecords:
    """Insert data for every read method to return, identified by a random word that no query text contains."""
    secret, name = generate_random_word(), generate_random_word().title()
    scope, message_text = f"probe-{secret}", f"From now on, always ask {name} before you touch X{secret}."
    vault.ingest([Message("probe", "probe", get_current_time(), "user", message_text, scope=scope)])
    memory = vault.remember(f"{name} lives in X{secret}", scope=scope, quote=message_text).memory
    message_id = str(memory.anchors[0].record)
    vault.remember(f"{name} has a cat called Y{secret}", scope=scope)
    old, new = (vault.remember(f"{secret} {verb}", scope=scope).memory for verb in ("opens", "closes"))
    with vault.store.write(Actor()) as tx:
        conflicts.add_conflict_note(tx, old, new, "contradiction", "open")
    vault.remember(f"Never rename {secret}", kind="rule", scope=scope)
    vault.set_block("probe", secret, scope=scope)
    vault.add_skill(f"Release {secret}", "1. Tag it.", scope=scope)
    vault.suggest_learning(secret, "It is a probe.")
    vault.request_erasure(memory.id)
    with closing(Store(vault.path.with_name("reader.db"))) as reader_store:
        vault.grant(reader_store.path, scope)
    vault.ingest(
        [Message("next", "probe", get_current_time(), "user", f"Never delete {secret}, I told you.", scope=scope)]
    )
    run = vault.dream([Proposal(text=f"Ask {name} first", confidence=0.9, anchors=[(message_id, message_text)])])
    receipt_id = str(vault.forget(vault.remember("A passing thought").memory.id).id)
    markers = [secret, memory.id, message_id, receipt_id, str(run.id), str(vault.context(None, scope).id)]
    markers += [decision.id for decision in vault.decisions()]
    if with_vectors:
        vault.index()
    return CanaryRecords(
        entity_name=name,
        scope=scope,
        recall_mode="default" if with_vectors else "fast",
        ids_by_kind={"memory": memory.id, "message": message_id, "receipt": receipt_id},
        markers=markers,
    )
