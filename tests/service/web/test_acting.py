"""What the actions of a page and of the API do to a task."""

import json
from base64 import b64decode

import pytest
from aiohttp import FormData

from runner.app import App
from runner.service.web.offers import Offers
from runner.service.web.roles import Visitor
from runner.store.approval_context import denials_before, needs_for
from runner.store.attachments import MAX_FILE
from runner.store.events.task import PushEnded, PushRequested
from runner.store.people import Person
from runner.store.users import Users
from runner.tasks.push import Push
from tests.support import timelines
from tests.support.git import make_repo
from tests.support.site_fixtures import ADMIN, serving
from tests.support.tried import tried

ANN = Person("ann", "ann")
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
def repo(tmp_path, state):
    return make_repo(tmp_path / "shop", {"a": "0\n"})


def offers(record, role="operator"):
    return Offers(App(), record, record.state(), Visitor(ANN, frozenset({role})))


async def send(path, files=(), headers=ADMIN, **fields):
    """A form, as the page's script sends it. Gives the reason of a refusal."""
    form = FormData(fields)
    for name, content in files:
        form.add_field("files", content, filename=name)
    async with serving() as client:
        headers = headers | {"Accept": "application/json"}
        reply = await client.post(path, data=form, headers=headers, allow_redirects=False)
        return (await reply.json())["error"] if reply.status >= 400 else None


async def test_after_a_pick_the_result_patch_receipt_and_push_are_that_tries(repo):
    record = tried(repo)
    sealed = record.state().receipt
    assert "no try 3" in await send(f"/tasks/{record.id}/pick", **{"try": "3"})

    async with serving() as client:
        row = await (await client.post(f"/api/tasks/{record.id}/pick", json={"try": 2}, headers=ADMIN)).json()
        patch = await (await client.get(f"/api/tasks/{record.id}/patch", headers=ADMIN)).text()
        receipt = await (await client.get(f"/api/tasks/{record.id}/receipt", headers=ADMIN)).json()

    assert (row["result"], row["checkout"]) == ("Try 2", row["checkouts"][1]) and "\n+2\n" in patch
    picked = json.loads(b64decode(receipt["payload"]))["predicate"]["did"]["picked"]
    assert row["checkout"].endswith(picked["checkout"]) and record.state().receipt != sealed
    App().apply(record.id, repo, ANN)
    assert (repo / "a").read_text() == "2\n"
    assert "not the picked one" in await send(f"/tasks/{record.id}/push", checkout="1")
    assert await send(f"/tasks/{record.id}/push") is None and record.state().push_order.position == 2
    assert offers(record).pick.why == await send(f"/tasks/{record.id}/pick", **{"try": "1"})


async def test_a_push_that_cannot_work_is_refused_at_once_and_one_that_waits_can_be_stopped(repo):
    record = tried(repo)
    push, (pushable,) = f"/tasks/{record.id}/push", offers(record).pushable
    assert "needs a project with a `forge`" in await send(push, request="on")
    assert "branch" in await send(push, branch="a..b") and not record.state().push_order
    assert "role operator" in offers(record, "viewer").push.why

    assert await send(push) is None and "being pushed already" in await send(push)
    assert record.state().push_order.branch == pushable.branch == f"covey/fix-the-total-{record.id[-6:]}"
    assert record.state().is_push_due and not offers(record).push.fits and offers(record).stop
    await send(f"/tasks/{record.id}/stop")
    assert (record.state().status, record.state().is_push_due) == ("done", False) and offers(record).push


def test_a_push_that_a_kill_cut_off_is_taken_up_again_but_not_for_ever(repo):
    record, seen = tried(repo), []
    Push("fix", None, False, ANN).leave(App().settings, record)
    for _ in range(4):
        record.log.append(PushRequested(branch="fix", who=ANN, is_taken_up=True))
        seen.append(record.state().push_order.status)
    assert seen == ["queued", "queued", "queued", "failed"]


@pytest.mark.parametrize(("approved", "status"), [(True, "queued"), (False, "failed")])
def test_deciding_on_a_held_covey_push_leaves_it_to_the_service_or_ends_it(repo, approved, status):
    record = tried(repo)
    record.log.append(PushRequested(branch="fix", who=ANN, message="Fix"))
    approval = timelines.Task(record).ask_approval(by_hand=True)
    record.log.append(PushEnded(approval=approval.id))
    App().decide(approval.id, Person("bob", "bob"), approved=approved)
    assert record.state().push_order.status == status and not needs_for(record.state(), approval)


@pytest.mark.parametrize(
    ("ending", "needs"),
    [("lost", None), ("stopped", "once it is resumed"), ("budget_exhausted", "once money is added")],
)
async def test_an_approved_call_goes_on_or_says_what_it_still_needs(state, ending, needs):
    with timelines.running(state) as task:
        denied, approval = task.ask_approval(), task.ask_approval()
        if ending != "lost":
            task.end(ending)
    App().decide(denied.id, ANN, approved=False, comment="Not so")
    async with serving() as client:
        row = await (await client.post(f"/api/approvals/{approval.id}/approve", headers=ADMIN)).json()
    assert task.record.state().ready == (needs is None)
    assert needs in row["needs"] if needs else row["needs"] is None
    assert [one.comment for one in denials_before(task.record.state(), approval)] == ["Not so"]


@pytest.mark.parametrize("status", ["done", "timeout"])
async def test_stop_withdraws_a_reply_and_cancels_a_resume_and_the_ending_stays(state, status):
    record = timelines.ended(state, status=status, result="The result").record
    await send(f"/tasks/{record.id}/reply", text="First")
    await send(f"/tasks/{record.id}/stop")
    task = record.state()
    assert (task.status, task.outcome.result, task.ready) == (status, "The result", False)

    await send(f"/tasks/{record.id}/reply", text="Second")
    assert list(record.state().replies.values()) == ["Second"] and record.state().ready
    assert offers(record).stop and not (offers(record).is_stopping or offers(record).resume.fits)


