"""A token that the settings name and do not hold."""

import os
import re
from collections import deque
from pathlib import Path

from runner.base.errors import UsageError
from runner.base.tomlfile import read_text

MINTED: deque[str] = deque(maxlen=256)
"""The short-lived tokens that this process was issued, which are redacted like those in the settings."""


def read_token(variable: str | None, file: Path | None, owner: str) -> str | None:
    """Read anew at each call, so that it can be rotated. None if neither place is named."""
    if variable:
        source, token = f"The variable {variable}", os.environ.get(variable, "").strip()
    elif file:
        source, token = f"The file {file}", read_text(file).strip()
    else:
        return None
    if not re.fullmatch(r"[ -~]+", token):
        fault = "holds more than one line of ASCII" if token else "is empty or not set"
        raise UsageError(f"{source} {fault}. Put the token of {owner} there, and nothing else.")
    return token
