"""The tab Changes shows the task's change as it stands."""

import time

import pytest

from runner.checkout.publish.branches import look_at
from runner.runs.sub_run import record_changes
from runner.store.events.task import TriesJudged
from runner.timeline.diffs import looks
from runner.timeline.diffs.tab import changes_tab
from runner.upkeep.last_change import keep_last_change
from tests.support import timelines
from tests.support.changes import Worked
from tests.support.git import git, push_files, write_files
from tests.support.git_site import FILES, LINES, fingerprint


@pytest.fixture
def work(state, tmp_path):
    with timelines.running(state, kind="code") as task:
        yield Worked(task, tmp_path, FILES)


def shown(work, **query):
    (change,) = changes_tab(work.record, query).shown
    return change


def counts(change):
    return {file.path: (file.added, file.removed) for file in change.page.diff.files}


def let_pass(monkeypatch, seconds):
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)


def test_it_follows_pushes_follow_ups_and_a_persons_commits(work):
    work.edit({"b.txt": "c\n"})
    assert (counts(shown(work)), shown(work).source.standing.branch) == ({"b.txt": (1, 1)}, None)
    commit = work.push()
    assert shown(work).source.standing.commit == commit
    assert shown(work).source.tree == git(work.remote, "rev-parse", "fix^{tree}")

    theirs = push_files(work.remote, {"theirs.txt": "1\n2\n"}, "fix")
    work.catch_up()
    assert counts(shown(work)) == {"b.txt": (1, 1), "theirs.txt": (2, 0)}
    assert shown(work).source.standing.commit == theirs

    work.edit({"b.txt": "b\n"})
    assert counts(shown(work)) == {"theirs.txt": (2, 0)}
    assert (shown(work).source.standing.branch, shown(work).source.standing.commit) == ("fix", None)


def test_the_targets_own_work_is_not_shown_once_it_is_merged_into_the_branch(work, tmp_path):
    work.edit({"b.txt": "c\n"})
    work.push()
    push_files(work.remote, {"other.txt": "x\n"})
    git(tmp_path, "clone", "-qb", "fix", work.remote, "clone")
    git(tmp_path / "clone", "merge", "-q", "--no-edit", "origin/main")
    git(tmp_path / "clone", "push", "-q")
    work.catch_up()
    assert (work.path / "other.txt").exists()
    assert counts(shown(work)) == {"b.txt": (1, 1)}


def test_a_merged_change_is_still_shown(work):
    work.edit({"b.txt": "c\n"})
    git(work.remote, "update-ref", "refs/heads/main", work.push())
    look_at(work.checkout, work.source, "next")
    assert (counts(shown(work)), shown(work).source.standing.is_merged) == ({"b.txt": (1, 1)}, True)


def test_what_another_task_does_in_the_checkout_is_shown_at_once(work, state):
    work.edit({"b.txt": "c\n"})
    shown(work)
    write_files(work.path, {"shell.txt": "x\n"})
    record_changes(timelines.ended(state).record, work.checkout)
    assert set(counts(shown(work))) == {"b.txt", "shell.txt"}


def test_a_working_run_is_looked_at_now_and_then_and_nothing_is_left_behind(work, monkeypatch):
    work.start()
    write_files(work.path, {"b.txt": "c\n"})
    before = fingerprint(work.checkout.store)
    assert set(counts(shown(work))) == {"b.txt"} and shown(work).source.as_of
    write_files(work.path, {"new.txt": "x\n"})
    monkeypatch.setattr(looks, "BUSY_SECONDS", 1000)
    assert set(counts(shown(work))) == {"b.txt"}
    let_pass(monkeypatch, 2000)
    assert set(counts(shown(work))) == {"b.txt", "new.txt"}
    assert fingerprint(work.checkout.store) == before


def test_an_edit_by_hand_on_the_host_is_found(work, monkeypatch):
    work.edit({"b.txt": "c\n"})
    shown(work)
    write_files(work.path, {"b.txt": "c\nd\n"})
    let_pass(monkeypatch, 2000)
    assert counts(shown(work)) == {"b.txt": (2, 1)}


