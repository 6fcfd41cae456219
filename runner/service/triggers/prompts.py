"""What a task is told of the forge: the host's own words, and then the forge's, as untrusted."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from runner.base.credentials import scrubbed
from runner.base.errors import RefusedError, UsageError
from runner.base.text import one_line, paragraphs
from runner.config.forges import FORGES
from runner.config.settings import Agent, Project, Settings
from runner.forges.cues import Cue
from runner.forges.forge import Forge
from runner.forges.interface import Kind, Request, Topic
from runner.forges.untrusted import untrusted
from runner.permission.judge import Judge
from runner.policy.guards import GuardDecision
from runner.service.triggers.dossier import Dossier
from runner.shipping.review import head_ref
from runner.store.attachments import File
from runner.store.events.task import WordsRead
from runner.store.forge_words import Said
from runner.store.task_record import TaskRecord

_ASKING = (
    "If you cannot go on without an answer from a person, end your last message with this line:\n"
    'COVEY_STATUS: {"status": "escalated", "question": "..."}'
)


@dataclass(frozen=True)
class Prompt:
    text: str
    files: tuple[File, ...]
    authors: tuple[str, ...]
    """The forge's users whose words it holds. They have all instructed the task."""
    told: tuple[str, ...] = ()
    said: Said = ()

    def handed_to(self, record: TaskRecord) -> None:
        """So that a later reply does not repeat its comments and files."""
        if self.told:
            record.log.append(WordsRead(authors=(), told=self.told))


