"""Calls actions as an agent does, with real settings but no run around them."""

from runner.config.settings import Settings
from runner.permission.call import Caller
from runner.policy.load import load_policy
from runner.runs.context import TaskContext
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore


def settings_with(tmp_path, **values):
    """Whatever the host's environment says, no traffic goes to a proxy."""
    return Settings(**{"state_dir": tmp_path / "state", "no_proxy": "*", **values})


def caller_of(settings, **request):
    record = TaskStore(settings.state).enqueue(TaskRequest("run", "Work", **request))
    task = TaskContext(
        settings,
        backend=None,
        agent=settings.agent(),
        policy=load_policy("default"),
        record=record,
        recording=None,
        budget=None,
        queue=None,
    )
    return Caller(task, run=None)


async def perform(actions, caller, name, **params):
    [action] = [action for action in actions if action.name == name]
    async with action.prepare(caller, params) as plan:
        return await plan.perform()
