"""The result of an import."""

from collections.abc import Callable
from dataclasses import dataclass, field

ProgressCallback = Callable[[int, int], None]  # bytes read, total bytes


@dataclass
class Problem:
    """Input that was skipped or given a default value, `count` times in the file `path`, first at `line`."""

    path: str
    reason: str
    count: int = 1
    line: int | None = None


@dataclass
class ImportReport:
    files: int = 0  # files of a known format
    formats: dict[str, int] = field(default_factory=dict)
    messages: int = 0  # new messages
    memories: int = 0
    activities: int = 0  # new records of a conversation's client, branch, changed files and fixes
    retired: int = 0  # imported rules that were removed from their file
    duplicates: int = 0
    unchanged: int = 0  # files with no new content
    excluded: int = 0  # messages and files from excluded directories
    paused: int = 0  # messages dated within a pause
    scopes: list[str] = field(default_factory=list)  # scopes with new records
    problems: list[Problem] = field(default_factory=list)
    complete: bool = True  # False if a capture reached its time limit; the next capture resumes there

    def add_problem(self, path: str, reason: str, line: int | None = None) -> None:
        for problem in reversed(self.problems):
            if problem.path != path:
                break
            if problem.reason == reason:
                problem.count += 1
                return
        self.problems.append(Problem(path, reason, line=line))

    def add_scope(self, scope: str | None) -> None:
        if scope and scope not in self.scopes:
            self.scopes.append(scope)
