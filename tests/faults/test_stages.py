"""The runner, a container or the engine goes away, or a person stops the task, at each stage of the job."""

import random
import signal

import pytest

from tests.support import stored_events
from tests.support.covey_fixtures import wait_for
from tests.support.engine_relay import engine_relay
from tests.support.faults import SEED, SOAK, quick
from tests.support.git import git
from tests.support.stages import BRANCH, STAGES, HeldJob

IN_A_CONTAINER = ("setup", "starting", "model", "tool")
OF_THE_MAIN_JOB = [("run", stage) for stage in STAGES]
SOME_OF_THE_MAIN_JOB = random.Random(SEED).sample(OF_THE_MAIN_JOB, 3) if not SOAK else []
EVERYWHERE = [
    *OF_THE_MAIN_JOB,
    *(("code", stage) for stage in STAGES if stage != "push"),
    *(("exec", stage) for stage in ("checkout", "setup", "starting", "tool", "lists")),
]
# pytest numbers the repeats, and so each gets a moment of its own from the seed.
ANYTIME = [("run", "anytime")] * 8 + [("code", "anytime")] * 3


@pytest.fixture
def relay():
    with engine_relay() as relay:
        yield relay


@pytest.fixture
def job(scene, shop, relay, kind, stage):
    job = HeldJob(scene, shop, relay, kind, stage)
    try:
        job.start()
        yield job
    finally:
        job.release()


@pytest.fixture
def check(scene, shop, job, kind, stage):
    def check(status):
        # The runner must not wait for a remote that is silent, but it does finish what it can.
        if stage not in {"checkout", "push"}:
            job.release()
        scene.ended()
        job.release()
        may_win = stage in {"ending", "anytime"} or (stage == "lists" and kind != "run")
        task = scene.aftermath(status, *["done"] * may_win, worked=job.worked)
        if stage == "setup":  # It runs in a clone of its own, so nothing half made is in the checkout.
            assert scene.json("changes", task["checkouts"][0])["changed_files"] == []
        git(shop, "fsck", "--strict")
        if git(shop, "branch", "--list", BRANCH) or (kind, task["status"]) == ("run", "done"):
            assert git(shop, "diff", "--name-status", "main", BRANCH) == "D\tCHANGELOG.md\nA\twork.txt"
        return task

    return check


@pytest.mark.parametrize(
    ("kind", "stage"),
    quick(*SOME_OF_THE_MAIN_JOB, ("code", "model"), ("exec", "tool"), soak=EVERYWHERE + ANYTIME),
)
def test_a_killed_runner_leaves_a_lost_task_and_nothing_else(scene, check):
    scene.victim.process.kill()

    check("lost")


@pytest.mark.parametrize(("kind", "stage"), quick(("run", "tool"), soak=OF_THE_MAIN_JOB))
def test_a_killed_outer_run_fails_its_task_and_takes_its_sub_run_along(scene, check):
    scene.kill_container("outer")

    task = check("failed")

    assert task["status"] == "done" or "SIGKILL" in task["error"]


@pytest.mark.parametrize(
    ("kind", "stage"),
    quick(("run", "model"), soak=[case for case in EVERYWHERE if case[1] in IN_A_CONTAINER]),
)
def test_a_killed_sub_run_fails_and_its_outer_run_goes_on(scene, check, kind, stage):
    scene.kill_container("sub")
    if (kind, stage) == ("exec", "tool"):
        assert scene.victim.process.wait(90) == 128 + signal.SIGKILL

    check("failed")

    kinds = {start["run"]: start["kind"] for start in scene.events("run_started")}
    ends = [(kinds[end["run"]], end["status"]) for end in scene.events("run_ended")]
    killed = "setup" if stage == "setup" else "exec" if kind == "exec" else "sub"
    assert (killed, "failed") in ends and (kind != "run" or ends[-1] == ("outer", "done")), ends


@pytest.mark.parametrize(
    ("kind", "stage", "for_good"),
    quick(
        ("code", "tool", True),
        soak=[
            (*case, for_good)
            for case in EVERYWHERE
            if case[0] == "run" or case[1] == "tool"
            for for_good in (False, True)
        ],
    ),
)
def test_an_engine_that_drops_the_connection_fails_the_task(scene, relay, check, kind, stage, for_good):
    relay.drop(for_good=for_good)

    task = check("failed")

    assert task["status"] == "done" or "engine" in task["error"]
    if stage == "tool" and kind != "exec":
        assert "changed  work.txt" in scene.victim.stdout


@pytest.mark.parametrize(("kind", "stage"), quick(("run", "lists"), soak=EVERYWHERE + ANYTIME))
def test_ctrl_c_stops_cleanly_and_prints_the_lists_so_far(scene, job, check, kind, stage):
    scene.victim.ctrl_c()

    task = check("stopped")

    if kind != "exec" and stage != "anytime":
        assert f"\n{task['status']}: " in scene.victim.stdout
        assert ("changed  work.txt\n  deleted  CHANGELOG.md" in scene.victim.stdout) == job.worked
    assert not any(lists["problems"] for lists in scene.events("changes_listed"))


@pytest.mark.parametrize(("kind", "stage"), quick(("code", "checkout"), soak=OF_THE_MAIN_JOB))
def test_sigterm_stops_as_ctrl_c_does(scene, check):
    scene.victim.process.terminate()

    check("stopped")


@pytest.mark.parametrize(("kind", "stage"), [("run", "push")])
@pytest.mark.parametrize("lands", quick(True, soak=[False]))
def test_a_push_under_way_at_a_stop_is_recorded_truly_and_before_the_end(scene, shop, job, check, lands):
    scene.victim.ctrl_c()
    if lands:
        wait_for(lambda: all("BYSTANDER" in container["Command"] for container in scene.containers()))
        job.release()

    check("stopped")

    events = stored_events.stored(scene.record.log)
    (push,) = (
        event.data for event in events if event.type == "action_ended" and "commit" in event.data["action"]
    )
    # The check of the fault runs a command in the checkout afterwards, and the task is told of that.
    own = [event.type for event in events if event.type != "checkout_edited"]
    assert own[-2:] == ["task_ended", "receipt_sealed"]
    assert bool(git(shop, "branch", "--list", BRANCH)) == lands
    assert push["status"] == "ok" if lands else "may have landed" in push["detail"]
