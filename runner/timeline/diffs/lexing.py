"""Runs Pygments, as a program of its own: a lexer can take hours over a hostile file, and no thread ends.

It reads a JSON list of [file name, text]. For each it writes a line of JSON: the text's runs as
[CSS class, length], which are none for a text that stays plain.
"""

import json
import signal
import sys
from fnmatch import fnmatchcase
from functools import cache
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Literal, Name, Operator, String, _TokenType

_CPU_SECONDS = 0.75
"""For each text."""
_CLASSES = {
    **dict.fromkeys((Keyword, Operator.Word, Comment.Preproc), "k"),
    **dict.fromkeys((String, Comment.PreprocFile), "s"),
    **dict.fromkeys((Literal, Name.Constant, Name.Builtin, Name.Attribute, Keyword.Constant), "n"),
    **dict.fromkeys((Name.Function, Name.Class, Name.Decorator, Name.Tag), "f"),
    **dict.fromkeys((Generic.Heading, Generic.Subheading), "f"),
    Comment: "c",
    Literal.Scalar: "",
}
# Pygments' own search by name scans all installed packages for plugins, for each file.
_PATTERNS = [(one, names[0]) for _, names, all, _ in get_all_lexers(plugins=False) if names for one in all]


def _matches(name: str, pattern: str) -> bool:
    """Most patterns need not be compiled."""
    end = pattern.removeprefix("*")
    if "*" in end or "[" in end:
        return fnmatchcase(name, pattern)
    return name == pattern if end == pattern else name.endswith(end)


@cache
def _lexer(alias: str) -> Lexer:
    return get_lexer_by_name(alias, startinline=True)  # A hunk of PHP seldom has the opening tag.


@cache
def _lexer_for(name: str) -> Lexer | None:
    found = [("*" not in pattern, _lexer(alias)) for pattern, alias in _PATTERNS if _matches(name, pattern)]
    return max(found, key=lambda one: (one[0], one[1].priority))[1] if found else None


@cache
def _class_of(token: _TokenType) -> str:
    return _CLASSES.get(token, _class_of(token.parent)) if token.parent is not None else ""


def _runs(name: str, text: str) -> list[tuple[str, int]]:
    if not (lexer := _lexer_for(name)):
        return []
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        tokens = [(_class_of(token), value) for _, token, value in lexer.get_tokens_unprocessed(text)]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return [(css, sum(len(value) for _, value in run)) for css, run in groupby(tokens, lambda one: one[0])]


if __name__ == "__main__":
    # The timer's signal ends this process, so the text after the last line is the one that took too long.
    for name, text in json.load(sys.stdin):
        print(json.dumps(_runs(name, text)), flush=True)
