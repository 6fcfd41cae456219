"""A commit's message as it is pushed: it runs no command, skips no pipeline and speaks for nobody."""

import re

from runner.base.text import inert, printable

TRAILER = "Covey-Task"

_SKIPS_CI = re.compile(r"\[(\s*(?:(?:skip|no)[\s_-]*\w+|\w+[\s_-]+skip)\s*)\]", re.IGNORECASE)
_SKIPS_AZURE = re.compile(r"\*{3,}(NO_CI)\*{3,}", re.IGNORECASE)
_CLAIM = re.compile(rf"\W*(?:[\w-]+-by|skip-checks|on-behalf-of|{TRAILER})\s*:(.*)", re.IGNORECASE)
_TRAILERS = re.compile(r"\n\n(?:[\w-]+: .*\n?)+\Z")


def harmless(message: str, author: str) -> str:
    """The project's own author may sign off."""
    text = _SKIPS_AZURE.sub(r"(\1)", _SKIPS_CI.sub(r"(\1)", inert(printable(message))))
    claims = ((line, _CLAIM.match(line)) for line in text.split("\n"))
    kept = "\n".join(line for line, claim in claims if not claim or claim[1].strip() == author)
    return message if kept == message.rstrip() else kept


def naming_task(message: str, task: str) -> str:
    text = message.strip()
    gap = "\n" if _TRAILERS.search(text) else "\n\n"
    return f"{text}{gap}{TRAILER}: {task}"
