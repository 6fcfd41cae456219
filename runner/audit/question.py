"""Which policy a reviewer asks about. It is resolved by the code that a run uses."""

from dataclasses import dataclass, replace

from runner.audit.explain import Explanation, explain_call, explain_connection
from runner.audit.offline import as_judged
from runner.base.errors import RefusedError
from runner.config.settings import Agent, Settings
from runner.policy.catalog import has_project, writes_to_project
from runner.policy.guards import ActionCall
from runner.policy.load import load_policy
from runner.policy.resolve import call_policy, chosen_policy, sub_policy, task_policy
from runner.policy.tables import Policy, Section
from runner.wall.egress.own_ports import OwnPorts


@dataclass(frozen=True)
class Question:
    settings: Settings
    policy: str | None
    agent_name: str | None
    project: str | None

    @property
    def agent(self) -> Agent:
        """A policy that is asked about by itself belongs to no agent."""
        if self.agent_name or self.policy is None:
            return self.settings.agent(self.agent_name)
        return Agent(projects=(self.project,) if self.project in self.settings.projects else ())

    def of_task(self) -> Policy:
        """Raises RefusedError where it exceeds the ceiling."""
        flag = self.policy
        if (
            flag
            and self.agent_name
            and load_policy(flag).name == chosen_policy(self.settings, self.agent, None).name
        ):
            flag = None  # It is the agent's own, and not a --policy that tightens a project's.
        return task_policy(self.settings, self.agent, flag)

    def of_runs(self) -> Policy:
        """With every guard that holds for one of the task's calls."""
        policy = sub_policy(self.settings, self.of_task(), self.project)
        return call_policy(self.settings, policy, self.agent, None, [self.project])

    def explain(self, kind: Section, asked: str | ActionCall) -> Explanation:
        settings, project = self.settings, self.project
        try:
            policy = self.of_task()
            if project in settings.projects and project not in settings.projects_of(self.agent):
                raise RefusedError(f"Project {project} is not one of agent {self.agent.name}'s.")
            if isinstance(asked, ActionCall):
                answer = explain_call(self._guards(policy, asked), kind, as_judged(settings, asked))
                return self._with_scope(answer, asked)
            holding = policy if kind == "outer" else sub_policy(settings, policy, project)
        except RefusedError as error:
            return Explanation(
                asked.action if isinstance(asked, ActionCall) else asked, kind, "deny", str(error)
            )
        return explain_connection(
            holding, kind, asked, OwnPorts(settings.service.port, settings.state.listeners).refusal
        )

    def _with_scope(self, answer: Explanation, call: ActionCall) -> Explanation:
        """Adds what depends on where a task came from and on what it has read."""
        if answer.decision == "deny":
            return answer
        agent, projects, remarks = self.agent, self.settings.projects_of(self.agent), []
        is_write = writes_to_project(call.action) and not call.bridged
        if is_write and answer.decision == "allow" and projects.keys() - {self.project}:
            remarks.append("It needs approval in a task that has read a less visible project.")
        for name, project in projects.items():
            if not (own := project.triggers) or own.agent != agent.name:
                continue
            if call.bridged:
                is_outside = call.action.partition(":")[0] not in own.mcp
            else:
                is_outside = has_project(call.action) and self.project not in (None, name, *own.projects)
            remarks += [f"A task from the triggers of {name} cannot make this call."] * is_outside
        return replace(answer, reason=" ".join([answer.reason, *remarks]))

    def _guards(self, policy: Policy, call: ActionCall) -> Policy:
        server, own = call.action.partition(":")[0], self.agent.mcp
        if call.bridged and own is not None and server not in own:
            raise RefusedError(f"The MCP server {server} is not one of agent {self.agent.name}'s.")
        if call.bridged or not has_project(call.action):
            return call_policy(self.settings, policy, self.agent, None, [self.project])
        # Guards match any project's name, so one that the settings lack can be asked about too.
        return sub_policy(
            self.settings, policy, self.project if self.project in self.settings.projects else None
        )
