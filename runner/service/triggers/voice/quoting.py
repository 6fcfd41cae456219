"""Text that the host did not write, on its way into a comment of the host's. It blocks."""

import re
from dataclasses import replace

from runner.base.errors import RefusedError, UsageError
from runner.base.text import cut, printable
from runner.config.settings import Project, Settings
from runner.forges.defusing import quoted
from runner.permission.approval import search_for_secrets
from runner.permission.call import Plan, never
from runner.permission.judge import Judge
from runner.policy.guards import Concern
from runner.service.triggers.voice.outbox import Item
from runner.shipping.telling import without_secrets
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import agent_of

MAX_QUOTED = 6000

_PLACE = re.compile(r"""\b[a-z]{1,10}://[^\s'"`]*[\w/]|(?<![\w.~-])~?/[\w.-]+/[^\s'"`]*[\w/]""")


def quotation(text: str) -> str:
    return quoted(cut(printable(text.strip()), MAX_QUOTED))


def without_places(error: str) -> str:
    """The host's errors name its files and the servers behind it."""
    return _PLACE.sub("[…]", error)


def judge_of(settings: Settings, task: TaskState) -> Judge | None:
    """None while its agent or its policy is at fault. Its decisions stay out of the task's sealed log."""
    try:
        judge = Judge.outside(settings, agent_of(settings, task.request), task.request.policy)
    except (UsageError, RefusedError):
        return None
    return replace(judge, held=task.projects, read=task.read)


def publishable(judge: Judge, project: Project, item: Item, text: str) -> str | None:
    """Its quotation, if the task could have commented so without asking anyone."""
    try:
        for name in {project.name, *judge.held}:
            text = without_secrets(judge, name, text)
    except (UsageError, RefusedError):
        return None
    params = {"project": project.name, "on": item[0], "number": item[1], "body": text}
    search = search_for_secrets(judge, Plan(never, params, project.name))
    call = judge.call(f"{project.forge}:comment", params, project.name)
    call = replace(call, concerns=(Concern("secrets", search.concern),) if search.concern else ())
    return quotation(search.masked(text)) if judge.decide(call, search.masked).effect == "allow" else None
