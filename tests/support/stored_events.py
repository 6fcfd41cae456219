"""A log's lines as they are stored, written and read without the event classes."""

import time
from types import SimpleNamespace

from runner.store import jsonl
from runner.store.events.log import EventLog


def write(log, type, /, **data):
    log.write(log.path, jsonl.encode({"v": 1, "type": type, "at": round(time.time(), 3), "data": data}))


def forge(log, type, /, **data):
    """As someone without the key writes it, and as release 0.1.0 did."""
    write(EventLog(log.path), type, **data)


def stored(log):
    return [SimpleNamespace(**line) for line, _ in jsonl.read(log.path) if line]
