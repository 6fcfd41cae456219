"""The paths that `covey apply` holds back, since git or another tool of the person's would run them.

So is one that seems to hold a secret, which the person's next commit would publish.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.base.text import decode
from runner.checkout.core.git import Git, join_nul, split_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import commit_tree, differences, parents_of
from runner.checkout.sources.working_copy import holds_file
from runner.permission.leads.files import CommitFiles, WorkingFiles
from runner.permission.leads.held import Survey, state_of
from runner.permission.leads.lead import Lead
from runner.permission.leads.readers import leads_of
from runner.permission.leads.shell import command_leads
from runner.permission.secrets import Search
from runner.policy.guards import ActionCall, held_paths
from runner.policy.tables import Guard

_RUNS_A_COMMAND = re.compile(
    r"(alias|pager|filter|hook)\..*|.*\.(fsmonitor|editor|pager|\w*command|\w*cmd|textconv|driver|external"
    r"|helper|program|askpass)"
)
_INSTALLED = re.compile(r"(^|/)(site-packages|node_modules)/", re.IGNORECASE)


def held_in(
    checkout: Checkout,
    tree: str,
    guards: Sequence[Guard],
    forge: str | None,
    secrets: Mapping[str, str],
    root: Path,
    ours: str,
    paths: list[str],
) -> dict[str, str]:
    """Each with why. `tree` has the changes, and `ours` those paths as the working copy has them."""
    if not paths:
        return {}
    hooks, settings = _git_setup(root)
    survey = Survey([(WorkingFiles(root, hooks), settings), state_of(checkout.git, checkout.baseline)])
    links = survey.links(paths, CommitFiles(checkout.git, ours), CommitFiles(checkout.git, tree))
    call = ActionCall("git:commit", {}, checkout.project, forge, tuple(paths), links=links)
    held = dict.fromkeys(_ignored(root, paths), "your git ignores it, so you would not see it in a diff")
    held |= {path: "it is installed code" for path in paths if _INSTALLED.search(path)}
    for guard in guards:
        held |= {path: why or guard.why or "a guard names it" for path, why in held_paths([guard], call)}
    return held | _with_secrets(checkout, tree, secrets, paths)


def _with_secrets(
    checkout: Checkout, tree: str, known: Mapping[str, str], paths: list[str]
) -> dict[str, str]:
    git, search = checkout.git, Search(known)
    search.in_commit(git, commit_tree(git, tree, [checkout.baseline], "To be searched"))
    held = dict.fromkeys(paths, search.gave_up) if search.gave_up else {}
    # The search names one of the files that have the same content.
    blobs = {path: change.new.id for path, change in differences(git, checkout.baseline, tree).items()}
    for hit in reversed(search.hits):
        blob = blobs.get(hit.where.rpartition(":")[0])
        for path in paths:
            if blobs.get(path) == blob if blob else any(part in path for part in hit.parts):
                held[path] = f"it seems to hold a secret: {hit.what}"
    return held


def _git_setup(root: Path) -> tuple[list[Path], dict[str, list[Lead]]]:
    """The person's hooks, and what their configuration of git leads to."""
    listing = Git.of_user(root).run("config", "--list", "--show-scope", "-z")
    fields = split_nul(listing)
    git_dir = root / Git.of_user(root).text("rev-parse", "--git-common-dir")
    folders, leads = [git_dir / "hooks"], []
    for scope, setting in zip(fields[::2], fields[1::2], strict=True):
        key, _, value = setting.partition("\n")
        if scope == "command":
            continue  # The runner's own, which switches hooks off.
        if key == "core.hookspath":
            folders.append(root / os.path.expanduser(value))
        elif re.fullmatch(r"include(if\..*)?\.path", key):
            leads.append(Lead("includes", os.path.relpath(git_dir / os.path.expanduser(value), root)))
        elif _RUNS_A_COMMAND.fullmatch(key):
            leads += command_leads(value.removeprefix("!").replace(f"{root}/", "./"))
    leads += (Lead("takes hooks from", os.path.relpath(folder, root), "folder") for folder in folders)
    hooks = [hook for folder in folders for hook in folder.glob("*") if hook.suffix != ".sample"]
    for hook in hooks:
        # Those of a linked worktree, or of all repositories, lie outside and run here too.
        if not hook.parent.resolve().is_relative_to(root) and hook.is_file():
            leads.append(Lead("runs", os.path.relpath(hook.resolve(), root)))
            leads += leads_of(hook.name, decode(hook.read_bytes(), "replace"))
    return hooks, {"your git": leads}


def _ignored(root: Path, paths: list[str]) -> list[str]:
    """Git refuses to answer for a path behind a link or in a submodule, unless it leaves the index aside."""
    git = Git.of_user(root)
    asked = (f"./{path}" for path in paths if not any(holds_file(root, up) for up in parents_of(path)))
    found = git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=join_nul(asked), ok=(0, 1))
    tracked = set(split_nul(git.run("ls-files", "-z"))) if found else set()
    return [path for path in (one.removeprefix("./") for one in split_nul(found)) if path not in tracked]
