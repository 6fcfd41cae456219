"""A night through `covey serve`, with all that goes wrong in one. `make soak` runs the whole of it."""

import base64
import json
import os
import random
import shutil
import time
from collections import Counter
from contextlib import suppress
from itertools import chain, cycle, islice

import pytest

from runner.base.state import StateDir
from runner.store.receipts.sealing import stored_receipt
from runner.store.tasks import TaskStore
from tests.support import night_work
from tests.support.covey_fixtures import COMMAND, wait_for
from tests.support.faults import SEED, SOAK
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import ACCOUNT, TOKEN, Note
from tests.support.git import git, make_repo
from tests.support.night_work import AGAIN, FILES, KINDS, file_of
from tests.support.power import mounted_disk
from tests.support.released import released_command
from tests.support.service_fixtures import Service
from tests.support.weather import TROUBLES, Provider

TASKS = int(os.environ.get("NIGHT_TASKS") or (500 if SOAK else 6))
OUTAGE_SECONDS, OUTAGE_WAIT = (120, 45) if TASKS >= 500 else (12 * SOAK, 4)
BUDGET_USD = 3
POLL = 20 if SOAK else 2


class Night:
    def __init__(self, covey, forge, provider, disk):
        self.covey, self.forge, self.provider, self.disk = covey, forge, provider, disk
        self.store = TaskStore(covey.state)
        self.kinds, self.ids, self.issues = {}, {}, {}
        self.owed_replies, self.replied = set(), set()
        self.in_doubt, self.cut_off = set(), set()

    @property
    def is_upgraded(self):
        return self.covey.command == COMMAND

    def configure(self, more=""):
        policy = self.covey.policy(f"[budget]\nusd = {BUDGET_USD}\n[models]\noutage_wait = {OUTAGE_WAIT}")
        triggers = f'triggers = {{ label = "agent", mention = "@covey", start = "code", poll = {POLL} }}\n'
        self.covey.configure(
            f'policy = "{policy}"\n[service]\nmax_running = {3 if SOAK else 2}\ndrain = 1\n'
            f'[projects.shop]\nurl = "{self.forge.clone_url}"\nforge = "github"\ntoken_env = "SHOP_TOKEN"\n'
            f'check = "python3 -m unittest"\n{triggers * self.is_upgraded}{more}'
        )

    def serve(self):
        self.configure()
        self.service = Service(self.covey)

    def add(self, count):
        for number in range(len(self.kinds), len(self.kinds) + count):
            kind = KINDS[number % len(KINDS)]
            # The release pushes no issue's change by itself.
            kind = self.kinds[number] = "JOB" if kind == "ISSUE" and not self.is_upgraded else kind
            text = f"{kind} No.{number}"
            if kind == "ISSUE":
                self.issues[number] = self.forge.add(text)
                self.issues[number].label("agent", "maintainer")
            else:
                how = {"LEAD": {"team": True}, "CODE": {"project": "shop"}}.get(kind, {})
                self.ids[number] = self.service("POST", "/api/tasks", task=text, **how).json()["task"]
            if kind in ("JOB", "ISSUE") and number % len(KINDS) < 3:
                self.owed_replies.add(number)

    def active(self):
        return self.service("GET", "/api/tasks?status=active").json()["tasks"]

    def reply_to_what_is_shipped(self):
        for number in self.owed_replies & set(map(self.number_of, self.forge.requests)):
            if issue := self.issues.get(number):
                issue.notes.append(Note("maintainer", f"@covey {AGAIN}"))
                issue.updated = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            else:
                answer = self.service("POST", f"/api/tasks/{self.ids[number]}/reply", text=AGAIN)
                assert answer.status_code == 202, answer.text
            self.owed_replies.remove(number)
            self.replied.add(number)

    def number_of(self, request):
        if request.source.startswith("job-"):
            return int(request.source.removeprefix("job-"))
        return next(n for n, one in self.issues.items() if f"issue-{one.number}-" in f"{request.source}-")

    def go_on_until(self, condition, seconds=900):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, (self.active(), self.service.log[-20:])
            self.reply_to_what_is_shipped()
            time.sleep(2 if SOAK else 0.3)

    def is_midway(self, queued):
        statuses = Counter(task["status"] for task in self.active())
        return statuses["running"] and statuses["queued"] <= queued

    def is_at_rest(self):
        if self.active():
            return False
        states = list(self.store.states())
        return len(states) >= TASKS and not any(task.ready or task.phase == "live" for task in states)

    def spends(self, kind):
        return [spend for task in self.store.ids() for spend in self.covey.events(task, f"spend_{kind}")]

    def note_what_is_under_way(self):
        self.cut_off |= {task for task in self.store.ids() if self.store.open(task).fold().phase == "live"}
        reserved, settled = ({spend["id"] for spend in self.spends(kind)} for kind in ("reserved", "settled"))
        self.in_doubt |= reserved - settled


