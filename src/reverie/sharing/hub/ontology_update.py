"""Previews the effect of a new ontology version on the hub's facts, and stages the version."""

from collections import Counter, defaultdict

from reverie.errors import InvalidInput
from reverie.sharing.hub import arbitration, push
from reverie.sharing.hub.conflict_policy import ConflictPolicy, Slot
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.ontology import get_latest_ontology, parse_ontology, validate_next_version
from reverie.sharing.hub.protocol import OntologySource, serialize_document
from reverie.sharing.types import ModelPreview
from reverie.storage.mirror import CONTROL_SCOPE
from reverie.storage.validation import sanitize_text

MAX_SOURCE_CHARS = 150_000


def update_ontology(member: Member, source: str, *, dry_run: bool, allow_orphans: bool) -> ModelPreview:
    source = sanitize_text(source, "The model", MAX_SOURCE_CHARS)
    new, ontologies = parse_ontology(source), member.load_ontologies()
    old = get_latest_ontology(ontologies)
    if new == old:
        return ModelPreview(new.version, applied=True)
    validate_next_version(old, new)
    preferred_names = {name for rule in new.precedence if isinstance(rule.prefer, list) for name in rule.prefer}
    if unknown_names := preferred_names - {member.steward, *member.get_invitation_keys()}:
        raise InvalidInput(
            f"precedence prefers {min(unknown_names)!r}, who is not a member; invite them, or correct the name."
        )
    old_policy = ConflictPolicy(ontologies, old.version)
    preview = _build_preview(member, old_policy, ConflictPolicy(ontologies | {new.version: new}, new.version))
    if dry_run:
        return preview
    if preview.orphaned and not allow_orphans:
        raise InvalidInput(
            f"Version {new.version} cannot express {len(preview.orphaned):,} of the facts, such as"
            f" {preview.orphaned[0].ref}; map their relations under [renames], or pass --allow-orphans."
        )
    push.stage_changes(member, {CONTROL_SCOPE: {f"model-{new.version}": serialize_document(OntologySource(source))}})
    preview.applied = True
    return preview


def _build_preview(member: Member, old_policy: ConflictPolicy, new_policy: ConflictPolicy) -> ModelPreview:
    preview, rename_counts = ModelPreview(new_policy.version), Counter[str]()
    for scope in member.get_grants():
        slot_values: dict[Slot, set[object]] = defaultdict(set)
        for statement in arbitration.load_current_statements(member, scope).values():
            fact = statement.claim.fact
            old_name, new_name = old_policy.find_relation(statement), new_policy.find_relation(statement)
            if fact is None or old_name is None:
                continue
            if new_name is None:
                preview.orphaned.append(statement.to_side())
            elif new_name != old_name:
                rename_counts[f"{old_name} → {new_name}"] += 1
            else:
                preview.unchanged += 1
            slot = new_policy.find_slot(statement)
            if slot and (value := new_policy.find_value(statement)) not in slot_values[slot]:
                slot_values[slot].add(value)
                if len(slot_values[slot]) == 2:
                    preview.contested.append(f"{fact.subject} {new_name}")
    preview.renamed = dict(rename_counts)
    return preview
