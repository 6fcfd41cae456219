"""What a release stored must open in every later one. A new format gets a new folder of samples."""

import shutil
from pathlib import Path

import pytest

from runner.checkout.core.layout import load_checkouts
from runner.checkout.publish.pushes import pushes_of
from runner.store.recording import RecordingCursor, run_of
from runner.store.tasks import TaskStore


@pytest.fixture
def record(state):
    """An outer run that delegated, waited for an approval, and pushed."""
    shutil.copytree(Path(__file__).with_name("v1"), state.root, dirs_exist_ok=True)
    store = TaskStore(state)
    return store.open(*store.ids())


def test_a_version_1_event_log_folds_as_it_did(record):
    task = record.state()

    assert (task.status, task.outcome.result, task.starts, task.turns) == ("done", "Pushed.", 2, 6)
    first, sub, second = task.runs.values()
    assert (first.kind, sub.parent, second.session) == ("outer", first.id, first.session)
    assert (sub.changes.changed_files, sub.changes.deleted) == ((".gitlab-ci.yml",), ("Makefile",))
    assert task.refused_hosts == {"x.test:80": 1}
    assert [(one.action, one.status) for one in task.approvals.values()] == [("git:commit", "used")]
    assert record.budget().spent() == task.cost_usd > 0


def test_a_version_1_recording_has_the_lines_of_each_run(record):
    results = [line for line in RecordingCursor(record.recording_path).new() if line["type"] == "result"]

    assert [line["result"] for line in results] == ["Written.", "Waiting.", "Pushed."]
    assert {run_of(line) for line in results} == record.state().runs.keys()


def test_a_version_1_checkout_knows_its_baseline_and_its_push(record, state):
    (checkout,) = load_checkouts(state, record.id)

    assert (checkout.project, checkout.ref, checkout.baseline) == ("shop", "main", checkout.upstream)
    assert [(push.branch, push.confirmed) for push in pushes_of(checkout)] == [("ci", True)]
