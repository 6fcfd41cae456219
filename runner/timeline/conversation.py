"""A task as people had it: who said what, what the agent answered, and what came of that."""

from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from runner.config.forges import FORGES
from runner.shipping.wording import Wording
from runner.store.approval_context import denial_in
from runner.store.change import Pushed
from runner.store.check import Check
from runner.store.events import task as events
from runner.store.events.event import Event, declared_in
from runner.store.events.scope import BudgetNamed
from runner.store.events.voice import RequestSeen, voice_log
from runner.store.fold_changes import check_of_push
from runner.store.forge_words import Passage, passages
from runner.store.people import Person
from runner.store.run_state import RunState
from runner.store.task_record import TaskRecord
from runner.store.task_state import ASKING, Approval, Outcome, TaskState
from runner.tasks.status_line import read_status
from runner.timeline import words
from runner.timeline.line_comments import typed_passages
from runner.views.waits import request_noun

_FORGE_ITSELF = ("the forge", "the pipeline")


@dataclass
class Message:
    """What a person, or a forge, has said to the task."""

    kind: ClassVar[str] = "message"
    at: float
    who: str
    verb: str
    passages: Sequence[Passage]
    files: Sequence[str] = ()
    """The stored names of those that a person attached, or the places of those from a forge."""
    is_from_forge: bool = False
    reply: str = ""
    """Its id, where it is a reply."""

    @property
    def gist(self) -> str:
        """With the name of whoever has written these very words."""
        if comment := next((one for one in self.passages if one.kind == "comment"), None):
            return f"{comment.author or self.who}: {comment.text}"
        news = next((one.text for one in self.passages if one.kind in ("failure", "note")), "")
        return f"{self.who}: {news}" if news and self.who in _FORGE_ITSELF else f"{self.who} {self.verb}"

    @property
    def has_other_voices(self) -> bool:
        """Whether it holds words of others than `who`, so that each comment needs its author's name."""
        return any(one.author not in ("", self.who) or one.kind == "description" for one in self.passages)


@dataclass
class Answer:
    """The agent's last word before somebody else spoke."""

    kind: ClassVar[str] = "answer"
    at: float
    text: str = ""
    question: str = ""
    runs: list[RunState] = field(default_factory=list)
    check: Check | None = None
    """Of the changes that it left, unless they were pushed."""


@dataclass(frozen=True)
class Commit:
    kind: ClassVar[str] = "commit"
    at: float
    push: Pushed
    check: Check | None


@dataclass(frozen=True)
class Decision:
    kind: ClassVar[str] = "decision"
    at: float
    approval: Approval


@dataclass(frozen=True)
class Session:
    """A person's visit to Claude Code's own terminal. Its words are in the run's steps."""

    kind: ClassVar[str] = "session"
    at: float
    run: RunState


@dataclass(frozen=True)
class Note:
    kind: ClassVar[str] = "note"
    at: float
    text: str
    tone: words.Tone = "quiet"
    url: str = ""


Entry = Message | Answer | Commit | Decision | Session | Note


def read_conversation(task: TaskState, record: TaskRecord) -> list[Entry]:
    """Oldest first."""
    reader = _Reader(task)
    for event in record.log.read(BudgetNamed, *declared_in(events)):
        reader.read(event)
    for note in _pushes_of_others(task, record, reader.entries):
        insort(reader.entries, note, key=lambda entry: entry.at)
    return reader.entries


def _pushes_of_others(task: TaskState, record: TaskRecord, entries: Sequence[Entry]) -> list[Note]:
    """The heads that the service has seen on its pull requests since its first push."""
    since = next((entry.at for entry in entries if isinstance(entry, Commit)), None)
    begun = (change.begun for change in task.changes.values() if change.begun)
    known, notes = {push.commit for push in (*task.pushes, *begun)}, []
    for project in sorted({project for project, _ in task.requests}) if since else ():
        for seen in voice_log(record.state_dir, project).read(RequestSeen):
            if (project, seen.number) in task.requests and seen.commit and seen.commit not in known:
                known.add(seen.commit)
                text = f"Somebody else pushed `{seen.commit[:7]}` to {project}#{seen.number}."
                notes.append(Note(seen.at, text, "warn"))
    return [note for note in notes if since and note.at > since]


def occasion_of(run: RunState, task: TaskState, conversation: Sequence[Entry]) -> str:
    """The words that the task's own run was started for. Empty for a repair, a sub-run or a member."""
    if run.parent or run.member or run.kind not in ("outer", "sub"):
        return ""
    for said in conversation:
        if isinstance(said, Message) and said.reply and said.reply in run.assignment:
            return said.gist
    return task.request.heading if task.request.topic and task.request.text in run.assignment else ""


