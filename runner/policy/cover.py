"""Whether some guards match every call that another one matches. A yes is proven; a no is only likely."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from runner.config.forges import FORGES
from runner.policy import globs
from runner.policy.catalog import ACTIONS, has_project, is_bridged, names_of
from runner.policy.guards import ActionCall, condition_globs, names_action
from runner.policy.tables import Guard

_MAX_PIECES = 512
# The project's forge matters only to the actions that have aliases.
_BUILT_IN = [
    ActionCall(action, {}, forge=forge)
    for forge in (None, *FORGES)
    for action in ACTIONS
    if forge is None or names_of(action, forge) != names_of(action, None)
]


@dataclass(frozen=True)
class Calls:
    """A set of calls: a part of what one guard matches."""

    action: str
    """A built-in action, or a glob over bridged tools."""
    forge: str | None
    bridged: bool
    when: Mapping[str, tuple[str, ...]]
    broad: bool

    def examples(self) -> Iterator[ActionCall]:
        for filler, pick in product(("x", "", "example", "0"), (0, -1)):
            values = {key: globs.sample(options[pick], filler) for key, options in self.when.items()}
            if self.bridged:
                for action in (self.action, self.action.replace("*", "mcp:*", 1)):
                    name = globs.sample(action, filler)
                    if ":" in name.strip(":") and is_bridged(name.lower()):
                        yield ActionCall(name, values, bridged=True)
            else:
                project, path = values.pop("project", None), values.pop("paths", None)
                yield ActionCall(self.action, values, project, self.forge, () if path is None else (path,))


def may_be_bridged(guard: Guard) -> bool:
    return is_bridged(guard.action.lower())


def built_in_targets(guard: Guard, *, broad: bool) -> list[ActionCall]:
    """Each built-in action that the guard names, on each kind of project."""
    return [call for call in _BUILT_IN if names_action(guard, call, broad=broad)]


def reaches_out(guard: Guard, *, is_open: bool) -> bool:
    """Whether a project's guard holds for calls that name no project. `is_open`: once it is checked out."""
    on_project = {has_project(call.action) for call in built_in_targets(guard, broad=True)}
    return (False in on_project or may_be_bridged(guard)) and (is_open or True not in on_project)


def matched_by(guard: Guard, *, broad: bool) -> Iterator[Calls]:
    """Sets that together are all that the guard matches, small so that different guards can cover them."""
    when = {key: condition_globs(guard, key, broad=broad) for key in guard.when}
    pieces = [when]
    # Read narrowly, a list of values may need several of the globs at once, so those stay together.
    if broad and prod(map(len, when.values())) <= _MAX_PIECES:
        pieces = [
            {key: (glob,) for key, glob in zip(when, row, strict=True)} for row in product(*when.values())
        ]
    targets = [(call.action, call.forge, False) for call in built_in_targets(guard, broad=broad)]
    targets += [(guard.action, None, True)] * may_be_bridged(guard)
    return (Calls(*target, piece, broad) for target in targets for piece in pieces)


def is_covered(calls: Calls, guards: Sequence[Guard], *, broad: bool) -> bool:
    """Whether one of the guards, read broadly or narrowly, matches all of these calls."""
    return any(_covers(guard, calls, broad) for guard in guards)


def _covers(guard: Guard, calls: Calls, broad: bool) -> bool:
    if calls.broad and not broad:
        return False
    if calls.bridged:
        named = _all_covered([guard.action], [calls.action], broad)
    else:
        named = names_action(guard, ActionCall(calls.action, {}, forge=calls.forge), broad=broad)
    return named and all(
        key in calls.when and _all_covered(condition_globs(guard, key, broad=broad), calls.when[key], broad)
        for key in guard.when
    )


def _all_covered(wide: Sequence[str], narrow: Sequence[str], any_case: bool) -> bool:
    if set(narrow) <= set(wide):
        return True
    if any_case:
        wide, narrow = (
            [glob.lower() if glob.isascii() else glob for glob in side] for side in (wide, narrow)
        )
    return globs.all_covered(wide, narrow)
