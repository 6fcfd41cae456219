"""Checks on what a person, a program or a run asks for, before a task is made of it."""

import os
import re
from dataclasses import replace

from runner.errors import UsageError
from runner.policy.load import shipped_names
from runner.record.budget import MAX_USD
from runner.record.model import TaskRequest
from runner.text import one_line

MAX_TASK_CHARACTERS = 1_000_000
MODEL_PATTERN = r"^[A-Za-z0-9][\w.:@/\[\]-]{0,199}$"


def checked(request: TaskRequest) -> TaskRequest:
    """The request, with a policy file's path made absolute: the task may be resumed from elsewhere."""
    if not request.text.strip():
        raise UsageError("The task is empty. Say what should be done.")
    if len(request.text) > MAX_TASK_CHARACTERS:
        raise UsageError(
            f"The task is longer than {MAX_TASK_CHARACTERS:,} characters. Put the bulk in the repository."
        )
    if request.budget_usd is not None and not 0 < request.budget_usd <= MAX_USD:
        raise UsageError(
            f"A budget of {request.budget_usd} is not possible. Give dollars above 0, such as 2.50."
        )
    if request.max_turns is not None and request.max_turns < 1:
        raise UsageError(f"A limit of {request.max_turns} turns is not possible. Give 1 or more.")
    if request.model is not None and not re.fullmatch(MODEL_PATTERN, request.model):
        raise UsageError(
            f"{one_line(request.model, 60)!r} is not a model name. Give an id or an alias such as sonnet."
        )
    if request.harness not in {None, "full", "instructions", "none"}:
        raise UsageError(f"There is no harness {request.harness!r}. Choose full, instructions or none.")
    if request.policy and request.policy not in shipped_names():
        return replace(request, policy=os.path.abspath(os.path.expanduser(request.policy)))
    return request