class _Reader:
    def __init__(self, task: TaskState) -> None:
        self.entries: list[Entry] = []
        self._task = task
        self._open: Answer | None = None
        """The answer that a further run, such as a repair, would replace."""
        self._last = Answer(0)
        self._are_tries = task.request.tries > 1
        self._is_visit = False
        """Whether a person at the terminal drives the task now."""

    def read(self, event: Event) -> None:
        task, at = self._task, event.at
        match event:
            case events.TaskCreated() if not task.request.attached:
                self._begin(event)
            case events.ReplySent():
                self._hear(_reply(event))
            case events.QuestionAnswered():
                self._hear(_typed(at, event.who, "answered", event.answer, event.files))
            case events.RunStarted() if event.attached_by and (run := task.runs.get(event.run)):
                self._hear(Session(at, run))
            case events.TaskStarted():
                self._is_visit = bool(event.attached_by)
            case events.RunEnded() if (run := task.runs.get(event.run)) and self._speaks(run):
                if answer := self._say(at, read_status(event.result)):
                    answer.runs.append(run)
            case events.CheckEnded(by="") if self._open:
                self._open.check = event.check
            case events.TaskEnded(after_attach=False):
                self._end(at, replace(event.outcome, result="") if self._is_visit else event.outcome)
            case events.CommitPushed():
                self._last.check = None
                self.entries.append(Commit(at, event.push, check_of_push(task, event.push)))
            case events.ApprovalDecided() if approval := task.approvals.get(event.id):
                self.entries.append(Decision(at, approval))
            case events.TriesJudged() | events.TryPicked():
                self._are_tries = False
                self.entries += _notes(task, event)
                self._open = None
                if isinstance(event, events.TryPicked):
                    self._say(at, Outcome("done", _report_at(task, event.best, at)))
            case _:
                self.entries += _notes(task, event)

    def _begin(self, created: events.TaskCreated) -> None:
        request, at = self._task.request, created.at
        if request.topic:
            who = request.asker or _login(request.user) or "the forge"
            said = passages(created.said, request.text)
            self._hear(Message(at, who, f"handed over {request.topic}", said, _files(said), True))
        else:
            starter = f"heartbeat {request.heartbeat}" if request.heartbeat else request.user
            person = Person(f"task {request.parent}" if request.parent else starter)
            self._hear(_typed(at, person, "started it", request.text, created.files))

    def _speaks(self, run: RunState) -> bool:
        """Sub-runs and members report to an agent, and of several tries only the best is heard."""
        is_heard_elsewhere = run.parent or run.member or run.attached_by or self._are_tries
        return run.kind in ("outer", "sub") and not is_heard_elsewhere

    def _hear(self, entry: Message | Session) -> None:
        self.entries.append(entry)
        self._open, self._last = None, Answer(0)

    def _say(self, at: float, said: Outcome) -> Answer | None:
        text, question = Wording.of(said.result).report, said.question or ""
        if text in ("", self._last.text) and question in ("", self._last.question):
            return self._open
        if not self._open:
            self._open = self._last = Answer(at)
            self.entries.append(self._open)
        if text and text != self._open.text:
            self._open.text, self._open.check = text, None
        self._open.question = question or self._open.question
        return self._open

    def _end(self, at: float, outcome: Outcome) -> None:
        if (outcome.correlation_key or "").startswith("approval:"):
            # Its result may be the host's own word on the approval.
            self._say(at, Outcome(outcome.status, question=outcome.question))
        elif self._task.request.has_model:
            self._say(at, outcome)
        elif outcome.result and self._task.request.kind != "exec":
            self.entries.append(Note(at, outcome.result))
        if denial_in(self._task, outcome):  # The decision has an entry, with its comment.
            self.entries.append(Note(at, "The change was not shipped.", "bad"))
        elif outcome.status not in ("done", *ASKING):
            tone: words.Tone = "quiet" if outcome.status == "stopped" else "bad"
            self.entries.append(Note(at, outcome.error or f"It ended: {words.label(outcome.status)}.", tone))
        self._open = None


def _notes(task: TaskState, event: Event) -> list[Note]:
    at = event.at
    match event:
        case events.RequestOpened():
            text = f"{request_noun(event.url).capitalize()} {event.project}#{event.number}"
            return [
                Note(at, f"{text} was {'taken over' if task.request.replaces else 'opened'}.", url=event.url)
            ]
        case events.TriesJudged() if event.best in task.checkouts:
            return [
                Note(at, f"Try {task.checkouts.index(event.best) + 1} of {task.request.tries} was the best.")
            ]
        case events.TryPicked() if event.best in task.checkouts:
            return [Note(at, f"{name_of(event.who)} picked try {task.checkouts.index(event.best) + 1}.")]
        case events.PushEnded(is_cut_off=False) if event.error:
            return [Note(at, f"A push failed. {event.error}", "bad")]
        case BudgetNamed():
            return [Note(at, f"{name_of(event.who)} set the budget to {words.usd(event.usd)}.")]
        case events.ChangesApplied():
            return [Note(at, f"{name_of(event.who)} applied the changes to a working copy.")]
    return []


def _report_at(task: TaskState, checkout: str, at: float) -> str:
    return next((run.result for run in reversed(task.sub_runs_in(checkout)) if run.started <= at), "")


def name_of(who: Person) -> str:
    return str(who) if who.claimed else who.by or who.user or "somebody"


def _reply(sent: events.ReplySent) -> Message:
    who = sent.who
    if who.user.partition(":")[0] in FORGES or (not who.user and who.by in _FORGE_ITSELF):
        said = passages(sent.said, sent.text)
        # Without a quotation, such as for a conflict, the news is in the prompt's first line.
        said = said or [Passage("note", sent.text.partition("\n")[0])]
        verb = "commented" if who.user else "reported"
        return Message(sent.at, who.by, verb, said, _files(said), True, sent.id)
    message = _typed(sent.at, who, "replied", sent.text, sent.files)
    message.reply = sent.id
    return message


def _typed(at: float, who: Person, verb: str, text: str, files: Sequence[str]) -> Message:
    return Message(at, name_of(who), verb, typed_passages(text), files)


def _files(said: Sequence[Passage]) -> list[str]:
    return list(dict.fromkeys(one.file for one in said if one.file))


def _login(user: str) -> str:
    return user.rpartition(":")[2]
