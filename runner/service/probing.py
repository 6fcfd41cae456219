"""Finds out whether a trouble of the provider or of sandboxes is over."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from runner.base.errors import CoveyError
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.install.selftest import selftest
from runner.policy.resolve import task_policy
from runner.providers.prices import Tariff, load_prices, tariff_of
from runner.providers.probe import Answer
from runner.providers.upstream import ProviderRoute
from runner.service.trouble import Trouble, model_of, uptime
from runner.store.task_record import TaskRecord
from runner.views.listing import TaskRow
from runner.wall.backend import Backend
from runner.wall.model.probing import booked_probe

LONGEST_PAUSE = 15.0


async def probe(settings: Settings, backend: Backend, trouble: Trouble) -> None:
    """If it is due, mark it as over, or else say when to look again."""
    if trouble.is_too_old:
        with suppress(CoveyError, OSError):
            image = await in_thread(backend.image, settings.image)
            trouble.image = trouble.image or image.id
            trouble.is_over |= trouble.image != image.id
    elif trouble.is_due and not (trouble.is_over or trouble.needs_a_task(settings)):
        trouble.pause, asked = min(2 * trouble.pause, LONGEST_PAUSE), 0.0
        with suppress(CoveyError, OSError):  # A round says what is wrong with the install.
            if trouble.victim.cause == "install" and not trouble.model:
                image = await in_thread(backend.image, settings.image)
                await selftest(backend, settings.state, image.name)
            model = trouble.model or model_of(settings, trouble.victim)
            refusal = (await _ask(settings, trouble.victim, model)).trouble
            trouble.is_over = refusal is None
            if refusal:
                trouble.model, asked = trouble.model or refusal.model, refusal.pause
        trouble.due = uptime() + trouble.pause + asked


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
