"""Which replies count as read after the runner has died."""

import pytest

from runner.runs.inbox import catch_up
from runner.store.events.task import RunStarted
from runner.store.people import Person
from runner.tasks.follow_up import FollowUp
from tests.support import timelines


@pytest.mark.parametrize(("kind", "is_read"), [("user", True), ("queue-operation", False)])
def test_a_reply_that_was_only_queued_is_sent_again(state, tmp_path, kind, is_read):
    with timelines.running(state) as task:
        task.record.log.append(RunStarted(run="r-1", kind="outer", session="s"))
        FollowUp(Person("ann"), "More", id="n-1").leave(task.record)
    (folder := tmp_path / ".claude/projects/scratch").mkdir(parents=True)
    (folder / "s.jsonl").write_text(f'{{"type":"user"}}\n{{"type":"{kind}","content":"(n-1): More"}}\n')
    assert task.record.state().status == "lost"

    catch_up(task.record, tmp_path, None)

    assert task.record.fold().replies == ({} if is_read else {"n-1": "More"})
