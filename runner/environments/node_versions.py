"""Which Node and which package manager a project asks for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from runner.base.yamlfile import sequence
from runner.environments.baseline import BaselineFiles, dig
from runner.environments.guess import Part
from runner.environments.node_workspace import dependencies
from runner.environments.versions import in_containers, number, stated_version

# The long-term releases, in the order in which they are chosen where several fit.
_LONG_TERM = (24, 22, 26, 20, 18, 16, 14, 12, 10, 8)
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_PNPM_FOR_LOCK = {"5.1": "5", "5.2": "5", "5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8"}
# A later Yarn would rewrite the lock file, which an immutable install refuses.
_YARN_FOR_LOCK = {"4": "2", "5": "3.1", "6": "3", "8": "4.12"}
# The releases of Node that an old or a very new manager runs on.
_NODE_FOR = {"pnpm@5": "<=14", "pnpm@6": "<=18", "pnpm@11": ">=22", "pnpm@12": ">=22", "npm@6": "<=16"}


@dataclass(frozen=True)
class Manager:
    name: str
    version: str
    """Empty for the npm that comes with Node."""
    lock: str | None

    @property
    def is_berry(self) -> bool:
        return self.name == "yarn" and not re.match(r"[01]\b", self.version)

    @property
    def tools(self) -> tuple[str, ...]:
        return (f"{self.name}@{self.version}",) if self.version else ()


def manager_of(part: Part, package: Any) -> Manager:
    files = part.files
    name, _, pinned = str(dig(package, "packageManager") or "").lstrip("^").partition("@")
    if name not in _LOCKS.values():
        engine = next(iter(sequence(dig(package, "devEngines", "packageManager"))), None)
        name, pinned = str(dig(engine, "name")), str(dig(engine, "version") or "")
    if name not in _LOCKS.values():
        name, pinned = _unpinned_manager(part), ""
    lock = files.first(*(file for file, owner in _LOCKS.items() if owner == name))
    fitting = _for_lock(files, name, lock)
    texts = [pinned, str(dig(package, "volta", name) or "")]
    if name == "yarn":
        texts += re.findall(r"(?m)^yarnPath:.*yarn-(\d+\.\d+\.\d+)", files.text(".yarnrc.yml"))
    # Beside Yarn 2 and later, these name the Yarn 1 that only starts it.
    if name != "npm" and not (name == "yarn" and fitting != "1"):
        texts += [stated_version(part, name), str(dig(package, "engines", name) or "")]
    return Manager(name, next(filter(None, (_release(text, fitting) for text in texts)), fitting), lock)


def node_choices(part: Part, package: Any, manager: Manager) -> list[str]:
    """The packages to try, best first. There is a second only where the project names no one release."""
    runtimes = sequence(dig(package, "devEngines", "runtime"))
    ranges = [
        dig(package, "engines", "node"),
        *(dig(one, "version") for one in runtimes if dig(one, "name") == "node"),
        _NODE_FOR.get(f"{manager.name}@{manager.version.partition('.')[0]}"),
    ]
    limits = [one for one in ranges if isinstance(one, str) and re.search(r"\d", one)]
    stated = stated_version(part, "nodejs")
    if re.match(r"\s*[<>]=? *\d", stated):
        limits.append(stated)
    elif (pinned := number("nodejs", stated)) and _fits(f"{pinned}.999.999", limits):
        return [_node(int(pinned))]
    in_images = [int(one.partition("=")[2]) for one, _ in in_containers(part.files, "nodejs")]
    usual = [*in_images, *_of_its_time(part.files, package, manager), *_LONG_TERM]
    if fitting := [major for major in dict.fromkeys(usual) if _fits(f"{major}.999.999", limits)]:
        older = [major for major in fitting if 16 <= major <= fitting[0] - 4]
        return [_node(major) for major in (fitting[0], *older[:1])]
    # It asks for a short-lived release, or for one minor release.
    exact = re.search(r"\d+(\.\d+){0,2}", limits[0])
    assert exact
    major = int(exact[0].partition(".")[0])
    return [_node(major) if _fits(f"{major}.999.999", limits) else f"nodejs@{exact[0]}"]


def _node(major: int) -> str:
    return f"nodejs={major}" if major in _LONG_TERM else f"nodejs@{major}"


def _of_its_time(files: BaselineFiles, package: Any, manager: Manager) -> list[int]:
    """Native addons of an old lock file do not compile for a new Node."""
    if manager.lock == "package-lock.json" and files.matches('^.{0,4}"lockfileVersion": *1', manager.lock):
        return [16]
    types = re.search(r"\d+", str(dependencies(package).get("@types/node", "")))
    major = (int(types[0]) + 1) // 2 * 2 if types else 0
    return [max(major, 20)] if major in _LONG_TERM else []


def _unpinned_manager(part: Part) -> str:
    names = [owner for file, owner in _LOCKS.items() if file in part.files]
    in_ci = re.findall(
        r"(?m)(?:^|[(&] *)(pnpm|yarn|bun|npm)\b(?!.* (?:-g|--global)\b)", "\n".join(part.lines)
    )
    hints = {"pnpm-workspace.yaml": "pnpm", ".yarnrc.yml": "yarn", "bunfig.toml": "bun"}
    hinted = [name for file, name in hints.items() if file in part.files]
    return next(iter([name for name in in_ci if name in names] or names or in_ci or hinted), "npm")


def _for_lock(files: BaselineFiles, name: str, lock: str | None) -> str:
    def format_of(key: str) -> str:
        lines = files.matches(f"^.?{key}: *.?[0-9.]+", lock) if lock else []
        return re.findall(r"[\d.]+", lines[0])[-1] if lines else ""

    if name == "pnpm":
        # Version 10 stopped running the dependencies' build scripts unasked, and took settings in this file.
        settings = files.text("pnpm-workspace.yaml") + files.text("package.json")
        newest = "11" if "allowBuilds" in settings else "10"
        is_new = re.search(r"BuiltDependencies|(?m:^(?!packages|catalog)\w+:)", settings)
        return _PNPM_FOR_LOCK.get(format_of("lockfileVersion"), newest if is_new else "9")
    if name == "yarn":
        if version := format_of(" version"):
            return _YARN_FOR_LOCK.get(version, "4")
        return "4" if ".yarnrc.yml" in files and not lock else "1"
    return "1" if name == "bun" else ""


def _release(text: str, fitting: str) -> str:
    """What a version or a range asks for. Empty where it leaves the choice open."""
    if exact := re.fullmatch(r"\s*v?(\d+(?:\.\d+){0,2}(?:-[\w.]+)?)(?:\.[x*])*(?:\+\S*)?\s*", text):
        return exact[1]
    first = re.search(r"\d+", text)
    return (
        first[0] if first and not (fitting and _fits(f"{fitting.partition('.')[0]}.999.999", [text])) else ""
    )


def _fits(version: str, ranges: Iterable[str]) -> bool:
    """A range that cannot be read rules nothing out."""
    from semantic_version import NpmSpec, Version  # type: ignore[import-untyped]

    for text in ranges:
        try:
            spec = NpmSpec(" ".join(re.sub(r"([<>=^~])\s+", r"\1", text[:200]).split()))
        except (ValueError, AttributeError):
            continue
        if Version(version) not in spec:
            return False
    return True
