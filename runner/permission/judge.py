"""The one way to the guards' decision on a call."""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from runner.base.credentials import redacted
from runner.base.errors import UsageError
from runner.base.text import cut
from runner.config.settings import Agent, Settings
from runner.forges.visibility import exposure
from runner.policy.catalog import writes_to_project
from runner.policy.guards import ActionCall, GuardDecision, decide_call, needing_approval, strictness
from runner.policy.resolve import call_policy, sub_policy, task_policy
from runner.policy.tables import Policy
from runner.store.events.decisions import GuardDecided
from runner.store.events.install import install_log
from runner.store.events.log import EventLog

_MAX_LOGGED_PARAMS = 20
_MAX_LOGGED_VALUE = 4000


@dataclass(frozen=True)
class Judge:
    """The agent's, the projects' and the ceiling's guards together. Its methods block."""

    settings: Settings
    policy: Policy
    agent: Agent | None
    log: EventLog
    held: Collection[str | None] = ()
    """The projects that the task has checked out."""
    run: str | None = None
    on_policy: Callable[[Policy], None] = lambda _: None
    read: Collection[str] = ()
    """The projects that the task has read."""
    waits: bool = False
    """Whether the task waits out a forge's outage, so that it needs no approval for what is unknown then."""

    @classmethod
    def outside(cls, settings: Settings, agent: Agent | None = None, policy: str | None = None) -> Self:
        """For a call that no task makes. Its decisions go to the install's log."""
        return cls(settings, task_policy(settings, agent, policy), agent, install_log(settings.state))

    def policy_for(self, project: str | None) -> Policy:
        if self.agent is None:
            return sub_policy(self.settings, self.policy, project)
        return call_policy(self.settings, self.policy, self.agent, project, self.held)

    def call(
        self, action: str, params: Mapping[str, Any], project: str | None, paths: tuple[str, ...] = ()
    ) -> ActionCall:
        known = self.settings.projects.get(project or "")
        return ActionCall(action, params, project, known.forge if known else None, paths)

    def foresee(self, call: ActionCall) -> GuardDecision:
        """What `decide` would say, for a call that is not made yet."""
        try:
            return self._after_reading(call, self._strictest(call))
        except UsageError as error:
            return GuardDecision(
                "deny", None, f"The rules for this call cannot be read, so it is denied: {error}"
            )

    def _strictest(self, call: ActionCall) -> GuardDecision:
        """A sub-run that reads another checkout is also judged as if it ran there."""
        decisions = [decide_call(self.policy_for(call.project), call)]
        for path, project in call.reads.items():
            there = replace(self.call(call.action, {**call.params, "cwd": path}, project), reads=call.reads)
            decision = decide_call(self.policy_for(project), there)
            decisions.append(replace(decision, reason=f"It would read {project}, where {decision.reason}"))
        return max(decisions, key=lambda one: strictness(one.effect))

    def _after_reading(self, call: ActionCall, decision: GuardDecision) -> GuardDecision:
        """No guard can allow a write that may show a less visible project."""
        is_write = writes_to_project(call.action) and not call.bridged
        if decision.effect == "deny" or not (is_write and set(self.read) - {call.project}):
            return decision
        why = exposure(self.settings, self.read, call.project, waits=self.waits)
        return needing_approval(decision, call.action, why) if why else decision

    def decide(self, call: ActionCall, masked: Callable[[Any], Any] = lambda value: value) -> GuardDecision:
        """`masked` takes further secrets out of what is recorded."""
        decision = self.foresee(call)
        decision = replace(decision, reason=masked(decision.reason))
        with suppress(UsageError):
            self.on_policy(self.policy_for(call.project))
        self.log.append(
            GuardDecided(
                run=self.run,
                action=call.action,
                project=call.project,
                effect=decision.effect,
                rule=decision.rule.origin if decision.rule else None,
                reason=decision.reason,
                params=_for_the_record(redacted(masked(call.params), self.settings.secrets())),
            )
        )
        return decision


def _for_the_record(params: Mapping[str, Any]) -> dict[str, Any]:
    """A run can make thousands of calls of megabytes each."""
    kept = {}
    for name, value in islice(params.items(), _MAX_LOGGED_PARAMS):
        text = value if isinstance(value, str) else json.dumps(value)
        kept[cut(name, 100)] = value if len(text) <= _MAX_LOGGED_VALUE else cut(text, _MAX_LOGGED_VALUE)
    more = len(params) - _MAX_LOGGED_PARAMS
    return kept | ({"…": f"{more} more"} if more > 0 else {})
