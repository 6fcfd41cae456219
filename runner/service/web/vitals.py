"""What only the running service knows, for the pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runner.service.holds import Hold


@dataclass(frozen=True)
class Vitals:
    holds: Sequence[Hold] = ()
    troubles: Mapping[str, str] = field(default_factory=dict)
    """By project, why its forge is not being heard."""
    polled: Mapping[str, float] = field(default_factory=dict)
    """By project, when its forge last answered a poll."""
