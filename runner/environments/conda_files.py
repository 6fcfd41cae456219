"""The packages that an environment.yml or a pixi manifest names. Their channels are never used."""

import re
from typing import Any, NamedTuple

from runner.base.yamlfile import parse_yaml
from runner.environments.baseline import BaselineFiles, dig

ENVIRONMENT_FILES = tuple(
    f"{name}.{suffix}"
    for name in ("environment-dev", "environment_dev", "dev-environment", "environment", "ci/environment")
    for suffix in ("yml", "yaml")
)
_PACKAGE = re.compile(r"(?:[\w-]+::)?(\w[\w.+-]*) *([<>=!~]* *\d[\w.*,<>!]*(?:(?<=[<>!])=[\w.*,<>]*)*)?")


class CondaFile(NamedTuple):
    file: str
    tools: list[str]
    for_pip: list[str]


def read_conda_file(files: BaselineFiles, project: dict[str, Any]) -> CondaFile | None:
    if "pixi.toml" in files:
        return _of_pixi("pixi.toml", files.toml("pixi.toml").data)
    if manifest := dig(project, "tool", "pixi"):
        return _of_pixi("pyproject.toml", manifest)
    if not (file := files.first(*ENVIRONMENT_FILES)):
        return None
    entries = dig(parse_yaml(files.text(file), files.from_top(file)), "dependencies")
    if not isinstance(entries, list):
        return None
    lines = [str(line) for entry in entries for line in dig(entry, "pip") or ()]
    for_pip = [word for line in lines for word in (line.split(None, 1) if line.startswith("-") else [line])]
    return CondaFile(file, _tools([entry for entry in entries if isinstance(entry, str)]), for_pip)


def _of_pixi(file: str, manifest: dict[str, Any]) -> CondaFile:
    features = (dig(manifest, "feature", name) for name in ("test", "tests", "testing", "dev"))
    tables = [dig(manifest, "package"), manifest, dig(manifest, "target", "linux-64")]
    tables.append(next(filter(None, features), None))

    def listed(*keys: str) -> list[str]:
        found = {
            name: want for table in tables for key in keys for name, want in (dig(table, key) or {}).items()
        }
        # One with a path or an address has no version.
        versions = {
            name: want if isinstance(want, str) else dig(want, "version") for name, want in found.items()
        }
        return [
            f"{name} {version.strip('*') and version}".strip()
            for name, version in versions.items()
            if version
        ]

    return CondaFile(file, _tools(listed("run-dependencies", "dependencies")), listed("pypi-dependencies"))


def _tools(entries: list[str]) -> list[str]:
    """Without a channel, and without the build that an exported file has after the version."""
    found = [(one[1], (one[2] or "").replace(" ", "")) for one in map(_PACKAGE.match, entries) if one]
    return [name + "=" * version[:1].isdigit() + version for name, version in found]
