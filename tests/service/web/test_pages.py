import html
import re
import shutil
import time

import pytest
from aiohttp.test_utils import TestClient, TestServer

from runner.app import App
from runner.base.text import printable
from runner.config.service import ServiceSettings
from runner.config.settings import Settings
from runner.service.web.site import create_site
from runner.store.events.task import TaskEnded, TaskStarted
from runner.store.people import Person
from runner.store.task_state import Outcome
from tests.support import timelines
from tests.support.changes import Worked


@pytest.fixture
async def client(state):
    app = create_site(lambda: App(Settings(state_dir=state.root)), ServiceSettings(), "token")
    async with TestClient(TestServer(app), headers={"Authorization": "Bearer token"}) as client:
        yield client


async def text(client, path):
    response = await client.get(path)
    assert response.status == 200
    return await response.text()


async def listed(client, path):
    return re.findall(r'<tr id="t([^"]+)"', await text(client, path))


def link(page, words):
    found = re.search(rf'href="([^"]+)">{words}', page)
    return found and html.unescape(found[1])


async def test_the_list_filters_by_status_agent_and_words(client, state):
    done = timelines.ended(state, "Mend the Cart").id
    failed = timelines.ended(state, "Mend the search", "timeout", agent="night").id
    blocked = timelines.ended(state, "Ask", "blocked").id
    with timelines.running(state) as live:
        assert await listed(client, "/tasks?status=active") == [live.id]
    assert set(await listed(client, "/tasks?status=failed")) == {failed, live.id}
    assert await listed(client, "/tasks?status=lost") == [live.id]
    assert set(await listed(client, "/tasks?status=attention")) == {blocked, failed, live.id}
    assert await listed(client, "/tasks?agent=night") == [failed]
    assert await listed(client, "/tasks?q=cart+mend&status=done") == [done]


async def test_paging_keeps_the_filter_and_shows_each_task_once(client, state):
    wanted = {timelines.ended(state, "even" if n % 2 else "odd").id for n in range(120) if n % 12}
    path, seen = "/tasks?status=done", []
    timelines.ended(state, status="failed")
    while path:
        seen += await listed(client, path)
        path = link(await text(client, path), "Older")
    assert seen == sorted(wanted, reverse=True)


async def test_the_list_follows_changes_and_outlives_tasks_it_cannot_read(client, state):
    blocked, removed, newer = (timelines.ended(state, status="blocked") for _ in range(3))
    assert len(await listed(client, "/tasks?status=attention")) == 3
    blocked.record.request_stop(Person("a test"))
    shutil.rmtree(removed.record.dir)
    with newer.record.log.path.open("a") as log:
        log.write('{"v": 99}\n')
    assert await listed(client, "/tasks?status=stopped") == await listed(client, "/") == [blocked.id]
    assert "from a newer covey-runner" in await text(client, "/")


@pytest.mark.parametrize("verb", ["approve", "deny"])
async def test_an_approval_is_shown_in_full_and_decided_once(client, state, verb):
    with timelines.running(state) as task:
        harness = [{"kind": "hook", "file": ".claude/settings.json", "line": 4, "command": "sh lint.sh"}]
        approval = task.ask_approval(
            params={"task": "a" * 50_000 + " the middle " + "z" * 50_000}, harness=harness
        )
        task.end("blocked", correlation_key=f"approval:{approval.id}")
    for path in ("/approvals", f"/tasks/{task.id}"):
        page = await text(client, path)
        words = re.sub("<[^>]*>", "", page)
        assert all(part in words for part in ("the middle", "settings.json:4", "sh lint.sh", "sum(prices)"))
        assert 'name="answer"' not in page
    assert (await client.post(f"/approvals/{approval.id}/{verb}", data={"comment": "Seen."})).status == 200
    decided = task.record.state().approvals[approval.id]
    assert (decided.approved, decided.comment, decided.decided_by) == (
        verb == "approve",
        "Seen.",
        "web (127.0.0.1)",
    )
    again = await client.post(f"/approvals/{approval.id}/approve")
    assert again.status == 409 and "already" in await again.text()
    assert "No approval is pending" in await text(client, "/approvals")


async def test_a_long_diff_is_marked_as_cut_and_links_to_the_whole(client, state):
    with timelines.running(state) as task:
        task.ask_approval(diff=timelines.DIFF + "+filler\n" * 1000 + "+the_last_line\n")
        page = await text(client, "/approvals")
    assert "the_last_line" not in page
    assert "the_last_line" in await text(client, link(page, "Show all"))


