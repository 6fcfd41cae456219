"""What was last found out about a project, so that its page has to ask nobody. Any of it may be deleted."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record
from runner.store.events.event import from_data


@dataclass(frozen=True, kw_only=True)
class Note:
    at: float = field(default_factory=time.time, compare=False)


@dataclass(frozen=True, kw_only=True)
class Remote(Note):
    """Its time is that of the last change."""

    branch: str = ""
    """The default one."""
    commit: str = ""
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Connection(Note):
    findings: tuple[tuple[str, bool, str], ...]
    """What was tried, whether it worked, and what was found or what to do next."""


@dataclass(frozen=True, kw_only=True)
class Setup(Note):
    """The environment on the default branch."""

    commit: str = ""
    parts: tuple[tuple[str, str, str], ...] = ()
    """The key, the value and the origin of each."""
    remarks: tuple[str, ...] = ()
    error: str = ""

    @property
    def has_check(self) -> bool:
        return any(key == "check" for key, _, _ in self.parts)


@dataclass(frozen=True, kw_only=True)
class Tests(Note):
    """A run of the check on the default branch, without any change."""

    commit: str
    task: str
    policy: str
    passed: bool
    is_prepared: bool = True
    ran: int | None = None
    """None where no test runner was recognised."""
    failed: int = 0
    failing: tuple[str, ...] = ()
    """The first of them."""
    error: str = ""


N = TypeVar("N", bound=Note)


@dataclass(frozen=True)
class ProjectNotes:
    state: StateDir
    project: str

    def read(self, kind: type[N]) -> N | None:
        with suppress(DamagedError, OSError, TypeError, AttributeError):
            if (record := read_record(self._path(kind))) is not None:
                return from_data(kind, record, str)
        return None

    def keep(self, note: Note) -> None:
        with suppress(OSError):  # A full disk must not fail the work that has found it out.
            write_record(self._path(type(note)), vars(note), synced=False)

    def _path(self, kind: type[Note]) -> Path:
        return self.state.service / "projects" / self.project / f"{kind.__name__.lower()}.json"
