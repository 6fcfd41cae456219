"""The code that a comment on a line is about."""

from collections.abc import Sequence

from runner.base.text import cut

_BEFORE = 4
_MOST = 40


def excerpt(lines: Sequence[str], span: int) -> str | None:
    """The last `span` of these lines, and a few before them."""
    return "\n".join(cut(line.rstrip("\r"), 300) for line in lines[-min(span + _BEFORE, _MOST) :]) or None
