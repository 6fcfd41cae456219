"""What the runner has pushed. It is written before each push, so a reply that gets lost loses nothing."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import digest, read_record, write_record
from runner.checkout.core.address import parse_address
from runner.checkout.core.layout import Checkout


@dataclass(frozen=True)
class Push:
    branch: str
    commit: str
    tree: str
    """The baseline with all of the branch that the checkout's files have too."""
    confirmed: bool = False
    target: str | None = None
    """Its own branch, once its request was merged and the checkout has been brought up to the target."""


def pushes_of(checkout: Checkout) -> list[Push]:
    """What the runner has pushed from this checkout, oldest first."""
    record = read_record(checkout.store / "pushes.json", pushes=list)
    return [Push(**push) for push in record["pushes"]] if record else []


def record_push(checkout: Checkout, push: Push) -> None:
    others = [
        known for known in pushes_of(checkout) if (known.branch, known.commit) != (push.branch, push.commit)
    ]
    write_record(checkout.store / "pushes.json", {"pushes": [asdict(each) for each in (*others, push)]})


@dataclass(frozen=True)
class BranchRecord:
    """The commits that the runner pushed to one branch. It outlives tasks, checkouts and mirrors."""

    state: StateDir
    url: str
    branch: str

    @property
    def path(self) -> Path:
        name = digest(*parse_address(self.url).identity, self.branch)
        return self.state.root / "branches" / f"{name}.json"

    def commits(self) -> list[str]:
        record = read_record(self.path, commits=list)
        return record["commits"] if record else []

    def target(self) -> str | None:
        """The branch that its changes are held against."""
        return (read_record(self.path, commits=list) or {}).get("target")

    def is_own(self) -> bool:
        """False also for a person's branch that a task was asked to commit to."""
        record = read_record(self.path, commits=list)
        return bool(record and record["commits"] and not record.get("is_guest"))

    def add(self, commit: str, target: str | None, *, is_new: bool = False) -> None:
        """`is_new` says that this commit makes the branch."""
        commits = list(dict.fromkeys([*self.commits(), commit]))
        facts = {"url": self.url, "branch": self.branch, "commits": commits, "target": target}
        write_record(self.path, facts | {"is_guest": not (is_new or self.is_own())})


def retarget(checkout: Checkout, url: str, branch: str, target: str) -> None:
    """Hold the branch's later changes against another target."""
    record = BranchRecord(checkout.state, url, branch)
    for commit in record.commits()[-1:]:
        record.add(commit, target)
    pushes = [replace(push, target=target) if push.branch == branch else push for push in pushes_of(checkout)]
    write_record(checkout.store / "pushes.json", {"pushes": [asdict(push) for push in pushes]})


def targets_of(state: StateDir, url: str) -> set[str]:
    """The branches of a repository that the runner's changes have been held against."""
    identity, targets = parse_address(url).identity, set()
    for path in (state.root / "branches").glob("*.json"):
        with suppress(DamagedError):  # It concerns only its own branch.
            record = read_record(path, url=str)
            if record and record.get("target") and parse_address(record["url"]).identity == identity:
                targets.add(record["target"])
    return targets
