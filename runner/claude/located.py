"""JSON with line numbers, which the standard parser does not give."""

import json
import re
from dataclasses import dataclass, field

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')
MAX_DEPTH = 32


@dataclass(frozen=True)
class Node:
    key: str
    """Empty for the root and for the items of an array."""
    line: int
    text: str = ""
    """A string's value, or any other scalar as written."""
    children: list["Node"] = field(default_factory=list)


def parse(text: str) -> Node:
    """A key that is given twice is kept twice. Raises ValueError for all but a JSON object."""
    try:
        if not isinstance(json.loads(text), dict):
            raise ValueError("Not a JSON object")
    except RecursionError:
        raise ValueError("Nested too deeply") from None
    top = Node("", 1)
    stack, line = [(top, False)], 1
    key: tuple[str, int] | None = None
    for token in _TOKEN.findall(text):
        parent, in_object = stack[-1]
        if token == "\n":
            line += 1
        elif token in ("}", "]"):
            stack.pop()
        elif in_object and key is None:
            key = json.loads(token), line
        else:
            opens = token in ("{", "[")
            value = "" if opens else json.loads(token) if token.startswith('"') else token
            node, key = Node(*(key or ("", line)), value), None
            parent.children.append(node)
            if opens:
                stack.append((node, token == "{"))
            if len(stack) > MAX_DEPTH:
                raise ValueError("Nested too deeply")
    return top.children[0]
