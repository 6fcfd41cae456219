"""How much a supervisor can hand on. The budget itself has the last word, when the grant is made."""

from runner.store.accounts import Accounts
from runner.store.events.log import EventCursor, EventLog
from runner.store.ledger import to_usd
from runner.teams.roster import Member

_STEP = 10**5
"""A hundredth of a cent, in billionths of a dollar."""


class Grants:
    def __init__(self, log: EventLog, reserve: float) -> None:
        self._cursor = EventCursor(log, *Accounts.EVENTS)
        self._accounts = Accounts()
        self._reserve = reserve

    def most(self, supervisor: Member, ending: Member | None = None) -> float | None:
        """The most that can be granted, counting what `ending` would return. None if there is no limit."""
        for event in self._cursor.new():
            self._accounts.apply(event)
        account = self._accounts.by_name[supervisor.account]
        if (room := account.room()) is None:
            return None
        returning = self._accounts.by_name[ending.account].unspent_grant if ending else 0
        most = max(0, room[0] + returning - account.reserve(self._reserve))
        return to_usd(most - most % _STEP)