def an_upgrade(night):
    night.service.process.terminate()
    night.service.process.wait(120)
    night.covey.command = COMMAND
    night.serve()


def a_kill(night):
    night.service.kill()
    night.note_what_is_under_way()
    night.serve()


def an_outage_of_the_provider(night):
    night.provider.go_down()
    back = time.monotonic() + OUTAGE_SECONDS
    night.go_on_until(lambda: time.monotonic() > back and night.service("GET", "/healthz").status_code == 503)
    night.provider.come_back()


def _outage(night, part):
    night.forge.down.add(part)
    back = time.monotonic() + OUTAGE_SECONDS / 2
    night.go_on_until(lambda: time.monotonic() > back and night.forge.turned_away[part])
    night.forge.down.clear()


def an_outage_of_git(night):
    _outage(night, "git")


def an_outage_of_the_forge(night):
    _outage(night, "api")


def broken_settings(night):
    night.configure("[servce]")
    wait_for(lambda: "servce" in night.service("GET", "/healthz").text)
    night.configure()


def a_full_disk(night):
    """Something else takes every byte for a while."""
    filler = night.disk.path / "filler"
    with filler.open("wb", buffering=0) as file:
        for size in (1 << 28, 1 << 20, 1 << 12):
            with suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), filler.stat().st_size, size)
    assert shutil.disk_usage(filler).free == 0
    time.sleep(OUTAGE_SECONDS / 4)
    filler.unlink()


def a_power_cut(night):
    night.disk.cut(night.service.process)
    night.note_what_is_under_way()
    night.serve()


WHOLE = (
    *(an_upgrade, an_outage_of_git, a_kill, an_outage_of_the_provider, an_outage_of_the_forge),
    *(broken_settings, a_full_disk, a_power_cut, a_kill),
)
SHORT = (an_outage_of_the_provider, a_kill)


@pytest.fixture
def disk(covey, tmp_path, monkeypatch):
    """In a soak, the state has a disk of its own."""
    if not SOAK:
        yield None
        return
    with mounted_disk(tmp_path, "8G") as disk:
        covey.state = StateDir.create(disk.path / "state")
        monkeypatch.setenv("COVEY_STATE_DIR", str(covey.state.root))
        yield disk
        covey.close()


