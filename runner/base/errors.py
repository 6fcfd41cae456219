"""The errors that users see. Each message says what happened, to what, and what to do next."""

import errno
import os
from typing import Literal

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
RemotePart = Literal["fetch", "push", "api"]


class CoveyError(Exception):
    """The root of every error that covey-runner raises on purpose."""


class UsageError(CoveyError):
    """Wrong arguments, settings or policy, or something they name is missing."""


class NotFoundError(UsageError):
    """No task, run or approval has that id."""


class DamagedError(UsageError):
    """A stored file cannot be read."""

    def __init__(self, path: os.PathLike[str], fault: str) -> None:
        super().__init__(f"{path} {fault}")
        self.fault = fault


class RefusedError(CoveyError):
    """The request is well formed, but a lock, a limit or a rule stands in its way."""


class ForbiddenError(RefusedError):
    """This person may not do it."""


class NoRoomError(RefusedError):
    """The disk has too little free space. `size` is how many bytes above the floor were needed."""

    def __init__(self, message: str, size: int = 0) -> None:
        super().__init__(message)
        self.size = size


class SandboxError(CoveyError):
    """The engine or the container failed. A command that fails inside is a result, not this."""


class TargetError(CoveyError):
    """Git, a forge or another target system failed."""


class OutageError(TargetError):
    """It could not be reached or was out of order, so the same may succeed later."""

    project: str | None = None
    part: RemotePart = "api"

    def of(self, project: str | None, part: RemotePart = "api") -> "OutageError":
        """With the remote that failed, so that the service can ask it whether it is back."""
        self.project, self.part = project, part
        return self


def is_no_room(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in NO_ROOM
    is_from_git = isinstance(error, TargetError) and "remote:" not in str(error)
    return isinstance(error, NoRoomError) or (
        is_from_git and any(os.strerror(number) in str(error) for number in NO_ROOM)
    )


def reason(error: Exception) -> str:
    """An exception, in the words that a task's record keeps."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error) or type(error).__name__
    if error.errno in NO_ROOM:
        return "The disk of the state directory is full. Free some space, as with `covey gc`."
    place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
    return f"{error.strerror}{place}."
