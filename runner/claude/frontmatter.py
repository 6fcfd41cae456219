"""Splits a Markdown file's front matter into its top-level fields.

Claude Code accepts front matter that YAML parsers reject, such as a colon in a description. So values stay
text, and whatever is not a plain `key:` becomes a field without a key, for the caller to distrust.
"""

import re
from dataclasses import dataclass

_KEY = re.compile(r"([\w-]+)[ \t]*:(?:\s|$)")


@dataclass(frozen=True)
class Field:
    key: str | None
    line: int
    text: str


def fields(markdown: str) -> list[Field]:
    lines = re.split(r"\r\n?|\n", markdown)
    opening = next((number for number, line in enumerate(lines, 1) if line.strip()), 1)
    if lines[opening - 1].strip() != "---":
        return []
    found: list[tuple[str | None, int, list[str]]] = []
    for number, line in enumerate(lines[opening:], opening + 1):
        if line.rstrip() == "---":
            break
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if key := _KEY.match(line):
            found.append((key[1], number, [line[key.end() :]]))
        elif found and line.startswith((" ", "\t", "- ")):
            found[-1][2].append(line)
        else:
            found.append((None, number, [line]))
    return [Field(key, number, " ".join(" ".join(text).split())) for key, number, text in found]
