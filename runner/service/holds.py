"""Why a task that is ready is not started. A fault of the install holds tasks back, and ends none."""

import time
from dataclasses import dataclass

from runner.base.disk import low_disk
from runner.base.errors import CoveyError, is_no_room, reason
from runner.config.settings import Settings
from runner.install.readiness import require_ready
from runner.providers.prices import Usage, load_prices, model_id, tariff_of
from runner.store.ledger import DailyLimit, dollars
from runner.store.task_request import TaskRequest
from runner.views.listing import TaskRow
from runner.wall.backend import Backend

DAY_IS_SPENT = "Too little is left of agent"
"""How the reason of a hold for the daily limit begins."""
# With less than this left of the day's limit, a task would start only to run out.
_USEFUL_USD = 0.25
_FIRST_REQUEST = Usage(cache_write_5m=20_000, output=1024)


@dataclass(frozen=True)
class Hold:
    reason: str
    is_fault: bool = True
    """False where the service itself is sound, as with the daily limit or one project's server."""
    project: str | None = None
    """The only one whose tasks it holds."""
    is_news: bool = True
    """False for a pause of which nobody needs to be told."""
    cause: str = ""
    """Names a cause whose reason may be put in other words while it lasts."""

    @property
    def identity(self) -> str:
        return self.cause or self.reason


def disk_hold(settings: Settings, why: str | None = None) -> Hold:
    why = why or str(low_disk(settings.state, settings.min_free_disk))
    if (mark := settings.state.filled_by).is_symlink():
        why += f" A run has filled it, and `covey show {mark.readlink()}` names what to delete."
    return Hold(why, cause="disk")


def hold_for(error: Exception, settings: Settings) -> Hold:
    return disk_hold(settings) if is_no_room(error) else Hold(reason(error))


class Holds:
    """Judges under one reading of the settings. Each method blocks."""

    def __init__(self, settings: Settings, backend: Backend) -> None:
        self._settings = settings
        self._backend = backend
        self._known: dict[TaskRequest, Hold | None] = {}

    def of(self, row: TaskRow) -> Hold | None:
        request = row.request
        if row.wake == "comeback" and row.cause == "daily_limit" and self._day_is_as_it_was(row):
            return self._spent(request.agent)
        alike = TaskRequest(
            request.kind,
            "",
            request.agent,
            request.policy,
            model=request.model,
            tightens_only=request.tightens_only,
        )
        if alike not in self._known:
            try:
                self._known[alike] = self.judge(alike)
            except (CoveyError, OSError) as error:
                self._known[alike] = hold_for(error, self._settings)
        return self._known[alike]

    def judge(self, request: TaskRequest) -> Hold | None:
        settings = self._settings
        agent, policy = require_ready(settings, self._backend, request)
        daily = settings.served_daily_usd(agent)
        prices = load_prices(settings.prices, policy.models.prices, settings.provider)
        tariff = tariff_of(prices, model_id(request.model or agent.model, settings.provider))
        useful = max(min(_USEFUL_USD, daily / 10), tariff.cost(_FIRST_REQUEST) if tariff else 0)
        left = DailyLimit.of(settings.state, agent.name, daily).remaining()
        # A limit that never pays for a request is not waited for: the task fails, and says so.
        return self._spent(agent.name) if left <= useful and (left < daily or not left) else None

    def _day_is_as_it_was(self, row: TaskRow) -> bool:
        agent = self._settings.agents.get(row.request.agent)
        same_day = time.gmtime(row.ended)[:3] == time.gmtime()[:3]
        return same_day and agent is not None and self._settings.served_daily_usd(agent) == row.daily_usd

    def _spent(self, name: str) -> Hold:
        limit = dollars(self._settings.served_daily_usd(self._settings.agents[name]))
        return Hold(
            f"{DAY_IS_SPENT} {name}'s {limit} a day. Its tasks wait for the next day (UTC), "
            "or for a higher `daily_usd`.",
            is_fault=False,
        )
