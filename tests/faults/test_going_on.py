"""Real runs under `covey serve` meet an outage, a restart or a full disk half way, and nobody helps."""

import re
import threading

import pytest

from runner.base.state import StateDir
from runner.demo.script import action, bash, say
from runner.store.tasks import TaskStore
from tests.faults.test_disk import fill, may_mount, mount, unmount
from tests.support.covey_fixtures import wait_for
from tests.support.faults import STAY, WORK
from tests.support.forge_fixtures import only_github
from tests.support.git import git
from tests.support.service_fixtures import Service


def submitted(covey, service, text, **more):
    reply = service("POST", "/api/tasks", task=text, **more).json()
    return TaskStore(covey.state).open(reply["task"])


def ended(record):
    wait_for(lambda: record.fold().ended and not record.fold().ready)
    return record.fold()


@only_github
@pytest.mark.soak
@pytest.mark.parametrize("team", [False, True])
def test_an_outage_at_a_commit_never_reaches_the_model_and_the_work_is_pushed_once(
    covey, model, forge, forge_project, team
):
    covey.configure(forge_project)
    path = "/home/agent/repos/shop"

    def lead(request):
        nonlocal path
        if not request.results:
            return action("git:checkout", project="shop")
        if len(request.results) == 1:
            path = request.outcome["data"]["path"]
            return action("dev:agent", cwd=path, task="EDIT")
        if '"commit"' in request.last_result:
            return say("Shipped")
        if "could not be reached" not in request.last_prompt:
            assert len(request.results) == 2, request.last_result
            forge.down.add("git")
        return action("git:commit", checkout_path=path, branch="covey/fix", message="Fix")

    model.on("LEAD", *[lead] * 8)
    model.on("EDIT", bash(WORK), say("Edited"))
    service = Service(covey)
    record = submitted(covey, service, "LEAD", team=team)

    wait_for(lambda: record.fold().held, 150)
    health = service("GET", "/healthz").json()
    assert health["status"] == "degraded" and "503" in health["projects"]["shop"]
    forge.down.clear()

    assert (ended(record).status, len(record.fold().pushes)) == ("done", 1)
    assert git(forge.repo, "rev-list", "--count", "main..covey/fix").strip() == "1"
    assert not any("503" in result for request in model.requests for result in request.results)


@pytest.mark.soak
@pytest.mark.parametrize("kind", [{"project": "shop"}, {"team": True}])
def test_a_short_drain_costs_no_task_and_the_model_is_told_why(covey, model, shop, kind):
    covey.configure(f'[projects.shop]\nurl = "{shop}"\n[service]\ndrain = 0')
    asked = threading.Event()

    def step(request):
        if "the runner was restarted" in request.text:
            return say("Done")
        if request.turn:
            asked.set()
        return bash(STAY if request.turn else "true")

    model.on("WORK", *[step] * 5)
    service = Service(covey)
    record = submitted(covey, service, "WORK", **kind)
    wait_for(asked.is_set)
    service.process.terminate()
    service.process.wait(60)
    assert record.fold().status == "stopped"

    Service(covey)

    assert (ended(record).status, record.fold().starts) == ("done", 2)


@pytest.mark.more
def test_a_run_ends_at_its_disk_limit(covey):
    policy = covey.policy('[sub.limits]\ndisk = "8m"')

    done = covey("exec", "--policy", policy, "--", "sh", "-c", "head -c 12m /dev/zero > ~/big; sleep 150")

    assert done.returncode and "limits.disk" in done.stderr and "home/big" in done.stderr


@pytest.mark.soak
class TestOnASmallDisk:
    __test__ = may_mount()

    @pytest.fixture
    def service(self, covey, shop, tmp_path, monkeypatch):
        (disk := tmp_path / "disk").mkdir()
        assert mount(disk)
        covey.state = StateDir.create(disk / "state")
        monkeypatch.setenv("COVEY_STATE_DIR", str(covey.state.root))
        covey.configure(f'min_free_disk = "16m"\n[projects.shop]\nurl = "{shop}"\n')
        yield (service := Service(covey))
        service.kill()
        unmount(disk)

    def bystander(self, covey, model, service):
        """A task that is at work until the event is set."""
        release = threading.Event()
        model.on("BYSTANDER", bash(WORK), *[lambda _: release.wait(150) and say("Done")] * 3)
        record = submitted(covey, service, "BYSTANDER", project="shop")
        wait_for(lambda: len(model.seen("BYSTANDER")) == 2)
        return record, release

    def test_a_run_that_fills_its_home_is_stopped_alone_and_the_queue_goes_on(self, covey, model, service):
        other, release = self.bystander(covey, model, service)
        model.on("HOG", bash(f"{WORK}; head -c 38m /dev/zero > ~/big; {STAY}"))
        model.on("NEXT", say("Done"))

        hog = ended(submitted(covey, service, "HOG", project="shop"))

        assert hog.status == "failed" and "filling the disk" in hog.outcome.error
        assert "work.txt" in covey("changes", hog.id).stdout
        assert ended(submitted(covey, service, "NEXT", project="shop")).status == "done"
        release.set()
        assert (ended(other).status, other.fold().starts) == ("done", 1)

    @pytest.mark.parametrize("hog", ["fallocate -l 38m big", "cat /dev/zero > big"])
    def test_a_quick_writer_in_its_checkout_loses_only_that_file_and_stops_no_other(
        self, covey, model, service, hog
    ):
        other, release = self.bystander(covey, model, service)
        model.on("HOG", bash(f"{WORK}; {hog}; {STAY}"))
        model.on("NEXT", say("Done"))

        hog = ended(submitted(covey, service, "HOG", project="shop"))

        assert (hog.status, hog.starts) == ("failed", 1)
        for text in (hog.outcome.error, " ".join(hog.notices)):
            assert re.search(r"removed /home/agent/repos/\S+/big \(\d\d MiB\)", text)
        assert [run.changes.changed_files for run in hog.runs.values()] == [("work.txt",)]
        assert ended(submitted(covey, service, "NEXT", project="shop")).status == "done"
        release.set()
        assert (ended(other).status, other.fold().starts) == ("done", 1)

    def test_what_a_disk_with_no_byte_left_has_hit_goes_on(self, covey, model, service):
        record, release = self.bystander(covey, model, service)
        fill(filler := covey.state.root.parent / "filler")
        wait_for(lambda: "min_free_disk" in service("GET", "/healthz").text)
        wait_for(lambda: not any(covey.state.sandboxes.glob("*")))
        filler.unlink()
        release.set()

        assert (ended(record).status, record.fold().starts) == ("done", 2)
        assert "disk was full" in model.requests[-1].text
        assert sum("held back" in line for line in service.log) == 1
