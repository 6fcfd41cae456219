"""What only the running service knows, for the pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runner.service.holds import Hold
from runner.views.faults import Faults


@dataclass(frozen=True)
class Vitals:
    holds: Sequence[Hold] = ()
    troubles: Mapping[str, str] = field(default_factory=dict)
    """By project, why its forge is not being heard."""
    polled: Mapping[str, float] = field(default_factory=dict)
    """By project, when its forge last answered a poll."""

    @property
    def faults(self) -> Faults:
        return Faults([hold.reason for hold in self.holds if hold.is_news], self.troubles)
