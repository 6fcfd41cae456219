"""The scripts and the members that a call of a Node package manager or a monorepo's task runner names."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

MANAGERS = ("npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all")
MONOREPO_TOOLS = ("turbo", "lerna", "nx")

_IN_ALL = {
    "npm": {"-ws", "--ws", "--workspaces"},
    "pnpm": {"-r", "--recursive", "recursive"},
    "yarn": {"workspaces"},
    "bun": {"--workspaces"},
    "nx": {"run-many"},
}
_SELECTORS = {
    "npm": ("-w", "--workspace"),
    "pnpm": ("-F", "--filter", "--filter-prod"),
    "yarn": ("workspace",),
    "bun": ("-F", "--filter"),
    **dict.fromkeys(MONOREPO_TOOLS, ("-F", "--filter", "--scope")),
}
_TARGETS = ("-t", "--target", "--targets")
_NARROWING = {"--ignore", "--since", "--affected", "--include", "--exclude", "--projects", "-p", "--from"}


@dataclass(frozen=True)
class ScriptCall:
    names: tuple[str, ...]
    """The words that may name a script."""
    chosen: tuple[str, ...]
    """The members that its options name."""
    may_reach_members: bool
    reaches_all_members: bool


def read_call(tool: str, arguments: Sequence[str]) -> ScriptCall:
    selectors = _SELECTORS.get(tool, ())
    words: list[str] = []
    for word in arguments:
        parts = word.split("=", 1)
        words += parts if parts[0] in (*selectors, *_TARGETS) else [word]
    chosen = tuple(word for before, word in pairwise(words) if before in selectors)
    names = tuple(
        word
        for before, word in pairwise(["", *words])
        if before not in selectors and word not in selectors and not word.startswith("-") and "=" not in word
    )
    options = {word.partition("=")[0] for word in words}
    # One manager may hand its arguments to another, as in `npm exec pnpm -r test`.
    may_reach = tool in MONOREPO_TOOLS or not options.isdisjoint(set(selectors).union(*_IN_ALL.values()))
    is_for_all = not options.isdisjoint(_IN_ALL[tool]) if tool in _IN_ALL else tool in MONOREPO_TOOLS
    # For Yarn, `-p` means in parallel.
    narrowing = _NARROWING - {"-p"} if tool == "yarn" else _NARROWING
    return ScriptCall(names, chosen, may_reach, is_for_all and not chosen and options.isdisjoint(narrowing))
