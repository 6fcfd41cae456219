"""Which files of a `harness_dir` may enter a sandbox.

The folder may be a person's ~/.claude or a git clone, so only the parts that are named here are looked at.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.claude.harness_dir.plugins import MANIFEST, plugins_in
from runner.config.settings import Settings

MAX_ENTRIES = 5000
MAX_BYTES = 64 << 20
MEMORY = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")

_OF_MARKDOWN = ("rules", "agents", "commands")
_HIDDEN_PARTS = (".claude-plugin", ".mcp.json", ".lsp.json")
_AS_A_PLUGIN = "it loads only from a plugin's folder, so move it to plugins/NAME/"
_NOT_TAKEN = (".claude-plugin", "hooks", ".mcp.json", ".lsp.json", "output-styles")
_FOREIGN_LINK = "a link that is not followed, as it may lead to a private file; put a copy in its place"
_CLUTTER = re.compile(r"\.git.*|\.DS_Store|__pycache__")
_PRIVATE = re.compile(
    r"\..*|settings(\..*)?\.json|credentials(\.json)?|history\.jsonl|id_(rsa|dsa|ecdsa|ed25519)|.*\.(env|key|p12|pfx)"
)
# Nix's home-manager links each file into the store under another name. Anyone on the host can read that.
_PUBLIC = Path("/nix/store")


@dataclass
class Survey:
    root: Path
    runs_write: tuple[Path, ...]
    files: dict[PurePosixPath, Path] = field(default_factory=dict)
    """By its place in the harness, each file's real path."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By place, the reason."""
    _taken: list[Path] = field(default_factory=lambda: [_PUBLIC])
    _bytes: Counter[str] = field(default_factory=Counter)
    _entries: Counter[str] = field(default_factory=Counter)

    def take(self, place: PurePosixPath, path: Path, above: tuple[Path, ...] = ()) -> None:
        """A file, or a folder with all that is in it. Only the last part of `path` may be a link."""
        self._count(self._entries, place, 1, MAX_ENTRIES, f"{MAX_ENTRIES:,} files and folders")
        if not (real := self.follow(place, path)):
            return
        if real in above:
            self.left_out[str(place)] = "a link in a circle"
        elif real.is_dir():
            if len(place.parts) <= 2 and place.parts[0] in ("skills", "plugins"):
                self._taken.append(real)
            for child in sorted(real.iterdir()):
                if _PRIVATE.fullmatch(child.name) and child.name not in _HIDDEN_PARTS:
                    if not _CLUTTER.fullmatch(child.name):
                        self.left_out[str(place / child.name)] = "a file of this name may be private"
                elif not _CLUTTER.fullmatch(child.name):
                    self.take(place / child.name, child, (*above, real))
        elif not real.is_file():
            self.left_out[str(place)] = "not a regular file"
        elif place.suffix == ".md" or place.parts[0] not in _OF_MARKDOWN:
            self._count(self._bytes, place, real.stat().st_size, MAX_BYTES, f"{MAX_BYTES >> 20} MB")
            real.open("rb").close()
            self.files[place] = real
        else:
            self.left_out[str(place)] = f"only .md files are taken from {place.parts[0]}/"

    def follow(self, place: PurePosixPath, path: Path) -> Path | None:
        """The real path, unless a link leads to something other than what its place calls for."""
        real = Path(os.path.realpath(path))
        self.refuse_if_runs_write(real)
        if path.is_symlink() and not os.path.exists(real):
            self.left_out[str(place)] = "a link that leads nowhere"
        elif real != path and not (
            self._is_what_it_stands_for(place, real) or self._is_own_link(place, path, real)
        ):
            self.left_out[str(place)] = _FOREIGN_LINK
        else:
            return real
        return None

    def refuse_if_runs_write(self, real: Path) -> None:
        if any(real.is_relative_to(folder) for folder in self.runs_write):
            raise UsageError(
                f"Runs can write to {real}, so one could change the harness_dir {self.root} for the next. "
                "Move it out of the checkouts, the snapshots and the wikis."
            )

    def _is_what_it_stands_for(self, place: PurePosixPath, real: Path) -> bool:
        """Dotfile managers keep a file's path, and a skill or a plugin can be told by what it holds."""
        if ".git" in real.parts:
            return False
        if real.parts[-len(place.parts) :] == place.parts:
            return True
        for folder in self._taken:
            if real.is_relative_to(folder):
                return not any(map(_PRIVATE.fullmatch, real.relative_to(folder).parts))
        if len(place.parts) == 2 and place.parts[0] in ("skills", "plugins"):
            return (real / "SKILL.md").is_file() or (real / MANIFEST).is_file()
        if real.suffix != ".md" or place.suffix != ".md":
            return False
        if place.name == "CLAUDE.md" and real.name in ("CLAUDE.md", "AGENTS.md"):
            return True
        return self.holds(real) or (place.parts[0] in _OF_MARKDOWN and real.name == place.name)

    def _is_own_link(self, place: PurePosixPath, path: Path, real: Path) -> bool:
        """Whether the host's user has linked Markdown here. A link in a git clone may be anyone's."""
        if not path.is_symlink() or ".git" in real.parts or self.root.is_relative_to(real):
            return False
        if real.is_relative_to(self.root) and not self.holds(real):
            return False
        if any(os.path.lexists(folder / ".git") for folder in (path.parent.resolve() / path.name).parents):
            return False
        return place.parts[0] in _OF_MARKDOWN if real.is_dir() else real.suffix == place.suffix == ".md"

    def holds(self, real: Path) -> bool:
        """Whether it lies in the folder, apart from what Claude Code keeps of a person's sessions there."""
        parts = real.relative_to(self.root).parts if real.is_relative_to(self.root) else ()
        return bool(parts) and not {"projects", "plans", "agent-memory", ".git"} & set(parts[:2])

    def _count(self, counter: Counter[str], place: PurePosixPath, more: int, most: int, words: str) -> None:
        counter["/".join(place.parts[:2])] += more
        if counter.total() > most:
            largest = one_line(counter.most_common(1)[0][0])
            raise UsageError(
                f"The harness_dir {self.root} holds more than {words}, and each run gets a copy. "
                f"Make it smaller, starting with {largest}."
            )


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot read {one_line(str(error.filename or folder))}, for the harness_dir {folder}: "
            f"{error.strerror}. Correct the setting, or let the runner's user read it."
        ) from error


