"""When a project is looked at: after a webhook, at each poll, and again after a failure."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TypeVar, TypeVarTuple

from runner.app import App
from runner.base.background import alongside
from runner.base.credentials import scrubbed
from runner.base.errors import CoveyError, RefusedError, UsageError, reason
from runner.base.logs import logger
from runner.base.threads import in_thread
from runner.config.forges import Triggers
from runner.forges.interface import ApiError, Delivery
from runner.service.triggers.voice.outbox import Item
from runner.service.triggers.watch import ProjectWatch
from runner.views.index import TaskIndex

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_ROUND_SECONDS = 0.5
_FIRST_PAUSE = 2
_LONGEST_PAUSE = 60
_MAX_FAILURES = 30
"""After that, a webhook's look is left to the polls."""
_MAX_PENDING = 10_000
_AGAIN_SECONDS = (5, 15, 45, 120)
"""The pauses while the forge is still at work on a request. After them it is left to the polls."""
_SILENT_SECONDS = 10


class _Why(IntEnum):
    """The most urgent comes first."""

    WEBHOOK = 0
    CHANGED = 1
    AFFECTED = 2
    AGAIN = 3
    ITS_TURN = 4


@dataclass(frozen=True)
class _Try:
    due: float = 0
    failures: int = 0
    trouble: str = ""
    repeats: int = 0


