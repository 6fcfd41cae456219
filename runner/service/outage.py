"""Holds the tasks that a trouble of the provider or of sandboxes concerns, and finds out when it is over."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runner.base.errors import CoveyError
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.install.selftest import selftest
from runner.policy.resolve import task_policy
from runner.providers.credential import find_credential, is_subscription, subscription_mark
from runner.providers.prices import Tariff, is_same_model, load_prices, model_id, tariff_of, tier_of
from runner.providers.probe import Answer
from runner.providers.upstream import ProviderRoute
from runner.service.holds import Hold
from runner.store.events.decisions import ModelAnswers, ModelAwaited, ModelGivenUp
from runner.store.task_state import LIVE
from runner.store.tasks import TaskRecord
from runner.views.listing import TaskRow
from runner.wall.backend import Backend
from runner.wall.model.probing import booked_probe

FIRST_PAUSE = 2.0
LONGEST_PAUSE = 15.0
LONGEST_PAUSE_BETWEEN_TASKS = 900.0
"""Where only a real task can try."""
REPORTED_AFTER = 15.0
"""A run that waits for less than this is no news."""
_CAUSES = ("provider", "install", "subscription")


@dataclass
class _Trouble:
    reason: str
    model: str
    """Empty where it concerns every task."""
    victim: TaskRow
    met: float
    due: float
    """When to find out whether it has passed."""
    pause: float
    trial: TaskRow | None = None
    """The task that was let through to find out."""
    is_over: bool = False
    is_too_old: bool = False
    """The model needs a newer Claude Code. No request of the host's can tell when it has one."""
    image: str = ""
    """The id of the image that is too old."""


