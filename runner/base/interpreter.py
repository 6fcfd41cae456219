"""How Python is set for a process that is the runner's own. A program that imports it keeps its settings."""

import atexit
import gc
import os
import sys


def tune_interpreter() -> None:
    # Imports and parsed requests make many objects and no garbage. Searching them, then and at exit, is slow.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    # While one thread loads code, another would wait 5 ms after each read from git or the engine.
    sys.setswitchinterval(0.0005)
    # Looking for plugins reads the metadata of every installed package.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
