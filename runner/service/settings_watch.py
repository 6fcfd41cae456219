"""The settings as the service follows them. It keeps the last ones that could be read."""

from runner.base.errors import UsageError
from runner.base.logs import logger
from runner.config.load import load_settings
from runner.config.settings import Settings

_UNTIL_A_RESTART = ("state_dir", "work_dir", "backend", "kubernetes", "accept_unenforced")


class SettingsWatch:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._taken = self._seen = self._stamp()

    def refresh(self) -> bool:
        """False while the file is being saved. Raises where it is broken. It blocks."""
        if (stamp := self._stamp()) == self._taken:
            return True
        if stamp and not stamp[1]:
            raise UsageError(f"{self.settings.config} is empty, as if it were half saved. Save it again.")
        settings = load_settings()
        # The first half of a file can be valid by itself, so a change has to stand for a whole round.
        if stamp != self._seen:
            self._seen = stamp
            return False
        kept = {name: getattr(self.settings, name) for name in _UNTIL_A_RESTART}
        self.settings, self._taken = settings.model_copy(update=kept), stamp
        logger.info("The settings were read again")
        return True

    def _stamp(self) -> tuple[int, int, int] | None:
        found = self.settings.config.stat() if self.settings.config else None
        return found and (found.st_mtime_ns, found.st_size, found.st_ino)
