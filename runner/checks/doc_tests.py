"""Gives a source file the examples and the inline tests that it has in another version."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import accumulate

DOCTEST_SUFFIXES = (".py", ".md", ".rst", ".txt")

_Comment = tuple[str, slice, object]
"""What it documents, where it stands in the file's bytes, and its examples."""

DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_DOCUMENTED = (ast.Module, *DEFINITIONS)
_RUST_COMMENT = re.compile(
    rb"(?m)((?:^[ \t]*//[/!].*\n)+)"
    rb"(?=(?:[ \t]*#\[.*\n)*.*?\b(?:fn|struct|enum|trait|mod|type|const|static|macro_rules!) +(\w+)|)"
)


def in_text(code: str, tests: str) -> str:
    return tests if _examples(tests) and _examples(code) != _examples(tests) else code


def in_python(code: str, tests: str) -> str:
    return _swapped(code, tests, _docstrings) if ">>>" in code and ">>>" in tests else code


def with_definitions(names: Collection[str], code: str, tests: str) -> str:
    """Python's examples, and its outermost functions and classes of these names."""
    return _swapped(in_python(code, tests), tests, partial(_definitions, names))


def in_rust(code: str, tests: str) -> str:
    return _swapped(code, tests, _rust_comments)


def _swapped(code: str, tests: str, find: Callable[[bytes], Iterator[_Comment]]) -> str:
    """Examples that only one version has stay as they are: such a test shows as new or gone."""
    own, other = bytearray(code.encode()), tests.encode()
    mine, wanted = _numbered(find(bytes(own))), _numbered(find(other))
    for key in sorted(mine.keys() & wanted.keys(), key=lambda key: -mine[key][0].start):
        if mine[key][1] != wanted[key][1]:
            own[mine[key][0]] = other[wanted[key][0]]
    return own.decode()


def _numbered(comments: Iterator[_Comment]) -> dict[tuple[str, int], tuple[slice, object]]:
    seen, found = Counter[str](), {}
    for name, place, examples in comments:
        if examples:
            seen[name] += 1
            found[name, seen[name]] = place, examples
    return found


def _examples(text: str) -> list[object]:
    from doctest import DocTestParser

    return [(one.source, one.want, one.options) for one in DocTestParser().get_examples(text)]


def _parsed(source: bytes) -> tuple[ast.Module, list[int]]:
    """With the place where each line starts, by its number."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise ValueError(error) from None
    first = len(source) - len(source.removeprefix(b"\xef\xbb\xbf"))
    return tree, [0, *accumulate(map(len, source[first:].splitlines(keepends=True)), initial=first)]


def _definitions(names: Collection[str], source: bytes) -> Iterator[_Comment]:
    tree, starts = _parsed(source)
    for node in tree.body:
        if isinstance(node, DEFINITIONS) and node.name in names:
            first = min(one.lineno for one in (node, *node.decorator_list))
            end = starts[node.end_lineno or 0] + (node.end_col_offset or 0)
            yield node.name, slice(starts[first], end), ast.dump(node)


def _docstrings(source: bytes) -> Iterator[_Comment]:
    tree, starts = _parsed(source)
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and (text := ast.get_docstring(node)):
            doc = node.body[0]
            end = starts[doc.end_lineno or 0] + (doc.end_col_offset or 0)
            place = slice(starts[doc.lineno] + doc.col_offset, end)
            yield getattr(node, "name", ""), place, _examples(text)


def _rust_comments(source: bytes) -> Iterator[_Comment]:
    for found in _RUST_COMMENT.finditer(source):
        name = "" if found[1].lstrip().startswith(b"//!") else (found[2] or b"?").decode()
        yield name, slice(*found.span(1)), found[1].split(b"```")[1::2]
