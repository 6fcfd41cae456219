"""Signed statements of what each task could do, did and spent, in one chain for the install."""

from typing import Literal

Occasion = Literal["push", "ending", "apply"]
