"""The host's voice on a forge, one round at a time, for tasks that are written and not run."""

from contextlib import contextmanager

from runner.config.load import load_settings
from runner.service.triggers.voice.outbox import Outbox
from runner.service.triggers.voice.speaker import Speaker
from runner.store.change import Pushed
from runner.store.check import Check
from runner.store.events.task import CheckEnded, CommitPushed, RequestOpened
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from runner.views.index import TaskIndex
from tests.support import timelines

ISSUE = ("issue", 1)


class Host:
    def __init__(self, state):
        self.state, self.outbox = state, Outbox(state, "shop")
        self.restart()

    def restart(self):
        self.speaker = Speaker(self.state, "shop")

    def speak(self):
        self.speaker.round(load_settings(), TaskIndex(self.state))

    def queue(self, *, answer=False, **request):
        record = TaskStore(self.state).enqueue(TaskRequest("run", "Fix", topic="shop#1", **request))
        self.outbox.follow(ISSUE, record.id, "maintainer", answer=answer)
        return record


@contextmanager
def started(record):
    with record.started(lambda _: None, served=True):
        yield timelines.Task(record)


def push(record, commit, *, passed=True, request=None, url="https://forge.test/pulls/2", project="shop"):
    tests = {
        "ran": 12,
        "skipped": 0,
        **dict.fromkeys(("fixed", "broken", "still_failing", "gone", "flaky"), ()),
    }
    check = Check("/c", "0" * 40, "make test", commit, run="r", passed=passed, tests=tests, commit=commit)
    record.log.append(CheckEnded(check=check))
    record.log.append(
        CommitPushed(push=Pushed("/c", project, f"https://forge.test/{project}", "fix", commit, commit))
    )
    if request:
        record.log.append(RequestOpened(project=project, number=request, url=url))
