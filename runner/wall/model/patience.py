"""Waits out a provider's trouble for one run, within the policy's bound, and records that it does."""

import asyncio
import random
import time
from contextlib import suppress

from runner.base.threads import in_thread
from runner.base.units import format_duration
from runner.providers.refusal import Refusal
from runner.store.events.decisions import ModelAnswers, ModelAwaited, ModelGivenUp
from runner.store.events.event import Event
from runner.store.events.log import EventLog

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 20.0
UNKNOWN_ADDRESS_SECONDS = 10.0
"""The wait for an address that has never answered, which is more likely mistyped than down."""


class Patience:
    def __init__(self, seconds: float, log: EventLog, run: str) -> None:
        self.seconds = seconds
        self.trouble: Refusal | None = None
        """The latest failure, unless a reply has come since."""
        self.has_run_out = False
        self._log = log
        self._run = run
        self._since = self._met = 0.0
        self._failures = 0

    async def answered(self) -> None:
        if self.trouble:
            self.trouble, self.has_run_out, self._failures = None, False, 0
            await self._record(ModelAnswers(run=self._run))

    async def pause_after(self, trouble: Refusal, address_is_known: bool, subscription: str) -> float | None:
        """The seconds until the next attempt, or None where there is to be none."""
        now, bound = asyncio.get_running_loop().time(), self.seconds
        if self.trouble is None:
            self._since = now
        elif self.trouble.lacks_model and trouble.lacks_model:
            # Claude Code goes on to older models. The first is the one that was asked for.
            trouble = self.trouble
        self.trouble, self._failures, self._met = trouble, self._failures + 1, time.time()
        if trouble.trouble == "unreachable" and not address_is_known:
            bound = min(bound, UNKNOWN_ADDRESS_SECONDS)
        left = bound - (now - self._since)
        if not trouble.may_pass or left <= trouble.pause:
            self.has_run_out = trouble.may_pass and self.seconds > 0
            await self._record(
                ModelGivenUp(
                    run=self._run,
                    pause=trouble.pause,
                    model=trouble.model,
                    subscription=subscription,
                    too_old=trouble.is_too_old,
                )
            )
            return None
        # Uneven, so that the runs of a night do not all come back in the same moment.
        usual = min(FIRST_PAUSE * 2 ** min(self._failures - 1, 16), LONGEST_PAUSE) * random.uniform(0.75, 1)
        pause = min(max(trouble.pause, usual), left)
        await self._record(
            ModelAwaited(
                run=self._run,
                reason=self._told(trouble) if trouble.pause > LONGEST_PAUSE else trouble.reason,
                pause=round(pause, 1),
                until=round(time.time() + left),
                model=trouble.model,
                subscription=subscription,
            )
        )
        return pause

    def final(self, trouble: Refusal) -> Refusal:
        """The answer that makes Claude Code stop at once."""
        reason = self._told(trouble)
        if trouble.trouble == "busy":
            allowed = format_duration(self.seconds)
            reason += f" `models.outage_wait` allows a wait of {allowed}. Resume the task later."
        # Claude Code would repeat a request after some statuses, whatever the reply says.
        return Refusal(503 if trouble.may_pass else 403, reason)

    def _told(self, trouble: Refusal) -> str:
        reason = trouble.reason.removesuffix(" Try again.")
        end = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self._met + trouble.pause))
        pause = f" It asks for a pause of {format_duration(trouble.pause)}, until {end}."
        return reason + pause if trouble.pause else reason

    async def _record(self, event: Event) -> None:
        with suppress(OSError):
            await in_thread(self._log.append, event)
