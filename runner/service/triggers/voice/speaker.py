"""Brings one project's forge up to date with what the host has to say. It blocks."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import NamedTuple

from runner.base.credentials import scrubbed
from runner.base.errors import reason
from runner.base.logs import logger
from runner.base.state import StateDir
from runner.base.stop import GivenUp, give_up_if_stopped
from runner.base.stored import digest
from runner.base.text import paragraphs
from runner.config.settings import Project, Settings
from runner.forges import writing
from runner.forges.connect import connect
from runner.forges.forge import Forge
from runner.forges.interface import ApiError
from runner.forges.reading import Screen
from runner.net.outbound import Outbound
from runner.service.triggers.voice.answers import answers, endings_in
from runner.service.triggers.voice.book import Book, item_named, item_of, key_of
from runner.service.triggers.voice.facts import Facts
from runner.service.triggers.voice.outbox import Item, Outbox
from runner.service.triggers.voice.scene import Quotations, Scene
from runner.service.triggers.voice.standing import standing_of
from runner.service.triggers.voice.status import COST, status_text, summary
from runner.store.events.voice import Delivered, ReactionOwed, RemarkOwed, StatusShown
from runner.store.task_record import TaskRecord
from runner.store.task_state import ASKING, LIVE
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE, _LONGEST_AFTER_A_REFUSAL = 20, 600
_NEWS_SECONDS = 3
"""The least time between two edits while a task runs."""
_COST_SECONDS = 30, 600
"""Where only the cost has changed, the time between edits grows with the run, within these bounds."""
_KEPT = 64
_AT_ONCE = 100
_LOOK_SECONDS = 1
"""The service's own rounds keep the index fresher than this, but there are none while it drains."""


class _Edit(NamedTuple):
    """Of the status of a task that is running."""

    at: float
    without_cost: str
    start: int

    @classmethod
    def of(cls, facts: Facts, text: str) -> "_Edit":
        rest = [line for line in text.split("\n") if not line.startswith(COST)]
        return cls(time.monotonic(), digest(repr((rest, facts.figure))), facts.task.starts)

    def is_too_soon(self, last: "_Edit", facts: Facts) -> bool:
        age = time.time() - (facts.task.started or 0)
        for_cost = min(max(age / 2, _COST_SECONDS[0]), _COST_SECONDS[1])
        return self.at - last.at < (for_cost if self.without_cost == last.without_cost else _NEWS_SECONDS)