def test_without_its_checkout_the_stored_diff_is_shown_and_its_cut_is_told(work):
    work.edit({"b.txt": "c\n", "long.txt": "a line of some length, to pass a MiB\n" * 50_000})
    whole = shown(work)
    assert (counts(whole)["long.txt"], whole.page.diff.gaps) == ((50_000, 0), [])
    work.workspace.remove(work.site.reaped.append)
    stored = shown(work)
    assert (stored.source.standing, stored.source.tree, counts(stored)["b.txt"]) == (
        None,
        whole.source.tree,
        (1, 1),
    )
    assert stored.page.diff.gaps and stored.page.diff.files[-1].is_cut
    assert not changes_tab(work.record, {}).takes_comments


def test_gc_keeps_the_whole_change_for_the_page(work):
    work.edit({"long.txt": "a line of some length, to pass a MiB\n" * 50_000})
    keep_last_change(work.record, work.checkout)
    work.workspace.remove(work.site.reaped.append)
    assert (counts(shown(work)), shown(work).source.is_current) == ({"long.txt": (50_000, 0)}, False)


def test_a_checkout_that_cannot_be_read_costs_only_the_fresh_look(work):
    work.edit({"b.txt": "c\n"})
    (work.checkout.store / "pushes.json").write_text("{")
    assert "damaged" in shown(work).source.error and counts(shown(work)) == {"b.txt": (1, 1)}


def test_each_kind_of_file_is_named_as_what_it_is(work):
    run = work.start()
    names = {
        "nötes ü.txt": "x",
        'a "b"\tc\n.txt': "x\n",
        "dos.txt": "x\r\n",
        "logo.png": b"\0\1",
        "empty": "",
    }
    write_files(work.path, {"a.txt": None, "möved a.txt": f"{LINES}more\n", "b.txt": None, **names})
    (work.path / "b.txt").symlink_to("/etc/passwd")
    (work.path / "src/main.py").chmod(0o755)
    work.finish(run)
    files = shown(work).page.diff.files
    assert len({file.key for file in files}) == len(files)
    assert {(file.path, file.status, file.old_path, *file.facts) for file in files} == {
        *((name, "added", "") for name in names if name != "dos.txt"),
        ("dos.txt", "added", "", "CRLF"),
        ("möved a.txt", "renamed", "a.txt"),
        ("b.txt", "deleted", ""),
        ("b.txt", "added", "", "symbolic link"),
        ("src/main.py", "changed", "", "now executable"),
    }
    by_path = {file.path: file for file in files}
    assert "2 bytes" in by_path["logo.png"].without_lines
    assert list(by_path["nötes ü.txt"].lines())[-1].text == "\\ No newline at end of file"


def test_the_picked_try_is_shown_and_only_it_takes_comments(state, tmp_path):
    with timelines.running(state, kind="code", tries=2) as task:
        tries = [Worked(task, tmp_path, FILES, name) for name in ("one", "two")]
        for number, one in enumerate(tries, 1):
            one.edit({f"{number}.txt": "x\n"})
        task.record.log.append(TriesJudged(best=str(tries[1].path)))
        task.end()
    for query, name, takes in (
        (None, "2.txt", True),
        ({}, "2.txt", True),
        ({"checkout": "1"}, "1.txt", False),
    ):
        tab = changes_tab(task.record, query)
        assert ([set(counts(one)) for one in tab.shown], tab.takes_comments) == ([{name}], takes)


def test_on_a_low_disk_no_file_is_copied_for_a_look(work, monkeypatch):
    monkeypatch.setattr(looks, "is_low", lambda *_: True)
    work.edit({"b.txt": "c\n"})
    assert shown(work).source.standing
    work.start()
    assert "too little room" in shown(work).source.error and counts(shown(work)) == {"b.txt": (1, 1)}
