"""Asks the forges which pull requests are open, since their tasks may have to go on."""

from runner.base.errors import CoveyError, reason
from runner.base.logs import logger
from runner.config.settings import Settings
from runner.forges.connect import connect
from runner.net.outbound import Outbound

_RESERVE = 0.5


class OpenRequests:
    """Asks once for each project. It blocks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: dict[str, set[int] | None] = {}

    def may_be_open(self, project: str, number: int) -> bool:
        """True also where the forge does not answer."""
        if project not in self._open:
            self._open[project] = self._ask(project)
        return (numbers := self._open[project]) is None or number in numbers

    def _ask(self, name: str) -> set[int] | None:
        if not ((project := self._settings.projects.get(name)) and project.forge):
            return set()  # No task could go on with it.
        try:
            with connect(Outbound.of(self._settings), project, reserve=_RESERVE) as forge:
                return set(forge.open_requests())
        except CoveyError as error:
            logger.warning("The tasks that have a pull request in {} are kept: {}", name, reason(error))
            return None
