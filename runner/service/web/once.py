"""Makes a POST with a key act once, as in the IETF's draft on `Idempotency-Key`. It blocks.

A key's file is written before the act, and again with the answer. Where a kill fell between the two,
the event logs say whether the act took place. Only one service runs on a state directory.
"""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from weakref import WeakValueDictionary

from aiohttp import web

from runner.base.errors import CoveyError, UsageError
from runner.base.stored import read_record, write_record

HEADER = "Idempotency-Key"
KEY_PATTERN = r"^[ -~]{1,255}$"
KEPT_SECONDS = 24 * 3600
MOST_OF_A_USER = 10_000
_LARGEST_ANSWER = 16 << 10
"""A larger one is made anew from the task, as it is by then."""
_SWEEP_EVERY = 100


@dataclass(frozen=True)
class Act:
    fingerprint: str
    """Of all that was sent."""
    perform: Callable[[str], str]
    """Takes a mark to leave on the record, and gives the task's id. After a CoveyError nothing is done."""
    find: Callable[[str, float], str | None]
    """Takes the mark and the time of an attempt that was cut off. Gives the task's id if that has acted."""
    answer: Callable[[str], web.Response]


def new_mark() -> str:
    return f"n-{os.urandom(5).hex()}"


def key_of(given: str) -> str:
    """The draft puts it in quotes, and most programs do not."""
    key = given[1:-1] if len(given) > 1 and given[0] == given[-1] == '"' else given
    if not re.fullmatch(KEY_PATTERN, key):
        raise UsageError(f"The {HEADER} must have 1 to 255 printable ASCII characters. Send a UUID.")
    return key


class Keys:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()
        self._uses = count()

    def once(self, user: str, key: str, act: Act) -> web.Response:
        """A repeat that arrives while the first is under way waits for its answer."""
        if next(self._uses) % _SWEEP_EVERY == 0:
            self._sweep()
        path = self._folder / _hashed(user) / _hashed(key)
        with self._guard:
            lock = self._locks.setdefault(path, threading.Lock())
        with lock:
            known = read_record(path, fingerprint=str, mark=str, at=float)
            if known is None or known["at"] < time.time() - KEPT_SECONDS:
                return _first(path, act)
            if known["fingerprint"] != act.fingerprint:
                raise web.HTTPUnprocessableEntity(
                    text="Something else has been sent with this key already, so this was not done. "
                    "Look at what the first one did. Then load the page anew, or send this with a new key."
                )
            if answer := known.get("answer"):
                return web.Response(
                    status=answer["status"], body=answer["body"].encode(), headers=answer["headers"]
                )
            task = known.get("task") or act.find(known["mark"], known["at"])
            return act.answer(task) if task else _first(path, act)

    def _sweep(self) -> None:
        for folder in self._folder.glob("*"):
            with suppress(FileNotFoundError):  # A refusal has just given its key back.
                files = sorted(((path.stat().st_mtime, path) for path in folder.iterdir()), reverse=True)
                for position, (written, path) in enumerate(files):
                    if position >= MOST_OF_A_USER or written < time.time() - KEPT_SECONDS:
                        path.unlink()


def _first(path: Path, act: Act) -> web.Response:
    mark = new_mark()
    # Rounded as an event's time is, so that no event of the act seems to be earlier.
    begun = {"fingerprint": act.fingerprint, "mark": mark, "at": round(time.time(), 3)}
    write_record(path, begun)
    try:
        task = act.perform(mark)
    except CoveyError:
        path.unlink()
        raise
    response = act.answer(task)
    body = response.text or ""
    answer = {"status": response.status, "body": body, "headers": dict(response.headers)}
    with suppress(OSError):  # The act is done, and a repeat finds it on the record.
        write_record(path, begun | {"task": task, "answer": answer if len(body) <= _LARGEST_ANSWER else None})
    return response


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


KEYS = web.AppKey("keys", Keys)