class _Project:
    """A forge that is slow, down or wrong keeps only its own project waiting."""

    def __init__(
        self, name: str, app: Callable[[], App], index: TaskIndex, on_news: Callable[[], None]
    ) -> None:
        self._name, self._app, self._index, self._on_news = name, app, index, on_news
        self._pending: dict[tuple[_Why, Delivery], _Try] = {}
        self._rung = asyncio.Event()
        self._watch: ProjectWatch | None = None
        self._began: list[float] = []
        self._poll_trouble = self._said = ""
        self.polled: float | None = None

    @property
    def trouble(self) -> str:
        if (began := self._began[:1]) and (seconds := time.monotonic() - began[0]) > _SILENT_SECONDS:
            return f"It has been waiting for the forge for {seconds:.0f} s."
        return self._poll_trouble or next(
            (one.trouble for one in self._pending.copy().values() if one.trouble), ""
        )

    @property
    def triggers(self) -> Triggers | None:
        project = self._app().settings.projects.get(self._name)
        return project.triggers if project else None

    def ring(self, delivery: Delivery) -> None:
        if len(self._pending) < _MAX_PENDING:
            if delivery.item:
                self._pending[_Why.WEBHOOK, Delivery(sender=delivery.sender, item=delivery.item)] = _Try()
            if delivery.branch or not delivery.item:
                self._pending[_Why.AFFECTED, Delivery(commit=delivery.commit, branch=delivery.branch)] = (
                    _Try()
                )
        self._rung.set()

    async def run(self) -> None:
        async with alongside(self._keep_polling(), self._keep_rechecking()):
            while True:
                self._rung.clear()
                due = (key for key, one in self._pending.items() if one.due <= time.monotonic())
                if self._watch and self.triggers and (key := min(due, key=lambda key: key[0], default=None)):
                    await self._try(self._watch, *key)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ROUND_SECONDS):
                        await self._rung.wait()

    async def _keep_polling(self) -> None:
        """Beside the looks, so that neither a long list nor a long sweep keeps the other waiting."""
        last, longest = float("-inf"), float("inf")
        while True:
            if (triggers := self.triggers) and time.monotonic() >= last + min(triggers.poll_seconds, longest):
                last, longest = time.monotonic(), float("inf")
                try:
                    await self._poll(triggers)
                    self._poll_trouble = ""
                except Exception as error:
                    self._poll_trouble = self._complain("The forge cannot be asked", error)
                    longest = _LONGEST_PAUSE
            await asyncio.sleep(_ROUND_SECONDS)

    async def _keep_rechecking(self) -> None:
        """One at a time."""
        while True:
            while self._watch and self._watch.rechecks:
                item, recheck = self._watch.rechecks.popitem()
                try:
                    await self._app().recheck(recheck)
                except Exception as error:
                    self._complain(f"Number {item[1]} cannot be checked again for now", error)
            await asyncio.sleep(_ROUND_SECONDS)

    async def _poll(self, triggers: Triggers) -> None:
        if not self._watch:
            self._watch = await in_thread(ProjectWatch, self._app().state, self._name, self._index)
            self._rung.set()
            if self._watch.memory.is_new and triggers.secret_env and not triggers.poll:
                return  # No delivery can have been missed yet.
        changed, due = await self._ask(self._watch.poll, self._app(), triggers.poll_seconds)
        self.polled = time.time()
        self._add(_Why.ITS_TURN, due)
        # Put in anew, so that a new label goes before what earlier polls have left.
        left = {key: self._pending.pop(key) for key in list(self._pending) if key[0] == _Why.CHANGED}
        self._add(_Why.CHANGED, changed)
        self._pending |= left

    def _add(self, why: _Why, items: Iterable[Item]) -> None:
        for item in items:
            self._pending.setdefault((why, Delivery(item=item)), _Try())
        self._rung.set()

    async def _try(self, watch: ProjectWatch, why: _Why, delivery: Delivery) -> None:
        this = self._pending.pop((why, delivery))
        try:
            await self._serve(watch, why, delivery, this.repeats)
        except Exception as error:
            what = f"Number {delivery.item[1]}" if delivery.item else "A webhook"
            trouble = self._complain(f"{what} starts nothing for now", error)
            if isinstance(error, ApiError) and error.is_rate_limit:
                pause, failures = max(error.seconds, _FIRST_PAUSE, _ROUND_SECONDS), this.failures
            else:
                pause, failures = min(_FIRST_PAUSE * 2**this.failures, _LONGEST_PAUSE), this.failures + 1
            if failures <= _MAX_FAILURES:
                # What the settings or the item itself rule out is no trouble with the forge.
                trouble = "" if isinstance(error, RefusedError | UsageError) else trouble
                later = replace(this, due=time.monotonic() + pause, failures=failures, trouble=trouble)
                self._pending.setdefault((why, delivery), later)

    async def _serve(self, watch: ProjectWatch, why: _Why, delivery: Delivery, repeats: int) -> None:
        if not (item := delivery.item):
            self._add(_Why.AFFECTED, await self._ask(watch.affected, self._app(), delivery))
            if delivery.branch and repeats < 2:  # A forge takes a while to find a conflict.
                self._pending.setdefault((why, delivery), _later(repeats))
            return
        if why in (_Why.WEBHOOK, _Why.AGAIN):
            again: bool | None = await self._ask(watch.look, self._app(), item, delivery.sender)
        else:
            again = await self._ask(watch.look_if_changed, self._app(), item)
        if again is not None:
            self._on_news()
            self._pending.pop((_Why.AGAIN, Delivery(item=item)), None)
        if again and repeats < len(_AGAIN_SECONDS):
            self._pending[_Why.AGAIN, Delivery(item=item)] = _later(repeats)

    async def _ask(self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        self._began.append(began := time.monotonic())
        try:
            return await in_thread(function, *args)
        finally:
            self._began.remove(began)

    def _complain(self, what: str, error: Exception) -> str:
        # The text of any other error may quote a reply, which has not passed the issue filter.
        is_plain = isinstance(error, CoveyError | OSError)
        cause = reason(error) if is_plain else f"Its reply could not be handled ({type(error).__name__})."
        text = scrubbed(f"{what}: {cause}", self._app().settings.secrets())
        # A rate limit's message counts down, and is still the same news.
        if (
            news := "rate limit" if isinstance(error, ApiError) and error.is_rate_limit else text
        ) != self._said:
            self._said = news
            logger.warning("Project {}: {}", self._name, text)
        return text


def _later(repeats: int) -> _Try:
    return _Try(due=time.monotonic() + _AGAIN_SECONDS[repeats], repeats=repeats + 1)


class Schedule:
    def __init__(self, app: Callable[[], App], index: TaskIndex, on_news: Callable[[], None]) -> None:
        """`on_news` is called when a task may have become ready."""
        self._app, self._index, self._on_news = app, index, on_news
        self._projects: dict[str, _Project] = {}

    @property
    def troubles(self) -> dict[str, str]:
        """By project, why its forge is not being heard."""
        return {
            name: one.trouble for name, one in self._projects.copy().items() if one.trouble and one.triggers
        }

    @property
    def polled(self) -> dict[str, float]:
        """By project, when its forge last answered a poll."""
        return {name: one.polled for name, one in self._projects.copy().items() if one.polled}

    def ring(self, project: str, delivery: Delivery) -> None:
        self._project(project).ring(delivery)

    async def run(self) -> None:
        """Until it is cancelled. It follows the settings."""
        started = set()
        async with alongside() as background:
            while True:
                for name, project in self._app().settings.projects.items():
                    if project.triggers and name not in started:
                        started.add(name)
                        background.start(self._project(name).run())
                await asyncio.sleep(_ROUND_SECONDS)

    def _project(self, name: str) -> _Project:
        if name not in self._projects:
            self._projects[name] = _Project(name, self._app, self._index, self._on_news)
        return self._projects[name]
