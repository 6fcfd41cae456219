"""A trouble of the provider or of sandboxes, and the clock that times it."""

import time
from dataclasses import dataclass

from runner.config.settings import Settings
from runner.providers.credential import is_subscription
from runner.providers.prices import model_id
from runner.views.listing import TaskRow


def uptime() -> float:
    """Setting the host's clock does not move it. Unlike `time.monotonic`, it counts a suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass
class Trouble:
    reason: str
    model: str
    """Empty where it concerns every task."""
    victim: TaskRow
    met: float
    """This and `due` are values of `uptime`."""
    due: float
    """When to find out whether it has passed."""
    pause: float
    trial: TaskRow | None = None
    """The task that was let through to find out."""
    is_over: bool = False
    is_too_old: bool = False
    """The model needs a newer Claude Code. No request of the host's can tell when it has one."""
    image: str = ""
    """The id of the image that is too old."""

    @property
    def is_due(self) -> bool:
        return uptime() >= self.due

    def came_before(self, row: TaskRow) -> bool:
        """Whether the task started later. Ages are compared, since the clock may have been set meanwhile."""
        return time.time() - (row.started or 0) < uptime() - self.met

    def needs_a_task(self, settings: Settings) -> bool:
        """The host asks nothing with a subscription token. It can still see whether a sandbox starts."""
        return is_subscription(settings) and bool(self.model or self.victim.cause != "install")


def model_of(settings: Settings, row: TaskRow) -> str:
    agent = settings.agents.get(row.request.agent)
    return model_named(settings, row.request.model or (agent.model if agent else None))


def model_named(settings: Settings, name: str | None) -> str:
    return model_id(name, settings.provider, subscribed=is_subscription(settings))
