"""What is mounted where. On the host the sources are siblings; they nest only inside the container."""

from dataclasses import dataclass
from typing import Literal

from runner.policy.guards import ActionCall, names_action
from runner.policy.tables import Policy, RunKind
from runner.wall.spec import HOME

Source = Literal["home", "repos", "empty", "checkout", "git", "wiki"]

CHECKOUT = f"{HOME}/repos/<checkout>"


@dataclass(frozen=True)
class MountRow:
    source: Source
    target: str
    writable: bool
    what: str


def is_wiki_open(policy: Policy) -> bool:
    """A guard on the wiki's actions would mean nothing to a run that could write its files."""
    writes = (ActionCall(action, {}) for action in ("covey:wiki_write", "covey:wiki_append"))
    holding = [guard for guard in policy.guard if guard.effect != "allow"]
    return not any(names_action(guard, call, broad=True) for call in writes for guard in holding)


def mount_table(kind: RunKind, policy: Policy) -> list[MountRow]:
    """Parents come before what is mounted inside them."""
    open_wiki = is_wiki_open(policy)
    if kind == "outer":
        return [
            MountRow("home", HOME, True, "the task's own home, with scratch/"),
            MountRow(
                "repos", f"{HOME}/repos", False, "the task's checkouts, each with a .git that the host wrote"
            ),
            MountRow("wiki", f"{HOME}/wiki", open_wiki, "a copy of its pages of the agent's memory"),
        ]
    shared = policy.sub.home == "shared"
    return [
        MountRow("home", HOME, True, "a home of its own, per checkout"),
        MountRow("repos", f"{HOME}/repos", False, "the task's other checkouts, if their policies allow it")
        if shared
        else MountRow("empty", f"{HOME}/repos", False, "its own checkout, and any in dev:agent's also_read"),
        MountRow("checkout", CHECKOUT, True, "its checkout"),
        MountRow("git", f"{CHECKOUT}/.git", True, "a .git of its own, which the host never runs git in"),
        MountRow("wiki", f"{HOME}/wiki", shared and open_wiki, "a copy of its project's pages of the wiki"),
    ]
