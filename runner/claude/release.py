"""Which release of Claude Code the runs use: the pinned one, or another that has passed the self-test."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record

PINNED = "2.1.358"
"""The release in the wheel that images/claude-code.txt names."""
NUMBER = r"[0-9]{1,6}\.[0-9]{1,6}\.[0-9]{1,6}"


@dataclass(frozen=True)
class Release:
    number: str = PINNED
    integrity: str = ""
    """The registry's hash of its package. The pinned release has its own, in images/."""


@dataclass(frozen=True)
class Choice:
    chosen: Release
    pin: str
    """The release that was pinned when the choice was made."""
    tested_with: str
    """The build of covey-runner with which it passed the self-test."""

    @property
    def is_overtaken(self) -> bool:
        """Whether an upgrade of covey-runner has pinned a release that is at least as new."""
        return self.pin != PINNED and _parts(self.chosen.number) <= _parts(PINNED)

    @property
    def release(self) -> Release:
        return self.chosen if self.chosen.integrity and not self.is_overtaken else Release()

    def save(self, state: StateDir) -> None:
        record = {**asdict(self.chosen), "pin": self.pin, "tested_with": self.tested_with}
        write_record(_path(state), record)


def read_choice(state: StateDir) -> Choice | None:
    """None where nobody has chosen. Each image is then used as it is."""
    try:
        record = read_record(_path(state), number=str, integrity=str, pin=str, tested_with=str)
    except DamagedError:
        record = {}
    if record is None:
        return None
    if not re.fullmatch(NUMBER, record.get("number", "")):
        raise DamagedError(_path(state), "is damaged. Run `covey image build --claude-code pinned`.")
    return Choice(Release(record["number"], record["integrity"]), record["pin"], record["tested_with"])


def describe(choice: Choice | None) -> str:
    if choice and choice.release.number != PINNED:
        return f"{choice.release.number}, chosen in place of the pinned {PINNED}"
    if choice and choice.chosen.number not in (choice.pin, PINNED):
        return f"{PINNED}, the pinned release, which has overtaken the chosen {choice.chosen.number}"
    return f"{PINNED}, the pinned release"


def _parts(number: str) -> list[int]:
    return [int(part) for part in number.split(".")]


def _path(state: StateDir) -> Path:
    return state.root / "claude-code.json"
