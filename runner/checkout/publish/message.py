"""A commit's message as it is pushed: it runs no command, skips no pipeline and speaks for nobody."""

import re

from runner.base.text import inert, printable

TRAILER = "Covey-Task"

# Bounded or possessive throughout, since a run writes the text.
_SKIPS_CI = re.compile(r"\[(\s*+(?:(?:skip|no)[\s_-]*+\w++|\w{1,40}[\s_-]++skip)\s*+)\]", re.IGNORECASE)
_SKIPS_AZURE = re.compile(r"(?<!\*)\*{3,}+(NO_CI)\*{3,}", re.IGNORECASE)
_CLAIM = re.compile(rf"\W*+(?:[\w-]+-by|skip-checks|on-behalf-of|{TRAILER})\s*+:(.*)", re.IGNORECASE)
_IS_TRAILER = re.compile(r"[\w-]++: ")


def harmless(message: str, author: str) -> str:
    """The project's own author may sign off."""
    text = _SKIPS_AZURE.sub(r"(\1)", _SKIPS_CI.sub(r"(\1)", inert(printable(message))))
    claims = ((line, _CLAIM.match(line)) for line in text.split("\n"))
    kept = "\n".join(line for line, claim in claims if not claim or claim[1].strip() == author)
    return message if kept == message.rstrip() else kept


def naming_task(message: str, task: str) -> str:
    text = message.strip()
    _, has_body, last = text.rpartition("\n\n")
    gap = "\n" if has_body and all(map(_IS_TRAILER.match, last.split("\n"))) else "\n\n"
    return f"{text}{gap}{TRAILER}: {task}"