@only_github
@pytest.mark.timeout(5400 if SOAK else 400)
@pytest.mark.more
def test_a_night(covey, model, forge, disk, image, tmp_path, monkeypatch):
    dice = random.Random(SEED)
    tens = (dice.sample([kind, *[None] * 9], 10) for kind in cycle(dice.sample(TROUBLES, len(TROUBLES))))
    weather = chain.from_iterable(islice(tens, 10 * TASKS))
    night_work.script(model)
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    forge.repo = make_repo(tmp_path / "shop.git", FILES, bare=True)
    git(forge.repo, "config", "core.logAllRefUpdates", "true")
    forge.limit = 10**6  # A whole night's calls come within one hour.
    events = WHOLE if SOAK else SHORT
    if an_upgrade in events:
        covey.command = released_command(tmp_path / "release")
        monkeypatch.setenv("COVEY_IMAGE", image)

    with Provider(model, lambda *_: next(weather)) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        night, began = Night(covey, forge, provider, disk), time.monotonic()
        night.serve()
        for left, event in zip(range(len(events), 0, -1), events, strict=True):
            night.add(count := (TASKS - len(night.kinds)) // left)
            night.go_on_until(lambda: night.is_midway(max(count // 3, 2)))
            print(f"{time.monotonic() - began:.0f} s: {event.__name__.replace('_', ' ')}")
            event(night)
        night.go_on_until(lambda: night.is_at_rest() and not night.owed_replies)
        night.go_on_until(lambda: all_is_pushed(night) and night.is_at_rest(), 120)

    states = list(night.store.states())
    assert [(task.id, task.outcome.error) for task in states if task.status != "done"] == []
    assert len(states) == TASKS and all(task.cost_usd <= BUDGET_USD for task in states)
    for number, kind in night.kinds.items():
        assert kind != "NOTE" or (covey.state.agent("default") / f"wiki/note-{number}.md").exists()
        assert kind != "CODE" or night.store.open(night.ids[number]).fold().check.verdict == "passed"
    commits = each_commit_was_pushed_once(night)
    assert set(commits) <= with_receipts(covey, states)
    assert covey.json("verify", "--all")["valid"]
    for issue in night.issues.values():
        said = [note.body for note in issue.notes if note.author == ACCOUNT]
        assert len(set(said)) == len(said) and sum("keeps this comment up" in text for text in said) == 1

    spends = night.spends("settled")
    booked = sum(spend["usd"] for spend in spends)
    at_kills = sum(spend["usd"] for spend in spends if spend["id"] in night.in_doubt)
    figures = {
        "tasks": Counter(night.kinds.values()),
        "replies": len(night.replied),
        "commits": len(commits),
        "minutes": round((time.monotonic() - began) / 60, 1),
        "requests": {trouble or "answered": count for trouble, count in provider.met.items()},
        "turned away": forge.turned_away,
        "cut off by a kill": len(night.cut_off),
        "resumed by the service": sum(
            any(start.get("wake") == "comeback" for start in covey.events(task.id, "task_started"))
            for task in states
        ),
        "billed": round(provider.bill, 4),
        "booked": round(booked, 4),
        "booked for requests under way at a kill": round(at_kills, 4),
    }
    print(json.dumps(figures, indent=1))
    assert sum(spend["usd"] for spend in spends if not spend["estimated"]) - 1e-6 <= provider.bill
    assert provider.bill <= booked + 1e-6
    # Among a few requests, a single estimate is more than a twentieth.
    assert booked - at_kills <= 1.05 * provider.bill or TASKS < 500
    assert night.cut_off and figures["resumed by the service"] and set(provider.met) & set(TROUBLES)


def branches(night):
    return {night.number_of(request): request.source for request in night.forge.requests}


def all_is_pushed(night):
    found = branches(night)
    files = (git(night.forge.repo, "ls-tree", "--name-only", found[number]) for number in night.replied)
    return all("more_" in names for names in files)


def each_commit_was_pushed_once(night):
    """The commits. Each task that ships has one request, and one commit for each time that it was asked."""
    repo, found, commits = night.forge.repo, branches(night), []
    assert len(found) == len(night.forge.requests) == len(git(repo, "branch").splitlines()) - 1
    assert set(found) == {number for number, kind in night.kinds.items() if kind in ("JOB", "ISSUE")}
    for number, branch in found.items():
        own = git(repo, "rev-list", f"main..{branch}").split()
        assert git(repo, "reflog", "--format=%H", branch).split() == own
        wanted = {file_of(number), file_of(number, number in night.replied)}
        assert set(git(repo, "diff", "--name-only", "main", branch).split()) == wanted
        # A reply that comes before the first push can be served by the same commit.
        assert 1 <= len(own) <= len(wanted), branch
        commits += own
    return commits


def with_receipts(covey, states):
    """The commits that the tasks' latest receipts name."""
    store = TaskStore(covey.state)
    envelopes = (json.loads(stored_receipt(covey.state, store.open(task.id).log).envelope) for task in states)
    statements = (json.loads(base64.b64decode(envelope["payload"])) for envelope in envelopes)
    return {one["digest"].get("gitCommit") for statement in statements for one in statement["subject"]}
