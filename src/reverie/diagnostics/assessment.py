"""Assessment of the governance level that this installation meets. Checks that write use a scratch vault."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from reverie import registry
from reverie.audit.attestation import MIN_PROOF_LEVEL
from reverie.database import get_current_time
from reverie.diagnostics.isolation import generate_random_word, open_scratch_vault, verify_isolation
from reverie.erasure.purge import is_purge_complete
from reverie.storage import integrity, notes, tombstones
from reverie.storage.notes import GRANT, REQUEST
from reverie.types import Memory, Message
from reverie.vault import Vault

LEVEL_NAMES = {1: "context injection", 2: "managed memory", 3: "governed memory", 4: "shared memory"}
MAX_EXAMPLE_IDS = 3


@dataclass
class Check:
    level: int
    name: str
    ok: bool
    evidence: str


@dataclass
class Signal:
    """A reason to move up a level."""

    name: str
    present: bool
    evidence: str


@dataclass
class Assessment:
    level: int  # the highest level at and below which every check passes; 0 if there is none
    configured: int  # the `level` setting
    checks: list[Check]
    missing: list[str]  # the failed checks of the next level
    signals: list[Signal]


def assess_vault(vault: Vault) -> Assessment:
    with open_scratch_vault(vault) as scratch_vault:
        checks = [
            _check_context_injection(vault, scratch_vault),
            *_check_managed_memory(scratch_vault),
            *_check_governed_memory(vault, scratch_vault),
            *_check_shared_memory(vault),
        ]
    next_level = min((check.level for check in checks if not check.ok), default=max(LEVEL_NAMES) + 1)
    return Assessment(
        level=next_level - 1,
        configured=vault.settings.level,
        checks=checks,
        missing=[f"{check.name}: {check.evidence}" for check in checks if check.level == next_level and not check.ok],
        signals=list(_detect_signals(vault)),
    )


def _check_context_injection(vault: Vault, scratch_vault: Vault) -> Check:
    word = generate_random_word()
    scratch_vault.remember(f"Always run {word} before a commit", kind="rule")
    injections = vault.servings(limit=1)
    usage = f"last injected one on {injections[0].at.date()}" if injections else "has injected none yet"
    ok = word in scratch_vault.context(budget=1000).text
    evidence = f"a test rule was {'included in' if ok else 'missing from'} a new context; this vault {usage}"
    return Check(1, "context injection", ok, evidence)


def _check_managed_memory(scratch_vault: Vault) -> Iterator[Check]:
    word = generate_random_word()

    def recall_ids(query: str, scope: str) -> list[str]:
        return [hit.id for hit in scratch_vault.recall(query, scope, mode="fast")]

    first, second = (scratch_vault.remember(f"The {word} service uses port 7001", scope="one") for _ in range(2))
    memory_id = first.memory.id
    evidence = f"a second write of the same text had the outcome: {second.outcome}"
    yield Check(2, "idempotent writes", second.memory.id == memory_id, evidence)

    same_scope_ids, other_scope_ids = recall_ids(word, "one"), recall_ids(word, "two")
    evidence = f"hits: {len(same_scope_ids)} in its scope, {len(other_scope_ids)} in another"
    yield Check(2, "scopes", same_scope_ids == [memory_id] and not other_scope_ids, evidence)

    unrelated_ids = recall_ids("Who painted the ceiling of the opera in Paris?", "one")
    yield Check(2, "relevance floor", not unrelated_ids, f"an unrelated query returned {len(unrelated_ids)} hits")

    old, new = (
        scratch_vault.remember(
            f"The office is in {city}", key="office.city", observed_at=get_current_time() - age
        ).memory
        for city, age in (("Porto", timedelta(days=60)), ("Oslo", timedelta(days=1)))
    )
    predecessor = scratch_vault.get(old.id)
    assert isinstance(predecessor, Memory)
    ok = predecessor.status == "superseded" and predecessor.valid_to == new.valid_from
    end_date = predecessor.valid_to.date() if predecessor.valid_to else "never"
    yield Check(2, "dated superseding", ok, f"the older of two statements is {predecessor.status}, and ends {end_date}")

    erased_ids = scratch_vault.forget(memory_id).erased
    ok = erased_ids == [memory_id] and not recall_ids(word, "one") and scratch_vault.get(new.id) is not None
    yield Check(2, "single delete", ok, f"forgetting one memory erased {len(erased_ids)}")


def _check_governed_memory(vault: Vault, scratch_vault: Vault) -> Iterator[Check]:
    verification = vault.verify()
    counts = f"{verification.entries:,} entries checked, {len(verification.problems):,} problems"
    yield Check(3, "verified chain", verification.ok, counts if verification.ok else f"{counts}; see `reverie verify`")

    yield _check_erasure_cascade(vault, scratch_vault)

    isolation = verify_isolation(vault)
    evidence = "; ".join(isolation.problems) or f"{len(isolation.calls)} read calls leaked no data of another vault"
    yield Check(3, "isolation", isolation.ok, evidence)

    if vault.settings.level >= MIN_PROOF_LEVEL:
        last_verification = vault.last_verification()
        last_run = f"the last ran on {last_verification.at.date()}" if last_verification else "none has run yet"
        yield Check(3, "proof procedures", True, f"receipts and daily verification are on; {last_run}")
    else:
        yield Check(3, "proof procedures", False, f"off; `reverie config level {MIN_PROOF_LEVEL}` turns them on")


def _check_erasure_cascade(vault: Vault, scratch_vault: Vault) -> Check:
    """Closes `scratch_vault`, so it must be the last check that uses it."""
    word = generate_random_word()
    text = f"The party is at {word}"
    scratch_vault.ingest([Message("trial", "trial", get_current_time(), "user", f"{text}. Bring a coat.")])
    memory = scratch_vault.remember(text, quote=text).memory
    rule = scratch_vault.remember(f"Keep {word} a secret", kind="rule", anchors=[(memory.id, word)]).memory
    receipt = scratch_vault.forget(memory.id)
    scratch_vault.close()  # reading an open database's file would release this process's locks on it
    paths = [path for path in scratch_vault.path.parent.rglob("*") if path.is_file()]
    leak_count = sum(word.encode() in path.read_bytes() for path in paths)
    evidence = (
        f"a test erasure removed {len(receipt.erased)} records and left the text in {leak_count} of {len(paths)} files"
    )
    if not is_purge_complete(vault.store):
        return Check(3, "cascade", False, f"{evidence}, but an erasure in this vault is incomplete")
    return Check(3, "cascade", rule.id in receipt.erased and not leak_count, evidence)


def _check_shared_memory(vault: Vault) -> Iterator[Check]:
    status = vault.sharing_status()
    hub = status.hub
    evidence = f"{len(status.mounts)} mounts, {len(status.grants)} grants and {'a' if hub else 'no'} hub"
    yield Check(4, "shared reading", bool(hub or status.mounts or status.grants), evidence)
    if hub is None:
        for name in "arbitration", "recomputable provenance", "versioned model":
            yield Check(4, name, False, "this vault has not joined a hub; see `reverie hub init`")
        return
    evidence = f"the steward is {hub.steward}: {hub.rulings} rulings, {hub.open_conflicts} open conflicts"
    yield Check(4, "arbitration", True, evidence)
    unanchored_count = len(integrity.list_unanchored_memory_ids(vault.store))
    evidence = f"{len(hub.rejected)} shared records have invalid signatures, {unanchored_count} memories have no anchor"
    yield Check(4, "recomputable provenance", not hub.rejected and not unanchored_count, evidence)
    evidence = f"version {hub.model_version}" if hub.model_version else "none; see `reverie hub model`"
    yield Check(4, "versioned model", bool(hub.model_version), evidence)


def _detect_signals(vault: Vault) -> Iterator[Signal]:
    store = vault.store
    erased_count = len(tombstones.get_tombstones(store))
    request_count = sum(
        REQUEST.get_body(note)["op"] == "erase" for note in notes.list_notes(store, REQUEST.name, state="open")
    )
    evidence = f"{erased_count:,} erased so far, and {request_count} pending erasure requests"
    yield Signal("a request for proof", bool(erased_count or request_count), evidence)

    other_vault_count = sum(vault_file.path.resolve() != store.path for vault_file in registry.list_vaults())
    grant_count = len(vault.settings.grants) + len(notes.list_notes(store, GRANT.name))
    evidence = f"{other_vault_count} other vaults here, and {grant_count} grants"
    yield Signal("a risk between tenants", bool(other_vault_count or grant_count), evidence)

    untraceable_ids = integrity.list_untraceable_retraction_ids(store)
    summary = f"{len(untraceable_ids)} inferred memories were retired or rejected and quote no evidence"
    evidence = " ".join([summary, *untraceable_ids[:MAX_EXAMPLE_IDS]])
    yield Signal("a wrong memory that could not be traced", bool(untraceable_ids), evidence)
