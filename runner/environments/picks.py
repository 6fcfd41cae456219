"""Which candidate each suite uses, and how that is remembered."""

import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from runner.base.stored import digest
from runner.checkout.core.layout import Checkout
from runner.environments.detect import Suite
from runner.environments.recipes import Recipe
from runner.environments.snapshots import Snapshot
from runner.environments.tools import TOOLS_DIR
from runner.store.events.event import from_data

_THE_PROJECT = re.compile(r"""(?<= )(?:-e|--editable) (["']?)\.(?:\[[^]]*])?\1(?=[\s)]|$)""")
_NO_PROXY = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY"
# Without the last, a program would load the system's library of the same name, and crash.
_LINKING = {
    "CPATH": f"{TOOLS_DIR}/tools/include",
    **dict.fromkeys(("LIBRARY_PATH", "LD_RUN_PATH"), f"{TOOLS_DIR}/tools/lib"),
}
_MOST_KEPT = 8
# The cause of a failure may be an outage, or a fault of one commit.
_FAILURE_SECONDS = 24 * 3600
_FAILURE_SECONDS_ON_OTHER_TREES = 3600


@dataclass(frozen=True)
class Pick:
    """One of a suite's candidates, with what was mended in it."""

    index: int = 0
    tools: tuple[str, ...] = ()
    """These win over the candidate's own."""
    without: tuple[str, ...] = ()
    """The tools that could not be installed."""
    packages: tuple[str, ...] = ()
    """For pip."""
    links: bool = False
    """Whether the compiler has to find headers and libraries among the tools."""
    is_package: bool = True
    """Otherwise pip installs only the project's dependencies."""
    has_proxy: bool = True
    """Otherwise the check runs without the proxy's variables."""
    needs_terminal: bool = False
    passed_over: str = ""
    """Why a better candidate is not used."""
    is_for_one_tree: bool = False
    """Whether that may be the fault of the code, which the next commit may mend."""
    failure: str = ""
    """Why its tests did not run."""
    is_prepared: bool = True

    @property
    def is_settled(self) -> bool:
        return not (self.failure or self.passed_over)

    def recipe(self, suite: Suite) -> Recipe:
        recipe = suite.recipes[self.index]
        uses_uv = any(re.search(r"\buv sync\b", step) for step in recipe.setup)
        pip = (
            ["uv", "pip", "install", "--python", f"{recipe.path[0]}/python"]
            if uses_uv and recipe.path
            else []
        )
        added = (
            [shlex.join([*(pip or ["python", "-m", "pip", "install"]), *self.packages])]
            if self.packages
            else []
        )
        return replace(
            recipe,
            tools=tuple(one for one in (*self.tools, *recipe.tools) if one not in self.without),
            setup=(
                *(one if self.is_package else _without_project(one, recipe) for one in recipe.setup),
                *added,
            ),
            checks=tuple(map(self._check, recipe.checks)),
            env={**(_LINKING if self.links else {}), **recipe.env},
        )

    def _check(self, command: str) -> str:
        if self.needs_terminal:
            command = shlex.join(["script", "-qec", f"set -eo pipefail; {command}", "/dev/null"])
        return command if self.has_proxy else f"{_NO_PROXY} && {command}"


def _without_project(step: str, recipe: Recipe) -> str:
    """pip needs something to install, and always has itself. A sealed script keeps its own quotes."""
    if step.startswith("bash -eo") and len(words := shlex.split(step)) == 5:
        return shlex.join([*words[:4], _without_project(words[4], recipe)])
    return _THE_PROJECT.sub(lambda _: shlex.join(recipe.dependencies or ["pip"]), step)


@dataclass(frozen=True)
class Memory:
    """The picks for one set of candidates on one branch. Another branch's code has no say in them."""

    snapshot: Snapshot

    @classmethod
    def of(cls, checkout: Checkout, branch: str, candidates: object) -> "Memory":
        return cls(Snapshot.of(checkout.state, "picks", checkout.url, branch, digest(ascii(candidates))))

    def latest(self, files: str) -> tuple[Pick, ...] | None:
        """For these files if there are any, and else the newest."""
        entries = self._entries()
        entry = next((one for one in entries if one["files"] == files), next(iter(entries), None))
        return _picks(entry) if entry else None

    def known(self, files: str, policy: str) -> tuple[Pick, ...] | None:
        return _picks(entry) if (entry := self._entry(files, policy)) else None

    def holding(self, files: str, policy: str, tree: str) -> tuple[Pick, ...] | None:
        """Those that need no new try."""
        if not (entry := self._entry(files, policy)):
            return None
        picks, age, has_moved = _picks(entry), time.time() - entry["at"], entry["tree"] != tree
        is_old = any(
            (not pick.is_settled and age > _FAILURE_SECONDS)
            or (has_moved and pick.is_for_one_tree)
            or (has_moved and pick.failure and age > _FAILURE_SECONDS_ON_OTHER_TREES)
            for pick in picks
        )
        return None if is_old else picks

    def keep(self, picks: Sequence[Pick], files: str, policy: str, tree: str) -> None:
        """The caller holds the snapshot's lock."""
        entry = {
            "files": files,
            "policy": policy,
            "tree": tree,
            "at": time.time(),
            "picks": [*map(asdict, picks)],
        }
        self.snapshot.finish({"entries": [entry, *self._entries()][:_MOST_KEPT]})

    def _entry(self, files: str, policy: str) -> dict[str, Any] | None:
        return next(
            (one for one in self._entries() if (one["files"], one["policy"]) == (files, policy)), None
        )

    def _entries(self) -> list[dict[str, Any]]:
        return list((self.snapshot.use() or {}).get("entries", ()))


def _picks(entry: dict[str, Any]) -> tuple[Pick, ...]:
    return tuple(from_data(Pick, pick, str) for pick in entry["picks"])
