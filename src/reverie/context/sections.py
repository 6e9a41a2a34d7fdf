"""The parts of a context that are not memories. Add a new section here."""

from reverie import study
from reverie.context.markup import quote_text
from reverie.context.queries import ContextQueries
from reverie.context.request import ContextRequest
from reverie.filesystem import get_study_path
from reverie.storage import statistics


def list_start_sections(queries: ContextQueries, request: ContextRequest) -> list[str]:
    """Return the texts that follow the memories at a session's start, most important first. A subagent gets none.

    They are allotted their tokens before the memories, up to a third of the budget in total.
    """
    sections = []
    if pending_count := statistics.count_pending_reviews(queries.store, queries.scopes):
        sections.append(f"Waiting for the person in `reverie review`: {pending_count}.")
    return sections


def list_prompt_sections(queries: ContextQueries, request: ContextRequest) -> list[str]:
    """Return the texts that follow the memories for `request.prompt`. Each is added if it fits."""
    sections = []
    if request.prompt and (study_path := get_study_path(queries.store.sidecar_directory)).exists():
        study_lines = study.integration.build_context_lines(study_path, request.prompt, queries.now)
        sections += [f"- study: {quote_text(line)}" for line in study_lines]
    return sections
