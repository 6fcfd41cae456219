"""A `code` task has no actions, so its sub-run words the commit and the request in its last message."""

import re
from dataclasses import dataclass

from runner.base.text import one_line
from runner.checkout.core.layout import Checkout
from runner.runs.context import TaskContext
from runner.shipping.template import template_of

SUBJECT_WIDTH = 72
_MAX_REPORT = 50_000
_LINE = re.compile(r"(?m)^[*`]*(Commit subject|Request title):[*` ]*+(.*)\n?")
_DESCRIPTION = re.compile(r"(?m)^[*`]*Request description:[*` ]*")

_POSTED = (
    "Your last message is posted on the forge, as your answer to the people there. Write it for them, and "
    "put in it nothing that not every reader of the repository may see."
)
_COMMIT = (
    "The host commits your change when you end. In your last message, name what you changed this time "
    "on a line of its own: `Commit subject: ...`."
)
_REQUEST = (
    "The host opens the request too, with that message as its description. Once it is open, change its "
    "wording only where that is asked for or has become untrue: add a line `Request title: ...`, or end "
    "with a line `Request description:` and the whole new text."
)


@dataclass(frozen=True)
class Wording:
    report: str
    """Without the lines that give the others."""
    subject: str | None
    title: str | None
    description: str | None

    @classmethod
    def of(cls, message: str) -> "Wording":
        given = {name: text.strip("*` \r") for name, text in _LINE.findall(message)}
        report, *rest = _DESCRIPTION.split(_LINE.sub("", message), maxsplit=1)
        return cls(
            report.strip()[:_MAX_REPORT],
            one_line(given.get("Commit subject", ""), SUBJECT_WIDTH) or None,
            one_line(given.get("Request title", ""), 240) or None,
            "".join(rest).strip()[:_MAX_REPORT] or None,
        )


def how_to_word(task: TaskContext, checkout: Checkout) -> list[str]:
    """Lines for the sub-run's frame. It blocks."""
    asked = task.record.fold().request
    if asked.review:
        return []
    lines = [_POSTED] if asked.topic and asked.kind == "code" else []
    if asked.mends:
        return [*lines, _COMMIT]
    lines += [_COMMIT, _REQUEST] if asked.branch else []
    if template := template_of(task.settings, checkout):
        lines.append(
            "Your last message may become the description of a request. A description fills in the "
            "repository's template, and ticks only what is true:\n"
            f"<template>\n{template.text}\n</template>"
        )
    return lines