class Outage:
    """`observe` comes first in each round, and blocks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ended: dict[str, _Trouble] = {}
        """By model, what has ended a task."""
        self._waiting: dict[str, _Trouble] = {}
        """By task, what one of its runs waits for."""
        self._seen: dict[str, TaskRow] = {}

    @property
    def holds(self) -> list[Hold]:
        return [self._hold(trouble) for trouble in self._told()]

    def hold_of(self, row: TaskRow) -> Hold | None:
        """Ask this last, since a task that it does not hold may be the one that is to try."""
        troubles = [one for one in self._told() if self._concerns(one, row)]
        if holding := next((one for one in troubles if not self._may_try(one, row)), None):
            return self._hold(holding)
        for trouble in troubles:
            trouble.trial = row
        return None

    def delays(self, row: TaskRow) -> bool:
        """Whether a run has just begun to wait for what this task would meet too."""
        return any(not one.is_over and self._concerns(one, row) for one in self._waiting.values())

    def observe(self, settings: Settings, rows: Sequence[TaskRow], driven: set[str]) -> None:
        """`driven` are the tasks that this process has started."""
        present, orphans = {row.id: row for row in rows}, set()
        for trouble in self._ended.values():
            trouble.is_over |= _way(settings, trouble.victim) != _way(self._settings, trouble.victim)
            if not trouble.is_over and self._was_stopped(trouble.victim, present.get(trouble.victim.id)):
                # Another task that it has ended keeps the hold.
                trouble.is_over = True
                orphans |= {row.id for row in rows if row.ready and self._concerns(trouble, row)}
        self._settings = settings
        for trouble in self._ended.values():
            trouble.is_over |= any(self._has_got_through(trouble, row) for row in rows)
            if trouble.trial and not _still_tries(trouble.trial, present.get(trouble.trial.id)):
                trouble.trial = None
            if trouble.model and not trouble.trial and time.time() >= trouble.due:
                trouble.is_over |= not any(row.ready and self._concerns(trouble, row) for row in rows)
        ended = {one.model: one for one in self._ended.values() if not one.is_over}
        for row in rows:
            is_new = row.id in orphans or row.id not in self._seen or self._seen[row.id].ended != row.ended
            if row.cause in _CAUSES and is_new and (row.wake == "comeback" or row.id in driven):
                self._note_ending(row, ended, is_fresh=row.id in driven)
        self._ended, self._seen = ended, present
        self._waiting = {
            row.id: self._waiting.get(row.id) or self._met_by(row, row.waits_for, REPORTED_AFTER)
            for row in rows
            if row.status == "running" and row.waits_for and row.id in driven
        }

    async def ask(self, backend: Backend) -> None:
        """Make one request for each trouble that is due, booked to the task that met it."""
        for trouble in (*self._ended.values(), *self._waiting.values()):
            if trouble.is_too_old:
                with suppress(CoveyError, OSError):
                    image = await in_thread(backend.image, self._settings.image)
                    trouble.image = trouble.image or image.id
                    trouble.is_over |= trouble.image != image.id
            elif not (trouble.is_over or self._needs_a_task(trouble)) and time.time() >= trouble.due:
                trouble.pause, asked = min(2 * trouble.pause, LONGEST_PAUSE), 0.0
                with suppress(CoveyError, OSError):  # A round says what is wrong with the install.
                    if trouble.victim.cause == "install" and not trouble.model:
                        image = await in_thread(backend.image, self._settings.image)
                        await selftest(backend, self._settings.state, image.name)
                    model = trouble.model or _model_of(self._settings, trouble.victim)
                    refusal = (await _ask(self._settings, trouble.victim, model)).trouble
                    trouble.is_over = refusal is None
                    if refusal:
                        trouble.model, asked = trouble.model or refusal.model, refusal.pause
                trouble.due = time.time() + trouble.pause + asked

    def _note_ending(self, row: TaskRow, ended: dict[str, _Trouble], *, is_fresh: bool) -> None:
        new = self._met_by(row, f"Task {row.id} was ended by this, and it has not passed: {row.error}", 0)
        lacked_another = (
            row.cause == "install"
            and new.model
            and not is_same_model(new.model, _model_of(self._settings, row))
        )
        if not is_fresh and (new.is_too_old or lacked_another):
            return  # The image or the task's model may have changed while no service ran.
        if (old := ended.get(new.model)) and self._needs_a_task(new) and (row.started or 0) > old.met:
            new.pause = min(2 * old.pause, LONGEST_PAUSE_BETWEEN_TASKS)
        new.due = max(new.due, new.met + new.pause)
        if old is None or (self._needs_a_task(new) and new.due > old.due):
            ended[new.model] = new
        else:
            old.due = max(old.due, new.due)

    def _was_stopped(self, victim: TaskRow, now: TaskRow | None) -> bool:
        before = self._seen.get(victim.id)
        return bool(
            before and before.status != "stopped" and now and now.status == "stopped" and not now.ready
        )

    def _met_by(self, row: TaskRow, reason: str, grace: float) -> _Trouble:
        """The log says which model it was and how long a pause was asked for, also after a restart."""
        log = TaskRecord(self._settings.state, row.id).log
        latest = {
            event.run: event
            for event in log.read(ModelAwaited, ModelGivenUp, ModelAnswers)
            if isinstance(event, ModelAwaited | ModelGivenUp | ModelAnswers)
            and event.at >= (row.started or 0)
        }
        failures = (event for event in latest.values() if not isinstance(event, ModelAnswers))
        now = time.time()
        if (last := max(failures, key=lambda event: event.at, default=None)) is None:
            return _Trouble(reason, "", row, now, now + grace, FIRST_PAUSE)
        # Another Claude Code may take a newer model for the same alias.
        own = _model_of(self._settings, row)
        model = own if tier_of(own) and tier_of(own) == tier_of(last.model) else last.model
        mark = subscription_mark(self._settings)
        is_past = row.cause == "subscription" and not (mark and last.subscription in ("", mark))
        asked_until = 0 if is_past else last.at + last.pause
        due, is_too_old = max(now + grace, asked_until), isinstance(last, ModelGivenUp) and last.too_old
        return _Trouble(reason, model, row, now, due, FIRST_PAUSE, is_too_old=is_too_old)

    def _told(self) -> list[_Trouble]:
        lasting = (one for one in self._waiting.values() if time.time() - one.met >= REPORTED_AFTER)
        by_model = {one.model: one for one in reversed([*self._ended.values(), *lasting]) if not one.is_over}
        return list(by_model.values())

    def _hold(self, trouble: _Trouble) -> Hold:
        """The trouble of a model that only single tasks ask for is no fault of the service."""
        if not trouble.model:
            return Hold(trouble.reason, cause="provider")
        usual = (_model(self._settings, agent.model) for agent in self._settings.agents.values())
        reason = f"{trouble.reason} This holds only the tasks that use {trouble.model}."
        return Hold(
            reason,
            is_fault=any(is_same_model(trouble.model, model) for model in usual),
            cause=f"model {trouble.model}",
        )

    def _concerns(self, trouble: _Trouble, row: TaskRow) -> bool:
        is_victim = row.id == trouble.victim.id
        return not trouble.model or is_victim or is_same_model(trouble.model, _model_of(self._settings, row))

    def _needs_a_task(self, trouble: _Trouble) -> bool:
        """The host asks nothing with a subscription token. It can still see whether a sandbox starts."""
        return is_subscription(self._settings) and bool(trouble.model or trouble.victim.cause != "install")

    def _may_try(self, trouble: _Trouble, row: TaskRow) -> bool:
        is_due = (
            self._needs_a_task(trouble) and trouble.victim.status not in LIVE and time.time() >= trouble.due
        )
        return is_due and (trouble.trial or row).id == row.id

    def _has_got_through(self, trouble: _Trouble, row: TaskRow) -> bool:
        """Whether a task that started after the trouble has paid for a reply."""
        before = self._seen[row.id].cost_usd if row.id in self._seen else 0
        is_later = (row.started or 0) > trouble.met and self._concerns(trouble, row)
        return is_later and row.cost_usd > before and not (row.cause or row.waits_for)


def _model_of(settings: Settings, row: TaskRow) -> str:
    agent = settings.agents.get(row.request.agent)
    return _model(settings, row.request.model or (agent.model if agent else None))


def _model(settings: Settings, name: str | None) -> str:
    return model_id(name, settings.provider, subscribed=is_subscription(settings))


def _way(settings: Settings, row: TaskRow) -> tuple[object, ...]:
    """The settings on which it depends what the provider says to this task."""
    route = (settings.provider, settings.base_url, settings.proxy, settings.no_proxy, settings.ca_file)
    return _model_of(settings, row), find_credential(settings), *route


def _still_tries(chosen: TaskRow, row: TaskRow | None) -> bool:
    if row is None:
        return False
    return row.status in LIVE or (row.ready and not row.held and row.ended == chosen.ended)


async def _ask(settings: Settings, victim: TaskRow, model: str) -> Answer:
    """What cannot be booked is not asked. The task then finds out by itself."""
    route, record = await in_thread(ProviderRoute.of, settings), TaskRecord(settings.state, victim.id)
    tariff = tariff_of(await in_thread(_prices, settings, victim), model)
    if tariff is None or not await in_thread(record.exists):
        return Answer()
    return await booked_probe(route, model, tariff, await in_thread(record.budget), "task")


def _prices(settings: Settings, victim: TaskRow) -> Mapping[str, Tariff]:
    own: Mapping[str, Any] = {}
    with suppress(CoveyError):  # One task's broken policy must not hold the others.
        own = task_policy(
            settings, settings.agents.get(victim.request.agent), victim.request.policy
        ).models.prices
    return load_prices(settings.prices, own, settings.provider)
