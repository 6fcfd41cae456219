"""What the files of one language suggest."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Guess:
    file: str
    """The file that it rests on."""
    tools: tuple[str, ...] = ()
    setup: str | None = None
    check: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    locked: bool = False
    """Whether `setup` installs from a lock file."""
    minor: bool = False
    """Whether projects in other languages have such a file too, as for their documentation."""
