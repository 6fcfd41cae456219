"""Which functions of a file do nothing but judge the values that they are given."""

import ast
import re
from collections.abc import Iterator
from typing import Literal

Role = Literal["asserts", "compares", "works"]
"""One that only compares may as well be the product's. One that asserts is seldom that."""

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_COMPARES = re.compile(r"[!=]=|\b(abs|isclose|allclose|isDeepStrictEqual|Object\.is)\(")
_FAILS_A_TEST = re.compile(r"\bAssertionError\b|\b(assert|fail)[\w.]*\(")
_NODE_FUNCTION = re.compile(
    r"\bfunction +(\w+) *\(([^)]*)\)"
    r"|\b(\w+) *[=:] *(?:async *)?(?:function *\w* *\(([^)]*)\)|\(([^()]*)\) *=>)"
)


def roles(path: str, text: str) -> dict[str, Role]:
    """By the name of each public function. It raises SyntaxError."""
    found = _in_python(ast.parse(text)) if path.endswith(".py") else _in_node(text)
    return {name: role for name, role in found if not name.startswith("_")}


def _in_python(tree: ast.Module) -> Iterator[tuple[str, Role]]:
    for node in tree.body:
        if isinstance(node, _Function):
            yield node.name, _of_python(node)
        elif isinstance(node, ast.ClassDef):
            # An object may check its own state, so a method's assertion says less.
            for one in node.body:
                if isinstance(one, _Function):
                    yield one.name, "works" if _of_python(one) == "works" else "compares"


def _of_python(function: _Function) -> Role:
    nodes = list(ast.walk(function))
    if _has_an_effect(nodes):
        return "works"
    text = ast.unparse(function)
    results = [ast.unparse(one.value) for one in nodes if isinstance(one, ast.Return) and one.value]
    if not results and (any(isinstance(one, ast.Assert) for one in nodes) or _FAILS_A_TEST.search(text)):
        return "asserts"
    given = [one for one in function.args.args if one.arg not in ("self", "cls")]
    return _of_a_comparison(len(given), text, results, any(isinstance(one, ast.Raise) for one in nodes))


def _has_an_effect(nodes: list[ast.AST]) -> bool:
    """Whether it changes, or calls for its effect, anything that it has not made itself."""
    own = {one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}
    parts = (one for one in nodes if isinstance(one, ast.Attribute | ast.Subscript))
    calls = (one.value for one in nodes if isinstance(one, ast.Expr) and isinstance(one.value, ast.Call))
    touched = map(ast.unparse, [*(one for one in parts if not isinstance(one.ctx, ast.Load)), *calls])
    return any(isinstance(one, ast.Global | ast.Yield | ast.YieldFrom) for one in nodes) or any(
        re.split(r"\W", text)[0] not in {*own, "print"} and not _FAILS_A_TEST.search(text) for text in touched
    )


def _in_node(text: str) -> Iterator[tuple[str, Role]]:
    """A function is taken to reach to the next one."""
    heads = list(_NODE_FUNCTION.finditer(text))
    for head, end in zip(heads, [*(one.start() for one in heads[1:]), len(text)], strict=False):
        body = re.sub(r"(?m)^\s*(//|/?\*|module\.exports\b|export\b).*", "", text[head.end() : end])
        results = re.findall(r"(?:\breturn +|\A\s*(?=[^\s{:]))([^;\n]+)", body)
        given = (head[2] or head[4] or head[5] or "").count(",") + 1
        if re.search(r"[\w\]]\.\w+ *[-+*]?=[^=>]|\.(push|set|add|delete)\(", body):
            yield head[1] or head[3], "works"
        elif not results and _FAILS_A_TEST.search(body):
            yield head[1] or head[3], "asserts"
        else:
            yield head[1] or head[3], _of_a_comparison(given, body, results, "throw " in body)


def _of_a_comparison(given: int, text: str, results: list[str], raises: bool) -> Role:
    """It takes what came out and what was expected, and tells no more than whether they agree."""
    is_a_verdict = r"(?i)true|false|.*([!=]=|abs\(.*\) *<|(close|Equal|Object\.is)\().*"
    tells = all(re.fullmatch(is_a_verdict, one) and not re.search(r" if | \? ", one) for one in results)
    return "compares" if given > 1 and tells and (results or raises) and _COMPARES.search(text) else "works"
