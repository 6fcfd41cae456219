"""Picks the Python for a project."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from runner.environments.baseline import BaselineFiles, dig
from runner.environments.guess import Part
from runner.environments.versions import in_containers, number, pinned

IMAGES_PYTHON = "3.11"
_BY_PREFERENCE = ("3.13", "3.12", "3.14", "3.11", "3.10", "3.9", "3.8", "3.7")
_WHEEL = "[[:alnum:]_.]+-[[:alnum:].]+-cp3[0-9]+-cp3[0-9]+m?-manylinux"


def interpreter(part: Part, project: dict[str, Any], lock: str | None = None) -> tuple[str, ...]:
    """The package to install. Without a lock file there is none where the image's own Python fits."""
    files = part.files
    if found := pinned(files, "python"):
        return (found[0],)
    required = _required(files, project)
    stated = [
        number("python", part.versions.get("python", "")),
        *re.findall(r"""(?m)^python_(?:full_)?version *= *["'](\d\.\d+)""", files.text("Pipfile")),
        *(wanted.partition("=")[2] for wanted, _ in in_containers(files, "python")),
    ]
    wheels = _wheels(files, lock) if lock else Counter[str]()
    usual = sorted(_BY_PREFERENCE, key=lambda one: -wheels[one]) if lock else [IMAGES_PYTHON, *_BY_PREFERENCE]
    version = next((one for one in (*stated, *usual) if one and _fits(one, required)), None)
    if version == IMAGES_PYTHON and not lock:
        return ()
    return (f"python={version}" if version else "python",)


def _required(files: BaselineFiles, project: dict[str, Any]) -> list[str]:
    """Ranges, of which one has to hold."""
    if stated := dig(project, "project", "requires-python"):
        return [stated]
    if isinstance(stated := dig(project, "tool", "poetry", "dependencies", "python"), str):
        return [",".join(_from_poetry(one)) for one in re.split(r"\|+", stated)]
    in_script = re.findall(r"""python_requires\s*=\s*["']([<>=!~][^"'{%]*)["']""", files.text("setup.py"))
    in_table = re.findall(r"(?m)^python_requires *= *([<>=!~][^#\n]*)", files.text("setup.cfg"))
    # setuptools once took `>=3.6.*`, which is no valid range.
    return [re.sub(r"([<>]=? *[\d.]+)\.\*", r"\1", one) for one in in_script + in_table][:1] or [""]


def _from_poetry(text: str) -> Iterator[str]:
    for sign, version in re.findall(r"([<>=!~^]*) *(\d+(?:\.\d+)*)", text):
        major, *rest = version.split(".")
        if sign in ("^", "~"):
            yield f">={version},=={major}.{rest[0]}.*" if sign == "~" and rest else f">={version},=={major}.*"
        elif sign in ("", "=", "=="):
            yield f"=={'.'.join([major, *rest[:1]])}.*"
        else:
            yield sign + version + ".*" * (sign == "!=" and len(rest) < 2)


def _fits(version: str, required: list[str]) -> bool:
    from packaging.specifiers import SpecifierSet

    return any(f"{version}.{patch}" in one for one in map(SpecifierSet, required) for patch in range(30))


def _wheels(files: BaselineFiles, lock: str) -> Counter[str]:
    """For each Python, how many of the locked packages come compiled for it."""
    wheels = {(words[0], words[2]) for words in (name.split("-") for name in files.matches(_WHEEL, lock))}
    return Counter(tag.replace("cp3", "3.") for _, tag in wheels)
