"""What a `harness_dir` holds at one moment, without its secrets."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runner.base.credentials import SHORTEST_REAL_SECRET, secrets_in_json
from runner.base.nofollow import read_file
from runner.base.text import one_line
from runner.claude.harness_dir.plugins import MANIFEST, json_object
from runner.claude.harness_dir.survey import MAX_BYTES, MEMORY, Survey, explained, survey
from runner.claude.instructions import Copy
from runner.claude.pitfalls import in_place, lacking_field
from runner.config.settings import Settings

_MOST_NAMED = 10
_MOST_HOPS = 5
_CODE = re.compile(r"(?ms)^ *```.*?^ *```|`[^`\n]*`")
_IMPORT = re.compile(r"(?<!\S)@([\w~./][^\s\0]*\.(?:md|txt))\b")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY-----(?:\s|\\n)+[\w+/=]{40}")
_CONFIGURATION = (".mcp.json", ".lsp.json", "plugin.json", "hooks.json", "config.json", "auth.json")


@dataclass
class Contents:
    memory: str = ""
    """Its CLAUDE.md, with what that imports."""
    parts: dict[PurePosixPath, dict[str, Copy]] = field(default_factory=dict)
    """The files of each skill and plugin by their paths in it. Any other part is one file, at ""."""
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        kinds = [place.parts[0] for place in self.parts]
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
    known = [os.fsencode(secret) for secret in settings.secrets() if len(secret) >= SHORTEST_REAL_SECRET]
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
    for place, files in list(contents.parts.items()):
        # Claude Code takes a skill's folder for a plugin only in a person's or a project's skills.
        if place.parts[0] == "skills" and MANIFEST in files:
            contents.parts[PurePosixPath("plugins", place.name)] = contents.parts.pop(place)
    return contents


@dataclass
class _Reader:
    found: Survey
    known: Sequence[bytes]
    bytes_left: int = MAX_BYTES

    def read(self, place: PurePosixPath, real: Path) -> bytes | None:
        content = read_file(real.parent, real.name, self.bytes_left)
        self.bytes_left -= len(content)
        if (
            any(secret in content for secret in self.known)
            or _PRIVATE_KEY.search(content)
            or (place.name in _CONFIGURATION and any(secrets_in_json(json_object(content))))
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
        for name in _IMPORT.findall(_CODE.sub("", text)) if hops else ():
            from_top = name.removeprefix("~/.claude/")
            target = PurePosixPath(os.path.normpath(place.parent / name if from_top == name else from_top))
            if target in seen:
                continue
            seen.add(target)
            path = self.found.root / target
            if ".." in target.parts or from_top.startswith(("/", "~")) or not os.path.isfile(path):
                self.found.left_out[f"@{name} in {place}"] = "no such file in the folder"
            elif (real := self.found.follow(target, path)) and (content := self.read(target, real)):
                imported = content.decode("utf-8-sig", errors="replace")
                yield f"From {name}:\n\n{imported}"
                yield from self._imported(target, imported, seen, hops - 1)
