"""What the service does about systemd, which may be running it."""

import os
import re
import socket
from contextlib import suppress

_AFTER_THE_DRAIN = 60
"""Seconds for stopping the runs, writing their endings and telling of them."""


def ask_for_time(drain: float) -> None:
    """The unit's own time-out cannot know `service.drain`."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = f"EXTEND_TIMEOUT_USEC={int((drain + _AFTER_THE_DRAIN) * 1e6)}"
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(message.encode(), socket.MSG_DONTWAIT, re.sub("^@", "\0", address))
