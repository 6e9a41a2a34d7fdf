"""Orchestration of a dream, in three steps: prepare a brief, obtain proposals, finish the run.

`run_learner` performs all three. When an agent is the learner, `issue_brief` performs the first and `submit_proposals`
the last. A learner receives only the brief, never the store.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import TYPE_CHECKING

import filelock

from reverie import authorization
from reverie.config import Settings
from reverie.database import get_current_time
from reverie.dream import apply, evidence, heuristic_learner, llm, prompt, repetition, run_log, second_pass
from reverie.dream.backlog import Backlog, get_learner_type, load_current_backlog, load_saved_backlog
from reverie.dream.normalization import ResolvedProposal
from reverie.dream.schedule import BriefSchedule
from reverie.dream.short_ids import expand_short_ids
from reverie.dream.types import (
    Brief,
    Estimate,
    Evidence,
    LanguageModel,
    LearnerError,
    LearnerOutput,
    PreparedBrief,
    Refusal,
    Run,
    RunStatus,
)
from reverie.dream.vendors import SendPolicy
from reverie.errors import InvalidInput, NotAllowed, ReverieError
from reverie.filesystem import get_study_path, make_file_lock
from reverie.memories import validity
from reverie.storage import ledger, memories, messages, records
from reverie.storage.notes import DREAM
from reverie.storage.validation import generate_id
from reverie.study import integration
from reverie.types import Actor

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

DRAFT_RETIREMENT_AGE = timedelta(days=90)
MAX_LOCAL_EVIDENCE_ITEMS = 5_000  # the local learner has no token budget
MAX_AGENT_RUN_TOKENS = 20_000  # clients truncate a longer tool result
_DISABLED_MESSAGE = "Dreams are disabled while autonomy is low; enable them with `reverie config autonomy medium`."
_HALTED_MESSAGE = "The guard refused most proposals, so the run halted. Nothing changed; the evidence waits."
_IDLE_MESSAGE = "There are no unread conversations to learn from."


class DreamLockError(ReverieError):
    """Another process holds the vault's dream lock."""


@contextmanager
def acquire_dream_lock(store: Store) -> Iterator[None]:
    lock = make_file_lock(store.sidecar_directory, "dream")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise DreamLockError("Another dream is running on this vault; retry after it has finished.") from None
    try:
        yield
    finally:
        lock.release()


@dataclass
class _RunState:
    """What the steps of one run pass to each other."""

    run: Run
    backlog: Backlog | None = None  # None if the proposals answer no brief
    prepared: PreparedBrief = field(default_factory=lambda: PreparedBrief(Brief()))
    token_budget: int = 0
    notice: str = ""  # about turns that need a grant