class Speaker:
    def __init__(self, state: StateDir, project: str) -> None:
        self._name = project
        self._outbox = Outbox(state, project)
        self._book = Book(self._outbox.log)
        self._record = lru_cache(_KEPT)(partial(TaskRecord, state))
        self._quotations: Quotations = {}
        self._edits: dict[Item, _Edit] = {}
        self._setbacks: dict[object, tuple[float, int]] = {}
        """When each piece of work is due again, and how often it has failed."""
        self._tick: int | None = None
        self._due: dict[Item, float] = {}
        """When each item whose status may change is to be checked."""
        self._unchecked: list[Item] = []
        self._account: tuple[Project, str | None] | None = None

    def round(self, settings: Settings, index: TaskIndex) -> None:
        book, tick = self._book, index.refresh(unless_within=_LOOK_SECONDS)
        book.catch_up()
        scene = Scene(settings, settings.project(self._name), book, index)
        self._deliver(scene, ReactionOwed)
        if index.unread:
            return  # What it says of costs and branches rests on all tasks.
        if len(self._quotations) > _KEPT:
            self._quotations.clear()
        self._note_changes(scene, None if self._tick is None else index.changed(self._tick))
        self._tick = tick
        self._due |= dict.fromkeys(self._unchecked[-_AT_ONCE:], 0)
        del self._unchecked[-_AT_ONCE:]
        for item in [item for item, due in self._due.items() if due <= time.time()]:
            self._check(scene, item)
        book.catch_up()
        self._deliver(scene, RemarkOwed)

    def _note_changes(self, scene: Scene, changed: list[str] | None) -> None:
        """After a start, or where very much has changed, every item is checked, some in each round."""
        book = self._book
        if changed is None or len(changed) > _AT_ONCE:
            rows = [row for status in ASKING for row in scene.find("status", status)] + scene.find("active")
            self._adopt(sorted(rows, key=lambda row: row.id, reverse=True))
            self._unchecked = list(book.tasks)
            tasks = [row.id for row in scene.find("active")]
        else:
            self._adopt(list(filter(None, map(scene.row, sorted(changed, reverse=True)))))
            tasks = changed
        if changed is not None:
            openers = (scene.find("request", self._name, number) for number in book.touched_requests)
            tasks = [*tasks, *book.touched, *(row.id for rows in openers for row in rows)]
        self._due |= dict.fromkeys(scene.items_on(tasks), 0)
        book.touched.clear()
        book.touched_requests.clear()

    def _check(self, scene: Scene, item: Item) -> None:
        """It stays due until a round finds that its status is the one on the forge."""
        shown, is_on_record = self._book.shown.get(item), scene.row(self._book.tasks[item][-1])
        if is_on_record and (stamp := scene.stamp(item)) != (shown and shown.stamp):
            self._attempt(scene, item, item, partial(self._update, scene, item, stamp))
        elif is_on_record and (expiry := scene.next_expiry(item)) < math.inf:
            self._due[item] = expiry
        else:
            del self._due[item]

    def _adopt(self, rows: Sequence[TaskRow]) -> None:
        """Unfinished tasks that no look has announced: an earlier release's, or from before a crash."""
        for row in reversed(rows):
            is_active, asked = row.ready or row.status in LIVE, row.request
            if row.id in self._book.demands or not asked.topic or not (is_active or row.status in ASKING):
                continue
            item = item_named(asked.topic) if asked.scope[:1] == (self._name,) else None
            if item and (is_active or item not in self._book.tasks):
                self._outbox.follow(item, row.id, asked.user.partition(":")[2])
                self._book.catch_up()

    def _deliver(self, scene: Scene, kind: type[ReactionOwed | RemarkOwed]) -> None:
        for key, owed in list(self._book.owed.items()):
            if isinstance(owed, kind):
                self._attempt(scene, key, item_of(owed), partial(self._say, scene, key, owed))

    def _attempt(self, scene: Scene, key: object, item: Item, work: Callable[[], None]) -> None:
        """Work that fails is tried again later, and holds up no other."""
        due, failures = self._setbacks.get(key, (0, 0))
        if time.monotonic() < due:
            return
        give_up_if_stopped()
        try:
            work()
            self._setbacks.pop(key, None)
        except GivenUp:
            raise
        except Exception as error:
            is_refusal = isinstance(error, ApiError) and not error.is_rate_limit
            longest = _LONGEST_AFTER_A_REFUSAL if is_refusal else _LONGEST_PAUSE
            pause = min(_FIRST_PAUSE * 2 ** min(failures, 10), longest)
            self._setbacks[key] = (time.monotonic() + pause, failures + 1)
            if not failures:
                why = scrubbed(reason(error), scene.settings.secrets())
                logger.warning("Project {}: {} {} cannot be told for now: {}", self._name, *item, why)

    def _say(self, scene: Scene, key: str, owed: ReactionOwed | RemarkOwed) -> None:
        item = item_of(owed)
        if isinstance(owed, RemarkOwed):
            self._write(scene, item, owed.key, paragraphs(owed.text, self._state_of(scene, owed.task)))
        else:
            try:
                with _connected(scene) as forge:
                    forge.react(*item, owed.comment, on_diff=owed.on_diff)
            except ApiError as error:  # GitLab also refuses a reaction that is there already.
                if error.is_rate_limit:
                    raise
        self._outbox.add(Delivered(key=key))

    def _state_of(self, scene: Scene, task: str | None) -> str:
        if task is None or task not in self._book.demands or not scene.row(task):
            return ""
        standing = standing_of(facts := self._facts(scene, task))
        return paragraphs(summary(facts, standing), standing.go_on)

    def _update(self, scene: Scene, item: Item, stamp: str) -> None:
        """Owe the answers that are due, and then show the status."""
        task, shown, last = self._book.tasks[item][-1], self._book.shown.get(item), self._edits.get(item)
        facts = self._facts(scene, task)
        has_run_on = last and facts.task.status in LIVE and last.start == facts.task.starts
        text = status_text(facts, with_report=bool(has_run_on) or not self._owe_answers(facts))
        edit = _Edit.of(facts, text)
        is_running = facts.task.status in LIVE or any(row.status in LIVE for row in facts.queued)
        if is_running and last and shown and shown.digest and edit.is_too_soon(last, facts):
            return
        comment, wording = shown.comment if shown else None, digest(repr(text))
        if not shown or shown.digest != wording:
            comment = self._write(scene, item, "status", text, comment)
        self._edits.pop(item, None)
        if is_running:
            self._edits[item] = edit
        self._outbox.add(
            StatusShown(kind=item[0], number=item[1], comment=comment, digest=wording, stamp=stamp)
        )

    def _owe_answers(self, facts: Facts) -> bool:
        """Whether one of them holds the task's last message."""
        due = list(answers(facts, endings_in(self._record(facts.task.id).log)))
        for answer in due:
            if key_of(answer.item, answer.key) not in self._book.keys:
                self._outbox.remark(answer.item, answer.key, answer.text())
        return any(answer.has_last_report for answer in due)

    def _facts(self, scene: Scene, task: str) -> Facts:
        return scene.facts(self._record(task).state(), partial(self._account_on, scene), self._quotations)

    def _write(self, scene: Scene, item: Item, key: str, text: str, known: int | None = None) -> int | None:
        """None where the issue or the request is gone."""
        screen = Screen(scene.project.issues, self._account_on(scene))
        directory = writing.directory_of(scene.settings.state, scene.project)
        with _connected(scene) as forge:
            try:
                return writing.keep_comment(forge, screen, directory, item, key, text, known)
            except ApiError as error:
                if error.status not in (404, 410):
                    raise
                forge.repository()  # It raises too, where the token has lost sight of the whole project.
                return None

    def _account_on(self, scene: Scene) -> str | None:
        if not self._account or self._account[0] != scene.project:
            with _connected(scene) as forge:
                self._account = (scene.project, forge.account())
        return self._account[1]


def _connected(scene: Scene) -> AbstractContextManager[Forge]:
    return connect(Outbound.of(scene.settings), scene.project)