@dataclass(frozen=True)
class Briefing:
    """The prompts about one issue or request. They block, and raise RefusedError where a guard objects."""

    settings: Settings
    project: Project
    forge: Forge
    kind: Kind
    topic: Topic
    agent: Agent
    policy: str | None = None
    is_code: bool = False
    """Whether the task is one sub-run, which has no actions and whose change the host ships."""

    def new_task(self, cues: Sequence[Cue], *, may_commit: bool = False, merged: int | None = None) -> Prompt:
        """`may_commit` is about a colleague's branch. `merged` is the request that has served it so far."""
        title = json.dumps(one_line(self.topic.title, 100), ensure_ascii=False)
        how = "labelled it for you" if cues[0].kind == "label" else "mentioned you there"
        lines = [f"{one_line(cues[0].author)}, who may write to the project, has {how}."]
        ship = f"commit that to a new branch and open a {self._request} that names it"
        if merged:
            lines.append(
                f"Your {self._request} #{merged} was merged, so its change is in the target branch already. "
                "Do only what is asked now, starting from that branch's new tip."
            )
        elif isinstance(self.topic, Request):
            lines.append(self._branches(self.topic))
            if may_commit:
                ship = "commit that to its own branch, and open nothing new"
            elif self.topic.from_fork:
                ship = "describe it in your last message, and open nothing: no commit on top of it is pushed"
            else:
                ship = f"commit that to a new branch, and open a {self._request} against its branch"
        lines.append(f"Work on it. If it takes a change of code, {'make it here' if self.is_code else ship}.")
        heading = f"{self._heading}: {title} (untrusted title)"
        return self.compose(heading, paragraphs(" ".join(lines), _ASKING * self.is_code), cues)

    def reply(self, record: TaskRecord, cues: Sequence[Cue]) -> Prompt:
        topic = self.topic
        if not isinstance(topic, Request) or (self.project.name, topic.number) not in record.fold().requests:
            if any(cue.comment for cue in cues):
                return self.compose(f"There is a new comment for you on {self._name}.", "", cues, record)
            return self.compose(f"Go on with {self._name}, as it reads now.", "", cues, record)
        has_conflict = any(cue.kind == "conflict" for cue in cues)
        news = {
            "has a review comment": any(cue.comment for cue in cues),
            "has failed its pipeline": any(cue.pipeline for cue in cues),
            "conflicts with its target branch": has_conflict,
        }
        same = f"commit it to the same branch, {one_line(topic.source_branch)}"
        lines = [self._merging(topic)] * has_conflict
        lines.append(f"Where that takes a change, {'make it here' if self.is_code else same}.")
        said = " and ".join(what for what, holds in news.items() if holds) or "needs you again"
        return self.compose(f"Your {self._name} {said}.", " ".join(lines), cues, record)

    def compose(
        self, title: str, instruction: str, cues: Sequence[Cue], record: TaskRecord | None = None
    ) -> Prompt:
        """With `record` it is a reply, which holds only what that task has not been told."""
        reading = f"read_{'issue' if self.kind == 'issue' else FORGES[self._system].request}"
        decision = self._decide(reading, skip_comments=0)
        authors = [cue.author for cue in cues]
        if decision.effect == "approve" and not self.is_code:
            return Prompt(self._withheld(cues, reading), (), tuple(dict.fromkeys(filter(None, authors))))
        if decision.effect != "allow":
            raise RefusedError(f"{decision.reason.rstrip('.')}.")
        dossier = Dossier(self.settings, self.project, self.forge, self.kind, self.topic, record)
        if record is None or any(cue.kind == "label" for cue in cues):
            has_four_eyes = self._judge.policy_for(self.project.name).approvals.others
            editors = self.forge.editors(self.kind, self.topic.number) if has_four_eyes else ()
            dossier.add_description(*sorted(editors))
        dossier.add_comments([cue.comment for cue in cues if cue.comment])
        dossier.add_files(lambda one: self._allows("read_attachment", on=self.kind, file=[one.name, one.url]))
        if pipeline := next((cue.pipeline for cue in cues if cue.pipeline), None):
            dossier.add_failures(
                pipeline,
                lambda job: self._allows("read_job_log", job=[job.name, job.id], offset=0),
                whole=self.is_code,
            )
        more = {"comments": reading, "files": "read_attachment", "logs": "read_job_log"}
        hints = [f"{self._system}:{more[what]} gives the rest of the {what}." for what in dossier.incomplete]
        text = paragraphs(title, instruction, untrusted(dossier.parts), *(() if self.is_code else hints))
        return Prompt(
            scrubbed(text, self.settings.secrets()),
            tuple(dossier.files),
            tuple(dict.fromkeys(filter(None, [*authors, *dossier.authors]))),
            tuple(dossier.told),
            dossier.said,
        )

    @property
    def _system(self) -> str:
        return self.project.forge or ""

    @property
    def _request(self) -> str:
        return FORGES[self._system].noun

    @property
    def _name(self) -> str:
        noun = "issue" if self.kind == "issue" else self._request
        return f"{noun} #{self.topic.number} of {self.project.name}"

    @property
    def _heading(self) -> str:
        return self._name[0].upper() + self._name[1:]

    def _branches(self, request: Request) -> str:
        source, target = f"`{one_line(request.source_branch)}`", f"`{one_line(request.target_branch)}`"
        if request.from_fork:  # A stranger may have named its branch.
            return (
                f"It comes from a fork, to which you cannot commit, and would be merged into {target}. "
                f"Check out `{head_ref(self.project, request.number)}` to see its code."
            )
        start = "You are on its branch." if self.is_code else "Check out its branch to work on it."
        return f"Its branch is {source}, which would be merged into {target}. {start}"

    def _merging(self, request: Request) -> str:
        return (
            f"{'Run' if self.is_code else 'Have the sub-run do this: run'} "
            f"`git merge origin/{one_line(request.target_branch)}` in the checkout, where that branch is up "
            "to date. Resolve the conflicts so that both changes keep their meaning, run the tests, and "
            "finish the merge with `git commit`. Do not rebase. The host pushes the result as a merge commit."
        )

    def _withheld(self, cues: Sequence[Cue], reading: str) -> str:
        news = " and ".join(dict.fromkeys(f"a {cue.kind}" for cue in cues))
        return (
            f"{self._heading} has {news} for you. Read it with "
            f"{self._system}:{reading}, and work on it. If it takes a change of code, commit that to the "
            f"branch of your {self._request}, or to a new one."
        )

    @cached_property
    def _judge(self) -> Judge:
        judge = Judge.outside(self.settings, self.agent, self.policy)
        judge.policy_for(self.project.name)
        return judge

    def _allows(self, verb: str, **params: object) -> bool:
        return self._decide(verb, **params).effect == "allow"

    def _decide(self, verb: str, **more: object) -> GuardDecision:
        """What the forge holds reaches a task only if the task could read it there without asking anyone."""
        params = {"project": self.project.name, "number": self.topic.number, **more}
        params |= self.topic.model_dump(include={"source_branch"})
        try:
            return self._judge.decide(self._judge.call(f"{self._system}:{verb}", params, self.project.name))
        except (UsageError, RefusedError) as error:
            # The task waits in the queue until the fault is mended, and its own call is judged then.
            return GuardDecision("approve", None, str(error))
