"""One look at an issue or a request, in which each new cue becomes a task or a follow-up. It blocks."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from runner.app import App, NewTask
from runner.base.credentials import scrubbed
from runner.base.errors import CoveyError, RefusedError, UsageError
from runner.base.logs import logger
from runner.base.text import one_line
from runner.config.forges import FORGES, Triggers
from runner.config.settings import Project
from runner.forges import writing
from runner.forges.cues import Cue, cues_on, cues_on_own
from runner.forges.interface import ApiError, Forge, Kind, Request, Topic
from runner.forges.reading import Screen
from runner.forges.vouching import Vouching
from runner.permission.judge import Judge
from runner.policy.guards import GuardDecision
from runner.service.triggers import prompts
from runner.service.triggers.memory import Memory
from runner.store.events.task import Notice
from runner.store.people import Person
from runner.store.task_state import ASKING, LIVE
from runner.tasks.follow_up import FollowUp
from runner.tasks.repos import Repo
from runner.views.listing import TaskIndex, TaskRow

Item = tuple[Kind, int]


class Look:
    def __init__(
        self, app: App, project: Project, triggers: Triggers, forge: Forge, memory: Memory, item: Item
    ) -> None:
        self._app, self._project, self._triggers, self._forge, self._memory = (
            app,
            project,
            triggers,
            forge,
            memory,
        )
        self._kind, self._number = item
        self._name = f"{project.name}{'#' if self._kind == 'issue' else '!'}{self._number}"
        self._screen = Screen(project.issues, forge.account())
        self._may_write = cache(forge.may_write)

    def run(self, sender: str, index: TaskIndex) -> bool | None:
        """Whether the item is open, where it was read."""
        if sender and (why := self._objection(sender)):
            self._pass_over(why)
            return None
        try:
            topic = (
                self._forge.issue(self._number)
                if self._kind == "issue"
                else self._forge.request(self._number)
            )
        except ApiError as error:
            if error.status not in (404, 410):
                raise
            self._pass_over("the forge does not have it")
            return False
        if topic.state != "open":
            return False
        rows, key = index.rows(), (self._project.name, self._number)
        own = next((row for row in rows if key in row.requests), None)
        if own and isinstance(topic, Request):
            if cues := self._accepted(
                list(cues_on_own(self._forge, self._screen, self._triggers, topic)), topic
            ):
                commits = own.request.kind != "code"
                about = (self._project.name, self._forge, topic, cues)
                self._follow_up(own, cues, lambda: prompts.feedback(*about, commits=commits))
        elif cues := self._accepted(
            list(cues_on(self._forge, self._screen, self._triggers, self._kind, topic)), topic
        ):
            last = max(cues, key=lambda cue: cue.time)
            vouching = Vouching(self._app.state, self._project, self._forge, self._screen.account)
            if vouching.vouch(self._kind, topic, last.at or topic.updated_at):
                self._start(topic, cues, rows)
            else:
                self._ask_again(last)
                self._pass_over(f"it may have changed since the {last.kind}, which is needed again", cues)
        return True

    def _ask_again(self, cue: Cue) -> None:
        """A comment of the host's own, where the guards let the agent comment without asking anyone."""
        settings, name = self._app.settings, self._project.name
        text = prompts.ask_again(self._kind, cue)
        params = {"project": name, "on": self._kind, "number": self._number, "body": text}
        try:
            judge = Judge.outside(settings, settings.agent(self._triggers.agent))
            if judge.decide(judge.call(f"{self._project.forge}:comment", params, name)).effect == "allow":
                directory = writing.directory_of(settings.state, self._project)
                writing.comment(self._forge, self._screen, directory, self._kind, self._number, text)
        except CoveyError as error:
            logger.warning(
                "{}: nobody could be told: {}", self._name, scrubbed(str(error), settings.secrets())
            )

    def _objection(self, user: str) -> str | None:
        if self._screen.is_own(user):
            return f"{user} is the agent's own account"
        return None if user and self._may_write(user) else f"{user or 'its author'} has no write access"

    def _accepted(self, cues: list[Cue], topic: Topic) -> list[Cue]:
        accepted = []
        for cue in cues:
            if cue.key in self._memory.keys or cue.time < self._memory.began:
                continue
            if not self._screen.admits(topic):
                self._pass_over("the project's `issues` setting withholds it", [cue])
            elif cue.kind != "pipeline" and (why := self._objection(cue.author)):
                self._pass_over(why, [cue])
            else:
                accepted.append(cue)
        return accepted

    def _start(self, topic: Topic, cues: list[Cue], rows: list[TaskRow]) -> None:
        about = (self._project.name, self._kind, topic, cues)
        unended = (row for row in rows if row.status in {*LIVE, *ASKING, "queued"} or row.ready)
        if busy := next((row for row in unended if row.request.topic == self._name), None):
            if any(cue.comment for cue in cues):
                self._follow_up(busy, cues, lambda: prompts.mention(*about))
            else:
                self._pass_over(f"task {busy.id} is at it already", cues)
            return
        is_code = self._triggers.start == "code" and self._kind == "issue"
        try:
            prompt = partial(prompts.new_task, *about, commits=not is_code)
            text = self._guarded(prompt, cues, self._triggers.agent, has_actions=not is_code)
        except RefusedError as error:
            self._pass_over(str(error).rstrip("."), cues)
            return
        wrote_it = [] if self._screen.is_own(topic.author) else [replace(cues[0], author=topic.author)]
        first, *others = dict.fromkeys(map(self._person, [*cues, *wrote_it]))
        new = NewTask("run", text, self._triggers.agent, who=first, also=tuple(others), topic=self._name)
        projects = tuple(dict.fromkeys((self._project.name, *self._triggers.projects)))
        new = replace(
            new, budget_usd=self._triggers.budget_usd, projects=projects, servers=self._triggers.mcp
        )
        if is_code:
            branch = f"covey/issue-{topic.number}-{secrets.token_hex(2)}"
            title = scrubbed(f"{one_line(topic.title, 60)} (#{topic.number})", self._app.settings.secrets())
            new = replace(new, kind="code", repo=Repo(self._project.name), branch=branch, title=title)
        task = self._app.submit(new, unattended=True).id
        self._memory.keep(cues, task)
        logger.info(
            "{}: a {} by {} has queued task {}", self._name, cues[0].kind, one_line(cues[0].author), task
        )

    def _follow_up(self, row: TaskRow, cues: list[Cue], prompt: Callable[[], str]) -> None:
        record, most = self._app.tasks.open(row.id), self._triggers.max_follow_ups
        try:
            if self._memory.follow_ups.count(row.id) >= most:
                raise RefusedError(f"Its `max_follow_ups` of {most} is used up. `covey reply` goes on.")
            if row.status == "stopped" and not any(cue.author for cue in cues):
                raise RefusedError("It was stopped, and a pipeline does not overrule that.")
            first, *others = dict.fromkeys(map(self._person, cues))
            asked = row.request
            text = self._guarded(prompt, cues, asked.agent, asked.policy, has_actions=asked.kind != "code")
            self._app.follow_up(row.id, FollowUp(first, text, others=tuple(others)))
        except RefusedError as error:
            record.log.append(Notice(text=f"A {cues[0].kind} on {self._name} was not followed up. {error}"))
            self._pass_over(f"task {row.id} does not go on. {error}".rstrip("."), cues)
            return
        self._memory.keep(cues, row.id, follow_up=True)
        logger.info("{}: a {} is a follow-up of task {}", self._name, cues[0].kind, row.id)

    def _guarded(
        self,
        prompt: Callable[[], str],
        cues: list[Cue],
        agent: str | None,
        flag: str | None = None,
        *,
        has_actions: bool = True,
    ) -> str:
        """The forge's text reaches a task only if the task could read it there without asking anyone."""
        settings, name, forge = self._app.settings, self._project.name, self._project.forge or ""
        action = f"{forge}:read_{'issue' if self._kind == 'issue' else FORGES[forge].request}"
        params = {"project": name, "number": self._number, "skip_comments": 0}
        try:
            judge = Judge.outside(settings, settings.agent(agent), flag)
            judge.policy_for(name)
            decision = judge.decide(judge.call(action, params, name))
        except (UsageError, RefusedError) as error:
            # The task waits in the queue until the fault is mended, and its own call is judged then.
            decision = GuardDecision("approve", None, str(error))
        if decision.effect == "allow":
            return scrubbed(prompt(), settings.secrets())
        if decision.effect == "approve" and has_actions:
            return prompts.withheld(name, self._kind, self._number, cues, action)
        raise RefusedError(f"{decision.reason.rstrip('.')}.")

    def _person(self, cue: Cue) -> Person:
        name = one_line(cue.author)
        return Person(name, f"{self._project.forge}:{name}") if name else Person("the pipeline")

    def _pass_over(self, why: str, cues: Sequence[Cue] = ()) -> None:
        if cues:
            self._memory.keep(cues)
        logger.info("{} starts nothing: {}", self._name, one_line(why, 400))
