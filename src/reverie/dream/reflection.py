"""Answer a question from several records. The model may cite only the records retrieved for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field, ValidationError

from reverie.config import Settings
from reverie.dream import apply, guard, run_log
from reverie.dream.prompt import format_json_line, render_template
from reverie.dream.proposals import MAX_ANCHORS, extract_json_object
from reverie.dream.types import LanguageModel, LearnerError
from reverie.errors import InvalidInput
from reverie.memories import writer
from reverie.text.token_count import count_tokens
from reverie.types import Actor, Hit, Memory, Proposal

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

MAX_ANSWER_TOKENS = 1_000
MAX_PASSAGE_CHARS = 600


class Conclusion(BaseModel):
    answer: str
    cites: list[str]
    confidence: float = Field(0.5, ge=0, le=1)


@dataclass
class Reflection:
    question: str
    groups: dict[str, list[Hit]]  # by kind, with "said" for messages; each in time order
    answer: str | None = None
    cited: list[str] = field(default_factory=list)
    confidence: float | None = None
    proposed: Memory | None = None
    tokens: int = 0
    problem: str | None = None  # why there is no answer, or no proposal


def build_reflection(question: str, hits: Sequence[Hit]) -> Reflection:
    """Return a reflection with `hits` grouped by kind, and no answer."""
    groups: dict[str, list[Hit]] = {}
    for hit in sorted(hits, key=lambda hit: (hit.tier == "message", hit.time)):
        groups.setdefault(hit.record.kind if isinstance(hit.record, Memory) else "said", []).append(hit)
    return Reflection(question, groups)


def generate_answer(
    store: Store, settings: Settings, model: LanguageModel, reflection: Reflection, hits: list[Hit]
) -> None:
    """Set `reflection.answer` from `hits`, which are ordered best first. On failure, set `reflection.problem`."""
    token_budget = run_log.compute_token_budget(store, settings)
    while hits and count_tokens(prompt := _build_prompt(reflection.question, hits)) > token_budget - MAX_ANSWER_TOKENS:
        hits = hits[:-1]
    if not hits:
        reflection.problem = f"No record fits in the remaining budget of {token_budget} tokens."
        return
    reflection.tokens = count_tokens(prompt) + MAX_ANSWER_TOKENS
    try:
        completion = model.complete_prompt(prompt, Conclusion.model_json_schema(), MAX_ANSWER_TOKENS)
        reflection.tokens = completion.token_count or count_tokens(prompt + completion.text)
        conclusion = Conclusion.model_validate(extract_json_object(completion.text, "answer"))
    except LearnerError as error:
        reflection.problem = str(error)
        if error.token_count is not None:
            reflection.tokens = error.token_count
        return
    except InvalidInput, ValidationError:
        reflection.problem = "The learner's answer was malformed."
        return
    finally:
        with store.write(Actor("dream")) as tx:
            tx.add_note("reflection", {"tokens": reflection.tokens})
    if set(conclusion.cites) - {hit.id for hit in hits}:
        reflection.problem = "The learner cited a record that was not in its prompt, so its answer was discarded."
    elif not conclusion.cites:
        reflection.problem = "The learner found no answer in these records."
    else:
        reflection.answer, reflection.confidence = conclusion.answer, conclusion.confidence
        reflection.cited = list(dict.fromkeys(conclusion.cites))


def propose_conclusion(store: Store, reflection: Reflection, scopes: Scopes, learner_name: str) -> None:
    """Store the answer as a pending fact, anchored so that forgetting a cited record erases it."""
    passages = {hit.id: hit.text[:MAX_PASSAGE_CHARS] for hits in reflection.groups.values() for hit in hits}
    anchors = [(record_id, passages[record_id]) for record_id in reflection.cited[:MAX_ANCHORS]]
    proposal = Proposal("add", "fact", reflection.answer or "", reflection.confidence, anchors)
    with store.write(Actor("dream", learner_name)) as tx:
        try:
            resolved = guard.admit_proposal(store, proposal, scopes, is_conclusion=True)
        except guard.RefusalError as error:
            tx.append_ledger_entry("refuse")
            reflection.problem = f"The guard refused the conclusion. {error}"
        else:
            memory = apply.build_memory(resolved, tx.actor.label, allow_drafts=False)
            reflection.proposed = writer.write_memory(tx, memory).memory


def _build_prompt(question: str, hits: list[Hit]) -> str:
    lines = []
    for hit in sorted(hits, key=lambda hit: hit.time):
        record = hit.record
        if isinstance(record, Memory):
            label = f"{'confirmed' if record.confirmed else 'inferred'} {record.kind}"
        else:
            label = f"said by {record.speaker or record.role}"
        date, text = f"{hit.time:%Y-%m-%d}", hit.text[:MAX_PASSAGE_CHARS]
        lines.append(format_json_line(id=hit.id, day=date, what=label, outdated=hit.outdated, text=text))
    return render_template("reflect", question=format_json_line(text=question), records="\n".join(lines))
