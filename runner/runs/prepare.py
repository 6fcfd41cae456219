"""Prepares a project's environment behind the wall: first its image and its tools, then its setup."""

from runner.runs.install import install
from runner.runs.setup import set_up_checkout
from runner.runs.steps import Prepared

__all__ = ["install", "prepare"]


async def prepare(bare: Prepared) -> Prepared:
    """All that a run in the checkout needs. Raises NotPrepared."""
    return await set_up_checkout(await install(bare))