@dataclass
class DreamRunner:
    store: Store
    settings: Settings
    scopes: Scopes  # where the caller may read and propose

    def list_evidence(self, limit: int | None) -> list[Evidence]:
        """Return the evidence of the next run. `limit` replaces the token budget."""
        if get_learner_type(self.settings.learner) == "local":
            return self._list_local_evidence(load_current_backlog(self.store, "local"), limit)
        token_budget = self._compute_token_budget() if limit is None else self.settings.dream_tokens_per_run
        schedule = self._create_schedule(self.settings.learner, None, token_budget)
        if limit is None:
            return schedule.build_next_brief().brief.evidence
        return list(
            islice(chain.from_iterable(prepared.brief.evidence for prepared in schedule.iterate_first_pass()), limit)
        )

    def estimate_cost(self, learner_name: str, since: datetime | None) -> Estimate:
        if llm.create_language_model(learner_name) is None:
            raise InvalidInput(f"learner must be a language model, since {learner_name!r} costs no tokens.")
        return self._create_schedule(learner_name, since, self.settings.dream_tokens_per_run).estimate_cost()

    def run_learner(
        self, learner_name: str, since: datetime | None, dry_run: bool, *, has_daily_limit: bool = True
    ) -> Run:
        model = llm.create_language_model(learner_name)
        run = _create_run(learner_name if model else "local", "idle")
        if self._is_disabled:
            run.status, run.message = "off", _DISABLED_MESSAGE
            return run
        with acquire_dream_lock(self.store):
            if model is None:
                state = self._prepare_local_brief(run, since)
            else:
                token_budget = self._compute_token_budget() if has_daily_limit else self.settings.dream_tokens_per_run
                state = self._prepare_model_brief(run, learner_name, since, token_budget)
            if run.status == "capped":
                return run
            try:
                output = self._obtain_proposals(state, model)
            except LearnerError as error:
                run.status, run.message = "failed", str(error)
                if error.token_count is not None:
                    run.tokens = error.token_count
                self._save_run(state)
                return run
            run.tokens = output.token_count
            return self._finish_run(state, output.proposals, dry_run)

    def run_until_read(
        self,
        learner_name: str,
        since: datetime | None,
        progress: Callable[[Run], object] | None,
        *,
        has_daily_limit: bool,
    ) -> list[Run]:
        """Repeat `run_learner` until nothing is unread, or a run does not finish or does not advance."""
        runs: list[Run] = []
        while True:
            run = self.run_learner(learner_name, since, dry_run=False, has_daily_limit=has_daily_limit)
            if not runs or run.status != "idle":
                runs.append(run)
                if progress:
                    progress(run)
            is_stalled = len(runs) > 1 and 0 < runs[-2].waiting <= run.waiting
            if run.status != "done" or not run.read or is_stalled:
                return runs

    def issue_brief(self, actor: Actor, since: datetime | None) -> Brief:
        """Return a brief for the caller. Its evidence stays unprocessed until `submit_proposals` receives its id."""
        if self._is_disabled:
            raise NotAllowed(_DISABLED_MESSAGE)
        with acquire_dream_lock(self.store):
            token_budget, recipient = self._compute_token_budget(), None
            if authorization.is_agent(actor):
                token_budget, recipient = min(token_budget, MAX_AGENT_RUN_TOKENS), actor.name
            state = self._prepare_model_brief(_create_run(actor.label, "idle"), recipient, since, token_budget)
            brief = state.prepared.brief
            if state.run.status == "capped":
                raise NotAllowed(state.run.message)
            if brief.evidence:
                brief.id = state.run.id
                self._open_run(state, "briefed", brief.tokens)
            brief.notice = state.notice
            return brief

    def submit_proposals(
        self, learner_name: str, proposals: Sequence[object], brief_id: str | None, dry_run: bool
    ) -> Run:
        run = _create_run(learner_name, "done")
        if self._is_disabled:
            run.status, run.message = "off", _DISABLED_MESSAGE
            run.refused = [Refusal("autonomy", _DISABLED_MESSAGE) for _ in proposals]
            return run
        with acquire_dream_lock(self.store):
            return self._finish_run(self._resume_run(brief_id, run) if brief_id else _RunState(run), proposals, dry_run)

    # Step 1: prepare a brief.

    def _prepare_local_brief(self, run: Run, since: datetime | None) -> _RunState:
        backlog = load_current_backlog(self.store, "local", since)
        items = self._list_local_evidence(backlog, None)
        known = prompt.list_known_memories(self.store, self.scopes) if items else []
        brief = Brief(waiting=len(backlog.scores) - len(items), evidence=items, known=known)
        run.read, run.waiting = len(items), brief.waiting
        return _RunState(run, backlog, PreparedBrief(brief, processed_ids=[item.id for item in items]))

    def _list_local_evidence(self, backlog: Backlog, limit: int | None) -> list[Evidence]:
        items = evidence.iterate_message_evidence(self.store, backlog, self.scopes)
        return list(islice(items, MAX_LOCAL_EVIDENCE_ITEMS if limit is None else limit))

    def _prepare_model_brief(
        self, run: Run, recipient: str | None, since: datetime | None, token_budget: int
    ) -> _RunState:
        """Set the status of `run` to "capped" if there is evidence but none fits in `token_budget`."""
        schedule = self._create_schedule(recipient, since, token_budget)
        prepared = schedule.build_next_brief()
        run.read, run.waiting = len(prepared.brief.evidence), prepared.brief.waiting
        if run.waiting and not run.read:
            run.status = "capped"
            run.message = (
                f"No evidence fits in the remaining budget of {token_budget} tokens. "
                f"Increase dream_tokens_per_run ({self.settings.dream_tokens_per_run}) "
                f"or dream_tokens_per_day ({self.settings.dream_tokens_per_day})."
            )
        return _RunState(run, schedule.backlog, prepared, token_budget, schedule.describe_withheld_turns())

    def _create_schedule(self, recipient: str | None, since: datetime | None, token_budget: int) -> BriefSchedule:
        policy = SendPolicy(self.store, self.settings, self.scopes, recipient)
        return BriefSchedule(self.store, policy, load_current_backlog(self.store, "model", since), token_budget)

    # Step 2: obtain proposals.

    def _obtain_proposals(self, state: _RunState, model: LanguageModel | None) -> LearnerOutput:
        brief = state.prepared.brief
        if not brief.evidence:
            return LearnerOutput([])
        if model is None:
            turns = [item for item in brief.evidence if item.kind not in ("failure", "report")]
            instructions = repetition.find_repeated_instructions(self.store, self.settings, turns)
            return LearnerOutput(heuristic_learner.propose_memories(brief, instructions))
        response_budget = run_log.compute_response_budget(state.token_budget)
        # Charge the maximum cost in advance, so that a crash or a timeout cannot lead to overspending.
        self._open_run(state, "started", brief.tokens + response_budget)
        return llm.request_proposals(model, state.prepared, response_budget)

    def _open_run(self, state: _RunState, status: RunStatus, token_count: int) -> None:
        """Save the run and its backlog before a model or an agent receives the brief."""
        state.run.at, state.run.status, state.run.tokens = get_current_time(), status, token_count
        with self.store.write(Actor("dream", state.run.learner)) as tx:
            if state.backlog:
                state.backlog.save_state(tx)
            run_log.save_run(tx, state.run, state.prepared)

    def _resume_run(self, brief_id: str, new_run: Run) -> _RunState:
        """If the brief is already answered, further proposals form `new_run`, and may still use its short ids."""
        note = run_log.get_run_note(self.store, brief_id)
        if note.key != new_run.learner:
            raise InvalidInput(f"The brief {brief_id} was issued to another learner; request a new brief.")
        body = DREAM.get_body(note)
        prepared = PreparedBrief(Brief(), short_ids=body.get("short_ids", {}))
        if note.state not in ("briefed", "halted"):
            return _RunState(new_run, None, prepared)
        prepared.brief.id, prepared.processed_ids = brief_id, body["basis"]
        prepared.stage = "second_pass" if body.get("second_pass") else "turns"  # the later stages finish alike
        backlog = load_saved_backlog(self.store, "model") if prepared.processed_ids else None
        return _RunState(run_log.load_run(self.store, note), backlog, prepared)

    # Step 3: finish the run.

    def _finish_run(self, state: _RunState, proposals: Sequence[object], dry_run: bool) -> Run:
        run = state.run
        proposals = [expand_short_ids(proposal, state.prepared.short_ids) for proposal in proposals]
        if dry_run:
            if run.status == "started":  # the model's tokens are spent even in a dry run
                run.status = "dry run"
                self._save_run(state)
            batch = self._validate_batch(run, proposals, "dry run")
            apply.simulate_proposals(run, batch.accepted, allow_drafts=self._allows_drafts)
        else:
            self._commit_run(state, proposals)
        if state.notice and run.status != "halted":
            run.message = state.notice
        return run

    def _commit_run(self, state: _RunState, proposals: Sequence[object]) -> None:
        """Write only what is valid under the write lock, so that nothing erased since the brief is written back."""
        run, backlog = state.run, state.backlog
        with self.store.snapshot():  # validation can take seconds, for which no writer should wait
            position, batch = ledger.get_head_position(self.store), self._validate_batch(run, proposals, "done")
        with self.store.write(Actor("dream", run.learner)) as tx:
            if ledger.get_head_position(self.store) != position:
                batch = self._validate_batch(run, proposals, "done")
            for _ in batch.refusals:
                tx.append_ledger_entry("refuse", run.id)
            if not batch.is_halted:
                max_retirements = self.settings.dream_writes_per_run - len(batch.accepted) if backlog else 0
                drafts = memories.list_unused_drafts(
                    self.store, tx.now - DRAFT_RETIREMENT_AGE, self.scopes, max_retirements
                )
                if batch.accepted or drafts:
                    with tx.record_decision("dream", f"dream {run.id}") as run.decision:
                        run.retired = [validity.retire_memory(tx, draft.id).id for draft in drafts]
                        apply.write_proposals(tx, run, batch.accepted, allow_drafts=self._allows_drafts)
                elif not run.read and not proposals:
                    run.status, run.message = "idle", _IDLE_MESSAGE
                self._mark_processed(tx, state, batch.deferred_evidence_ids)
            if run.status != "idle":
                run_log.save_run(tx, run, state.prepared)
        if study_proposals := [resolved for resolved in batch.accepted if resolved.proposal.op == "study"]:
            self._suggest_study_topics(run, study_proposals)
            self._save_run(state)

    def _mark_processed(self, tx: Transaction, state: _RunState, deferred_ids: set[str]) -> None:
        run, backlog, processed_ids = state.run, state.backlog, state.prepared.processed_ids
        if state.prepared.stage != "turns":
            second_pass.mark_examined(tx, [*processed_ids, *(memory.id for memory in run.proposed)])
        # An idle run must save its position too, or the activity that it scanned keeps a dream due.
        elif backlog and (processed_ids or any(messages.count_activity(self.store, backlog.start_seq))):
            run.waiting += len(deferred_ids.intersection(processed_ids))
            backlog.save_state(tx, set(processed_ids) - deferred_ids)

    def _validate_batch(self, run: Run, proposals: Sequence[object], success_status: RunStatus) -> apply.ValidatedBatch:
        """Validate `proposals`, and set the status, message and refusals of `run`."""
        batch = apply.validate_batch(self.store, proposals, self.scopes, self.settings.dream_writes_per_run)
        run.status, run.message = ("halted", _HALTED_MESSAGE) if batch.is_halted else (success_status, "")
        run.refused = batch.refusals
        return batch

    def _suggest_study_topics(self, run: Run, study_proposals: list[ResolvedProposal]) -> None:
        """The study is a separate database; if it is missing or busy, the run still succeeds."""
        study_path = get_study_path(self.store.sidecar_directory)
        for resolved in study_proposals:
            topic, source = resolved.proposal.text, resolved.sources[0]
            reason = resolved.proposal.when or "It came up in a conversation."
            try:
                with self.store.write(Actor("dream")):  # the write lock excludes a concurrent forget
                    if records.find_record(self.store, source.record.id):
                        item = integration.add_suggestion(
                            study_path, topic, reason, anchor=source.anchor, author="dream", now=run.at
                        )
                        if item.outcome == "created":
                            run.worth_learning.append(item.id)
            except ReverieError as error:
                run.refused.append(Refusal("study", str(error), resolved.proposal))

    def _save_run(self, state: _RunState) -> None:
        with self.store.write(Actor("dream", state.run.learner)) as tx:
            run_log.save_run(tx, state.run, state.prepared)

    @property
    def _is_disabled(self) -> bool:
        return self.settings.autonomy == "low"

    @property
    def _allows_drafts(self) -> bool:
        return self.settings.autonomy == "high"

    def _compute_token_budget(self) -> int:
        return run_log.compute_token_budget(self.store, self.settings)


def _create_run(learner_name: str, status: RunStatus) -> Run:
    return Run(generate_id("n"), get_current_time(), learner_name, status)
