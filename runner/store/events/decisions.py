"""What the gates decided."""

from collections.abc import Mapping
from typing import Any

from runner.store.events.event import Event, event

FROM_THE_STORE = "is answered from the stored downloads, with no connection."
"""Ends the reason of an allowed request that reached no host."""


@event("egress", sparse=("count", "credential"), synced=False)
class Egress(Event):
    run: str
    host: str
    port: int
    allowed: bool
    rule: str | None = None
    reason: str = ""
    address: str | None = None
    cause: str | None = None
    credential: str | None = None
    """The one that the proxy added."""
    count: int = 1


@event("guard", sparse=("params",), synced=False)
class GuardDecided(Event):
    run: str | None = None
    action: str
    project: str | None = None
    effect: str
    rule: str | None = None
    reason: str = ""
    params: Mapping[str, Any] | None = None
    """Without secrets, and with long values cut."""


@event("policy_read", synced=False)
class PolicyRead(Event):
    """A policy that the task's runs or calls are under."""

    policy: str
    digest: str
    texts: Mapping[str, str]
    """By name, each file that went into it, the ceiling's too. Secrets are taken out."""


@event("sandbox_made", sparse=("selinux",), synced=False)
class SandboxMade(Event):
    run: str
    backend: str
    image: str
    image_digest: str
    selinux: str = ""
    """On a host that has it: `confined`, or why the sandbox was not."""


@event("harness_given")
class HarnessGiven(Event):
    """A run's sandbox gets the team's own harness."""

    run: str
    path: str
    digest: str
    """Of the files that it gets, which are not those that its project has in their place."""


@event("action_ended")
class ActionEnded(Event):
    run: str | None = None
    action: str
    status: str
    detail: str = ""


@event("model_refused", synced=False)
class ModelRefused(Event):
    run: str
    reason: str


@event("model_awaited", sparse=("model", "subscription"), synced=False)
class ModelAwaited(Event):
    """A request failed, and the run waits to try again."""

    run: str
    reason: str
    pause: float
    until: float
    """When it will give up."""
    model: str = ""
    """Set where the trouble may be this model's alone."""
    subscription: str = ""
    """Tells one subscription token from another."""


@event("model_given_up", sparse=("model", "subscription", "too_old"))
class ModelGivenUp(Event):
    """A request failed, and the run does not wait."""

    run: str
    pause: float
    """The seconds that the provider asks for."""
    model: str = ""
    subscription: str = ""
    too_old: bool = False
    """The model is served only to a newer Claude Code."""


@event("model_answers", synced=False)
class ModelAnswers(Event):
    run: str
