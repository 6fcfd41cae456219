"""Whether a task may commit to the branch of a person's request. It blocks."""

from runner.forges.forge import Forge
from runner.forges.interface import ApiError, Request


def obstacle(forge: Forge, request: Request) -> str | None:
    """Why it may not, and what it can do instead. The sentence holds no text from the forge."""
    if request.from_fork:
        return (
            "I cannot commit to this, because it is in a fork or on no branch. I can review it, or commit to "
            "it once it has been pushed to a branch of this repository."
        )
    if request.source_branch == forge.repository().default_branch:
        why = "is the default branch"
    elif _is_protected(forge, request.source_branch):
        why = "is protected"
    else:
        return None
    return f"I cannot commit to this branch, because it {why}. I can offer a change on a branch of my own."


def _is_protected(forge: Forge, branch: str) -> bool:
    try:
        return forge.is_protected(branch)
    except ApiError as error:
        if error.status != 404:
            raise
        return False
