"""A task's whole change as it stood when its checkout was removed. Its page goes on showing that."""

import gzip
import json
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from runner.base.errors import CoveyError
from runner.base.stored import digest, write_whole
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.standing import Standing, standing_change
from runner.store.checkout_work import last_pushed_from
from runner.store.task_record import TaskRecord


def last_change_path(record: TaskRecord, checkout: str) -> Path:
    """By the end of the checkout's path, which stays when the state directory is moved."""
    return record.dir / "changes" / f"{digest(*Path(checkout).parts[-3:])}.json.gz"


def keep_last_change(record: TaskRecord, checkout: Checkout) -> None:
    task, path = record.fold(), str(checkout.path)
    if path in task.checkouts and task.request.has_model:
        # The work itself is saved elsewhere, and `gc` has to get on when the disk is full.
        with suppress(CoveyError, OSError):
            standing, diff = standing_change(checkout, None, last_pushed_from(task, path))
            packed = gzip.compress(json.dumps([asdict(standing), diff]).encode(), compresslevel=6)
            write_whole(last_change_path(record, path), packed)


def read_last_change(path: Path) -> tuple[Standing, str] | None:
    try:
        standing, diff = json.loads(gzip.decompress(path.read_bytes()))
        return Standing(**standing), diff
    except (OSError, EOFError, zlib.error, ValueError, TypeError):
        return None