def survey(settings: Settings, folder: Path) -> Survey:
    """It reads no file's content. Raises UsageError for a folder that cannot be used."""
    state = settings.state
    wikis = (state.agent_files(name) / "wiki" for name in settings.agents)
    written = (state.work, state.snapshots, state.shared / "agents", *wikis)
    with explained(folder):
        os.listdir(folder)
        found = Survey(folder.resolve(), tuple(path.resolve() for path in written))
        found.refuse_if_runs_write(found.root)
        _take_parts(found, found.root, MEMORY[0])
        inner = found.root / ".claude"
        if os.path.lexists(inner) and (real := found.follow(PurePosixPath(".claude"), inner)):
            _take_parts(found, real, MEMORY[1])
        if found.files.keys().isdisjoint(map(PurePosixPath, MEMORY)) and (found.root / MEMORY[2]).exists():
            found.take(PurePosixPath(MEMORY[2]), found.root / MEMORY[2])
    return found


def _take_parts(found: Survey, top: Path, memory: str) -> None:
    parts = {memory: top / "CLAUDE.md", **{kind: top / kind for kind in (*_OF_MARKDOWN, "skills")}}
    for place, path in parts.items():
        if os.path.lexists(path):
            found.take(PurePosixPath(place), path)
    found.left_out |= {name: _AS_A_PLUGIN for name in _NOT_TAKEN if os.path.lexists(top / name)}
    if os.path.lexists(top / "plugins") and (real := found.follow(PurePosixPath("plugins"), top / "plugins")):
        for name, plugin in plugins_in(real, top / "settings.json").items():
            if plugin:
                found.take(PurePosixPath("plugins", name), plugin)
            else:
                found.left_out[f"plugins/{name}"] = "enabled, but not installed in this folder"
