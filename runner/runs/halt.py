"""Ends a task of the service for trouble that will pass, from wherever in its work that is met."""

from dataclasses import dataclass, field

from runner.base.errors import NoRoomError, OutageError, is_no_room, reason
from runner.base.stop import Stop
from runner.store.task_state import Obstacle, Outcome
from runner.store.transitions import Cause

_CUT_OFF: dict[Cause | None, str] = {
    "restart": "the runner was restarted",
    "forge": "git or the forge could not be reached",
    "disk": "the host's disk was full",
}


@dataclass(frozen=True)
class Setback:
    outcome: Outcome
    obstacle: Obstacle


def why_cut_off(cause: Cause | None) -> str:
    """What a resumed model is told. Empty unless it was the host's trouble."""
    if cause not in _CUT_OFF:
        return ""
    return (
        f"You were cut off because {_CUT_OFF[cause]}. Your files are kept, and the "
        "processes that you started have ended. A call or command that had no result may be half done: "
        "look, and make it again if need be."
    )


def setback_of(error: Exception) -> Setback | None:
    """None for an error that waiting does not mend."""
    if is_no_room(error):
        size = error.size if isinstance(error, NoRoomError) else 0
        return Setback(Outcome("failed", error=reason(error), cause="disk"), Obstacle(size=size))
    if isinstance(error, OutageError):
        return Setback(
            Outcome("failed", error=str(error), cause="forge"),
            Obstacle(error.project, error.part, str(error)),
        )
    return None


@dataclass
class Halt:
    """A model that is handed such an error gives up or works around it, so its task is stopped instead."""

    stop: Stop | None = None
    """The task's. None where no service would go on with it."""
    setback: Setback | None = field(default=None, init=False)

    def on(self, error: Exception) -> bool:
        """Whether the task now ends for this error. Call it on the event loop."""
        if not (self.stop and (setback := setback_of(error))):
            return False
        self.setback = self.setback or setback
        self.stop.set()
        return True
