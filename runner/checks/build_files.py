"""Takes back what a change did to the testing in a Makefile or its like, and not to the build."""

import posixpath
import re
from collections.abc import Collection
from difflib import SequenceMatcher

from runner.base.task_files import read_makefile, rules_in

_TESTING = re.compile(r"(?i)test|check|NDEBUG|^\s*(\.IGNORE|\.ONESHELL|MAKEFLAGS|\.?SHELL)|^\t@?-")
_TO_BUILD = re.compile(r"-[lLI]\S+|-std=\S+|-pthread|\\")
_WORD = re.compile(r"[^\s()]+|\s+|[()]")


def with_old_testing(changed: str, target: str, moved: Collection[str]) -> str:
    """`moved` are the source files that the change adds or removes. A line may come to name those."""
    new, old = changed.splitlines(keepends=True), target.splitlines(keepends=True)
    in_new, in_old = _about_testing(new), _about_testing(old)
    stems = {posixpath.basename(path).partition(".")[0] for path in moved}
    lines = []
    for _, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if any(in_old[a:b]) or any(in_new[c:d]):
            lines.append(_with_new_sources("".join(old[a:b]), "".join(new[c:d]), stems))
        else:
            lines += new[c:d]
    return "".join(lines)


def _about_testing(lines: list[str]) -> list[bool]:
    text = "\n".join(line.rstrip("\r\n") for line in lines)
    rules = (rule for rule in rules_in(read_makefile(text)) if any(map(_TESTING.search, rule.targets)))
    in_test_rules = {number for rule in rules for number in rule.lines}
    return [at in in_test_rules or bool(_TESTING.search(line)) for at, line in enumerate(lines)]


def _with_new_sources(old: str, new: str, stems: Collection[str]) -> str:
    before, after = _WORD.findall(old), _WORD.findall(new)
    words = []
    for _, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        edited = [word for word in before[a:b] + after[c:d] if word.strip()]
        only_builds = edited and all(
            _TO_BUILD.fullmatch(word) or posixpath.basename(word).partition(".")[0] in stems
            for word in edited
        )
        words += after[c:d] if only_builds else before[a:b]
    return "".join(words)
