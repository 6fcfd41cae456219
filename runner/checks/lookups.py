"""Whether a check tried to reach the network without the proxy. Tests often swallow that error."""

import os
from pathlib import Path

LOOKUP_HINT = (
    "A program in it tried to reach the network without the proxy, as a DNS look-up does, and no policy can "
    "allow that. If a failing test needs it, leave that test out of `check`."
)

_MARK = ".covey-lookups"
# The kernel counts what had no route (OutNoRoutes), and datagrams to a closed port (NoPorts).
_SCRIPT = f"""
"$@"
status=$?
! grep -qsE '^Ip:( [0-9]+){{11}} [1-9]|^Udp: [0-9]+ [1-9]' /proc/net/snmp || touch "$HOME/{_MARK}" 2>/dev/null
exit $status
"""


def noting_lookups(argv: tuple[str, ...]) -> tuple[str, ...]:
    return ("/bin/sh", "-c", _SCRIPT, "check", *argv)


def has_looked_up(home: Path) -> bool:
    return os.path.lexists(home / _MARK)
