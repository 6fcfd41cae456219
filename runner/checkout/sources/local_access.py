"""Whether this process can push to a project at a local path. A systemd unit often keeps it from that."""

import os

from runner.checkout.core.address import parse_address


def write_problem(url: str) -> str | None:
    """With the next step. None for a project that is not local."""
    if (address := parse_address(url)).scheme != "file" or os.access(path := address.path, os.W_OK):
        return None
    if not os.path.exists(path):
        return (
            f"{path} is missing or out of this user's sight. The shipped systemd unit hides /home and /tmp, "
            "so keep the repository elsewhere, and add its path to `ReadWritePaths`"
        )
    if os.statvfs(path).f_flag & os.ST_RDONLY:
        return (
            f"{path} is read-only for this process. Under systemd, run `systemctl edit covey`, add "
            f"`ReadWritePaths={path}` under `[Service]`, and restart the service"
        )
    return f"This user may not write to {path}. Change its owner or its permissions"
