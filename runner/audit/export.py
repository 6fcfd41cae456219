"""The event logs as one stream, for a log system."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runner.base.state import StateDir
from runner.base.text import iso_time
from runner.store import jsonl
from runner.store.events.install import install_log
from runner.store.events.spending import AccountClosed, AccountOpened, SpendReserved
from runner.store.tasks import TaskStore

_BOOKKEEPING = (SpendReserved.TYPE, AccountOpened.TYPE, AccountClosed.TYPE)


class Export:
    """Gives each event once, a task at a time and in its log's order."""

    def __init__(self, state: StateDir, since: float = 0) -> None:
        self._state = state
        self._since = since
        self._offsets: dict[str | None, int] = {}

    def new(self) -> Iterator[dict[str, Any]]:
        for task in (None, *reversed(TaskStore(self._state).ids())):
            path = self._state.tasks / task / "events.jsonl" if task else install_log(self._state).path
            with suppress(FileNotFoundError):
                found, start = path.stat(), self._offsets.get(task, 0)
                if found.st_size > start and found.st_mtime + 1 >= self._since:
                    for stored, offset in jsonl.read(path, start):
                        self._offsets[task] = offset
                        yield from self._exported(task, offset, stored)

    def _exported(self, task: str | None, offset: int, stored: Any) -> Iterator[dict[str, Any]]:
        match stored:
            case {"type": str(kind), "at": int(at) | float(at), "data": dict(data)} if (
                self._since <= at < 1 << 36 and kind not in _BOOKKEEPING
            ):
                user = {"user": data["user"]} if data.get("user") else {}
                place = {"id": f"{task or 'install'}:{offset}", "task": task, "at": at, "time": iso_time(at)}
                yield {**place, "type": kind, **user, "data": data}
