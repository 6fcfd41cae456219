"""What an unrestricted pod has shown: an image's id and variables, and that it reaches the closed port."""

import os
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.base.errors import CoveyError, DamagedError
from runner.base.state import xdg_dir
from runner.base.stop import give_up_if_stopped
from runner.base.stored import digest, read_record, write_record
from runner.wall.confinement import Facts
from runner.wall.spec import Image

_KEPT_SECONDS = 3600
_FAILURE_SECONDS = 30
"""So that a service which asks in every round does not make a pod in each."""
_NOT_THE_IMAGES = ("HOSTNAME", "HOME", "PWD", "OLDPWD", "SHLVL", "_")
_surveying: dict[Path, threading.Lock] = {}


class Surveys:
    """They are kept between commands. Each run holds its own image's id against the survey's."""

    def __init__(self, survey: Callable[[str], tuple[Facts, str]]) -> None:
        self._survey = survey
        self._failures: dict[Path, tuple[float, CoveyError]] = {}

    def of(self, image: str, place: str) -> Image:
        path = _path(image, place)
        with _turn(path):
            with suppress(DamagedError):
                known = read_record(path, id=str, env=dict, at=float)
                if known and 0 <= time.time() - known["at"] < _KEPT_SECONDS:
                    return Image(image, known["id"], known["env"])
            if path in self._failures and time.monotonic() < self._failures[path][0]:
                raise self._failures[path][1].with_traceback(None)
            try:
                facts, image_id = self._survey(image)
            except CoveyError as error:
                self._failures[path] = time.monotonic() + _FAILURE_SECONDS, error
                raise
            entries = (
                entry.partition("=")
                for entry in os.fsdecode(b64decode(facts["environment"])).split("\0")[:-1]
            )
            env = {
                name: value
                for name, _, value in entries
                if name not in _NOT_THE_IMAGES and not name.startswith("KUBERNETES_")
            }
            write_record(path, {"id": image_id, "env": env, "at": time.time()})
            return Image(image, image_id, env)

    def forget(self, image: str, place: str) -> None:
        _path(image, place).unlink(missing_ok=True)


@contextmanager
def _turn(path: Path) -> Iterator[None]:
    lock = _surveying.setdefault(path, threading.Lock())
    while not lock.acquire(timeout=0.2):
        give_up_if_stopped()
    try:
        yield
    finally:
        lock.release()


def _path(image: str, place: str) -> Path:
    return xdg_dir("XDG_CACHE_HOME", ".cache") / "surveys" / f"{digest(image, place)}.json"