async def test_an_answer_reaches_only_the_question_that_it_was_written_for(state):
    with timelines.running(state) as task:
        task.end("blocked", question="Which?", correlation_key=f"approval:{task.ask_approval().id}")
    answer = f"/tasks/{task.id}/answer"
    assert offers(task.record).answer and task.record.state().questions == 1
    assert "no longer open" in await send(answer, answer="That", question="0")
    assert await send(answer, [("a.png", PNG)], answer="This", question="1") is None
    assert "no longer open" in await send(answer, answer="That", question="1")
    assert task.record.state().answer.startswith("This\n\nAttached: /attachments/task/")


@pytest.mark.parametrize(
    ("budget", "ceiling", "room"),
    [("usd = 10\nmax_usd = 25", None, 15), ("usd = 10", 40, 0), ("usd = 10", None, 0)],
)
async def test_the_money_that_a_page_offers_can_be_added_and_no_more(
    state, settings_file, policy_file, budget, ceiling, room
):
    top = f"ceiling = '{policy_file(f'budget.usd = {ceiling}', 'top')}'" if ceiling else ""
    settings_file(f"policy = '{policy_file(f'[budget]{chr(10)}{budget}')}'\n{top}")
    operator = {"Authorization": f"Bearer {Users(state).add('ann', ['operator'], ANN)}"}
    for role, headers in (("operator", operator), ("admin", ADMIN)):
        record = timelines.ended(state, status="budget_exhausted").record
        offered, path = offers(record, role), f"/tasks/{record.id}/budget"
        assert (offered.purse.room, bool(offered.add_money), offered.resume.fits) == (room, room > 0, False)
        assert "allows at most" in await send(path, headers=headers, add_usd=str(room + 1))
        if room:
            assert await send(path, headers=headers, add_usd=f"${room} ") is None
            assert record.state().ready and offers(record, "operator").purse.limit == 10 + room


@pytest.mark.usefixtures("room_for_money")
async def test_a_reply_to_a_task_without_money_is_kept_until_money_is_added(state):
    record = timelines.ended(state, status="budget_exhausted").record
    await send(f"/tasks/{record.id}/reply", text="Withdrawn")
    assert await send(f"/tasks/{record.id}/stop") is None
    await send(f"/tasks/{record.id}/reply", text="More")
    assert not record.state().ready
    await send(f"/tasks/{record.id}/budget", add_usd="5")
    assert record.state().ready and list(record.state().replies.values()) == ["More"]


async def test_a_form_is_read_as_people_fill_it_in(state):
    assert await send("/tasks", task=" Work", model="sonnet ", budget_usd="2,50") is None
    (task,) = App().tasks.states()
    assert (task.request.text, task.request.model, task.request.budget_usd) == (" Work", "sonnet", 2.5)
    assert "'two' is not a whole number" in await send("/tasks", task="Work", tries="two")
    assert "The task is empty" in await send("/tasks", task="")
    assert "dollars" in await send("/tasks", task="Work", budget_usd="five")


async def test_attached_files_reach_the_task_and_come_back_only_as_downloads(state):
    page = b"<script>alert(1)</script>"
    files = [("../shot.jpg", PNG), ("page.html", page), ("fake.png", page), ("log.txt", "ü".encode("utf-16"))]
    form = FormData({"task": "Work"})
    for name, content in [*files, ("", b"")]:
        form.add_field("files", content, filename=name)
    async with serving() as client:
        task = (await (await client.post("/api/tasks", data=form, headers=ADMIN)).json())["task"]
        got = []
        for path in sorted((state.work / task / "attachments/task").iterdir(), key=lambda one: one.name[13:]):
            reply = await client.get(f"/tasks/{task}/files/{path.name}", headers=ADMIN)
            assert reply.content_disposition.type == "attachment"
            got.append((reply.content_type, await reply.read()))
        assert (await client.get(f"/tasks/{task}/files/..%2F..%2Fx", headers=ADMIN)).status == 404
    plain = "application/octet-stream"
    assert got == [("image/png", PNG), (plain, page), (plain, "ü".encode()), (plain, page)]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([("big.txt", b"a" * (MAX_FILE + 1))], "big.txt is larger than 10 MiB"),
        ([("a.zip", b"PK\x03\x04\0")], "PDF files and text, of up to 10 MiB"),
        ([(f"{number}.txt", b"a") for number in range(21)], "20 files"),
    ],
    ids=["large", "unknown", "many"],
)
async def test_a_file_past_a_limit_is_refused_with_that_limit_and_nothing_is_kept(state, files, said):
    record = timelines.ended(state).record
    assert said in await send(f"/tasks/{record.id}/reply", files, text="See this")
    assert said in await send("/tasks", files, task="See this")
    assert App().tasks.ids() == [record.id] and not record.state().conversation
    assert not list(state.work.rglob("*.*"))


async def test_a_malformed_multipart_body_is_refused_in_plain_words(state):
    part = b'--b\r\nContent-Disposition: form-data; name="task"\r\n\r\n'
    async with serving() as client:
        for kind, body in (
            ("", b"x"),
            ("; boundary=b", part + b"cut"),
            ("; boundary=b", part + b"\xff\r\n--b--"),
        ):
            headers = ADMIN | {"Content-Type": f"multipart/form-data{kind}"}
            assert (await client.post("/api/tasks", data=body, headers=headers)).status == 400
    assert App().tasks.ids() == []
