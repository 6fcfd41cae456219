"""What is wrong with the running service. It leaves a copy on the disk for `covey report`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record


@dataclass(frozen=True)
class Faults:
    holds: Sequence[str] = ()
    """Why it cannot start tasks, whether or not one is waiting."""
    troubles: Mapping[str, str] = field(default_factory=dict)
    """By project, why its forge is not being heard."""

    def keep(self, state: StateDir) -> None:
        try:
            write_record(_path(state), vars(self), synced=False)
        except OSError:  # The old copy is no longer true.
            _path(state).unlink(missing_ok=True)
            raise


def read_faults(state: StateDir) -> Faults:
    """None are left once the service has ended."""
    with suppress(DamagedError):  # A power cut can leave it empty, and the next service writes it anew.
        if (record := read_record(_path(state), holds=list, troubles=dict)) and state.is_served:
            return Faults(record["holds"], record["troubles"])
    return Faults()


def _path(state: StateDir) -> Path:
    return state.service / "faults.json"
