"""A log's lines as they are stored, written and read without the event classes."""

import time
from types import SimpleNamespace

from runner.store import jsonl


def write(log, type, /, **data):
    jsonl.append(log.path, jsonl.encode({"v": 1, "type": type, "at": round(time.time(), 3), "data": data}))


def stored(log):
    return [SimpleNamespace(**line) for line, _ in jsonl.read(log.path) if line]
