"""What a task can be found by, and why a search has found it.

A word of a search matches where a word of the task begins with it, so `ann` does not find "cannot".
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from runner.base.text import one_line
from runner.store.attachments import shown_name
from runner.store.forge_words import searchable
from runner.store.task_state import TaskState

_MOST_CHARACTERS = 100_000
"""Of each field but the task's own text."""
_BEFORE, _AFTER = 50, 90
_MOST_MATCHES = 3
# Scripts without spaces have no word that could begin, so they are found anywhere.
_LETTER = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_WORD_START = re.compile(rf"(?<!{_LETTER})(?={_LETTER})")
_NUMBER_END = re.compile(r"(?<=\d)(?!\d)")
_REFERENCE = re.compile(r"[#!/]\d+$")
_FORGE_URL = re.compile(r"https?://\S+?/(?:issues|pulls?|merge_requests)/\d+")
_PART_OF_AN_ID = re.compile(r"[0-9a-f-]{4,}")


@dataclass(frozen=True)
class Match:
    field: str
    before: str
    found: str
    after: str

    def __str__(self) -> str:
        return f"{self.field}: {self.before}{self.found}{self.after}"


def fields_of(task: TaskState, answers: Iterable[str]) -> dict[str, str]:
    """By the name under which a match is shown. Where a word is in several, the first is shown."""
    asked, runs = task.request, list(reversed(task.runs.values()))
    lists = [run.changes for run in runs if run.changes]
    authors = {asked.asker, *(_name(user) for user in task.instructors)} - {""}
    deciders = (one.decider.by for one in task.approvals.values() if one.decider)
    found: dict[str, Iterable[str | None]] = {
        "person": (*sorted(authors), *(who.by for who, _ in task.conversation), *deciders),
        "pull request": (one for key, url in task.requests.items() for one in _names_of(*key, url)),
        "issue": (asked.topic, asked.topic.replace("!", "#"), asked.topic_url),
        "branch": (*(branch for _, branch in task.changes), asked.branch, asked.ref),
        "commit": (push.commit for push in task.pushes),
        "file": (name for one in lists for name in (*one.changed_files, *one.deleted)),
        "attached file": map(shown_name, (*task.first_files, *task.later_files)),
        "reply": (*answers, *(searchable(text) for _, text in reversed(task.conversation))),
        "result": (
            task.outcome.question,
            task.outcome.result,
            *(run.result for run in runs if run.kind in ("outer", "sub")),
        ),
        "error": (task.outcome.error,),
    }
    fields = {
        name: "\n".join(dict.fromkeys(filter(None, some)))[:_MOST_CHARACTERS] for name, some in found.items()
    }
    text = f"{asked.heading}\n{searchable(asked.text)}" if asked.topic else asked.text
    return {name: words for name, words in {"id": task.id, **fields, "text": text}.items() if words}


def _name(user: str) -> str:
    """Without the forge or the uid, which all users would share."""
    return re.sub(r"^(?:uid \d+ \((.*)\)|\w+:(.+))$", r"\1\2", user)


def _names_of(project: str, number: int, url: str) -> tuple[str, ...]:
    return f"{project}#{number}", f"{project}!{number}", url


def marked(text: str) -> bytes:
    """With a mark where a word begins and where a number ends, so that finding bytes is enough."""
    folded = _NUMBER_END.sub("\x02", _WORD_START.sub("\x01", text.casefold()))
    return folded.encode(errors="surrogatepass")


def words_in(query: str) -> list[str]:
    """A link into a pull request, such as to its files or a comment, stands for the pull request."""
    words = (found[0] if (found := _FORGE_URL.match(word)) else word for word in query.split())
    return list(dict.fromkeys(words))


def needle(word: str) -> bytes:
    """Only the number of a reference has to be whole: shop#1 is not shop#14."""
    return marked(word) if _REFERENCE.search(word) else marked(word).removesuffix(b"\x02")


def id_part(word: str) -> str | None:
    return word if _PART_OF_AN_ID.fullmatch(word) else None


def matches(fields: Mapping[str, str], words: Sequence[str], title: str) -> tuple[Match, ...]:
    """For the words that the title does not show."""
    unseen = [word for word in words if needle(word) not in marked(title)]
    if unseen and (phrase := next(_places(fields, " ".join(words)), None)):
        return (phrase,)
    found = (next(_places(fields, word), None) for word in unseen)
    by_line = {(one.field, one.before + one.found + one.after): one for one in found if one}
    return tuple(by_line.values())[:_MOST_MATCHES]


def _places(fields: Mapping[str, str], word: str) -> Iterator[Match]:
    start = rf"(?<!{_LETTER})" * bool(_WORD_START.match(word))
    pattern = re.compile(start + re.escape(word) + r"(?!\d)" * bool(_REFERENCE.search(word)), re.IGNORECASE)
    for field, text in fields.items():
        is_anywhere = field == "id" and id_part(word)
        if found := re.search(word if is_anywhere else pattern, text):
            before = text[max(0, found.start() - _BEFORE - 1) : found.start()].rpartition("\n")[2]
            after = text[found.end() : found.end() + _AFTER + 1].partition("\n")[0]
            before = f"…{before[1:]}" if len(before) > _BEFORE else before.lstrip()
            after = f"{after[:-1]}…" if len(after) > _AFTER else after.rstrip()
            yield Match(field, before, one_line(found[0]), after)
