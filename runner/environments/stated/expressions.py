"""GitHub's `${{ }}` expressions, as far as a file alone decides them."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from runner.config.environment import MAX_TEXT

UNKNOWN = "\ue000"
"""Stands in a text for what only a real run knows."""
SECRET = "\ue001"
"""Stands for a secret. It counts as empty, as it does in a request from a fork."""

_TOKEN = re.compile(r"'(?:[^']|'')*+'|\d[\d.]*|[A-Za-z_*][\w-]*|[=!<>]=|&&|\|\||\S")
_EMBEDDED = re.compile(r"\$\{\{(.{0,2000}?)\}\}", re.DOTALL)
_MAX_TOKENS = 300
_MAX_EXPRESSIONS = 200


class Open(dict[str, Any]):
    """A context of which only some keys are known. Any other gives `rest`, or what that makes of the key."""

    def __init__(self, known: Mapping[str, Any] = {}, rest: Any = UNKNOWN) -> None:
        super().__init__(known)
        self.rest = rest


def filled(value: Any, context: Mapping[str, Any]) -> Any:
    """A value of the file with its expressions worked out. A lone expression can give a list or a mapping."""
    if not isinstance(value, str) or "${{" not in value:
        return value
    if value.count("${{") > _MAX_EXPRESSIONS:
        return UNKNOWN
    if (lone := _EMBEDDED.match(value.strip())) and lone[0] == value.strip():
        result = _evaluate(lone[1], context)
        return result if isinstance(result, list | dict) else _text(result)
    return _EMBEDDED.sub(lambda found: _text(_evaluate(found[1], context)), value)[: MAX_TEXT + 1]


def may_hold(condition: Any, context: Mapping[str, Any]) -> bool:
    """False only for an `if` that is certainly false."""
    if not isinstance(condition, str):
        return True
    return _is_true(_evaluate(re.sub(r"\$\{\{|\}\}", " ", condition), context))


def _evaluate(source: str, context: Mapping[str, Any]) -> Any:
    if len(tokens := _TOKEN.findall(source)) > _MAX_TOKENS:
        return UNKNOWN
    try:
        return _Parser(tokens, context).either()
    except (IndexError, ValueError, TypeError, RecursionError):
        return UNKNOWN


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return UNKNOWN
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _folded(value: Any) -> str:
    return _text(value).lower().replace(SECRET, "")


def _is_unknown(value: Any) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def _is_true(value: Any) -> bool:
    """YAML's `false` arrives as text, so that text is false here."""
    return value not in (None, False, "", "false", "0", SECRET)


def _contains(whole: Any, part: Any) -> bool:
    return _folded(part) in ([_folded(one) for one in whole] if isinstance(whole, list) else _folded(whole))


def _format(pattern: Any, *values: Any) -> str:
    return re.sub(r"\{(\d)\}", lambda found: _text(values[int(found[1])]), _text(pattern)[:500])[:MAX_TEXT]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "always": lambda: True,
    "success": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
    "contains": _contains,
    "startswith": lambda whole, part: _folded(whole).startswith(_folded(part)),
    "endswith": lambda whole, part: _folded(whole).endswith(_folded(part)),
    "format": _format,
    "join": lambda values, between=",": _text(between)[:20].join(map(_text, values[:100])),
    "fromjson": lambda text: json.loads(_text(text), parse_float=str, parse_int=str),
}
_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "==": lambda left, right: left == right or {left, right} == {"", "false"},
    "!=": lambda left, right: left != right and {left, right} != {"", "false"},
    "<": lambda left, right: float(left) < float(right),
    "<=": lambda left, right: float(left) <= float(right),
    ">": lambda left, right: float(left) > float(right),
    ">=": lambda left, right: float(left) >= float(right),
}


class _Parser:
    def __init__(self, tokens: list[str], context: Mapping[str, Any]) -> None:
        self._tokens, self._context = ["", *reversed(tokens)], context

    def _takes(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def either(self) -> Any:
        value = self._both()
        while self._takes("||"):
            other = self._both()
            # Of `github.event.inputs.x || '20'`, the default is what most runs get.
            if not _is_true(value) or (_is_unknown(value) and _is_true(other)):
                value = other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._takes("&&"):
            other = self._comparison()
            if _is_true(value) and not (_is_unknown(value) and _is_true(other)):
                value = other
        return value

    def _comparison(self) -> Any:
        value = self._operand()
        while self._tokens[-1] in _COMPARISONS:
            compare, other = _COMPARISONS[self._tokens.pop()], self._operand()
            is_open = _is_unknown(value) or _is_unknown(other)
            value = UNKNOWN if is_open else compare(_folded(value), _folded(other))
        return value

    def _operand(self) -> Any:
        if self._takes("!"):
            value = self._operand()
            return UNKNOWN if _is_unknown(value) else not _is_true(value)
        value = self._first(self._tokens.pop())
        while self._tokens[-1] in (".", "["):
            key = self._tokens.pop() if self._tokens.pop() == "." else self._until("]")[0]
            value = _member(value, _text(key))
        return value

    def _first(self, token: str) -> Any:
        if token == "(":
            return self._until(")")[0]
        if token[0] == "'":
            return token[1:-1].replace("''", "'")
        if token[0].isdigit():
            return token
        if self._takes("("):
            arguments, function = self._until(")"), _FUNCTIONS.get(token.lower())
            return function(*arguments) if function and not any(map(_is_unknown, arguments)) else UNKNOWN
        return {"true": True, "false": False, "null": None, **self._context}.get(token.lower(), UNKNOWN)

    def _until(self, end: str) -> list[Any]:
        values = []
        while not self._takes(end):
            values.append(self.either())
            self._takes(",")
        return values


def _member(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        found = (item for name, item in value.items() if name.lower() == key.lower())
        rest = value.rest if isinstance(value, Open) else None
        return next(found, rest(key) if callable(rest) else rest)
    if isinstance(value, list) and key.isdigit():
        return value[int(key)]
    return UNKNOWN if _is_unknown(value) else None
