"""Whether people stand behind a commit. What a run wrote stays a run's, through a push and a new checkout."""

from pathlib import Path

from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import fork_point, last_seen
from runner.checkout.publish.message import TRAILER
from runner.checkout.publish.pushes import BranchRecord, targets_of

_ORIGIN = "refs/remotes/origin/"
_USUAL_DEFAULTS = ["main", "master", "trunk"]


def is_vouched(checkout: Checkout, commit: str) -> bool:
    """False for a fork's commit, and for one that holds a run's work which nobody has merged. It blocks."""
    if commit == checkout.baseline and not checkout.published:
        return False
    marked = ("rev-list", "--max-count=1", f"--grep=^{TRAILER}: ", commit)
    if not checkout.git.text(*marked):
        return True
    return not checkout.git.text(*marked, "--not", *_merged_into(checkout))


def vouched_ancestor(checkout: Checkout, commit: str) -> str | None:
    """Where the commit left the branches that people merge into. It blocks."""
    return fork_point(checkout.git, commit, _merged_into(checkout))


def default_branches(checkout: Checkout) -> list[str]:
    """A working copy's HEAD may be any branch, so its remote's default counts, or else the usual names."""
    source = Path(checkout.url)
    is_working_copy = source.is_absolute() and (source / ".git").exists()
    git = Git.of_user(source) if is_working_copy else Git.at(checkout.path / ".git")
    if head := git.text("symbolic-ref", f"{_ORIGIN}HEAD", ok=(0, 128)):
        return [head.removeprefix(_ORIGIN)]
    return _USUAL_DEFAULTS if is_working_copy else [checkout.ref] * checkout.from_head


def _merged_into(checkout: Checkout) -> list[str]:
    """The tips of the default branch and of the targets of changes. No run can push to any of them."""
    names = {*default_branches(checkout), *targets_of(checkout.state, checkout.url)}
    of_people = (name for name in names if not BranchRecord(checkout.state, checkout.url, name).commits())
    return [tip for name in of_people for tip in last_seen(checkout, name)]
