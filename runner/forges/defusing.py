"""Markdown in which nothing acts: no mention, reference, image, hidden link or HTML."""

import re
from collections.abc import Iterator

from runner.base.text import paragraphs, printable

_FENCED = re.compile(r"^ {0,3}```.*\n((?:.*\n)*?)(?: {0,3}```+ *\n|\Z)", re.MULTILINE)
_ACTIVE = re.compile(
    r"@(?=\S)"  # a mention
    r"|#(?=[^\s#])|!(?=\d)|\bGH-(?=\d)"  # a reference, which a keyword before it would close
    r"|\b(?:clos|fix|resolv|implement|reopen)[a-z]{0,3}:? (?= *(?:issues? +)?https?:)"
    r"|!(?=\[)|\[(?=\[)|\](?=[(:])"  # an image, or a link that hides its address
    r"|`(?=``)|~(?=~~)"  # a fence, which would turn the next block of code into prose
    r"|<(?=[a-z/!?])|&(?=\w+;)",  # HTML
    re.IGNORECASE,
)


def defused_blocks(text: str) -> Iterator[str]:
    """Its prose and its blocks of code. A space of no width breaks what would act, except in those."""
    for position, part in enumerate(_FENCED.split(text + "\n")):
        if part.strip():
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", part)), default=0))
            yield f"{fence}\n{part}{fence}" if position % 2 else _ACTIVE.sub("\\g<0>\u200b", part.strip())


def quoted(text: str) -> str:
    """A run's text in a comment. It cannot leave the quotation, so whatever stands outside is the host's.

    Each block of code is a quote of its own, so that nothing which the text leaves open reaches it.
    """
    blocks = defused_blocks(printable(text.strip()))
    return paragraphs(*("\n".join(f"> {line}".rstrip() for line in block.split("\n")) for block in blocks))
