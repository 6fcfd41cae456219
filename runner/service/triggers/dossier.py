"""Gathers the comments, files and failures that go into one prompt, within limits. It blocks."""

from collections.abc import Callable, Sequence
from typing import Literal

from runner.base.credentials import scrubbed
from runner.base.errors import RefusedError, TargetError
from runner.base.text import cut, one_line, paragraphs, printable
from runner.config.settings import Project, Settings
from runner.forges import evidence, job_logs
from runner.forges.forge import Forge
from runner.forges.interface import Attachment, Comment, Job, Kind, Pipeline, Request, Topic
from runner.forges.reading import (
    MAX_CHECKS_SHOWN,
    MAX_COMMENT,
    MAX_DESCRIPTION,
    MAX_DISCUSSION,
    Screen,
    admitted_attachments,
)
from runner.forges.settling import is_ignored
from runner.forges.untrusted import under
from runner.forges.vouching import Vouching
from runner.store.attachments import MAX_FILE, MAX_OF_A_TASK, Attachments, File
from runner.store.events.task import WordsRead
from runner.store.forge_words import Passage, Said, stored
from runner.store.task_record import TaskRecord

MOST_FILES = 10
MOST_LOGS = 3
_MAX_DEMANDS = 200_000
_NEW_SIDE = " of the new file"


