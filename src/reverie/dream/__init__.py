"""Background learning: a learner proposes, the guard validates, the person approves."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.dream import (
        answering,
        apply,
        backlog,
        briefing,
        code_detection,
        content_filter,
        evidence,
        excerpts,
        failures,
        feedback,
        guard,
        heuristic_learner,
        invitation,
        llm,
        maintenance,
        normalization,
        prompt,
        proposals,
        reflection,
        repetition,
        restatements,
        rule_detection,
        rule_statistics,
        run_log,
        runner,
        schedule,
        second_pass,
        sentence_vectors,
        short_ids,
        signals,
        statements,
        summary_pass,
        tool_outcomes,
        triggers,
        turn_index,
        types,
        utterances,
        vendors,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
