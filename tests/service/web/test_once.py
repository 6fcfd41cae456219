"""A POST with a key acts once."""

import asyncio
import os

import pytest

from runner.app import App
from runner.service.web import once
from runner.store.people import Person
from runner.store.users import Users
from tests.support import timelines
from tests.support.site_fixtures import ADMIN, serving

WORK = {"task": "Work"}


def keyed(key="k", user=ADMIN):
    return user | {"Idempotency-Key": key}


async def post(client, path, body, headers=None):
    reply = await client.post(path, json=body, headers=headers or keyed())
    return reply.status, await reply.json()


def tasks():
    return App().tasks.ids()


async def test_posts_at_the_same_moment_and_after_a_restart_all_get_the_first_answer(state):
    async with serving() as client:
        first, *others = await asyncio.gather(*(post(client, "/api/tasks", WORK) for _ in range(12)))
    App().stop(first[1]["task"], Person("ann"))
    async with serving() as client:
        others.append(await post(client, "/api/tasks", WORK, keyed('"k"')))
    assert first[0] == 201 and others == [first] * 12 and tasks() == [first[1]["task"]]


async def test_a_key_holds_for_one_body_route_and_user_and_a_refusal_leaves_it_unused(state):
    ann = {"Authorization": f"Bearer {Users(state).add('ann', ['operator'], Person('a test'))}"}
    async with serving() as client:
        assert (await post(client, "/api/tasks", {"task": " "}))[0] == 400
        task = (await post(client, "/api/tasks", WORK))[1]["task"]
        assert (await post(client, "/api/tasks", {"task": "Other"}))[0] == 422
        assert (await post(client, f"/api/tasks/{task}/stop", {}))[0] == 422
        for odd in ("", '""', "k" * 256, "ü"):
            assert (await post(client, "/api/tasks", WORK, keyed(odd)))[0] == 400
        assert tasks() == [task]
        assert (await post(client, "/api/tasks", WORK, keyed(user=ann)))[1]["task"] != task


async def test_a_double_click_acts_once_and_the_other_button_is_told_who_decided(state):
    with timelines.running(state) as task:
        approval = task.ask_approval().id
        task.end("blocked")
    forms = {
        "/tasks": WORK,
        f"/tasks/{task.id}/reply": {"text": "More"},
        f"/approvals/{approval}/approve": {},
    }
    async with serving() as client:

        def click(path, fields):
            return client.post(path, data=fields | {"key": "k"}, headers=ADMIN, allow_redirects=False)

        for path, fields in forms.items():
            one, two = await asyncio.gather(click(path, fields), click(path, fields))
            assert (one.status, two.status, one.headers["Location"]) == (303, 303, two.headers["Location"])
        late = await click(f"/approvals/{approval}/deny", {})
        assert late.status == 409 and "already approved by" in await late.text()
    assert len(tasks()) == 2 and len(task.record.fold().conversation) == 1


@pytest.mark.parametrize("has_acted", [True, False])
@pytest.mark.parametrize(
    ("path", "body", "event"),
    [
        ("/api/tasks", WORK, "task_created"),
        ("/api/tasks/{task}/reply", {"text": "More"}, "reply_sent"),
        ("/api/tasks/{task}/budget", {"add_usd": 1}, "budget_named"),
        ("/api/tasks/{task}/stop", {}, "stop_requested"),
        ("/api/approvals/{task}-a1/deny", {}, "approval_decided"),
    ],
)
@pytest.mark.usefixtures("room_for_money")
async def test_a_post_that_was_cut_off_acts_once_in_all(state, monkeypatch, path, body, event, has_acted):
    with timelines.running(state) as task:
        task.ask_approval()
        task.end("blocked")

    def logged():
        return sum(log.read_text().count(f'"type":"{event}"') for log in state.tasks.glob("*/events.jsonl"))

    def write_and_die(file, record, write=once.write_record):
        if "answer" not in record:
            write(file, record)
        if "answer" in record or not has_acted:
            raise RuntimeError("Here the service is killed")

    path, before = path.format(task=task.id), logged()
    with monkeypatch.context() as patched:
        patched.setattr(once, "write_record", write_and_die)
        async with serving() as client:
            assert (await client.post(path, json=body, headers=keyed())).status == 500
    assert logged() == before + has_acted
    async with serving() as client:
        assert (await post(client, path, body))[0] < 300
    assert logged() == before + 1


async def test_the_store_keeps_few_and_small_answers_and_no_old_ones(state, monkeypatch):
    monkeypatch.setattr(once, "MOST_OF_A_USER", 3)
    long = {"task": "Work " * 100_000}
    async with serving() as client:
        made = [(await post(client, "/api/tasks", long, keyed(str(key))))[1]["task"] for key in range(5)]

    def kept():
        return list((state.service / "keys").glob("*/*"))

    async with serving() as client:
        assert (await post(client, "/api/tasks", long, keyed("4")))[1]["task"] == made[4]
    assert len(kept()) == 3 and sum(path.stat().st_size for path in kept()) < 2000
    for path in kept():
        os.utime(path, (0, 0))
    async with serving() as client:
        await post(client, "/api/tasks", WORK)
    assert len(kept()) == 1
