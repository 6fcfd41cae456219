"""Decides when a request's pipeline has failed in a way that the agent should hear of."""

import time
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from runner.forges.forge import Forge
from runner.forges.interface import Job, Pipeline, Request, latest

PATIENCE_SECONDS = 3600
"""How long a failure waits for other checks while nothing happens. Some stay pending for ever."""


@dataclass(frozen=True)
class Settled:
    failures: Pipeline
    """With only the failed checks that are news."""
    keys: tuple[str, ...] = ()
    """One for each of them, so that a check that fails later on the same commit is news too."""
    is_waiting: bool = False
    for_a_person: str | None = None
    """In the host's own words, a failure that no change of code can mend."""
    failing: tuple[str, ...] = ()
    """The names of the failed checks, news or not. Empty while the agent is still to hear of them."""


def judge_pipeline(forge: Forge, request: Request, ignore: Sequence[str], seen: Container[str]) -> Settled:
    """`seen` holds the keys that were acted on."""
    pipeline, commit = forge.pipeline(request), f"pipeline {request.number} {request.commit}"
    nothing = pipeline.model_copy(update={"checks": ()})
    checks = [one for one in pipeline.checks if not (one.is_optional or is_ignored(one, ignore))]
    failed = [one for one in checks if one.outcome == "failed" and f"{commit} {one.name}" not in seen]
    failing = tuple(dict.fromkeys(one.name for one in checks if one.outcome == "failed"))
    if not failed or commit in seen:  # Earlier releases stored one key for the whole commit.
        return Settled(nothing, failing=failing)
    if any(one.outcome == "pending" for one in checks):
        moved = latest(request.updated_at, *(one.changed_at for one in checks)) or request.updated_at
        if time.time() - datetime.fromisoformat(moved).timestamp() < PATIENCE_SECONDS:
            return Settled(nothing, is_waiting=True)
    mendable = tuple(one for one in failed if not one.beyond_code)
    cause = next((one.beyond_code for one in failed if one.beyond_code), None)
    return Settled(
        pipeline.model_copy(update={"checks": mendable}),
        tuple(dict.fromkeys(f"{commit} {one.name}" for one in mendable)),
        for_a_person=cause and f"The pipeline has a failure that no change of code can mend. {cause}",
        failing=failing,
    )


def is_ignored(check: Job, ignore: Sequence[str]) -> bool:
    """A name may have brackets, which a glob would read as a set."""
    name = check.name.casefold()
    return any(name == glob or fnmatchcase(name, glob) for glob in map(str.casefold, ignore))
