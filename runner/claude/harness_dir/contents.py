"""What a `harness_dir` holds at one moment, without its secrets."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runner.base.credentials import SHORTEST_REAL_SECRET, is_opaque, secrets_in_json
from runner.base.nofollow import read_file
from runner.base.text import decode, one_line
from runner.claude.harness_dir.plugins import MANIFEST, json_object
from runner.claude.harness_dir.survey import MAX_BYTES, MEMORY, Survey, explained, survey
from runner.claude.instructions import Copy
from runner.claude.pitfalls import in_place, lacking_field
from runner.config.settings import Settings

_MOST_NAMED = 10
_MOST_HOPS = 5
_CODE = re.compile(r"(?ms)^ *```.*?^ *```|`[^`\n]*`")
_IMPORT = re.compile(r"(?<!\S)@([\w~./](?:\\ |[^\s\0])*\.\w+)")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY-----(?:\s|\\n)+[\w+/=]{40}")
_CONFIGURATION = re.compile(
    r"(\.mcp|\.lsp|plugin|hooks|config|(.*[._-])?(o?auth|tokens?|secrets?|credentials?)([._-].*)?)\.json",
    re.I,
)
_OF_A_LOGIN = re.compile(rb'"\w*(?:token|secret|key)"\s*:\s*"([^"]+)"', re.I)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SKILL = "SKILL.md"


@dataclass
class Contents:
    memory: str = ""
    """Its CLAUDE.md, with what that imports."""
    parts: dict[PurePosixPath, dict[str, Copy]] = field(default_factory=dict)
    """The files of each skill and plugin by their paths in it. Any other part is one file, at ""."""
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        parts = self.parts.items()
        kinds = [place.parts[0] for place, files in parts if place.parts[0] != "skills" or _SKILL in files]
        counts = (f"{kinds.count(kind)} {kind[: -1 if kinds.count(kind) == 1 else None]}" for kind in kinds)
        return ", ".join(["CLAUDE.md"] * bool(self.memory) + list(dict.fromkeys(counts))) or "nothing"

    @property
    def warning(self) -> str:
        if not (self.memory or self.parts or self.left_out):
            return "The harness_dir holds no CLAUDE.md, rules, skills, agents, commands or plugins."
        told = [f"{one_line(place)} ({why})" for place, why in list(self.left_out.items())[:_MOST_NAMED]]
        told += [f"{more} more"] if (more := len(self.left_out) - len(told)) else []
        return f"Runs do not get these parts of the harness_dir: {'; '.join(told)}." if told else ""


def read_contents(settings: Settings, folder: Path) -> Contents:
    """Raises UsageError for a folder that cannot be used. It blocks."""
    found = survey(settings, folder)
    secrets = (*map(os.fsencode, settings.secrets()), *_own_secrets(found.root))
    known = [secret for secret in secrets if len(secret) >= SHORTEST_REAL_SECRET]
    contents, reader = Contents(left_out=found.left_out), _Reader(found, known)
    with explained(folder):
        for place, real in found.files.items():
            if (content := reader.read(place, real)) is None:
                continue
            if place.suffix == ".md" and "agents" in (place.parts[0], place.parent.name):
                content = in_place(content)
            if str(place) in MEMORY:
                contents.memory = "\n\n".join(
                    filter(None, [contents.memory, reader.with_imports(place, content).strip()])
                )
            elif place.parts[0] in ("skills", "plugins") and len(place.parts) > 2:
                files = contents.parts.setdefault(PurePosixPath(*place.parts[:2]), {})
                files["/".join(place.parts[2:])] = Copy(content, bool(real.stat().st_mode & 0o100))
            elif place.parts[0] == "rules":
                contents.parts[place] = {"": Copy(reader.with_imports(place, content).encode())}
            elif place.parts[0] == "agents" and (lacking := lacking_field(content)):
                contents.left_out[str(place)] = f"it has no `{lacking}`"
            elif place.parts[0] in ("agents", "commands"):
                contents.parts[place] = {"": Copy(content)}
            else:
                contents.left_out[str(place)] = "it needs a folder of its own, as in skills/NAME/SKILL.md"
    for place, files in list(contents.parts.items()):
        # A Mac and Windows find it in any letter case.
        for name in [name for name in files if re.fullmatch(r"(?i)(skills/[^/]+/)?skill\.md", name)]:
            if (proper := name[: -len(_SKILL)] + _SKILL) not in files:
                files[proper] = files.pop(name)
        # Claude Code takes a skill's folder for a plugin only in a person's or a project's skills.
        if place.parts[0] == "skills" and MANIFEST in files:
            contents.parts[PurePosixPath("plugins", place.name)] = contents.parts.pop(place)
    return contents


def _own_secrets(root: Path) -> Iterator[bytes]:
    """Of the login and the settings in a person's ~/.claude."""
    for top in (root, root / ".claude"):
        with suppress(OSError):
            if (login := top / ".credentials.json").is_file():
                yield from _OF_A_LOGIN.findall(login.read_bytes())
        with suppress(OSError):
            if (settings := top / "settings.json").is_file():
                variables = json_object(settings.read_bytes()).get("env")
                yield from (one.encode(errors="replace") for one in secrets_in_json(variables))


