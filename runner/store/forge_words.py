"""What people said on the forge, as the host noted it while it made a prompt.

Who said what is never read out of a prompt, since in older ones a comment can imitate a label.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

_QUOTED = re.compile(r"^<(untrusted-[0-9a-f]+)>\n(.*)\n</\1>$", re.MULTILINE | re.DOTALL)
_TITLED = re.compile(r'[^"\n]*: ("(?:[^"\\\n]|\\["\\])*") \(untrusted title\)')
_SUBJECT = re.compile(r"(?:issue|(?:pull |merge )?request) #\d+ of \S*[^\s.]", re.IGNORECASE)
_LABEL = re.compile(
    r"^(?:Title: |> ?|(?:\S+ writes(?: on (.*?))?(?: of the new file)?(?: \(resolved\))?|Addressed to you"
    r"|\S+ opened it\. Its description"
    r"|Said (?:earlier|since your last turn), for context|The code, which ends with that line):$)",
    re.MULTILINE,
)

Said = tuple[Mapping[str, Any], ...]
"""Passages as an event keeps them."""


@dataclass(frozen=True)
class Passage:
    kind: Literal["description", "comment", "context", "failure", "note", "unattributed"]
    text: str
    author: str = ""
    place: str = ""
    """The file and the line that a comment is on."""
    code: str = ""
    file: str = ""
    """Where the task has the file that a note is about."""


def stored(passages: Iterable[Passage]) -> Said:
    return tuple(
        {key: value for key, value in vars(one).items() if value or key == "text"} for one in passages
    )


def passages(said: Said, prompt: str) -> list[Passage]:
    """Where an earlier release has noted none, all that the prompt quotes is one passage of nobody's."""
    if said:
        known = {field.name for field in fields(Passage)}
        return [Passage(**{key: one[key] for key in known.intersection(one)}) for one in said]
    return [Passage("unattributed", quoted[2])] if (quoted := _QUOTED.search(prompt)) else []


def searchable(prompt: str) -> str:
    """What people wrote, without the sentences that a trigger puts around it each time."""
    return _LABEL.sub(r"\1", quoted[2]).strip() if (quoted := _QUOTED.search(prompt)) else prompt


def title_in(prompt: str) -> str:
    """That of the issue or the pull request, or else its number."""
    if (quoted := _QUOTED.search(prompt)) and quoted[2].startswith("Title: "):
        return quoted[2].partition("\n")[0].removeprefix("Title: ")
    if titled := _TITLED.match(prompt):
        return str(json.loads(titled[1], strict=False))
    subject = _SUBJECT.search(prompt.partition("\n")[0])
    return subject[0][0].upper() + subject[0][1:] if subject else ""
