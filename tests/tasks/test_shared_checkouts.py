"""A task's verdict and its patch follow what others do in its checkout and on its branches."""

import json
import time
from base64 import b64decode

import pytest

from runner.base.errors import ForbiddenError
from runner.checkout.publish.candidate import draft_candidate
from runner.runs.coauthors import note_coauthors
from runner.runs.sharing import tell_of_start
from runner.runs.sub_run import record_changes
from runner.store import approvals
from runner.store.check import Check
from runner.store.events.task import CheckEnded
from runner.store.people import Person
from runner.store.receipts.sealing import stored_receipt
from runner.store.tasks import TaskStore
from runner.timeline.diffs.tab import changes_tab
from runner.timeline.lead import lead_of
from runner.views.index import TaskIndex
from tests.support import timelines
from tests.support.cart_fixtures import BREAK, MEND
from tests.support.changes import Worked
from tests.support.git import git, push_files, write_files
from tests.support.git_site import FILES
from tests.support.site_fixtures import ADMIN, serving


def passes(work, commit=""):
    tree = draft_candidate(work.checkout).tree
    check = Check(str(work.path), work.checkout.baseline, "true", tree, "r-1", True, 0, commit=commit)
    work.record.log.append(CheckEnded(check=check))


@pytest.fixture
def work(state, tmp_path):
    with timelines.running(state, kind="code") as task:
        work = Worked(task, tmp_path, FILES)
        work.edit({"b.txt": "c\n"})
        passes(work)
        task.end()
    return work


@pytest.fixture
def is_green(work, state, offline_covey):
    """Every view has to agree."""

    def ask():
        task = work.record.id
        lead = lead_of(work.record, TaskIndex(state), {})
        (row,) = (row for row in offline_covey("ls", "--json").json if row["task"] == task)
        (agreed,) = {
            all(one.tone == "good" for one in lead.standings),
            "The check passed" in offline_covey("status", task).out,
            "Not checked" not in offline_covey("show", task).out,
            bool(row["check"] and row["check"]["passed"]),
            "passed" in offline_covey("report").out,
        }
        return agreed

    return ask


def visit(work, files):
    guest = timelines.ended(work.record.state_dir).record
    tell_of_start(guest, work.checkout)
    write_files(work.path, files)
    record_changes(guest, work.checkout)


@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_pass_stands_only_while_others_leave_the_checked_tree(work, is_green, is_pushed):
    if is_pushed:
        passes(work, work.push())
    visit(work, {})
    assert is_green()
    visit(work, {"b.txt": "d\n"})
    assert not is_green()
    visit(work, {"b.txt": "c\n"})
    assert is_green()


def test_a_new_check_of_the_pushed_head_says_nothing_of_a_later_edit(work, is_green):
    passes(work, work.push())
    visit(work, {"b.txt": "d\n"})
    work.record.log.append(CheckEnded(check=work.record.fold().checks[-1]))
    assert not is_green()


def test_no_pass_outlives_a_visitor_that_was_killed(work, is_green, state):
    tell_of_start(timelines.ended(state).record, work.checkout)
    assert not is_green()


def visit_as(user, work, files, kind="sub", is_killed=False):
    with timelines.running(work.record.state_dir, kind="code", user=user) as guest:
        (work.record.state_dir.work / work.checkout.owner / f"used-by-{guest.id}").touch()
        tell_of_start(guest.record, work.checkout)
        timelines.Run(guest, kind, "", checkout=str(work.path))
        write_files(work.path, files)
        if not is_killed:
            record_changes(guest.record, work.checkout)
    return guest.record


def test_whoever_changes_a_checkout_has_instructed_each_task_that_works_there(state, tmp_path):
    with timelines.running(state, kind="code", user="ann") as task:
        (work := Worked(task, tmp_path, FILES)).edit({"b.txt": "c\n"})
        asked = task.ask_approval(others=True).id
        task.end()

    assert visit_as("looker", work, {}).fold().instructors == {"ann", "looker"}
    visit_as("bob", work, {"b.txt": "d\n"}, "exec")
    assert visit_as("cy", work, {}).fold().instructors == {"ann", "bob", "cy"}
    assert task.record.fold().instructors == {"ann", "bob"}
    with pytest.raises(ForbiddenError, match="bob started or instructed"):
        approvals.decide(task.record, asked, approved=True, who=Person("bob", "bob"))
    assert approvals.decide(task.record, asked, approved=True, who=Person("looker", "looker")).approved

    visit_as("killed", work, {"b.txt": "e\n"}, is_killed=True)
    note_coauthors(task.record, work.checkout)
    assert task.record.fold().instructors == {"ann", "bob", "killed"}


