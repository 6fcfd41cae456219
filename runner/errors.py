"""The errors that users see. Each message says what happened, to what, and what to do next."""


class CoveyError(Exception):
    """The root of every error that covey-runner raises on purpose."""


class UsageError(CoveyError):
    """Wrong arguments, settings or policy, or something they name is missing."""


class NotFoundError(UsageError):
    """No task, run or approval has that id."""


class RefusedError(CoveyError):
    """The request is well formed, but a lock, a limit or a rule stands in its way."""


class SandboxError(CoveyError):
    """The engine or the container failed. A command that fails inside is a result, not this."""


class TargetError(CoveyError):
    """Git, a forge or another target system failed."""
