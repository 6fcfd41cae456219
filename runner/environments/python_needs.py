"""What a Python project's tests need beside the project: extras, groups, files and single requirements."""

import configparser
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from runner.config.reserved import is_reserved
from runner.environments.baseline import BaselineFiles, dig
from runner.environments.guess import Part

FOR_TESTS = ("test", "tests", "testing")
_PLAIN = re.compile(r"\w[^:{#]*")
"""A requirement with no option, address, substitution or condition."""


def requirement_files(files: BaselineFiles) -> list[str]:
    """The project's own, and those for its tests, or else those for development."""
    main = files.matching("requirements.txt", "requirements/base.txt", "requirements/common.txt")
    for word in ("test", "dev", "local", "ci"):
        patterns = (f"requirements[-_./]{word}*.txt", f"{word}*[-_/]requirements.txt")
        if found := files.matching(*patterns):
            return [*main, min(found, key=len)]
    return main


def extras(part: Part, project: dict[str, Any], has_others: bool) -> list[str]:
    """Those for tests, or else the one for development, and those that CI, tox or Hatch install."""
    files = part.files
    declared = [*(dig(project, "project", "optional-dependencies") or ())]
    declared += dig(project, "tool", "poetry", "extras") or ()
    declared += ini(files, "setup.cfg").get("options.extras_require", ())
    declared += re.findall(r"""([\w-]+)["']\s*:""", files.text("setup.py").partition("extras_require")[2])
    asked = _named(part, r"--extras?|-E", declared, "--all-extras")
    asked += re.findall(r"[\w-]+", " ".join(re.findall(r"\.\[([^]]*)]", "\n".join(part.lines))))
    asked += [*_tox(files, project, "extras"), *_hatch(files, project, "features")]
    own = [name for name in FOR_TESTS if name in declared] or ([] if has_others else ["dev"])
    return [name for name in dict.fromkeys([*own, *asked]) if name in declared]


def groups(part: Part, project: dict[str, Any], declared: dict[str, Any]) -> list[str]:
    """Of the `declared` groups, those for tests and those that CI or tox install."""
    asked = _named(part, "--group|--with|-G", [*declared], "--all-groups")
    asked += _tox(part.files, project, "dependency_groups")
    return [name for name in dict.fromkeys([*FOR_TESTS, *asked]) if name in declared]


def pip_arguments(
    part: Part, project: dict[str, Any], is_package: bool, requirements: list[str]
) -> list[str]:
    files, declared = part.files, project.get("dependency-groups", {})
    stated = [line for name in groups(part, project, declared) for line in _group(declared, name)]
    stated = stated or _of_task_runners(files, project)
    wanted = extras(part, project, bool(stated) or any("test" in name for name in requirements))
    words = ["-e", f".[{','.join(wanted)}]" if wanted else "."] if is_package else []
    words += [word for file in requirements for word in ("-r", file)]
    for_development = [*_group(declared, "dev"), *(dig(project, "tool", "uv", "dev-dependencies") or ())]
    for word, value in pairwise(["", *(stated or ([] if wanted else for_development))]):
        if value != "-r" and value not in words:
            words += ["-r", value] if word == "-r" else [value]
    return words


def dependencies(project: dict[str, Any], arguments: list[str]) -> list[str]:
    """What the `-e .` among pip's arguments brings, with its extras, other than the project itself."""
    optional, name = dig(project, "project", "optional-dependencies"), dig(project, "project", "name")
    lines = [*(dig(project, "project", "dependencies") or ())]
    lines += [line for extra in re.findall(r"[\w-]+", arguments[1]) for line in dig(optional, extra) or ()]
    return [line for line in lines if re.match(r"\w", line) and line.partition("[")[0] != name]


def is_application(files: BaselineFiles, project: dict[str, Any]) -> bool:
    """Whether tox leaves the project uninstalled, and no module has the project's name."""
    module = re.sub(r"[-.]", "_", str(dig(project, "project", "name"))).lower()
    tox = files.text("tox.ini")
    is_skipped = re.search(r"(?im)^skipsdist *= *true", tox) and not re.search(r"use_?develop|-e *[.{]", tox)
    return bool(is_skipped) and not files.first(module, f"{module}.py", "src", "setup.py")


def tox_variables(files: BaselineFiles) -> dict[str, str]:
    """Those of its default environment that have no substitution or condition."""
    section = ini(files, "tox.ini").get("testenv", {})
    found = re.findall(r"(?m)^([A-Z]\w*) *= *([^{\n]*)$", section.get("setenv") or section.get("set_env", ""))
    return {name: value for name, value in found if name != "PATH" and not is_reserved(name)}


def ini(files: BaselineFiles, name: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(files.text(name))
    except configparser.Error:
        return {}
    return {section: dict(parser[section]) for section in parser.sections()}


def _named(part: Part, option: str, declared: list[str], for_all: str) -> list[str]:
    text = "\n".join(part.lines)
    values = re.findall(rf"""(?<!\S)(?:{option})[ =]+("[^"]*"|'[^']*'|\S+)""", text)
    return [*declared] if for_all in text else re.findall(r"[\w-]+", " ".join(values))


def _group(declared: dict[str, Any], name: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Spelt out here, since the image's pip is older than `--group`."""
    for entry in declared.get(name, ()) if name not in above and len(above) < 3 else ():
        if isinstance(entry, str):
            yield entry
        else:
            yield from _group(declared, entry["include-group"], (*above, name))


def _of_task_runners(files: BaselineFiles, project: dict[str, Any]) -> list[str]:
    """What Hatch, tox or nox would install for the tests, as arguments for pip."""
    lines = [*_hatch(files, project, "dependencies"), *_hatch(files, project, "extra-dependencies")]
    words = []
    for line in lines or _tox(files, project, "deps") or _nox(files):
        file = re.sub(r"^-r *(\{tox_?(inidir|root)\}/)?", "", line)
        words += (
            ["-r", file] if file in files and file.endswith(".txt") else [line] * bool(_PLAIN.fullmatch(line))
        )
    return words


def _hatch(files: BaselineFiles, project: dict[str, Any], key: str) -> list[str]:
    """Of its environment for tests. One that Hatch does not bring itself inherits from the default one."""
    envs = dig(files.toml("hatch.toml").data, "envs") or dig(project, "tool", "hatch", "envs") or {}
    name = next((name for name in ("hatch-test", *FOR_TESTS) if name in envs), "default")
    inherited = None if name == "hatch-test" else dig(envs, dig(envs, name, "template") or "default", key)
    return [line for line in dig(envs, name, key) or inherited or () if isinstance(line, str)]


def _tox(files: BaselineFiles, project: dict[str, Any], key: str) -> list[str]:
    """Of its default environment."""
    table = dig(files.toml("tox.toml").data or dig(project, "tool", "tox"), "env_run_base", key)
    text = ini(files, "tox.ini").get("testenv", {}).get(key, "")
    lines = table or re.split(r"\n" if key == "deps" else r"[\n,]", text)
    return [line.strip() for line in lines if isinstance(line, str) and line.strip()]


def _nox(files: BaselineFiles) -> list[str]:
    session = re.search(r"(?ms)^def (?:py|unit_?)?tests?\(.*?(?=^def |^@|\Z)", files.text("noxfile.py"))
    calls = re.findall(r"\.install\(([^()]*)\)", session[0] if session else "")
    return re.findall(r"""["']([^"']*)["']""", " ".join(calls))