def _as_linux_reads_it(place: PurePosixPath, content: bytes) -> bytes:
    """Claude Code takes no BOM or UTF-16 in these files, and a shell takes no CRLF."""
    if place.suffix in (".md", ".txt", ".json", ".sh") and content.startswith(_MARKS):
        content = decode(content, "replace").encode()
    if place.suffix == ".sh" or re.match(rb"#![^\n]*\r\n", content):
        return content.replace(b"\r\n", b"\n")
    return content


def _is_json_with_a_secret(place: PurePosixPath, content: bytes) -> bool:
    """In a file of data, a field called `key` is common, so there the value has to look random too."""
    found = secrets_in_json(json_object(content)) if place.suffix == ".json" else ()
    return any(found) if _CONFIGURATION.fullmatch(place.name) else any(map(is_opaque, found))


@dataclass
class _Reader:
    found: Survey
    known: Sequence[bytes]
    bytes_left: int = MAX_BYTES

    def read(self, place: PurePosixPath, real: Path) -> bytes | None:
        content = read_file(real.parent, real.name, self.bytes_left)
        self.bytes_left -= len(content)
        content = _as_linux_reads_it(place, content)
        if (
            any(secret in content for secret in self.known)
            or _PRIVATE_KEY.search(content)
            or _is_json_with_a_secret(place, content)
        ):
            self.found.left_out[str(place)] = "it seems to hold a secret"
            return None
        return content

    def with_imports(self, place: PurePosixPath, content: bytes) -> str:
        """Claude Code follows no `@path` from a managed file, so what is imported goes below the text."""
        text = content.decode("utf-8-sig", errors="replace")
        return "\n\n".join([text, *self._imported(place, text, {place}, _MOST_HOPS)])

    def _imported(
        self, place: PurePosixPath, text: str, seen: set[PurePosixPath], hops: int
    ) -> Iterator[str]:
        for written in _IMPORT.findall(_CODE.sub("", text)):
            name = written.replace("\\ ", " ")
            from_top = name.removeprefix("~/.claude/")
            target = PurePosixPath(os.path.normpath(place.parent / name if from_top == name else from_top))
            if target in seen:
                continue
            seen.add(target)
            path = self.found.root / target
            if target.suffix not in (".md", ".txt"):
                if os.path.isfile(path):  # Any other word with an @ may be a handle or a package.
                    self.found.left_out[f"@{name} in {place}"] = "only .md and .txt files are imported"
            elif not hops:
                self.found.left_out[f"@{name} in {place}"] = f"imports go at most {_MOST_HOPS} deep"
            elif ".." in target.parts or from_top.startswith(("/", "~")) or not os.path.isfile(path):
                self.found.left_out[f"@{name} in {place}"] = "no such file in the folder"
            elif not self.found.holds(path):
                self.found.left_out[f"@{name} in {place}"] = "it belongs to a person's own sessions"
            elif (real := self.found.follow(target, path)) and (content := self.read(target, real)):
                imported = content.decode("utf-8-sig", errors="replace")
                yield f"From {name}:\n\n{imported}"
                yield from self._imported(target, imported, seen, hops - 1)
