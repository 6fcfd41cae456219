"""GitLab's `.gitlab-ci.yml`, with the files of this repository that it includes."""

import re
from collections.abc import Iterator
from typing import Any

from runner.base.tomlfile import merged
from runner.base.yamlfile import Tagged, mapping, parse_yaml, scalar, sequence
from runner.environments.baseline import dig
from runner.environments.stated.commands import Reader
from runner.environments.stated.draft import Draft, Variants
from runner.environments.stated.images import Container, language_versions
from runner.environments.stated.matrix import OTHER_SYSTEM, entries
from runner.environments.stated.shell import expanded

FILE = ".gitlab-ci.yml"

_INHERITED = ("image", "services", "before_script")
_MAX_DEPTH = 10
_MAX_INCLUDES = 30
_MAX_VARIANTS = 12


class Pipeline:
    def __init__(self, reader: Reader, checkout: str) -> None:
        self._reader, self._checkout = reader, checkout
        self._top: dict[str, Any] = {}

    def jobs(self, file: str, *, is_child: bool = False) -> Iterator[Variants]:
        self._top = self._with_includes(file, set())
        defaults = {key: dig(self._top, "default", key) or self._top.get(key) for key in _INHERITED}
        for name in [name for name in self._top if not name.startswith(".") and name != "default"][:200]:
            job = defaults | self._extended(name, 0)
            if "script" in job:
                yield Variants(self._drafts(file, name, job), _is_usual(job))
            for child in () if is_child else self._local(dig(job, "trigger", "include")):
                for one in Pipeline(self._reader, self._checkout).jobs(child, is_child=True):
                    yield Variants(one.drafts, one.on_every_change and _is_usual(job))

    def _local(self, includes: Any) -> Iterator[str]:
        """Templates, other projects and addresses are never fetched."""
        files = self._reader.tasks.files
        for one in sequence(includes)[:_MAX_INCLUDES]:
            pattern = scalar(dig(one, "local") or one).removeprefix("./").lstrip("/")[:200]
            named = files.matching(pattern) if 0 < pattern.count("*") < 4 else [pattern]
            yield from (path for path in named[:_MAX_INCLUDES] if path and path in files)

    def _with_includes(self, path: str, seen: set[str]) -> dict[str, Any]:
        files = self._reader.tasks.files
        seen.add(path)
        self._reader.spend(len(text := files.text(path)) // 200)
        own, found = mapping(parse_yaml(text, path)), dict[str, Any]()
        for other in self._local(own.get("include")):
            if other not in seen and len(seen) < _MAX_INCLUDES:
                found = merged(found, self._with_includes(other, seen))
        return merged(found, own)

    def _extended(self, name: str, depth: int) -> dict[str, Any]:
        job, found = mapping(self._top.get(name)), dict[str, Any]()
        self._reader.spend(1 + len(job) // 10)
        for base in sequence(job.get("extends"))[:20] if depth < _MAX_DEPTH else ():
            found = merged(found, self._extended(scalar(base), depth + 1))
        return merged(found, job)

    def _flat(self, value: Any, depth: int = 0) -> list[Any]:
        """A list's items, with inner lists and `!reference` written out."""
        self._reader.spend()
        if depth > _MAX_DEPTH:
            return []
        if isinstance(value, Tagged):
            name, *keys = map(scalar, sequence(value.value) or [""])
            return self._flat(dig(self._extended(name, 0), *keys), depth + 1)
        if isinstance(value, list):
            return [item for one in value for item in self._flat(one, depth + 1)]
        return sequence(value)

    def _variables(self, stated: Any, known: dict[str, str]) -> dict[str, str]:
        found = dict(known)
        for table in self._flat(stated):
            for name, value in list(mapping(table).items())[:200]:
                found[name] = expanded(scalar(dig(value, "value") or value), found)[:2000]
        return found

    def _drafts(self, file: str, name: str, job: dict[str, Any]) -> Iterator[Draft]:
        matrices = self._flat(dig(job, "parallel", "matrix"))[:_MAX_VARIANTS]
        chosen = [entry for matrix in matrices for entry in entries(mapping(matrix))[:_MAX_VARIANTS]]
        for entry in entries({"include": chosen})[:_MAX_VARIANTS]:
            self._reader.spend(10)
            draft = Draft(self._reader, file, name, self._checkout)
            stated = [self._top.get("variables"), entry, job.get("variables"), entry]
            variables = self._variables(stated, {"CI_PROJECT_DIR": self._checkout})
            # What still names a variable needs one of GitLab's own, or a secret.
            variables = {key: expanded(value, variables) for key, value in variables.items()}
            draft.env = {key: value for key, value in variables.items() if not re.search(r"\$[{A-Z]", value)}
            draft.versions |= language_versions(_image(next(iter(self._flat(job["image"])), ""), variables))
            for one in self._flat(job["services"])[:30]:
                self._service(draft, one, variables)
            draft.run("\n".join(map(scalar, self._flat([job["before_script"], job["script"]]))))
            if system := OTHER_SYSTEM.search(" ".join(map(scalar, self._flat(job.get("tags"))))):
                draft.lacks = f"it runs on {system[0]}"
            yield draft

    def _service(self, draft: Draft, stated: Any, variables: dict[str, str]) -> None:
        """It gets the job's variables, and host names that are made of its image's name."""
        image = _image(stated, variables)
        path = re.sub(r":[^/]*$", "", image)
        names = [
            *scalar(dig(stated, "alias")).replace(",", " ").split(),
            path.replace("/", "-"),
            path.replace("/", "__"),
        ]
        first, *others = dict.fromkeys(names)
        command = " ".join(map(scalar, sequence(dig(stated, "command"))))
        if not re.search(r"\bdind\b", image):
            env = self._variables(dig(stated, "variables"), draft.env)
            draft.add_service(Container(first, image, env, (), command, tuple(others)))


def _is_usual(job: dict[str, Any]) -> bool:
    is_limited = job.get("when") == "manual" or {"tags", "schedules"} & {
        *map(scalar, sequence(job.get("only")))
    }
    return not (is_limited or job.get("allow_failure") == "true" or _is_rare(job))


def _is_rare(job: dict[str, Any]) -> bool:
    """Whether each of its rules is for a schedule, a tag or a person's click."""
    rules = [rule for rule in map(mapping, sequence(job.get("rules"))) if rule.get("when") != "never"]
    rare = re.compile(r"== *.schedule|\$CI_COMMIT_TAG(?! *==)")
    return bool(rules) and all(
        rule.get("when") == "manual" or rare.search(scalar(rule.get("if"))) for rule in rules
    )


def _image(stated: Any, variables: dict[str, str]) -> str:
    return expanded(scalar(dig(stated, "name") or stated), variables, unset="")
