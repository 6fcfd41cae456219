"""Checks on what a person, a program or a run asks for, before a task is made of it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.config.provider import MODEL_PATTERN
from runner.config.settings import MAX_REPAIRS
from runner.policy.load import shipped_names
from runner.store.attachments import File
from runner.store.budget import MAX_USD
from runner.store.forge_words import Said
from runner.store.task_record import TaskRecord
from runner.store.task_request import MAX_TASK_CHARACTERS, TaskRequest
from runner.store.tasks import TaskStore

MAX_TRIES = 8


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
    if not 1 <= request.tries <= MAX_TRIES:
        raise UsageError(f"{request.tries} tries are not possible. Give 1 to {MAX_TRIES}.")
    if request.tries > 1 and request.check is False:
        raise UsageError("The host's check picks the best of several tries, so it cannot be skipped.")
    if request.repairs is not None and not 0 <= request.repairs <= MAX_REPAIRS:
        raise UsageError(f"{request.repairs} repairs are not possible. Give 0 to {MAX_REPAIRS}.")
    if request.model is not None and not re.fullmatch(MODEL_PATTERN, request.model):
        raise UsageError(
            f"{one_line(request.model, 60)!r} is not a model name. Give an id or an alias such as sonnet."
        )
    if request.harness not in {None, "full", "instructions", "none"}:
        raise UsageError(f"There is no harness {request.harness!r}. Choose full, instructions or none.")
    if request.policy and request.policy not in shipped_names():
        return replace(request, policy=os.path.abspath(os.path.expanduser(request.policy)))
    return request


def queue(state: StateDir, request: TaskRequest, files: Sequence[File] = (), said: Said = ()) -> TaskRecord:
    """The one way into the queue of `covey serve`."""
    return TaskStore(state).enqueue(checked(request), files, said)
