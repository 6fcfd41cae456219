"""The version of a language that a repository asks for in the usual version files."""

import re

from runner.environments.baseline import BaselineFiles, dig
from runner.environments.devcontainer import devcontainer_version
from runner.environments.guess import Part

# For each tool: its names in .tool-versions, mise and devcontainers, its own files, and how many digits.
# conda-forge does not keep every patch release, so a version is cut to the digits that decide compatibility.
_LANGUAGES = {
    "python": (("python",), (".python-version", "runtime.txt"), 2),
    "nodejs": (("nodejs", "node"), (".nvmrc", ".node-version"), 1),
    "rust": (("rust",), ("rust-toolchain.toml", "rust-toolchain"), 2),
    "go": (("golang", "go"), (".go-version",), 2),
    "openjdk": (("java",), (".java-version", ".sdkmanrc"), 1),
}
LANGUAGES = tuple(_LANGUAGES)


def pinned(files: BaselineFiles, tool: str) -> tuple[str, str] | None:
    """Such as `python=3.12`, with the file that says so."""
    names, own_files, digits = _LANGUAGES[tool]
    for file in (*own_files, ".tool-versions", "mise.toml", ".mise.toml"):
        if file in files and (version := _number(_stated(files, file, names), digits)):
            return f"{tool}={version}", file
    text, file = devcontainer_version(files, names)
    return (f"{tool}={version}", file) if (version := _number(text, digits)) else None


def tool(part: Part, name: str, otherwise: str = "") -> str:
    """The package to install: as a version file has it, or else as CI has it, or else `otherwise`."""
    if name in _LANGUAGES and (found := pinned(part.files, name)):
        return found[0]
    version = _number(part.versions.get(name, ""), _LANGUAGES[name][2] if name in _LANGUAGES else 1)
    return f"{name}={version}" if version else otherwise or name


def _stated(files: BaselineFiles, file: str, names: tuple[str, ...]) -> str:
    if file.endswith("mise.toml"):
        data = files.toml(file).data
        return " ".join(str(dig(data, "tools", name) or "") for name in names)
    text = re.sub(r"#.*", "", files.text(file))
    if file in (".tool-versions", ".sdkmanrc") or "[toolchain]" in text:
        return " ".join(re.findall(rf"(?m)^\s*(?:{'|'.join(names)}|channel)[ \t=]+(.*)", text))
    return text


def _number(text: str, digits: int) -> str | None:
    """None for a name such as `stable` or `lts/*`, and for a nightly's date."""
    found = re.search(r"\d+(?:\.\d+)*", text)
    if not found or re.search("nightly|beta|pypy", text):
        return None
    parts = found[0].split(".")
    if digits == 1 and parts[0] == "1":
        parts = parts[1:]  # Java 8 is also written 1.8.
    return ".".join(parts[:digits]) or None
