"""The order of a language model's briefs: unread turns by project, newest first; the second pass; the summaries."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from reverie.dream.backlog import Backlog
from reverie.dream.briefing import BriefBuilder
from reverie.dream.run_log import compute_response_budget
from reverie.dream.second_pass import SecondPassBuilder
from reverie.dream.summary_pass import SummaryPassBuilder
from reverie.dream.types import Brief, Estimate, PreparedBrief
from reverie.dream.vendors import SendPolicy, format_grant
from reverie.storage import messages
from reverie.storage.messages import MessageOrigin

if TYPE_CHECKING:
    from reverie.storage.store import Store

TOKENS_PER_PROPOSAL = 260  # the upper range of the answers to the development histories
_RESPONSE_FRACTION = 0.2  # of a first-pass prompt, in those answers
_SECOND_PASS_FRACTION = 0.15  # of the first pass


@dataclass
class BriefSchedule:
    store: Store
    policy: SendPolicy
    backlog: Backlog
    token_budget: int  # for one prompt and its response

    def build_next_brief(self) -> PreparedBrief:
        """Return an empty brief if there is no work, or if none fits in `token_budget`."""
        skipped_ids: list[str] = []  # read, although they have no line in any brief
        for prepared in self.iterate_first_pass():
            skipped_ids += prepared.processed_ids
            if prepared.brief.text:
                prepared.processed_ids = skipped_ids
                prepared.brief.waiting = len(self._unread) - len(skipped_ids)
                return prepared
        waiting_count = len(self._unread) - len(skipped_ids)
        if not waiting_count and (later_brief := next(self._iterate_later_passes(), None)):
            return later_brief
        return PreparedBrief(Brief(waiting=waiting_count), processed_ids=skipped_ids)

    def estimate_cost(self) -> Estimate:
        first_pass = [prepared.brief for prepared in self.iterate_first_pass() if prepared.brief.text]
        later_briefs = [prepared.brief for prepared in self._iterate_later_passes()]
        token_count = sum(brief.tokens for brief in first_pass) * (1 + _RESPONSE_FRACTION)
        token_count *= 1 + _SECOND_PASS_FRACTION * (len(first_pass) > 1)
        token_count += sum(
            brief.tokens + min(len(brief.evidence), brief.most) * TOKENS_PER_PROPOSAL / 2 for brief in later_briefs
        )
        turns = [origin for origin in self._unread if origin.role == "user"]
        return Estimate(
            turns=len(turns),
            conversations=len({turn.session for turn in turns}),
            briefs=len(first_pass) + len(later_briefs),
            tokens=round(token_count),
            withheld=self.count_withheld_turns(),
        )

    def count_withheld_turns(self) -> dict[str, int]:
        """Return the number of unread turns that need a grant, by the client that recorded them."""
        turns = (origin for origin in self._origins if origin.role == "user")
        return dict(Counter(filter(None, map(self.policy.find_withheld_client, turns))))

    def describe_withheld_turns(self) -> str:
        withheld_counts = self.count_withheld_turns()
        if not withheld_counts or self.policy.learner_name is None:
            return ""
        grants = [format_grant(self.policy.learner_name, client) for client in withheld_counts]
        return (
            f"Turns that another vendor's client recorded were not sent ({sum(withheld_counts.values()):,}). "
            f"To send them, add {' and '.join(grants)} to the setting dream_grants."
        )

    @cached_property
    def _origins(self) -> list[MessageOrigin]:
        origins = messages.list_message_origins(self.store, self.backlog.scores)
        for erased_id in self.backlog.scores.keys() - {origin.id for origin in origins}:
            del self.backlog.scores[erased_id]
        since = self.backlog.since
        return [
            origin
            for origin in origins
            if self.policy.is_scope_allowed(origin.scope) and (since is None or origin.time >= since)
        ]

    @cached_property
    def _unread(self) -> list[MessageOrigin]:
        return list(filter(self.policy.can_send, self._origins))

    @property
    def _limits(self) -> tuple[int, int]:
        """The maximum tokens of a prompt, and the maximum proposals: a response with more would be truncated."""
        response_budget = compute_response_budget(self.token_budget)
        max_proposals = min(self.policy.settings.dream_writes_per_run, response_budget // TOKENS_PER_PROPOSAL)
        return self.token_budget - response_budget, max(max_proposals, 1)

    def iterate_first_pass(self) -> Iterator[PreparedBrief]:
        ids_by_scope: dict[str | None, list[str]] = {}
        for origin in self._unread:
            ids_by_scope.setdefault(origin.scope, []).append(origin.id)
        builder = BriefBuilder(self.store, self.policy, *self._limits)
        for scope, message_ids in ids_by_scope.items():
            yield from builder.iterate_briefs(scope, message_ids)

    def _iterate_later_passes(self) -> Iterator[PreparedBrief]:
        builder = SecondPassBuilder(self.store, self.policy, *self._limits)
        yield from (prepared for prepared in map(builder.build_brief, builder.list_due_scopes()) if prepared.brief.text)
        yield from SummaryPassBuilder(self.store, self.policy, *self._limits).iterate_briefs()
