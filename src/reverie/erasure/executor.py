"""Step 3 of an erasure: describe the plan in a `Receipt`, and apply it in one transaction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from reverie.erasure import receipts
from reverie.erasure.imported_rules import list_fingerprinted_texts
from reverie.erasure.plan import ErasurePlan, apply_plan, plan_erasure
from reverie.erasure.purge import PurgeResult, mark_purge_pending
from reverie.erasure.remnants import Remnant, add_scopes, build_text_predicate, list_matching_scopes
from reverie.erasure.repeats import find_repeats
from reverie.erasure.selection import Selector, select_rows
from reverie.errors import InvalidInput
from reverie.filesystem import get_study_path, is_upload_path
from reverie.scopes import delete_cached_scope
from reverie.storage import records
from reverie.storage.content_tombstones import add_content_tombstones
from reverie.study import integration

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

PREVIEW_EXCERPT_CHARS = 300

# The values of `Item.layer`. Layer 3 is the index entries, which are not listed.
SELECTED_LAYER = 1  # selected records, and the messages that they quote
DERIVED_LAYER = 2  # memories derived from those
DEPENDENT_LAYER = 4  # summaries, core blocks, notes and study suggestions
DEPENDENT_TYPES = ("summary", "block")


@dataclass
class Item:
    id: str
    type: str  # "message", a memory's kind, "block", "note:TYPE", "suggestion", "card", "concept" or "scope"
    effect: Literal["erase", "redact", "reweigh", "offer"]
    layer: int
    text: str = ""  # only in a preview; for a redacted message, the remaining text


@dataclass
class Receipt:
    """The result of an erasure or of its dry run. Only a dry run includes any of the text."""

    dry_run: bool
    id: str | None = None  # of the signed receipt
    erased: list[str] = field(default_factory=list)  # messages and memories
    redacted: list[str] = field(default_factory=list)  # messages that lose a span or a metadata field
    reweighed: list[str] = field(default_factory=list)  # memories that lose a vote
    repeats: list[str] = field(default_factory=list)  # records that repeat the text and are kept
    items: list[Item] = field(default_factory=list)
    fingerprint: str = ""
    complete: bool = False  # no file in Reverie's home directory contains the text
    out_of_reach: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # external files that may contain the text
    unconfirmed: list[str] = field(default_factory=list)  # machines and hub members that may still have a copy
    warnings: list[str] = field(default_factory=list)
    signed: dict[str, Any] | None = None

    # Not annotated, so that they are not fields of the JSON output.
    blocked_by_reader = False
    has_remnants = False  # something that the purge does not remove may contain the text

    @property
    def changes(self) -> list[Item]:
        return [item for item in self.items if item.effect != "offer"]

    def set_purge_result(self, result: PurgeResult) -> None:
        self.complete = result.is_complete and not self.has_remnants
        self.blocked_by_reader = result.blocked_by_reader
        self.warnings += result.warnings


@dataclass
class Asked:
    """The result of an agent's request to forget."""

    retired: list[str] = field(default_factory=list)  # the agent's own drafts
    requested: list[str] = field(default_factory=list)  # pending the person's approval
    request: str | None = None


@dataclass
class PreparedErasure:
    selector: Selector
    plan: ErasurePlan
    suggestion_ids: list[int]
    remnants: list[Remnant]  # those to erase
    receipt: Receipt


