"""What syncing adds to a usual task: all that the host writes for one, with and without it."""

from itertools import count
from pathlib import Path
from unittest import mock

from bench.environments import repository
from bench.startup import medians, scratch_state
from runner.checkout.core import git
from runner.checkout.publish.branches import look_at
from runner.checkout.publish.candidate import build_candidate
from runner.checkout.publish.commit import send
from runner.checkout.publish.plan import plan_commit
from runner.checkout.sources.lookup import source_for
from runner.checkout.workspace import Workspace
from runner.claude.home import sync_conversations
from runner.config.load import load_settings
from runner.runs.sub_run import record_changes
from runner.store.events.task import Notice
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.wall.spec import sandbox_user

LIMIT = 0.100
FILES, CHANGED, TURNS, OTHER_EVENTS = 500, 10, 60, 20

_numbers = count()


def _usual_task(repo: Path) -> None:
    """A notice stands for each further event that is synced. Money is synced beside the requests."""
    settings = load_settings()
    source, branch = source_for(str(repo), settings), f"fix-{next(_numbers)}"
    with TaskStore(settings.state).begin(TaskRequest("code", "Fix the total.")) as record:
        workspace = Workspace(settings.state, record.id, sandbox_user())
        checkout = workspace.checkout(source, settings, lambda _: None).checkout
        for number in range(CHANGED):
            (checkout.path / f"src/{number}.py").write_text(f"# {branch}\n" * 200)
        (transcripts := checkout.home_dir / ".claude/projects/shop").mkdir(parents=True)
        (transcripts / "session.jsonl").write_text("a line of output\n" * 2000 * TURNS)
        for number in range(OTHER_EVENTS):
            record.log.append(Notice(text=str(number)))
        sync_conversations(checkout.home_dir)
        record_changes(record, checkout)
        branches = look_at(checkout, source, branch)
        send(
            checkout,
            source,
            branch,
            build_candidate(checkout, source, branches, plan_commit(checkout), "Fix"),
        )
        record.seal("push")
        record.end(Outcome("done"))


def _without_syncing(repo: Path) -> None:
    with mock.patch("os.fsync"), mock.patch.dict(git._CONFIG, {"core.fsync": "none"}):
        _usual_task(repo)


def measure() -> list[tuple[str, float, float, float]]:
    with scratch_state() as state:
        files = {f"src/{number}.py": f"TOTAL = {number}\n" * 200 for number in range(FILES)}
        repo = Path(repository(state.root.parent / "shop", files))
        synced, unsynced = medians([lambda: _usual_task(repo), lambda: _without_syncing(repo)], 25)
    return [
        (f"syncing a task that changes and pushes {CHANGED} of {FILES} files", synced - unsynced, LIMIT, 1)
    ]
