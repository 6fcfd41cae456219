"""The branches that a repository's CI files single out by name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import StringConstraints, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.yamlfile import Tagged, mapping, parse_yaml_documents
from runner.permission.leads.follow import Reach
from runner.policy.branches import ORDINARY_NAMES

_LISTS = ("branches", "branch", "only", "refs", "trigger")
_NOT_FOR_A_PUSH = re.compile(r"pull_request.*|pr|merge_group|with|env|variables|ignore|except|exclude|inputs")
_KEYWORDS = ("branches", "tags", "merge_requests", "schedules", "pushes", "web", "api", "triggers", "none")
_BRANCH = r"(?:github\.ref(?:_name)?|gitea\.ref(?:_name)?|\w*(?:BRANCH|BRANCH_NAME|REF_NAME|REF_SLUG|_REF)\b)"
_EQUALS = re.compile(rf"""(?:{_BRANCH}[}}"' ]*==?|\bbranch) *["']([^"'\n$]{{1,200}})["']""")
_BEGINS = re.compile(rf"(?<!!)(startsWith|contains|endsWith)\( *{_BRANCH} *, *'([^'\n]{{1,200}})'")
_MATCHES = re.compile(rf"{_BRANCH} *=~ *(/(?:\\.|[^/\\\n]){{1,200}}/i?)")


def role_in_ci(reach: Reach, branch: str) -> str | None:
    """A pattern that takes in any branch singles none out."""
    for name, text in sorted({(visit.name, text) for visit, text in reach.texts()}):
        if name.endswith((".yml", ".yaml")) or "jenkinsfile" in name.lower():
            for pattern in {*_compared(text), *_listed(name, text)}:
                if _matches(pattern, branch) and not any(_matches(pattern, one) for one in ORDINARY_NAMES):
                    return f"{one_line(name)} treats the branch {branch} specially"
    return None


def _compared(text: str) -> Iterator[str]:
    yield from _EQUALS.findall(text)
    yield from _MATCHES.findall(text)
    for test, part in _BEGINS.findall(text):
        yield "**" * (test != "startsWith") + part.removeprefix("refs/heads/") + "**" * (test != "endsWith")


def _listed(name: str, text: str) -> Iterator[str]:
    with suppress(UsageError):
        for document in parse_yaml_documents(text, name):
            # A workflow that runs for every request gives a push to its branches nothing more.
            if "pull_request" in mapping(mapping(document).get("on")):
                document = {key: value for key, value in document.items() if key != "on"}
            yield from _patterns(document, ())


def _patterns(node: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if isinstance(node, Tagged):
        yield from _patterns(node.value, keys)
    elif isinstance(node, dict):
        for key, value in node.items():
            if keys[-2:] == ("pipelines", "branches"):
                yield key
            if not _NOT_FOR_A_PUSH.fullmatch(key):
                yield from _patterns(value, keys if key == "include" else (*keys, key))
    elif isinstance(node, list):
        for item in node:
            yield from _patterns(item, keys)
    elif isinstance(node, str) and keys and keys[-1] in _LISTS and node not in _KEYWORDS:
        yield node


def _matches(pattern: str, branch: str) -> bool:
    """A glob of GitHub's, or a /regular expression/ of GitLab's."""
    if written := re.fullmatch(r"/(.+)/(i?)", pattern):
        expression = "(?i)" * bool(written[2]) + written[1]
    else:
        meanings = {"**": ".*", "*": "[^/]*", ".": r"\."}
        glob = pattern.removeprefix("refs/heads/").partition("@")[0]
        expression = "^" + re.sub(r"\*\*?|\.", lambda found: meanings[found[0]], glob) + "$"
    try:
        # Pydantic's engine takes linear time, and a run chooses the name.
        TypeAdapter(Annotated[str, StringConstraints(pattern=expression)]).validate_python(branch)
    except (SchemaError, ValidationError):
        return False
    return True
