"""Holds the tasks that a trouble of the provider or of sandboxes concerns, until it is over."""

import time
from collections.abc import Sequence

from runner.config.settings import Settings
from runner.providers.credential import find_credential, subscription_mark
from runner.providers.prices import is_same_model, tier_of
from runner.service.holds import Hold
from runner.service.probing import probe
from runner.service.trouble import Trouble, model_named, model_of, uptime
from runner.store.events.decisions import ModelAnswers, ModelAwaited, ModelGivenUp
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE
from runner.views.listing import TaskRow
from runner.wall.backend import Backend

FIRST_PAUSE = 2.0
LONGEST_PAUSE_BETWEEN_TASKS = 900.0
"""Where only a real task can try."""
REPORTED_AFTER = 15.0
"""A run that waits for less than this is no news."""
_CAUSES = ("provider", "install", "subscription")


class Outage:
    """`observe` comes first in each round, and blocks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ended: dict[str, Trouble] = {}
        """By model, what has ended a task."""
        self._waiting: dict[str, Trouble] = {}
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
            if trouble.model and not trouble.trial and trouble.is_due:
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
            await probe(self._settings, backend, trouble)

    def _note_ending(self, row: TaskRow, ended: dict[str, Trouble], *, is_fresh: bool) -> None:
        new = self._met_by(row, f"Task {row.id} was ended by this, and it has not passed: {row.error}", 0)
        lacked_another = (
            row.cause == "install"
            and new.model
            and not is_same_model(new.model, model_of(self._settings, row))
        )
        if not is_fresh and (new.is_too_old or lacked_another):
            return  # The image or the task's model may have changed while no service ran.
        if (old := ended.get(new.model)) and new.needs_a_task(self._settings) and old.came_before(row):
            new.pause = min(2 * old.pause, LONGEST_PAUSE_BETWEEN_TASKS)
        new.due = max(new.due, new.met + new.pause)
        if old is None or (new.needs_a_task(self._settings) and new.due > old.due):
            ended[new.model] = new
        else:
            old.due = max(old.due, new.due)

    def _was_stopped(self, victim: TaskRow, now: TaskRow | None) -> bool:
        before = self._seen.get(victim.id)
        return bool(
            before and before.status != "stopped" and now and now.status == "stopped" and not now.ready
        )

    def _met_by(self, row: TaskRow, reason: str, grace: float) -> Trouble:
        """The log says which model it was and how long a pause was asked for, also after a restart."""
        log = TaskRecord(self._settings.state, row.id).log
        latest = {
            event.run: event
            for event in log.read(ModelAwaited, ModelGivenUp, ModelAnswers)
            if isinstance(event, ModelAwaited | ModelGivenUp | ModelAnswers)
            and event.at >= (row.started or 0)
        }
        failures = (event for event in latest.values() if not isinstance(event, ModelAnswers))
        now = uptime()
        if (last := max(failures, key=lambda event: event.at, default=None)) is None:
            return Trouble(reason, "", row, now, now + grace, FIRST_PAUSE)
        # Another Claude Code may take a newer model for the same alias.
        own = model_of(self._settings, row)
        model = own if tier_of(own) and tier_of(own) == tier_of(last.model) else last.model
        mark = subscription_mark(self._settings)
        is_past = row.cause == "subscription" and not (mark and last.subscription in ("", mark))
        # The event may be from a time when the clock was ahead.
        left = 0 if is_past else last.pause - max(0, time.time() - last.at)
        due, is_too_old = now + max(grace, left), isinstance(last, ModelGivenUp) and last.too_old
        return Trouble(reason, model, row, now, due, FIRST_PAUSE, is_too_old=is_too_old)

    def _told(self) -> list[Trouble]:
        lasting = (one for one in self._waiting.values() if uptime() - one.met >= REPORTED_AFTER)
        by_model = {one.model: one for one in reversed([*self._ended.values(), *lasting]) if not one.is_over}
        return list(by_model.values())

    def _hold(self, trouble: Trouble) -> Hold:
        """The trouble of a model that only single tasks ask for is no fault of the service."""
        if not trouble.model:
            return Hold(trouble.reason, cause="provider")
        usual = (model_named(self._settings, agent.model) for agent in self._settings.agents.values())
        reason = f"{trouble.reason} This holds only the tasks that use {trouble.model}."
        return Hold(
            reason,
            is_fault=any(is_same_model(trouble.model, model) for model in usual),
            cause=f"model {trouble.model}",
        )

    def _concerns(self, trouble: Trouble, row: TaskRow) -> bool:
        is_victim = row.id == trouble.victim.id
        return not trouble.model or is_victim or is_same_model(trouble.model, model_of(self._settings, row))

    def _may_try(self, trouble: Trouble, row: TaskRow) -> bool:
        is_due = trouble.needs_a_task(self._settings) and trouble.victim.status not in LIVE and trouble.is_due
        return is_due and (trouble.trial or row).id == row.id

    def _has_got_through(self, trouble: Trouble, row: TaskRow) -> bool:
        """Whether a task that started after the trouble has paid for a reply."""
        before = self._seen[row.id].cost_usd if row.id in self._seen else 0
        is_later = trouble.came_before(row) and self._concerns(trouble, row)
        return is_later and row.cost_usd > before and not (row.cause or row.waits_for)


def _way(settings: Settings, row: TaskRow) -> tuple[object, ...]:
    """The settings on which it depends what the provider says to this task."""
    route = (settings.provider, settings.base_url, settings.proxy, settings.no_proxy, settings.ca_file)
    return model_of(settings, row), find_credential(settings), *route


def _still_tries(chosen: TaskRow, row: TaskRow | None) -> bool:
    if row is None:
        return False
    return row.status in LIVE or (row.ready and not row.held and row.ended == chosen.ended)
