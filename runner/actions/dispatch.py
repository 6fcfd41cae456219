"""The one way from a call to an action, by HTTP and by MCP alike."""

import asyncio
import difflib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError

from runner.actions.base import Action
from runner.base.background import alongside, to_the_end
from runner.base.credentials import SHORTEST_REAL_SECRET, redacted
from runner.base.errors import CoveyError, OutageError, UsageError, reason
from runner.base.logs import logger
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.permission.approval import Denied, Pending, judge, require_permission
from runner.permission.call import Caller, Plan, never
from runner.policy.catalog import writes_to_project
from runner.policy.guards import is_offered
from runner.store.events.decisions import ActionEnded

MAX_CALLS = 5000
"""Per run, so that a flood cannot fill the event log."""

WRITE_GRACE_SECONDS = 5.0
"""How long a write to a target system goes on without its caller, so that its true outcome is recorded."""

OUTAGE_SECONDS = 20.0
"""How long a call of the service's waits for git or a forge. Then its task makes way for others."""
_OUTAGE_PAUSE = 2.0

Json = dict[str, Any]
T = TypeVar("T")


@dataclass
class _OpenCall:
    hung_up: Stop = field(default_factory=Stop)
    writing: bool = False
    cut_off_by: str = "The caller hung up."


class Dispatcher:
    def __init__(self, caller: Caller, actions: Iterable[Action]) -> None:
        self._caller = caller
        self._actions = {action.name: action for action in actions}
        self._calls = 0
        self._open: set[asyncio.Task[Json]] = set()

    def all(self) -> Sequence[Action]:
        return list(self._actions.values())

    def offered(self) -> Sequence[Action]:
        return [action for action in self._actions.values() if action.listed and self._can_pass(action)]

    async def call(self, action: str, params: Json) -> Json:
        self._calls += 1
        if self._calls > MAX_CALLS:
            return {"status": "error", "error": f"This run has made its {MAX_CALLS} calls. End your turn."}
        call = _OpenCall()
        work = asyncio.create_task(self._recorded(action, params, call))
        self._open.add(work)
        work.add_done_callback(self._open.discard)
        async with alongside(_cancel_on_hang_up(work, call)):
            return await to_the_end(work, call.hung_up)

    async def settled(self) -> None:
        """Return once every call has been recorded."""
        if self._open:
            await asyncio.wait(self._open)

    async def _recorded(self, action: str, params: Json, call: _OpenCall) -> Json:
        outcome: Json = {"status": "error", "error": call.cut_off_by}
        try:
            reply = await self._outcome(action, params, call)
            # A target system may echo a credential, and this reply goes into a container.
            shortest = SHORTEST_REAL_SECRET if reply["status"] == "ok" else 0
            secrets = [text for text in self._caller.task.settings.secrets() if len(text) >= shortest]
            outcome = {key: redacted(value, secrets) for key, value in reply.items()}
        except asyncio.CancelledError:
            outcome["error"] = redacted(call.cut_off_by, self._caller.task.settings.secrets())
            if call.writing:
                outcome["error"] += " The write was cut off, and may have landed: check the target system."
            raise
        finally:
            detail = outcome.get("error") or outcome.get("reason") or _brief(outcome.get("data"))
            self._caller.task.record.log.append(
                ActionEnded(
                    run=self._caller.run,
                    action=one_line(action, 100),
                    status=outcome["status"],
                    detail=one_line(detail, 500),
                )
            )
        return outcome

    async def _outcome(self, name: str, params: Json, call: _OpenCall) -> Json:
        try:
            return await self._perform(self._find(name), params, call)
        except ValidationError as error:
            return {"status": "error", "error": _explain(self._actions[name], error)}
        except (CoveyError, OSError) as error:
            if self._caller.task.halt.on(error):
                call.writing, call.cut_off_by = False, reason(error)
                await asyncio.Future()  # The end of the run cancels this, so the model never sees the error.
            return {"status": "error", "error": reason(error)}
        except Exception as error:
            logger.exception("Action {} failed", name)
            await in_thread(self._caller.task.keep_traceback, error)
            return {
                "status": "error",
                "error": f"The runner failed on {name} ({type(error).__name__}). Report it.",
            }

    async def _perform(self, action: Action, params: Json, call: _OpenCall) -> Json:
        if not self._can_pass(action):
            # No params could help, so say that and not what is wrong with them.
            unprepared = Plan(never, params, next(iter(self._caller.projects), None))
            why = (
                await in_thread(lambda: judge(self._caller, action.name, unprepared, bridged=action.bridged))
            ).reason
            return {"status": "denied", "reason": why}
        try:
            async with AsyncExitStack() as held:
                plan = await self._patiently(
                    lambda: held.enter_async_context(action.prepare(self._caller, params))
                )
                await require_permission(self._caller, action.name, plan, bridged=action.bridged)
                call.writing = _writes(action)
                return {"status": "ok", "data": await self._patiently(plan.perform)}
        except Denied as denied:
            return {"status": "denied", "reason": str(denied)}
        except Pending as pending:
            key = pending.correlation_key
            return {"status": "pending_approval", "approval_id": pending.approval_id, "correlation_key": key}

    async def _patiently(self, step: Callable[[], Awaitable[T]]) -> T:
        """Neither git nor a forge gets a write twice when it is repeated."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + OUTAGE_SECONDS
        while True:
            try:
                return await step()
            except OutageError:
                if not self._caller.task.halt.stop or clock() >= deadline:
                    raise
            await asyncio.sleep(_OUTAGE_PAUSE)

    def _can_pass(self, action: Action) -> bool:
        forges = {name: project.forge for name, project in self._caller.projects.items()}
        return is_offered(self._caller.task.policy.guard, action.name, action.bridged, forges)

    def _find(self, name: str) -> Action:
        if name in self._actions:
            return self._actions[name]
        names = [action.name for action in self.offered()]
        near = difflib.get_close_matches(name[:100], names, 1)
        advice = f"Did you mean {near[0]}?" if near else f"You have: {', '.join(names)}."
        raise UsageError(f"There is no action {one_line(name, 100)!r}. {advice}")


def _writes(action: Action) -> bool:
    return action.bridged or writes_to_project(action.name)


async def _cancel_on_hang_up(work: asyncio.Task[Json], call: _OpenCall) -> None:
    await call.hung_up.wait()
    if call.writing:
        await asyncio.sleep(WRITE_GRACE_SECONDS)
    work.cancel()


def _explain(action: Action, error: ValidationError) -> str:
    faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    required = action.schema.get("required", ())
    takes = ", ".join(
        name if name in required else f"{name}?" for name in action.schema.get("properties", ())
    )
    return f"Wrong params for {action.name} ({one_line(faults, 500)}). It takes: {takes or 'nothing'}."


def _brief(data: Any) -> str:
    """The short facts of a reply, such as a branch or a URL."""
    if not isinstance(data, dict):
        return ""
    return ", ".join(
        f"{key}: {value}" for key, value in data.items() if isinstance(value, str) and 0 < len(value) < 200
    )
