"""Text formatting shared by the CLI, the MCP server and the web pages."""

from datetime import timedelta

# Stored text must not send escape sequences to the terminal.
CONTROL_CHARACTER_REPLACEMENTS = {
    code: "\ufffd" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"
} | {13: ""}
RELATION_DESCRIPTIONS = {
    "temporal_update": "something may have changed",
    "preference_change": "a preference may have changed",
    "contradiction": "both can't be true",
    "concurrent_change": "it was changed on two machines",
    "source_conflict": "the sources disagree",
    "scope_difference": "a project's draft differs from a global memory",
}


def format_count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_interval(interval: timedelta) -> str:
    if interval < timedelta(days=1):
        return f"{round(interval.total_seconds() / 60)} min"
    return format_count(interval.days, "day") if interval.days < 365 else f"{interval.days / 365:.1f} years"
