"""The version of a language or a tool that a repository asks for."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from runner.environments.baseline import BaselineFiles, dig
from runner.environments.devcontainer import devcontainer_file, devcontainer_versions, in_image
from runner.environments.guess import Part


class _Tool(NamedTuple):
    names: tuple[str, ...]
    """In .tool-versions, mise, Volta and images."""
    files: tuple[str, ...] = ()
    digits: int = 1
    """conda-forge does not keep every patch release, so only the digits that decide compatibility count."""
    shape: str = r".*"
    """Tells its version from that of an image which holds it."""


_LANGUAGES = {
    "python": _Tool(("python",), (".python-version", "runtime.txt"), 2, r"2\.7|3\.([5-9]|\d\d)"),
    "nodejs": _Tool(("nodejs", "node"), (".nvmrc", ".node-version"), 1, r"[68]|\d\d"),
    "rust": _Tool(("rust",), ("rust-toolchain.toml", "rust-toolchain"), 2, r"1\.\d{2,}"),
    "go": _Tool(("golang", "go"), (".go-version",), 2, r"1\.\d{2,}"),
    "openjdk": _Tool(("java", "openjdk", "temurin"), (".java-version", ".sdkmanrc"), 1, r"[89]|\d\d"),
}
LANGUAGES = tuple(_LANGUAGES)
_TOOLS = _LANGUAGES | {
    "ruby": _Tool(("ruby",), (".ruby-version",), 2),
    "php": _Tool(("php",), (), 2),
    "bun": _Tool(("bun",), (".bun-version",)),
    "maven": _Tool(("maven",), (".sdkmanrc",)),
    "gradle": _Tool(("gradle",), (".sdkmanrc",)),
}
_SHARED_FILES = (
    *(".tool-versions", "mise.toml", ".mise.toml", ".config/mise.toml"),
    *(".config/mise/config.toml", ".mise/config.toml", "mise/config.toml", "package.json"),
)
_NODE_RELEASES = {
    "erbium": 12,
    "fermium": 14,
    "gallium": 16,
    "hydrogen": 18,
    "iron": 20,
    "jod": 22,
    "krypton": 24,
}


def pinned(files: BaselineFiles, name: str) -> tuple[str, str] | None:
    """Such as `python=3.12`, with the nearest version file that says so."""
    found = ((number(name, text), file) for text, file in _in_files(files, name))
    return next(((f"{name}={version}", file) for version, file in found if version), None)


def in_containers(files: BaselineFiles, name: str) -> Iterator[tuple[str, str]]:
    """As `pinned`, by the devcontainer and then by the folder's Dockerfile. Both are often out of date."""
    top, names = files.seen_from(""), _about(name).names
    found = [(text, devcontainer_file(top)) for text in devcontainer_versions(top, names)]
    if name != "rust":  # A newer compiler builds older code, and an older one may not read the lock file.
        images = re.findall(r"(?im)^FROM +(?:--\S+ +)?(\S+)", files.text("Dockerfile"))
        found += [(in_image(image, names), files.from_top("Dockerfile")) for image in images]
    yield from ((f"{name}={version}", file) for text, file in found if (version := number(name, text)))


def tool(part: Part, name: str, otherwise: str = "") -> str:
    """The package to install: as a version file has it, or else CI, or else `otherwise`."""
    if found := pinned(part.files, name):
        return found[0]
    if version := number(name, part.versions.get(name, "")):
        return f"{name}={version}"
    weak = (one for one, file in in_containers(part.files, name) if not otherwise or file.endswith(".json"))
    return next(weak, otherwise or name)


def stated_version(part: Part, name: str) -> str:
    """As a version file, or else CI, writes it: `lts/iron`, `1.23.2` or `temurin-17.0.9`."""
    texts = (text for text, _ in _in_files(part.files, name))
    return next(texts, "") or part.versions.get(name, "")


def package_name(wanted: str) -> str:
    return re.split(r"[ =<>!~@]", wanted)[0]


def number(name: str, text: str) -> str | None:
    """None for a name such as `stable` or `lts/*`, and for a nightly's date."""
    about = _about(name)
    if release := re.search(r"lts/(\w+)", text.lower()):
        text = str(_NODE_RELEASES.get(release[1], ""))
    found = re.search(r"\d+(?:\.\d+)*", text)
    if not found or re.search("nightly|beta|pypy|graalpy|conda", text):
        return None
    parts = found[0].split(".")
    if name == "openjdk" and parts[0] == "1":
        parts = parts[1:]  # Java 8 is also written 1.8.
    version = ".".join(parts[: about.digits])
    return version if re.fullmatch(about.shape, version) else None


def _in_files(files: BaselineFiles, name: str) -> Iterator[tuple[str, str]]:
    about = _about(name)
    for view in files.upwards():
        for file in (*about.files, *_SHARED_FILES):
            if file in view and (text := _stated(view, file, about.names).strip()):
                yield text, view.from_top(file)


def _about(name: str) -> _Tool:
    return _TOOLS.get(name) or _Tool((name,))


def _stated(files: BaselineFiles, file: str, names: tuple[str, ...]) -> str:
    if file == "package.json":
        with suppress(ValueError, RecursionError):  # Node's own guesser tells of that.
            return " ".join(str(dig(json.loads(files.text(file)), "volta", name) or "") for name in names)
        return ""
    if "mise" in file:
        data = files.toml(file).data
        return " ".join(str(dig(data, "tools", name) or "") for name in names)
    text = re.sub(r"#.*", "", files.text(file))
    if file in (".tool-versions", ".sdkmanrc") or "[toolchain]" in text:
        return " ".join(
            re.findall(rf"(?m)^\s*(?:{'|'.join(map(re.escape, names))}|channel)[ \t=]+(.*)", text)
        )
    return text