def prepare_erasure(
    store: Store, selector: Selector, *, with_repeats: bool, everywhere: bool, dry_run: bool
) -> PreparedErasure:
    """Plan an erasure without writing. Must be called inside a transaction or a snapshot."""
    selection = select_rows(store, selector)
    matching_scopes = list_matching_scopes(store, selector)
    add_scopes(store, selection, matching_scopes if everywhere else ())
    plan = plan_erasure(store, selection)
    explicit_ids = selection.record_ids.intersection(selector.ids)
    repeat_ids = find_repeats(store, plan, explicit_ids)
    if with_repeats and repeat_ids:
        selection.record_ids.update(repeat_ids)
        plan, repeat_ids = plan_erasure(store, selection), []

    matcher = selector.matcher
    affected_ids = [*plan.erased_ids, *plan.redacted_messages]
    study_matches = integration.find_affected_records(
        get_study_path(store.sidecar_directory), affected_ids, build_text_predicate(store, selector)
    )
    remnants = [
        *(Remnant("card", str(card.id), card.question) for card in study_matches.cards),
        *(Remnant("concept", str(id), name) for id, name in study_matches.concept_names.items()),
        *(Remnant("scope", str(number), scope) for number, scope in enumerate(matching_scopes, 1)),
    ]
    items = _build_items(store, plan, repeat_ids, PREVIEW_EXCERPT_CHARS if dry_run else 0)
    if dry_run and matcher:
        truncated = {
            item.id: item for item in items if item.effect != "redact" and len(item.text) >= PREVIEW_EXCERPT_CHARS
        }
        for id, text in records.list_texts_by_id(store, list(truncated)):
            if not matcher.matches_text(truncated[id].text) and matcher.matches_text(text):
                truncated[id].text = matcher.extract_excerpt(text, PREVIEW_EXCERPT_CHARS // 3)
    receipt = Receipt(
        dry_run,
        erased=[item.id for item in items if item.effect == "erase" and not item.type.startswith("note:")],
        redacted=list(plan.redacted_messages),
        reweighed=plan.reweighed_ids,
        repeats=repeat_ids,
        items=items,
        fingerprint=plan.fingerprint,
    )
    receipt.items += [
        Item(str(suggestion.id), "suggestion", "erase", DEPENDENT_LAYER, suggestion.topic if dry_run else "")
        for suggestion in study_matches.suggestions
    ]

    effect: Literal["erase", "offer"] = "erase" if everywhere else "offer"
    receipt.items += [
        Item(item.id, item.type, effect, DEPENDENT_LAYER, item.text if dry_run else "") for item in remnants
    ]
    receipt.has_remnants = bool(study_matches.problem or (remnants and not everywhere))

    if receipt.changes:
        source_paths = [path for path in records.list_source_files(store, affected_ids) if not is_upload_path(path)]
        receipt.out_of_reach = receipts.describe_external_copies(store, len(source_paths))
        paths = [*source_paths, *receipts.list_copy_paths(store)]
        receipt.files = [path for path in paths if dry_run or not (matcher and matcher.matches_text(path))]
    if study_matches.cards and not everywhere:
        receipt.out_of_reach.append(f"your own study cards {', '.join(str(card.id) for card in study_matches.cards)}")
    if study_matches.problem:
        receipt.warnings.append(f"The study inbox could not be searched. {study_matches.problem}")
    receipt.warnings += [_describe_unknown_id(id) for id in selector.ids if id not in explicit_ids]
    if remnants and not everywhere:
        receipt.warnings.append(_describe_remnants(remnants))
    suggestion_ids = [suggestion.id for suggestion in study_matches.suggestions]
    return PreparedErasure(selector, plan, suggestion_ids, remnants if everywhere else [], receipt)


def execute_erasure(
    tx: Transaction, erasure: PreparedErasure, refresh_files: Callable[[], object], *, expect: str | None, signed: bool
) -> None:
    """Apply `erasure`, and issue a receipt if `signed`. Call `purge_erased_data` after `tx` commits.

    Raises `InvalidInput` if `expect` is given and differs from the plan's fingerprint.
    """
    receipt, selector = erasure.receipt, erasure.selector
    if expect is not None and expect != receipt.fingerprint:
        raise InvalidInput(
            "Nothing was erased: the vault has changed since the preview, so expect no longer matches the plan's"
            " fingerprint. Preview it again."
        )
    if not receipt.changes:
        return
    contains_phrase = selector.matcher.matches_text if selector.matcher else None
    erased_texts = list_fingerprinted_texts(tx.store, erasure.plan.erased_ids, contains_phrase)
    add_content_tombstones(tx, [*erased_texts, *erasure.plan.removed_passages], contains_phrase)
    apply_plan(tx, erasure.plan, refresh_files)
    mark_purge_pending(tx)
    if signed:
        receipt.signed = receipts.issue_receipt(tx, receipt.erased, receipt.redacted, receipt.out_of_reach)
        receipt.id = receipt.signed["id"]
    # Before the commit: after a crash here, the records still exist and a retry finds these suggestions again.
    integration.erase_suggestions(get_study_path(tx.store.sidecar_directory), erasure.suggestion_ids)
    card_ids, concept_ids = (
        [int(item.id) for item in erasure.remnants if item.type == type] for type in ("card", "concept")
    )
    integration.erase_cards_and_concepts(get_study_path(tx.store.sidecar_directory), card_ids, concept_ids)
    for remnant in erasure.remnants:
        if remnant.type == "scope":
            delete_cached_scope(remnant.text)
    if selector.scope and selector.condition_names == {"scope"}:
        delete_cached_scope(selector.scope)


def _describe_remnants(remnants: list[Remnant]) -> str:
    descriptions = {"card": "a study card", "concept": "a concept", "scope": "a scope name"}
    locations = " and ".join(dict.fromkeys(descriptions[remnant.type] for remnant in remnants))
    return f"The text remains in {locations}. `reverie forget --everywhere` erases those too."


def _describe_unknown_id(id: str) -> str:
    if "@" in id:
        return f"{id} belongs to another vault, and only its writer can forget it."
    return f"No record has the id {id}."


def _build_items(store: Store, plan: ErasurePlan, repeat_ids: list[str], excerpt_chars: int) -> list[Item]:
    labels = records.get_labels(store, [*plan.erased_ids, *plan.reweighed_ids, *repeat_ids], excerpt_chars)
    items = []
    for id in plan.erased_ids:
        item_type, excerpt = labels.get(id, ("note:", ""))
        items.append(Item(id, item_type, "erase", _get_layer(item_type, id in plan.selected_ids), excerpt))
    for id, message in plan.redacted_messages.items():
        items.append(Item(id, "message", "redact", SELECTED_LAYER, message.text[:excerpt_chars]))
    for id in plan.reweighed_ids:
        item_type, excerpt = labels[id]
        items.append(Item(id, item_type, "reweigh", DERIVED_LAYER, excerpt))
    for id in repeat_ids:
        item_type, excerpt = labels[id]
        items.append(Item(id, item_type, "offer", SELECTED_LAYER, excerpt))
    return sorted(items, key=lambda item: item.layer)


def _get_layer(item_type: str, is_selected: bool) -> int:
    if item_type.startswith("note:"):
        return DEPENDENT_LAYER
    if is_selected:
        return SELECTED_LAYER
    return DEPENDENT_LAYER if item_type in DEPENDENT_TYPES else DERIVED_LAYER
