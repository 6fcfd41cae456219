"""What goes to `saved/ID/` before a workspace is removed, under names that say whose work it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.base.errors import CoveyError, NoRoomError, is_no_room
from runner.base.stored import slug
from runner.checkout.changes.lists import ignored_paths
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.home_files import save_home, save_ignored
from runner.checkout.publish.saving import save_whole
from runner.checkout.workspace import Workspace
from runner.store.events.team import MemberHired
from runner.store.task_record import TaskRecord
from runner.upkeep.last_change import keep_last_change


def save_workspace(
    workspace: Workspace, users: Sequence[TaskRecord], folder: Path, checkouts: Sequence[Checkout]
) -> bool:
    """Gives whether there was work to save. The caller holds the checkouts' locks."""
    owner = next((record for record in users if record.id == folder.name), None)
    prefix = _prefix(workspace.root, owner) if owner else ""
    runs = [run for record in users for run in record.fold().runs.values() if not run.prepares]
    saved = [save_whole(checkout, folder, prefix) for checkout in checkouts]
    for one in checkouts:
        for record in users:
            keep_last_change(record, one)
        starts, name = [run.started for run in runs if run.checkout == str(one.path)], prefix + one.name
        saved.append(save_home(one.home_dir, folder / f"{name}.home", min(starts, default=0)))
        if starts:
            saved.append(save_ignored(one.path, ignored_paths(one), folder / f"{name}.ignored", min(starts)))
    return save_home(workspace.home_dir, folder / f"{prefix}home") or any(saved)


def save_scratch(root: Path, record: TaskRecord, folder: Path) -> bool:
    with explaining_a_full_disk():
        return save_home(root / "home", folder / f"{_prefix(root, record)}home", top="scratch")


def _prefix(root: Path, record: TaskRecord) -> str:
    task, part = record.fold(), root.name.partition(".")[2]
    if task.request.tries > 1:
        is_best = task.best and Path(task.best).parents[1].name == root.name
        return f"{part or 'try1'}-{'best-' if is_best else ''}"
    for hired in record.log.read(MemberHired):
        if hired.member == part:
            return f"{slug(hired.name, 40)}-{part}-"
    return part and f"{part}-"


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except (CoveyError, OSError) as error:
        if not is_no_room(error.__cause__ or error):
            raise
        raise NoRoomError(
            "The disk has no room to save its work. Free some space elsewhere, or with "
            "`covey gc --caches --yes`, and run `covey gc` again."
        ) from None
