"""Reads a prompt that a trigger has written back into what people said on the forge."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

_QUOTED = re.compile(r"^<(untrusted-[0-9a-f]+)>\n(.*)\n</\1>$", re.MULTILINE | re.DOTALL)
_TITLED = re.compile(r'[^"\n]*: ("(?:[^"\\\n]|\\["\\])*") \(untrusted title\)')
_SUBJECT = re.compile(r"(?:issue|(?:pull |merge )?request) #\d+ of \S*[^\s.]", re.IGNORECASE)
_OF_THE_HOST = (
    r"(?P<context>Said (?:earlier|since your last turn), for context:$)|(?P<demands>Addressed to you:$)"
    r"|(?P<failure>Failed: |Where the job .* failed:$|The log of .* ends:$)"
    r"|(?P<note>\S+'s text has the file |Its log is |Comments that are withheld from you: "
    r"|Further \w+ that are left out here: |The (?:attached files|jobs' logs) cannot be )"
)
_CODE = "\nThe code, which ends with that line:\n"


@dataclass(frozen=True)
class Passage:
    kind: Literal["description", "comment", "context", "failure", "note"]
    text: str
    author: str = ""
    place: str = ""
    """The file and the line that a comment is on."""
    code: str = ""


def title_in(prompt: str) -> str:
    """That of the issue or the pull request, or else its number."""
    if (quoted := _QUOTED.search(prompt)) and quoted[2].startswith("Title: "):
        return quoted[2].partition("\n")[0].removeprefix("Title: ")
    if titled := _TITLED.match(prompt):
        return str(json.loads(titled[1], strict=False))
    subject = _SUBJECT.search(prompt.partition("\n")[0])
    return subject[0][0].upper() + subject[0][1:] if subject else ""


def passages(prompt: str, authors: Collection[str]) -> Iterator[Passage]:
    """Only `authors` can begin a comment, so that a comment cannot put words into a bystander's mouth."""
    if not (quoted := _QUOTED.search(prompt)):
        return
    text, names = quoted[2], "|".join(map(re.escape, authors)) or "(?!)"
    comment = rf"(?P<comment>(?P<author>{names}) writes(?: on (?P<place>.*?))?(?: \(resolved\))?:$)"
    starts = list(re.finditer(rf"(?:\A|(?<=\n\n))(?:{comment}|{_OF_THE_HOST})", text, re.MULTILINE))
    ends = [*(start.start() for start in starts), len(text)]
    if opening := text[: ends[0]].strip():
        description = Passage("description", opening.partition("\n")[2].strip())
        yield description if opening.startswith("Title: ") else Passage("comment", opening)
    is_context = False
    for start, end in zip(starts, ends[1:], strict=True):
        rest = text[start.end() : end].strip("\n")
        if start["comment"]:
            body, _, code = rest.partition(_CODE)
            place = (start["place"] or "").removesuffix(" of the new file")
            yield Passage("context" if is_context else "comment", body, start["author"], place, code)
        elif start["context"] or start["demands"]:
            is_context = bool(start["context"])
            yield from [Passage("context", rest)] * bool(rest)
        else:
            yield Passage("failure" if start["failure"] else "note", text[start.start() : end].strip())