class Dossier:
    def __init__(
        self,
        settings: Settings,
        project: Project,
        forge: Forge,
        kind: Kind,
        topic: Topic,
        record: TaskRecord | None,
    ) -> None:
        self._project, self._forge, self._kind, self._topic = project, forge, kind, topic
        self._secrets, self._is_reply = settings.secrets(), record is not None
        account = forge.account()
        self._screen = Screen(project.issues, account, Vouching(settings.state, project, forge, account))
        self._known = {key for read in record.log.read(WordsRead) for key in read.told} if record else set()
        self._replies = [text for _, text in record.fold().conversation] if record else []
        self._room = Attachments(settings.state, record.id).room if record else MAX_OF_A_TASK
        self._comments: list[Comment] = []
        self._demands: set[str] = set()
        self._passages: list[Passage] = []
        self.parts: list[str] = []
        self.files: list[File] = []
        self.authors: list[str] = []
        self.told: list[str] = []
        self.incomplete: list[str] = []
        """Which of comments, files and logs there is more of."""

    @property
    def said(self) -> Said:
        """The same as `parts`, for people to read, with each author kept apart from the words."""
        return tuple(
            {key: scrubbed(printable(value), self._secrets) for key, value in one.items()}
            for one in stored(self._passages)
        )

    def add_description(self, *editors: str) -> None:
        topic, text = self._topic, cut(self._topic.description, MAX_DESCRIPTION)
        self._passages.append(Passage("description", text, topic.author or ""))
        description = text and under(f"{topic.author or 'somebody'} opened it. Its description", text)
        self._tell(paragraphs(f"Title: {_flat(topic.title)}", description), topic.author, *editors)

    def add_comments(self, demands: Sequence[Comment]) -> None:
        """What others have said, as far as the task does not know it, and then what is asked of it."""
        listed = self._forge.comments(self._kind, self._topic.number)
        self._demands = {one.key for one in demands}
        admitted = self._screen.admitted(self._kind, self._topic, listed)
        others = [one for one in admitted if one.key not in self._demands]
        self._comments = [*others, *demands]
        context = [
            one
            for one in others
            if one.body.strip()
            and not self._was_told(one)
            and not (self._is_reply and self._screen.is_own(one.author))
        ]
        heading = "Said since your last turn" if self._is_reply else "Said earlier"
        self._add_newest("context", f"{heading}, for context:", context, MAX_DISCUSSION)
        self._add_newest("comment", "Addressed to you:" * bool(context), demands, _MAX_DEMANDS)
        shown = {one.key for one in self._comments}
        withheld = sum(one.key not in shown and not self._screen.is_hosts(one) for one in listed)
        if withheld and not self._is_reply:
            self._note(f"Comments that are withheld from you: {withheld}.")

    def _was_told(self, comment: Comment) -> bool:
        """Earlier releases kept no keys of what they told."""
        words = f":\n{comment.body.strip()}\n"
        return comment.key in self._known or any(words in reply for reply in self._replies)

    def add_files(self, may_read: Callable[[Attachment], bool]) -> None:
        """Those of the demands come first, then the item's own, and then the newest."""
        try:
            found = admitted_attachments(self._forge, self._screen, self._kind, self._topic, self._comments)
        except TargetError as error:
            self._note(f"The attached files cannot be listed. {error}")
            return

        def rank(one: Attachment) -> int:
            return 1 if one.comment is None else 0 if one.comment.key in self._demands else 2

        found.reverse()
        new = {one.url: one for one in sorted(found, key=rank) if one.url not in self._known}
        wanted = list(new.values())[:MOST_FILES]
        allowed = [one for one in wanted if may_read(one)]
        for one in allowed:
            try:
                file = evidence.fetch(self._forge, self._project.name, self._topic.number, one, self._secrets)
                path = self._take(file)
                where = f"at {path}"
                self.told.append(one.url)
            except (TargetError, RefusedError) as error:
                path, where = "", f"left out. {error}"
            author = (one.comment or self._topic).author
            text = f"{author}'s text has the file {one_line(one.name, 100)} ({one.url}). It is {where}"
            self._note(text, author, file=path)
        self._leave_out("files", len(new) - len(allowed))

    def add_failures(self, pipeline: Pipeline, may_read: Callable[[Job], bool], *, whole: bool) -> None:
        """With `whole`, a log also comes as a file, for a task that has no action to read it with."""
        assert isinstance(self._topic, Request)
        failed = [one for one in pipeline.checks if one.outcome == "failed"]
        for one in failed[:MAX_CHECKS_SHOWN]:
            self._failure(one_line(f"Failed: {one.name} ({one.says or one.detail}) {one.url or ''}", 2000))
        if (more := len(failed) - MAX_CHECKS_SHOWN) > 0:
            self._note(f"{more} more checks have failed.")
        try:
            jobs = self._failed_jobs(self._topic, failed)
        except TargetError as error:
            self._note(f"The jobs' logs cannot be read. {error}")
            return
        self.incomplete += ["logs"] * bool(jobs)
        for job in filter(may_read, jobs[:MOST_LOGS]):
            name = one_line(job.name)
            try:
                self._log(f"Where the job {name} failed", job_logs.failing_step(self._forge.log(job)))
                if whole:
                    content = evidence.without(self._secrets, job_logs.ending(self._forge.log(job), MAX_FILE))
                    path = self._take(File(f"{name}.log", content, self._project.name))
                    self._note(f"Its log is at {path}", file=path)
            except (TargetError, RefusedError) as error:
                self._note(f"The log of {name} cannot be read. {error}")

    def _failed_jobs(self, request: Request, checks: Sequence[Job]) -> list[Job]:
        """Those of these checks first. Gitea names a check after its workflow, its job and its event."""
        ignore = self._project.triggers.ignore_checks if self._project.triggers else ()
        jobs = [
            job
            for job in self._forge.jobs(request)
            if job.outcome == "failed" and not (job.is_optional or is_ignored(job, ignore))
        ]
        return sorted(jobs, key=lambda job: not any(job.name in check.name for check in checks))

    def _take(self, file: File) -> str:
        if len(file.content) > self._room:
            raise RefusedError("The task has no room for more files.")
        self._room -= len(file.content)
        self.files.append(file)
        return str(file.path)

    def _tell(self, text: str, *authors: str) -> None:
        self.parts.append(text)
        self.authors += [author for author in authors if not self._screen.is_own(author)]

    def _note(self, text: str, *authors: str, file: str = "") -> None:
        self._passages.append(Passage("note", text, file=file))
        self._tell(_flat(text), *authors)

    def _failure(self, text: str) -> None:
        self._passages.append(Passage("failure", text))
        self._tell(text)

    def _log(self, label: str, log: str) -> None:
        self._passages.append(Passage("failure", f"{label}:\n{log}"))
        self._tell(under(label, log))

    def _add_newest(
        self, kind: Literal["comment", "context"], heading: str, comments: Sequence[Comment], room: int
    ) -> None:
        texts: list[str] = []
        passages: list[Passage] = []
        for comment in reversed(self._forge.with_code(comments)):
            room -= len(text := _comment(comment))
            if room < 0:
                break
            texts.insert(0, text)
            body, place = cut(comment.body, MAX_COMMENT), _place(comment).removesuffix(_NEW_SIDE)
            passages.insert(0, Passage(kind, body, comment.author or "somebody", place, comment.code or ""))
        self._passages += passages
        shown = comments[len(comments) - len(texts) :]
        if texts:
            self._tell("\n\n".join(filter(None, [heading, *texts])), *(one.author for one in shown))
        self.told += [one.key for one in comments]
        self._leave_out("comments", len(comments) - len(shown))

    def _leave_out(self, what: str, count: int) -> None:
        if count:
            self._note(f"Further {what} that are left out here: {count}.")
            self.incomplete += [what] * (what not in self.incomplete)


def _place(comment: Comment) -> str:
    place = one_line(comment.path or "", 500)
    if comment.line:
        side = " of the old file, before the change" if comment.side == "old" else _NEW_SIDE
        place += f", line {comment.line}{side if comment.side else ''}"
    return place


def _comment(comment: Comment) -> str:
    place = f" on {_place(comment)}" if comment.path else ""
    code = "\n" + under("The code, which ends with that line", comment.code) if comment.code else ""
    state = " (resolved)" if comment.resolved else ""
    return under(f"{comment.author} writes{place}{state}", cut(comment.body, MAX_COMMENT)) + code


def _flat(text: str) -> str:
    return " ".join(text.split())
