"""The dream log and rule statistics."""

from datetime import datetime, timedelta

from fastapi import APIRouter, Response

from reverie.dream.rule_statistics import HISTORY_WEEKS, RuleStanding
from reverie.dream.types import Run
from reverie.interfaces.web.labels import format_count
from reverie.interfaces.web.pages.base import PAGE_SIZE, CurrentPage, Page, QueryCount
from reverie.interfaces.web.translation import _
from reverie.storage.notes import DECISION
from reverie.study.types import DayCount

router = APIRouter()
RULES_PAGE_SIZE = 60  # most projects have fewer rules, so that the chart covers them all


@router.get("/dreams")
def list_dreams(page: CurrentPage, limit: QueryCount = PAGE_SIZE // 2) -> Response:
    runs = page.vault.dream_log(limit + 1)
    rollback_ids = {
        note_id: decision.id
        for decision in page.vault.decisions(-1, actions=["rollback"])
        if decision.state == "done"
        for note_id in DECISION.get_body(decision)["notes"]
    }
    return page.render_template(
        "dreams",
        runs=runs[:limit],
        has_more=len(runs) > limit,
        limit=limit,
        settings=page.vault.settings,
        rollback_ids=rollback_ids,
    )


@router.post("/dreams")
def run_dream(page: CurrentPage) -> Response:
    return _report_run(page, page.vault.dream())


@router.post("/dreams/{id}/again")
def repeat_dream(page: CurrentPage, id: str) -> Response:
    return _report_run(page, page.vault.dream_again(id))


@router.get("/dreams/{id}/rollback")
def preview_rollback(page: CurrentPage, id: str) -> Response:
    return page.render_template("rollback", preview=page.vault.rollback(id, dry_run=True))


@router.post("/dreams/{id}/rollback")
def roll_back_dream(page: CurrentPage, id: str) -> Response:
    result = page.vault.rollback(id)
    text = _("Rolled back %(memories)s.", memories=format_count(len(result.undone), "memory"))
    return page.redirect_with_notice("/dreams", text, [result.decision], skipped_ids=result.skipped)


@router.get("/rules")
def list_rules(page: CurrentPage, limit: QueryCount = RULES_PAGE_SIZE) -> Response:
    rule_statistics = page.vault.rules(all_scopes=True, limit=limit + 1)
    rules, now = rule_statistics[:limit], datetime.now(page.vault.settings.zone)
    return page.render_template(
        "rules",
        rules=rules,
        weeks=[
            DayCount((now - timedelta(weeks=HISTORY_WEEKS - index)).date(), sum(counts))
            for index, counts in enumerate(zip(*map(_count_repeats_by_week, rules), strict=True))
        ],
        has_more=len(rule_statistics) > limit,
        limit=limit,
    )


def _count_repeats_by_week(rule: RuleStanding) -> list[int]:
    """The turn that first states a rule is no repeat."""
    counts = rule.said_by_week.copy()
    if rule.said_before and sum(counts) == rule.said_before + rule.said_after:
        counts[next(index for index, count in enumerate(counts) if count)] -= 1
    return counts


def _report_run(page: Page, run: Run) -> Response:
    problems = [run.message] if run.message else []
    if proposal_count := len(run.proposed) + len(run.requests):
        text = _("The dream made %(proposals)s.", proposals=format_count(proposal_count, "proposal"))
        return page.redirect_with_notice("/", text, problems=problems)
    is_finished = run.status in ("done", "idle")
    text = (
        _("The dream found nothing to propose.")
        if is_finished
        else _("The dream did not finish; its evidence stays unread.")
    )
    return page.redirect_with_notice("/dreams", text, problems=problems)
