"""Translation of what the library returns in English: enumerated values and counted nouns."""

from datetime import timedelta

from reverie.interfaces.web.translation import N_, N_plural, _, ngettext
from reverie.types import StoredMessage

# Displayed through the filter `term`, or as a value in a library message.
TERMS = {
    # Kinds, statuses and outcomes of memories
    *(N_("fact"), N_("decision"), N_("constraint"), N_("lesson"), N_("skill"), N_("preference"), N_("opinion")),
    *(N_("rule"), N_("summary"), N_("pending"), N_("active"), N_("superseded"), N_("retired"), N_("rejected")),
    *(N_("confirmed"), N_("inferred"), N_("created"), N_("duplicate")),
    # Fields and parameters
    *(N_("scope"), N_("status"), N_("kind"), N_("votes"), N_("cues"), N_("examples"), N_("paths"), N_("commands")),
    *(N_("text"), N_("question"), N_("answer"), N_("name"), N_("tags"), N_("alias"), N_("entity"), N_("matching")),
    N_("prerequisites"),
    *(N_("parts"), N_("new_name")),
    # Records and notes
    *(N_("memory"), N_("message"), N_("block"), N_("suggestion"), N_("card"), N_("concept"), N_("version")),
    *(N_("reference"), N_("edge"), N_("note"), N_("vault"), N_("request"), N_("conflict"), N_("serving"), N_("dream")),
    *(N_("erased"), N_("activity"), N_("quotation"), N_("receipt"), N_("undecided"), N_("feedback")),
    *(N_("conversation_summary"), N_("cursor"), N_("withheld"), N_("shared_source")),
    # The ledger: actions, actors and tables
    *(N_("write"), N_("update"), N_("approve"), N_("reject"), N_("decide"), N_("propose"), N_("edit"), N_("erase")),
    *(N_("redact"), N_("flag"), N_("merge"), N_("supersede"), N_("shadow"), N_("refuse"), N_("reinstate")),
    *(N_("resolve"), N_("retire"), N_("rollback"), N_("undo"), N_("serve"), N_("verify"), N_("vote"), N_("import")),
    *(N_("export"), N_("backup"), N_("restore"), N_("sync"), N_("person"), N_("agent"), N_("as-person"), N_("records")),
    *(N_("versions"), N_("edges"), N_("notes"), N_("edited"), N_("removed")),
    # Dreams, and the checks of the guard
    *(N_("done"), N_("idle"), N_("briefed"), N_("started"), N_("failed"), N_("halted"), N_("capped"), N_("off")),
    *(N_("dry run"), N_("rolled back"), N_("anchor"), N_("autonomy"), N_("cap"), N_("code"), N_("core rules")),
    *(N_("form"), N_("hidden text"), N_("injection"), N_("known"), N_("outside signal"), N_("own controls")),
    *(N_("own words"), N_("pinned"), N_("quote"), N_("secret"), N_("study"), N_("target"), N_("local")),
    # Conversations, search and feedback
    *(N_("answered"), N_("interrupted"), N_("unanswered"), N_("keywords"), N_("meaning"), N_("entities"), N_("time")),
    *(N_("context"), N_("standing"), N_("prior"), N_("correct"), N_("harmful")),
    # Study
    *(N_("empty"), N_("new"), N_("learning"), N_("mastered"), N_("fading"), N_("review"), N_("relearning")),
    *(N_("Again"), N_("Hard"), N_("Good"), N_("Easy")),
    # Level checks
    *(N_("scopes"), N_("isolation"), N_("cascade"), N_("arbitration")),
    # Conflicts
    *(N_("something may have changed"), N_("a preference may have changed"), N_("both can't be true")),
    *(N_("the sources disagree"), N_("it was changed on two machines")),
    N_("a project's draft differs from a global memory"),
}
EVENT_LINES = {
    N_("The person interrupted the agent."),
    N_("The person rejected this tool call."),
    N_("Worked after failing."),
}
COUNTED_NOUNS = {
    "entry": N_plural("%(count)s entry", "%(count)s entries"),
    "memory": N_plural("%(count)s memory", "%(count)s memories"),
    "card": N_plural("%(count)s card", "%(count)s cards"),
    "concept": N_plural("%(count)s concept", "%(count)s concepts"),
    "conflict": N_plural("%(count)s conflict", "%(count)s conflicts"),
    "conversation": N_plural("%(count)s conversation", "%(count)s conversations"),
    "day": N_plural("%(count)s day", "%(count)s days"),
    "decision": N_plural("%(count)s decision", "%(count)s decisions"),
    "file": N_plural("%(count)s file", "%(count)s files"),
    "item": N_plural("%(count)s item", "%(count)s items"),
    "message": N_plural("%(count)s message", "%(count)s messages"),
    "problem": N_plural("%(count)s problem", "%(count)s problems"),
    "proposal": N_plural("%(count)s proposal", "%(count)s proposals"),
    "record": N_plural("%(count)s record", "%(count)s records"),
    "review": N_plural("%(count)s review", "%(count)s reviews"),
    "rule": N_plural("%(count)s rule", "%(count)s rules"),
    "time": N_plural("%(count)s time", "%(count)s times"),
    "use": N_plural("%(count)s use", "%(count)s uses"),
    "vote": N_plural("%(count)s vote", "%(count)s votes"),
    "week": N_plural("%(count)s week", "%(count)s weeks"),
}


def format_message_text(message: StoredMessage) -> str:
    """Return the text of `message`, translating the last line if an importer wrote it to describe an event."""
    head, separator, last_line = message.text.rpartition("\n")
    return head + separator + _(last_line) if message.event and last_line in EVENT_LINES else message.text


def format_reference(reference: str) -> str:
    """Describe an anchor's reference: a call, feedback, a restatement, or else a file and line."""
    match reference.split(":", 1):
        case ["call", "person"]:
            return _("Stated by you")
        case ["call", author]:
            return _("Stated by %(author)s", author=author.removeprefix("agent:"))
        case ["feedback", occasion]:
            return _("Your feedback") if occasion.startswith("person") else _("An agent's feedback")
        case ["restated", _occasion]:
            return _("Stated again")
    return reference


def format_count(count: int, noun: str) -> str:
    return ngettext(*COUNTED_NOUNS[noun], count) % {"count": f"{count:,}"}


def format_interval(interval: timedelta) -> str:
    if interval < timedelta(days=1):
        return _("%(count)s min", count=round(interval.total_seconds() / 60))
    if interval.days < 365:
        return format_count(interval.days, "day")
    return _("%(count)s years", count=round(interval.days / 365, 1))