async def test_a_question_is_answered_through_its_form(client, state):
    task = timelines.ended(state, status="escalated", question="Which branch?")
    assert "Which branch?" in await text(client, f"/tasks/{task.id}")
    assert (await client.post(f"/tasks/{task.id}/answer", data={"answer": " "})).status == 400
    await client.post(f"/tasks/{task.id}/answer", data={"answer": "main,\r\nplease"})
    assert task.record.state().answer == "main,\nplease"


async def test_only_an_unfinished_task_can_be_handed_back_to_the_service(client, state):
    failed, done = timelines.ended(state, status="failed"), timelines.ended(state)
    assert ">Resume<" in await text(client, f"/tasks/{failed.id}")
    assert "Resuming…" in await (await client.post(f"/tasks/{failed.id}/resume")).text()
    assert failed.record.state().ready
    assert ">Resume<" not in await text(client, f"/tasks/{done.id}")
    assert (await client.post(f"/tasks/{done.id}/resume")).status == 409


async def test_every_step_of_a_long_recording_can_be_reached(client, state):
    with timelines.running(state) as task:
        outer = task.run()
        for number in range(2500):
            outer.say(f"step-{number}.")
        page = await text(client, f"/tasks/{task.id}?tab=record")
    assert "step-2499." in page and "step-1200." not in page
    seen = re.findall(r"step-(\d+)\.", page.partition("Read on")[0])
    while path := link(page, "Read on"):
        page = await text(client, path)
        seen += re.findall(r"step-(\d+)\.", page)
    assert seen == [str(number) for number in range(2500)]


async def test_a_page_is_sent_again_only_after_a_change(client, state, monkeypatch):
    monkeypatch.setattr("runner.service.web.task_pages._REDRAW_SECONDS", 10**12)
    with timelines.running(state) as task:
        outer, path = task.run(), f"/tasks/{task.id}"
        known = {"If-None-Match": (await client.get(path)).headers["ETag"]}
        assert (await client.get(path, headers=known)).status == 304
        outer.say("More.")
        assert (await client.get(path, headers=known)).status == 200


async def test_what_does_not_exist_gets_a_clean_refusal(client, state):
    task = timelines.night(state)
    run = next(iter(task.record.state().runs))
    for path in ("/tasks/x", "/tasks/..%2f..", f"/tasks/{task.id}/runs/x", f"/tasks/{task.id}/diffs/..%2fx"):
        assert (await client.get(path)).status == 404, path
    assert (await client.post("/approvals/x/approve")).status == 404
    assert (await client.post(f"/tasks/{task.id}/stop")).status == 409
    for start, status in (("-1", 400), ("²", 400), ("9" * 30, 400), ("9" * 18, 200), ("7", 200)):
        assert (await client.get(f"/tasks/{task.id}/runs/{run}?from={start}")).status == status


async def test_no_page_lets_markup_or_control_characters_through(client, state):
    task = timelines.hostile(state)
    sub = list(task.record.state().runs)[1]
    base = f"/tasks/{task.id}"
    for path in (
        "/",
        "/approvals",
        base,
        f"{base}?tab=record",
        f"{base}/runs/{sub}",
        f"{base}/diffs/{sub}",
        f"/tasks?q={timelines.MARKUP}",
    ):
        page = await text(client, path)
        assert "&lt;img src=x" in page and "<img" not in page and page == printable(page), path


async def test_a_removed_checkout_has_no_patch_link_and_the_page_says_where_its_work_is(
    client, state, tmp_path
):
    with timelines.running(state) as task:
        Worked(task, tmp_path, {"cart.py": "old\n"}).edit({"cart.py": "new\n"})
        task.end()
    assert link(await text(client, f"/tasks/{task.id}?tab=changes"), "Download the patch")

    shutil.rmtree(state.work / task.id)
    state.saved(task.id).mkdir(parents=True)

    page = await text(client, f"/tasks/{task.id}?tab=changes")
    assert "Download the patch" not in page and f"saved in <code>{state.saved(task.id)}<" in page


async def test_the_time_of_a_task_counts_all_its_starts_and_not_the_pause(client, state, monkeypatch):
    now = time.time() - 1000
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now)
        with timelines.running(state) as task:
            now += 20
            task.end("failed")
        now += 500
        task.record.log.append(TaskStarted())
        now += 15
        task.record.log.append(TaskEnded(outcome=Outcome("done")))

    assert ">35s<" in await text(client, "/")
