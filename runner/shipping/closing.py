"""Which issue a merge closes: the one that the task is for, by the host's link, and no other."""

import re

from runner.config.settings import Project
from runner.forges.connect import address_of
from runner.forges.visibility import exposure
from runner.runs.context import TaskContext
from runner.store.task_record import TaskRecord

# The words of all three forges, and whatever markup may stand between one and its reference.
_WORD = r"(?<![^\W_])(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|(?:implement|reopen)(?:s|ed|ing)?)"
_GAP = r"(?:[\s:*_~`\[\\]|</?\w{1,20}>|<|&nbsp;)*+(?:issues?\s++)?"
_REFERENCE = (
    r"(?:[\w./-]{0,255}+(?:\\?[#!]|&#\w{1,8};|&num;)\d|G[HL]-\d|issue:"
    r"|https?://\S{0,500}?/(?:issues|pulls?|work_items)/(?:incident/)?\d)"
)
_CLOSING = re.compile(rf"{_WORD}(?={_GAP}{_REFERENCE})", re.IGNORECASE)


def closing_nothing(text: str, but: str = "") -> str:
    """`Fixes #3` becomes `Refs #3`, unless it is `but` alone. On GitLab one word closes a whole list."""
    spared = re.compile(rf":? +{re.escape(but)}\b(?![ ,]*+(?:and\b)?{_GAP}{_REFERENCE})", re.IGNORECASE)

    def mention(word: re.Match[str]) -> str:
        if but and spared.match(text, word.end()):
            return word[0]
        return "Refs" if word[0][0].isupper() else "refs"

    return _CLOSING.sub(mention, text)


def closing_no_other(task: TaskContext, project: str | None, text: str) -> str:
    """A task from a trigger has read a stranger's words. Any other may close what it likes. It blocks."""
    asked = task.record.fold().request
    if not asked.scope:
        return text
    if asked.root and not asked.topic:
        asked = TaskRecord(task.settings.state, asked.root).fold().request
    home, number = asked.issue or ("", 0)
    return closing_nothing(text, f"#{number}" if home == project else "")


def closing_link(task: TaskContext, project: Project) -> str:
    """Empty where the task has no issue, or has it on another server or in a less visible project."""
    name, number = task.record.fold().request.issue or ("", 0)
    home = task.settings.projects.get(name)
    if not (home and home.forge) or address_of(home).api != address_of(project).api:
        return ""
    if exposure(task.settings, [name], project.name):
        return ""
    return f"Closes {'' if name == project.name else address_of(home).path}#{number}"


def with_link(link: str, description: str) -> str:
    """The link comes first, where no open comment or code block can swallow it."""
    if not link:
        return description
    rest = re.sub(rf"(?m)^{re.escape(link)}\.?[ \r]*$", "", description).strip("\r\n")
    return f"{link}\n\n{rest}"
