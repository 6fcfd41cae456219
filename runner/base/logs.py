"""Logs, which stay silent until a command or the embedding program turns them on."""

import sys

from loguru import logger

from runner.base.text import printable

__all__ = ["enable_logging", "logger"]

# This module loads late, so the embedding program may have chosen already. Loguru has no public way to ask.
if not any(name.startswith("runner.") for name, _ in logger._core.activation_list):  # type: ignore[attr-defined]
    logger.disable("runner")


def _write(line: str) -> None:
    sys.stderr.write(printable(line))


def enable_logging(level: str) -> None:
    logger.remove()
    # `diagnose` would print local variables, and with them secrets.
    logger.add(_write, level=level, format="{time:YYYY-MM-DD HH:mm:ss} {level} {message}", diagnose=False)
    logger.enable("runner")
