"""Compose files, and the `.env` files and samples that go with them."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runner.base.tomlfile import merged
from runner.base.yamlfile import mapping, parse_yaml, scalar, sequence
from runner.environments.baseline import BaselineFiles
from runner.environments.guess import is_sample
from runner.environments.stated.images import Container, kind_of, language_versions
from runner.environments.stated.shell import expanded
from runner.environments.stated.tasks import joined
from runner.environments.stated.variables import dotenv

_USUAL = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_SAMPLES = (
    *(f".env.{use}{end}" for use in ("test", "testing", "ci") for end in ("", ".example", ".sample")),
    *(
        f"{start}{end}"
        for end in ("example", "sample", "template", "dist")
        for start in (".env.", ".env-", "env.")
    ),
    *("example.env", "sample.env", ".env.dev", ".env.development"),
)
_MAX_SERVICES = 100


def compose_files(files: BaselineFiles) -> list[str]:
    """Those that are meant for tests first, and then those for development."""

    def rank(path: str) -> tuple[int, bool]:
        is_usual = posixpath.basename(path) in _USUAL
        use = 0 if re.search(r"test|\bci\b", path) else 1 if is_usual or re.search("dev|local", path) else 2
        return use + path.count("/") + 3 * bool(
            re.search("prod|e2e|deploy|override", path)
        ), path not in _USUAL

    found = files.anywhere("compose*.y*ml", "docker-compose*.y*ml")
    near = [path for path in found if path.count("/") <= 2]
    return sorted((path for path in near if not is_sample(path.removeprefix(".devcontainer/"))), key=rank)


def sample_in(files: BaselineFiles, folder: str) -> dict[str, str]:
    """The variables that a developer would copy into `.env`."""
    path = files.first(*(joined(folder, name) for name in _SAMPLES))
    return dotenv(files, path) if path else {}


class Compose:
    """The services of some compose files, merged. With no paths, those that Compose finds in `folder`."""

    def __init__(
        self, files: BaselineFiles, folder: str, paths: Sequence[str], env: Mapping[str, str]
    ) -> None:
        self._files = files
        if not paths and (usual := files.first(*(joined(folder, name) for name in _USUAL))):
            paths = [usual, re.sub(r"\.(ya?ml)$", r".override.\1", usual)]
        self.folder = posixpath.dirname(paths[0]) if paths else folder
        own = dotenv(files, path) if (path := joined(self.folder, ".env")) in files else {}
        self._variables = {**(sample_in(files, self.folder) or sample_in(files, "")), **own, **env}
        stated: dict[str, Any] = {}
        for path in paths[:5]:
            stated = merged(stated, self._services(path))
        self.services = {name: mapping(one) for name, one in list(stated.items())[:_MAX_SERVICES]}

    def _services(self, path: str, *, extend: bool = True) -> dict[str, Any]:
        services = mapping(mapping(parse_yaml(self._files.text(path), path)).get("services"))
        found = {}
        for name, one in list(services.items())[:_MAX_SERVICES]:
            found[name] = {**mapping(one), "environment": self._pairs(mapping(one).get("environment"))}
        for name, one in list(found.items())[:20] if extend else ():
            if base := mapping(one.get("extends")):
                other = joined(posixpath.dirname(path), scalar(base.get("file")))
                bases = self._services(other, extend=False) if base.get("file") else found
                found[name] = merged(mapping(bases.get(scalar(base.get("service")))), one)
        return found

    def _text(self, value: Any) -> str:
        return expanded(scalar(value), self._variables, unset="")

    def _pairs(self, stated: Any) -> dict[str, str]:
        if not isinstance(stated, dict):
            split = (scalar(one).partition("=") for one in sequence(stated))
            stated = {name: value if has_value else None for name, has_value, value in split}
        pairs = list(stated.items())[:200]
        return {name: self._text(f"${name}" if value is None else value) for name, value in pairs}

    def variables(self, name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for one in sequence(self.services[name].get("env_file"))[:5]:
            path = joined(self.folder, self._text(mapping(one).get("path", one)))
            found |= dotenv(self._files, path) if path in self._files else self._variables
        return {**found, **self.services[name]["environment"]}

    def needed_by(self, names: Iterable[str]) -> list[str]:
        """These services and all that they depend on."""
        found = [name for name in dict.fromkeys(names) if name in self.services]
        for name in found:
            one = self.services[name]
            others = [
                *(mapping(one.get("depends_on")) or sequence(one.get("depends_on"))),
                *sequence(one.get("links")),
            ]
            wanted = dict.fromkeys(scalar(other).partition(":")[0] for other in others)
            found += [other for other in wanted if other in self.services and other not in found]
        return found

    def is_own(self, name: str) -> bool:
        """Whether it runs the project's code."""
        image = self._image(name)
        return not kind_of(image) and bool("build" in self.services[name] or language_versions(image))

    def context(self, name: str) -> str:
        build = self.services[name].get("build")
        return joined(self.folder, self._text(mapping(build).get("context", build)))

    def command(self, name: str) -> str:
        stated = self.services[name].get("command")
        return shlex.join(map(self._text, stated[:50])) if isinstance(stated, list) else self._text(stated)

    def versions(self, name: str) -> dict[str, str]:
        return language_versions(self._image(name))

    def _image(self, name: str) -> str:
        """For a service that is built, the first image that its Dockerfile starts from."""
        one = self.services[name]
        if "build" not in one:
            return self._text(one.get("image"))
        path = joined(self.context(name), scalar(mapping(one["build"]).get("dockerfile")) or "Dockerfile")
        text = self._files.text(path) if path in self._files else ""
        found = re.search(r"(?im)^FROM +(?:--\S+ +)?(\S+)", text)
        return expanded(found[1], dict(re.findall(r"(?m)^ARG +(\w+)=\"?([^\s\"]*)", text))) if found else ""

    def container(self, name: str, *, published: bool) -> Container:
        one = self.services[name]
        ports = [
            f"{self._text(port.get('published'))}:{port.get('target')}"
            if isinstance(port, dict)
            else self._text(port)
            for port in sequence(one.get("ports"))[:10]
        ]
        return Container(
            name,
            self._image(name),
            self.variables(name),
            tuple(ports) if published else (),
            self.command(name),
            tuple(self._text(one[key]) for key in ("container_name", "hostname") if key in one),
            tuple(path for volume in sequence(one.get("volumes"))[:20] for path in self._scripts(volume)),
        )

    def _scripts(self, volume: Any) -> list[str]:
        """Only tracked files count, so a volume cannot name anything of the host."""
        text = (
            f"{volume.get('source')}:{volume.get('target')}"
            if isinstance(volume, dict)
            else self._text(volume)
        )
        source, _, target = text.partition(":")
        path = joined(self.folder, source)
        if not target.startswith("/docker-entrypoint-initdb.d") or not path or path not in self._files:
            return []
        return [f"{path}/{name}" for name in self._files.seen_from(path).matching("*")] or [path]
