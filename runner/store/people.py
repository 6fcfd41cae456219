"""Who asked for something."""

import os
import pwd
from dataclasses import dataclass


@dataclass(frozen=True)
class Person:
    by: str = ""
    """The name that reports give."""
    user: str = ""
    """Who the host knows it was. Empty for the runner itself, and in old records."""
    claimed: str = ""
    """A name that was given and not checked."""

    def __str__(self) -> str:
        known = self.user or self.by
        if self.claimed:
            return f"{known}, who claims to be {self.claimed}"
        return known if self.by in known else f"{self.by}, with the {known}"


def at_the_terminal() -> Person:
    try:
        login = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        login = ""
    uid, claimed = f"uid {os.getuid()}", os.environ.get("SUDO_USER", "")
    by = f"{claimed} as {login or uid}" if claimed else login or uid
    return Person(by, f"{uid} ({login})" if login else uid, claimed)
