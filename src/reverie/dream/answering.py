"""The body of `Vault.reflect`: group the recalled evidence and, if a language model is configured, ask it."""

from dataclasses import replace

from reverie.config import Settings
from reverie.dream import llm, reflection
from reverie.dream.vendors import SendPolicy
from reverie.storage.store import Store
from reverie.types import Hit, Memory

HITS_PER_TIER = 12  # chosen by inspection
SUMMARY_QUESTION = (
    'What is "{name}", what is its current state, and how has it changed? Answer in at most five neutral sentences,'
    " without opinions or advice. Where records disagree, the newer one holds."
)


def answer_question(
    store: Store,
    settings: Settings,
    question: str,
    hits: list[Hit],
    *,
    readable_scopes: tuple[str, ...] | None,
    dream_scopes: tuple[str, ...] | None,
    can_use_model: bool,
    propose: bool,
) -> reflection.Reflection:
    """Hits from mounted vaults, and those that `SendPolicy` withholds, are never sent to the model."""
    hits = _add_replies(hits)
    result = reflection.build_reflection(question, hits)
    model = llm.create_language_model(settings.learner) if can_use_model else None
    policy = SendPolicy(store, settings, readable_scopes, settings.learner)
    sendable_hits = [hit for hit in hits if model and not hit.mount and _can_send(policy, hit)]
    if model and sendable_hits:
        reflection.generate_answer(store, settings, model, result, sendable_hits)
    elif propose:
        result.problem = "There is no conclusion to propose without evidence and a language model as learner."
    if propose and result.answer:
        reflection.propose_conclusion(store, result, dream_scopes, settings.learner)
    return result


def _add_replies(hits: list[Hit]) -> list[Hit]:
    """Follow each request by the reply that settled it, because a request alone does not state the answer."""
    hits_by_id = {}
    for hit in hits:
        hits_by_id[hit.id] = hit
        if hit.exchange and hit.exchange.request.id == hit.id:
            reply = hit.exchange.reply
            reply_hit = replace(
                hit, id=reply.id, ref=reply.ref, text=reply.text, time=reply.time, record=reply, dates=[]
            )
            hits_by_id.setdefault(reply.id, reply_hit)
    return list(hits_by_id.values())


def _can_send(policy: SendPolicy, hit: Hit) -> bool:
    return policy.is_scope_allowed(hit.scope) if isinstance(hit.record, Memory) else policy.can_send(hit.record)
