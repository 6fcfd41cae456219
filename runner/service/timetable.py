"""Which firing of each heartbeat comes next, whatever the host's clock does."""

from collections.abc import Callable

from runner.base.logs import logger
from runner.config.settings import Settings
from runner.service.heartbeats import Beat, Skipped, beats
from runner.service.schedule import next_due

CATCH_UP_SECONDS = 3600
"""A firing that was missed while the service was down is made up for, once, within this time."""


class Timetable:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._handled: dict[tuple[str, tuple[str, str | None]], float] = {}
        self._fired: dict[str, float] = {}

    def next_firing(self, beat: Beat) -> float:
        """An edited schedule counts from now. One that comes back still owes what fell due meanwhile."""
        now = self._clock()
        if (key := (beat.name, beat.schedule)) not in self._handled:
            is_edited = any(name == beat.name for name, _ in self._handled)
            if last := None if is_edited else beat.last_scheduled():
                self._fired[beat.name] = last
            self._handled[key] = max(last or now, now - CATCH_UP_SECONDS)
        # A firing under a clock that was ahead must not silence those that fall due before its date.
        self._handled[key] = min(self._handled[key], now)
        due, fired = next_due(beat.heartbeat, self._handled[key]), self._fired.get(beat.name, 0)
        # Nor does a clock that was set back repeat the last one.
        if fired - CATCH_UP_SECONDS < due <= fired < (later := next_due(beat.heartbeat, due)):
            return later
        return due

    def fire(self, settings: Settings) -> None:
        """Those that are due. It blocks."""
        for beat in beats(settings):
            if self.next_firing(beat) <= (now := self._clock()):
                fired = beat.fire()
                self._fired[beat.name] = now
                for key in self._handled:
                    if key[0] == beat.name:
                        self._handled[key] = now
                news = (
                    f"is skipped: {fired.reason}" if isinstance(fired, Skipped) else f"fired: task {fired.id}"
                )
                logger.info("Heartbeat {} {}", beat.name, news)
