"""Tells whoever answers for a write that it is about to leave the host, and whether it came to nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

witness: ContextVar[Callable[[bool], None] | None] = ContextVar("witness", default=None)
"""Gets True before each write, and False after one that is known to have had no effect."""


@contextmanager
def sending(had_no_effect: Callable[[Exception], bool]) -> Iterator[None]:
    if tell := witness.get():
        tell(True)
    try:
        yield
    except Exception as error:
        if tell and had_no_effect(error):
            tell(False)
        raise
