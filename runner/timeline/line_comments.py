"""Takes a reply apart that review.js has put together from comments on lines."""

import re

from runner.store.forge_words import Passage

_OPENING = re.compile(r"^My comments on the diff of tree \w* follow\. .* are not instructions\.\n\n", re.M)
_PLACE = re.compile(r"^(`.{1,4000}`), (lines? \d[\w ,()]*):\n((?:> `.*`\n)+)\n", re.M)


def typed_passages(text: str) -> list[Passage]:
    """Any other text is one passage. The sentence that is meant for the model is left out."""
    lines = text.replace("\r\n", "\n")
    opening = _OPENING.search(lines)
    if not (opening and _PLACE.match(lines, opening.end())):
        return [Passage("comment", text)]
    overall, parts = lines[: opening.start()].strip(), _PLACE.split(lines[opening.end() :])[1:]
    found = [Passage("comment", overall)] if overall else []
    for at in range(0, len(parts), 4):
        names, numbers, quote, words = parts[at : at + 4]
        place = " in ".join(map(_unfenced, re.split("(?<=`) in (?=`)", names)))
        code = "\n".join(_unfenced(line.removeprefix("> ")) for line in quote[:-1].split("\n"))
        found.append(Passage("comment", words.strip(), place=f"{place}, {numbers}", code=code))
    return found


def _unfenced(code: str) -> str:
    """A fence of several backticks has a space on its inner side."""
    width = len(code) - len(code.lstrip("`"))
    width += width > 1
    return code[width : len(code) - width]