def test_an_edit_on_the_host_outdates_the_verdict_once_it_is_seen(work, is_green, offline_covey, monkeypatch):
    before = work.record.log.path.read_bytes()
    changes_tab(work.record, {})
    offline_covey("diff", work.record.id)
    assert work.record.log.path.read_bytes() == before

    write_files(work.path, {"b.txt": "d\n"})
    moment = time.time() + 2000
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: moment)
        changes_tab(work.record, {})
    assert not is_green()

    write_files(work.path, {"b.txt": "c\n"})
    offline_covey("diff", work.record.id)
    assert is_green()


@pytest.mark.parametrize("command", ["status", "show", "timeline --html page.html"])
def test_a_command_that_tells_the_verdict_looks_for_an_edit_on_the_host(
    work, is_green, offline_covey, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for text, is_as_checked in (("c\n", True), ("d\n", False), ("c\n", True)):
        write_files(work.path, {"b.txt": text})
        assert offline_covey(*command.split(), work.record.id).status == 0
        assert bool(is_green()) == is_as_checked


@pytest.mark.more
def test_the_verdict_follows_a_real_command_and_a_real_check(cart, covey):
    task = cart.code(MEND)["task"]
    covey("exec", "--repo", task, "--", "true")
    assert covey.json("status", task)["check"]["passed"]

    covey("exec", "--repo", task, "--", "sh", "-c", BREAK)
    assert covey.json("status", task)["check"] is None

    checked = covey.json("check", task)
    now = covey.json("status", task)
    assert (now["status"], now["check"]["verdict"], now["check"]["tree"]) == (
        "done",
        "failed",
        checked["tree"],
    )
    receipt = json.loads(stored_receipt(covey.state, TaskStore(covey.state).open(task).log).envelope)
    signed = json.loads(b64decode(receipt["payload"]))["predicate"]["did"]["checks"][-1]
    assert (signed["verdict"], signed["by"]) == ("failed", checked["task"])
    assert covey("verify", "--all").returncode == 0


async def test_the_tabs_patch_lacks_the_targets_work_and_the_released_ones_keep_it(
    work, tmp_path, offline_covey
):
    work.push()
    push_files(work.remote, {"other.txt": "x\n"})
    git(tmp_path, "clone", "-qb", "fix", work.remote, clone := tmp_path / "clone")
    git(clone, "merge", "-q", "--no-edit", "origin/main")
    git(clone, "push", "-q")
    work.catch_up()
    (work.path / "new.bin").write_bytes(b"\0\1")
    record_changes(work.record, work.checkout)
    task = work.record.id

    async with serving() as client:
        page = await (await client.get(f"/tasks/{task}?tab=changes", headers=ADMIN)).text()
        link = page.partition('">Download the patch')[0].rpartition('"')[2].replace("&amp;", "&")
        offered = await (await client.get(link, headers=ADMIN)).text()
        released = await (await client.get(f"/api/tasks/{task}/patch", headers=ADMIN)).text()
        assert (await client.get(f"/api/tasks/{task}/patch?against=main", headers=ADMIN)).status == 400

    assert "other.txt" not in offered and offline_covey("diff", task).out == offered
    assert "other.txt" in released and offline_covey("changes", task, "--patch").out == released
    git(clone, "checkout", "-q", "main")
    (tmp_path / "offered.patch").write_text(offered)
    git(clone, "apply", "--index", tmp_path / "offered.patch")
    assert git(clone, "write-tree") == changes_tab(work.record, {}).shown[0].source.tree


def test_changes_lists_each_of_several_checkouts(work, tmp_path, offline_covey):
    (docs := Worked(work.task, tmp_path, FILES, "docs")).edit({"guide.txt": "x\n"})
    task = work.record.id

    lists = offline_covey("changes", task, "--json").json

    assert lists["changed_files"] == ["b.txt", "guide.txt"]
    assert {one["path"]: one["changed_files"] for one in lists["checkouts"]} == {
        str(work.path): ["b.txt"],
        str(docs.path): ["guide.txt"],
    }
    assert f"In {docs.path}:\n  changed  guide.txt" in offline_covey("changes", task).out
    assert offline_covey("changes", task, "--patch").out.count("diff --git") == 2
