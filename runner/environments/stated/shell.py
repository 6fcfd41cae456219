"""Cuts a shell script into its statements, to tell what each does. Nothing here runs or expands a command."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from runner.config.environment import MAX_TEXT

_TOKEN = re.compile(
    r"(?P<blank>(?:[ \t]|\\\n)+|\#[^\n]*)"
    r"|<<-?[ ]*['\"]?(?P<here>[A-Za-z_]\w*)['\"]?"
    r"|(?P<redirect>&>>?|\d?[<>]{1,3}&?)"
    r"|(?P<operator>&&|\|\||;;|[;\n|&()])"
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*+"|`[^`]*`|\\[^\n]|\$\{[^}\n]{0,200}\}|[^\s'"`\\;&|()<>])++|.)""",
    re.DOTALL,
)
_CLOSERS = {"if": "fi", "case": "esac", "{": "}", "(": ")"} | dict.fromkeys(("for", "while", "until"), "done")
_KEYWORDS = {*_CLOSERS, *_CLOSERS.values(), "then", "else", "elif", "do", "!"}
_CONDITIONS = ("[", "[[", "test", "command", "which")
_VARIABLE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?:(:?[-?])([^{}]*))?\}")
_ASSIGNED = re.compile(r"(?<![\w-])([A-Za-z_]\w*)(?:\+?=|\+\+)")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Statement:
    text: str
    calls: tuple[tuple[str, ...], ...]
    """The words of each command in it, without quotes and redirections."""
    marks: frozenset[str]
    """Its operators and keywords, and `>` for any redirection."""

    @property
    def is_simple(self) -> bool:
        return len(self.calls) == 1 and self.marks <= {">"}

    @property
    def is_conditional(self) -> bool:
        return bool(self.marks & {"if", "case", "||", "{"}) or self.calls[0][0] in _CONDITIONS


def statements(script: str) -> list[Statement]:
    """`a && b` gives two, as a failure ends a step either way."""
    found: list[Statement] = []
    for whole in _split(script[:MAX_TEXT], {"\n", ";"}):
        is_chain = "&&" in whole.marks and not (whole.is_conditional or whole.marks & {"&", "<<"})
        found += _split(whole.text, {"&&"}) if is_chain else [whole]
    return found


def assigned_in(text: str) -> set[str]:
    return {*_ASSIGNED.findall(text)}


def split_at(text: str, operator: str) -> list[Statement]:
    return [*_split(text, {operator})]


def fallbacks(text: str) -> Iterator[tuple[int, int]]:
    """Where each `||` starts, and where the command or the group after it ends."""
    start, end, depth = None, 0, 0
    for kind, token, position in _tokens(text):
        is_pending = start is not None and end == start + 2
        ends = kind == "operator" and token not in ("(", "|") and not (is_pending and token == "\n")
        if start is not None and not depth and ends:
            yield start, end
            start = None
        if start is not None:
            depth += (token in ("(", "{")) - (token in (")", "}"))
        elif token == "||":
            start, depth = position - 2, 0
        end = position
    if start is not None:
        yield start, end


def _split(script: str, ends: set[str]) -> Iterator[Statement]:
    calls: list[list[str]] = [[]]
    marks: set[str] = set()
    waiting: list[str] = []
    start = end = 0
    last = ""
    for kind, text, position in [*_tokens(script), ("end", "", len(script))]:
        goes_on = waiting or (text == "\n" and last in ("&&", "||", "|"))
        if kind == "end" or (kind == "operator" and text in ends and not goes_on):
            if words := tuple(tuple(call) for call in calls if call):
                yield Statement(script[start:end].strip(), words, frozenset(marks))
            calls, marks, start, last = [[]], set(), position, ""
            continue
        if kind == "operator" or (kind == "word" and not calls[-1] and text in _KEYWORDS):
            marks.add(text)
            if waiting and text == waiting[-1]:
                waiting.pop()
            elif text in _CLOSERS:
                waiting.append(_CLOSERS[text])
            calls.append([":"] if text in ("for", "case") else [])
        elif kind != "word":
            marks.add(">" if kind == "redirect" else "<<")
        elif last != ">":
            calls[-1].append(unquoted(text))
        end, last = position, ">" if kind == "redirect" else text


def _tokens(script: str) -> Iterator[tuple[str, str, int]]:
    """The kind, the text and the end of each. A here-document is one token."""
    position, delimiter = 0, None
    while found := _TOKEN.match(script, position):
        position, delimiter = found.end(), found["here"] or delimiter
        if found[0] == "\n" and delimiter:
            closing = re.compile(rf"(?m)^[ \t]*{delimiter}$").search(script, position)
            position, delimiter = closing.end() if closing else len(script), None
            yield "here", "", position
        elif found.lastgroup != "blank":
            yield found.lastgroup or "", found[0], position


def unquoted(word: str) -> str:
    if not re.search(r"""['"\\]""", word):
        return word
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def expanded(text: str, variables: Mapping[str, str], *, unset: str | None = None) -> str:
    """With `$NAME` and `${NAME:-default}` filled in. A variable that is not known stays, or gives `unset`."""

    def value(found: re.Match[str]) -> str:
        if not (name := found[1] or found[2]):
            return found[0] if unset is None else "$"
        if (found[3] or "").endswith("-") and not variables.get(name):
            return found[4]
        return variables.get(name, found[0] if unset is None else unset)

    pieces, size, position = [], 0, 0
    for found in _VARIABLE.finditer(text):
        pieces += [text[position : found.start()], value(found)]
        position, size = found.end(), size + len(pieces[-1])
        if size > MAX_TEXT:  # Variables that repeat each other would grow without bound.
            break
    return "".join([*pieces, text[position:]])[: MAX_TEXT + 1]


def option(words: tuple[str, ...], *names: str) -> list[str]:
    """The values of an option, written `--name value` or `--name=value`."""
    apart = [value for name, value in pairwise(words) if name in names]
    return apart + [
        value for name, is_joined, value in (w.partition("=") for w in words) if is_joined and name in names
    ]


def operands(words: tuple[str, ...], valued: str = "") -> tuple[str, ...]:
    """The words from the first that is no option. `valued` lists the options that take a value."""
    position, takes_value = 0, valued.split()
    while position < len(words) and words[position].startswith(("-", "+")):
        position += 2 if words[position] in takes_value else 1
    return words[position:]
