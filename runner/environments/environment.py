"""A project's environment, with where each part came from."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from runner.base.units import format_duration
from runner.config.environment import Service

FILE = ".covey/environment.toml"
CHECK_SECONDS = 1800.0

PARTS = ("image", "tools", "packages", "env", "setup", "check", "check_timeout", "reports", "services")


@dataclass(frozen=True)
class Origin:
    kind: Literal["settings", "file", "detected"]
    file: str
    line: int
    key: str

    def __str__(self) -> str:
        if self.kind == "detected":
            return f"detected from {self.file}"
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"settings ({place})" if self.kind == "settings" else place

    @property
    def where(self) -> str:
        """How a message about this part begins."""
        if self.kind == "detected":
            return f"{self.key} ({self})"
        return f"{self.file}:{self.line}: {self.key}" if self.line else f"{self.file}: {self.key}"


@dataclass(frozen=True)
class Covered:
    """A part of the repository, as a detected check deals with it."""

    name: str
    folder: str
    language: str
    left_out: str = ""
    """Why its tests are not run."""
    not_run: tuple[str, ...] = ()
    """The steps and jobs of CI that the check leaves out."""
    passed_over: str = ""
    """Why CI's own setup or check is not used."""
    lacks: tuple[str, ...] = ()
    """What CI gives its tests, and the sandbox does not have."""


@dataclass(frozen=True)
class Environment:
    image: str | None = None
    tools: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    setup: str | None = None
    check: str | None = None
    check_timeout: float = CHECK_SECONDS
    reports: tuple[str, ...] = ()
    services: Mapping[str, Service] = field(default_factory=dict)
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """By part, and for a table by entry, as in `services.db`."""
    path: tuple[str, ...] = ()
    """Where a detected setup puts programs."""
    has_uv_lock: bool = False
    parts: tuple[Covered, ...] = ()
    """Those with tests, where the check is detected."""
    is_plain: bool = False
    """Whether a detected check calls only the languages' own programs, so that all it tests is known."""
    notes: tuple[str, ...] = ()

    def is_detected(self, part: str) -> bool:
        return part in self.origins and self.origins[part].kind == "detected"

    def text_of(self, key: str) -> str:
        """The value of a key of `origins`, for a person."""
        part, _, name = key.partition(".")
        value = getattr(self, part)[name] if name else getattr(self, part)
        if isinstance(value, Service):
            return f"{value.shipped or value.command} (port {value.port})"
        if isinstance(value, tuple):
            return " ".join(value) or "none"
        return value if isinstance(value, str) else format_duration(value)

    @property
    def facts(self) -> str:
        """All that a run in it depends on, as one text."""
        told = ("sources", "notes", "left_out")
        return json.dumps(
            {key: value for key, value in self.as_json().items() if key not in told}, sort_keys=True
        )

    def as_json(self) -> dict[str, Any]:
        sources: dict[str, list[str]] = {}
        for key, origin in self.origins.items():
            sources.setdefault(key.partition(".")[0], []).append(str(origin))
        return {
            **{part: getattr(self, part) for part in PARTS},
            "services": {name: service.as_written() for name, service in self.services.items()},
            "path": self.path,
            "left_out": {part.name: part.left_out for part in self.parts if part.left_out},
            "sources": {part: ", ".join(dict.fromkeys(places)) for part, places in sources.items()},
            "notes": self.notes,
        }
