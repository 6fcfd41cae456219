"""What a task's page says and offers, and that `covey show` and the exported file say the same."""

import html
import re
import shutil

import pytest
from aiohttp.test_utils import TestClient, TestServer

from runner.app import App
from runner.config.load import load_settings
from runner.config.service import ServiceSettings
from runner.config.settings import Project
from runner.service.web.site import create_site
from runner.store import approvals
from runner.store.attachments import Attachments, File
from runner.store.check import Edit
from runner.store.events import task as events
from runner.store.events.voice import RequestSeen, voice_log
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.store.users import Users
from runner.timeline.export import write_timeline
from runner.timeline.lead import lead_of
from runner.views.index import TaskIndex
from runner.views.results import tries_of
from runner.views.rows import task_row
from tests.support import stored_events, timelines, waiting, week
from tests.support.site_fixtures import ADMIN, serving


@pytest.fixture
async def read(state):
    app = create_site(lambda: App(load_settings()), ServiceSettings(), "token")
    async with TestClient(TestServer(app), headers={"Authorization": "Bearer token"}) as client:

        async def read(task, more="", **options):
            response = await client.get(f"/tasks/{task.id}{more}", **options)
            assert response.status == 200
            return await response.text()

        yield read


@pytest.fixture
def verdicts(read, offline_covey, tmp_path):
    """Those that the page leads with, once the file and the terminal are seen to agree."""

    async def verdicts(task):
        write_timeline(task.record, tmp_path / "t.html")
        pages = await read(task), (tmp_path / "t.html").read_text()
        served, exported = (re.findall(r'id="verdict-\d+"[^>]*>([^<]+)', page) for page in pages)
        assert served == exported == re.findall(r"(?m)^Check   ([^:]+):", offline_covey("show", task.id).out)
        assert set(served) == {"Passed"} or '"pill good">done' not in pages[0]
        return served

    return verdicts


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.partition("<main")[2])).split())


def see(state, /, **seen):
    voice_log(state, "shop").append(RequestSeen(number=14, **seen))


def mend(work, new="net"):
    work.edit(run := work.start(), "net = ", f"{new} = net = ")
    work.finish(run, "Mended.")


async def test_a_weeks_task_leads_with_its_issue_its_failing_head_and_the_next_step(state, read, verdicts):
    task = week.week(state)
    page = await read(task)

    assert f'href="{week.FORGE}/issues/12" rel="noreferrer">{week.TITLE}</a></h1>' in page
    assert await verdicts(task) == ["Failed"]
    lead = words(page).partition("Conversation")[0]
    for part in ("1 broken", "shop#14 open", "$2.62 of $10.00", "7m 57s", "Ask for a fix"):
        assert part in lead
    assert not re.search("untrusted|COVEY_STATUS|make it here|writes:", page)


async def test_an_edit_after_the_last_check_is_not_checked(state, verdicts):
    with timelines.running(state, kind="code") as task:
        mend(work := week.Work(task))
        work.check()
        assert await verdicts(task) == ["Passed"]
        work.push()
        work.edit(run := work.start(), "sum(prices)", "0")
        assert await verdicts(task) == ["Not checked", "Passed"]
        work.finish(run, "", "stopped")
        task.end("stopped")

    assert await verdicts(task) == ["Not checked", "Passed"]


async def test_each_project_has_its_verdict_and_the_worst_comes_first(state, verdicts):
    with timelines.running(state) as task:
        for name, broken in (("shop", ()), ("billing", ("test_sum",)), ("docs", None)):
            mend(work := week.Work(task, f"{name}-main", name))
            if broken is not None:
                work.check(broken=broken)
            work.push(f"fix/{name}")
        task.end()

    assert await verdicts(task) == ["Failed", "Not checked", "Passed"]


async def test_a_pass_does_not_stand_for_what_others_have_pushed_since(state, read, verdicts):
    with timelines.running(state, kind="code") as task:
        mend(work := week.Work(task))
        work.check()
        work.push()
        work.open_request()
        task.end()
    assert await verdicts(task) == ["Passed"] and "Review the pull request" in await read(task)

    voice_log(state, "shop").path.parent.mkdir(parents=True)
    see(state, state="open", commit="c0ffee" * 6)

    assert await verdicts(task) == ["Not checked"]


async def test_a_pass_does_not_stand_for_what_another_task_has_left_in_the_checkout(state, verdicts):
    with timelines.running(state, kind="code") as task:
        mend(work := week.Work(task))
        work.check()
        task.end()
    for tree, expected in ((work.tree, "Passed"), ("another", "Not checked")):
        task.record.log.append(events.CheckoutEdited(edit=Edit(work.path, "a-shell", tree, tree)))

        assert await verdicts(task) == [expected]


async def test_a_merged_pull_request_leaves_nothing_to_do(state, read):
    task = week.week(state)
    see(state, state="merged", commit=task.record.fold().pushes[-1].commit)

    page = await read(task)
    assert "shop#14 merged" in words(page) and 'id="step"' not in page


async def test_the_tests_are_named_and_earlier_checks_follow_newest_first(state, read):
    task = week.week(state)
    head, _, earlier = (await read(task, "?tab=tests")).partition('id="earlier-checks"')

    assert "Broken 1 tests/test_invoice.py::test_invoice_matches_the_cart Fixed 1" in words(head)
    assert "1 failed, 42 passed" in head and " open>" not in earlier
    pushed = [push.commit[:7] for push in task.record.fold().pushes]
    assert re.findall(r"<summary><code>(\w+)", earlier) == pushed[-2::-1]


async def test_the_record_unfolds_the_running_run_and_has_no_bare_digest_or_backtick(state, read):
    with timelines.running(state, kind="code") as task:
        mend(work := week.Work(task))
        (run := work.start()).call("Bash", command="make test")
        stored_events.write(task.record.log, "notice", text="Run `covey doctor`.")
        record, conversation = await read(task, "?tab=record"), await read(task)

    assert re.findall(r'id="(r-\w+)" open', record) == [run.id]
    assert "<code>covey doctor</code>" in record and not re.search("[0-9a-f]{20}", words(record))
    assert "Bash make test" in words(conversation)


async def test_stopping_leaves_the_reader_on_their_tab(state, read):
    with timelines.running(state) as task:
        assert f'name="next" value="/tasks/{task.id}?tab=record"' in await read(task, "?tab=record")


async def test_a_queued_task_shows_the_budget_that_it_will_have(state, read):
    page = await read(TaskStore(state).enqueue(TaskRequest("run", "Mend it")))

    assert "$0.00 of $10.00" in words(page) and "Queued" in page


@pytest.mark.usefixtures("room_for_money")
async def test_a_task_that_is_out_of_money_offers_money_and_no_resume(state, read):
    page = await read(timelines.ended(state, status="budget_exhausted"))

    assert "Add money and go on" in page and ">Resume<" not in page


async def test_a_task_at_the_most_of_its_policy_names_the_key_to_raise(state, read):
    page = await read(timelines.ended(state, status="budget_exhausted"))

    assert "Add money and go on" not in page and "raise max_usd under [budget]" in words(page)


async def test_a_viewer_gets_no_form_and_is_told_which_role_the_next_step_needs(state, read):
    viewer = {"Authorization": f"Bearer {Users(state).add('reader', ['viewer'], Person('a test'))}"}
    asking = timelines.ended(state, status="escalated", question="Which?")
    for task in (week.week(state), asking, timelines.ended(state, status="budget_exhausted")):
        page = await read(task, headers=viewer)

        assert 'action="/tasks' not in page
        assert "needs the role operator" in words(page).partition("Conversation")[0]


async def test_a_removed_checkout_takes_no_reply(state, read):
    task = week.week(state)
    assert 'id="reply"' in await read(task)
    shutil.rmtree(state.work / task.id)

    page = await read(task)
    assert '/reply"' not in page and "was removed" in page


async def test_a_reply_shows_its_files_and_whether_it_was_read(state, read):
    task, name = timelines.ended(state), "0123456789ab-trace.log"
    task.record.log.append(events.ReplySent(id="n-1", text="See this", who=Person("reviewer"), files=(name,)))
    page = await read(task)
    assert f'/files/{name}">trace.log<' in page and "not read yet" in page

    task.record.request_stop(Person("reviewer"))

    assert "withdrawn" in await read(task)


async def test_a_visit_to_the_terminal_reads_as_what_was_typed_and_answered(state, read):
    with timelines.running(state, kind="code") as task:
        task.end(result="Mended.")
        task.record.log.append(events.TaskStarted(attached_by="reviewer"))
        run = timelines.Run(task, "sub", "", attached_by="reviewer")
        run.line({"type": "covey", "subtype": "typed", "text": "Why is it so?"})
        run.call("Bash", "ok", command="git log")
        run.say("Because of the tax.")
        assert "reviewer is at its terminal" in await read(task)
        run.end(result="Because of the tax.")
        task.record.log.append(events.TaskEnded(outcome=Outcome("done", "Mended."), after_attach=True))

    said = words(await read(task)).partition("Mended.")[2]
    assert re.search(r"reviewer was at the terminal .* Typed: Why is it so\? Because of the tax\.", said)
    assert said.count("Because") == 1 and "Mended." not in said and "git log" not in said


async def test_tries_are_numbered_with_the_best_first_and_only_a_change_has_a_patch(state, read):
    page = await read(week.tries(state), "/tries")

    assert re.findall(r"<h2>Try (\d)", page) == ["3", "1", "2"]
    assert re.findall(r"patch\?checkout=(\d)", page) == ["3", "1"]
    assert re.findall(r'name="try" value="(\d)">Use this one', page) == ["1", "2"]


async def test_a_running_try_does_not_claim_that_it_has_changed_nothing(state, read):
    with timelines.running(state, kind="code", tries=2) as task:
        for number in (1, 2):
            week.Work(task, f"shop-{number}").start()
        page, record = await read(task, "/tries"), await read(task, "?tab=record")

    assert not re.search("files? changed|No change|Use this one", page) and "<code>try 2</code>" in record


async def test_the_diff_says_that_somebody_else_has_pushed_since(state, read):
    task = waiting.changed(state, request=14)
    assert "has since pushed" not in await read(task, "?tab=changes")

    waiting.seen(state, 14, "open", "c0ffee" * 6)

    page = words(await read(task, "?tab=changes"))
    assert "has since pushed c0ffeec to covey/change-14" in page and "C0ffeec" not in page


@pytest.mark.parametrize(("now", "is_asked"), [("closed", True), ("merged", False)])
def test_a_page_keeps_asking_about_a_pull_request_that_can_be_reopened(state, now, is_asked):
    waiting.seen(state, 14, now)

    (outside := TaskIndex(state).outside).note_shown([("shop", 14)])

    assert ("shop" in outside.shown_at) == is_asked


async def test_a_denied_push_asks_for_a_reply_that_carries_the_reason(state, read, offline_covey):
    with timelines.running(state, kind="code") as task:
        mend(week.Work(task))
        asked = task.ask_approval()
        approvals.decide(task.record, asked.id, approved=False, who=Person("reviewer"), comment="No rules")
        task.end("failed", error="The change was not shipped. reviewer denied this call. No rules")

    page = await read(task)

    assert "Say what to do instead" in page and ">Resume<" not in page
    assert words(page).count("No rules") == 2
    assert f"Next    Reply: covey reply {task.id}" in offline_covey("show", task.id).out
    assert lead_of(task.record, TaskIndex(state), {}).step.words.endswith("denied the push. No rules")


def push_by_hand(task, branch, request):
    asked = {"branch": branch, "message": "Mend", "request": request, "position": 1}
    task.record.log.append(events.PushQueued(**asked, who=Person("reviewer")))
    task.work.push(branch)
    if request:
        task.work.open_request()
    task.record.log.append(events.PushEnded())


def test_after_a_mere_push_the_next_step_is_the_pull_request(state):
    push_by_hand(task := waiting.changed(state), "fix", request=False)
    shop = Project(name="shop", url=f"{week.FORGE}.git", forge="gitea", token_env="SHOP_TOKEN")

    step = lead_of(task.record, TaskIndex(state), {"shop": shop}).step

    assert (step.heading, step.form) == ("Open the pull request", "push")
    assert lead_of(task.record, TaskIndex(state), {}).step is None


async def test_after_a_merge_the_new_branch_comes_first_and_a_second_approval_says_why(state, read):
    push_by_hand(task := waiting.changed(state), "fix", request=True)
    task.record.log.append(events.TaskStarted())
    first = task.ask_approval(project="shop", params={"branch": "fix"})
    approvals.decide(task.record, first.id, approved=True, who=Person("reviewer"))
    task.ask_approval(project="shop", params={"branch": "fix-2"})
    task.end("blocked")
    assert "shop#14 was merged or closed, so this goes to a new branch." in await read(task)

    task.work.push("fix-2")

    assert task_row(task.record.state())["push"]["branch"] == "fix-2"
    assert re.findall(r"on (fix\S*) in shop</small>", await read(task)) == ["fix-2", "fix"]


def test_a_picked_try_is_not_called_the_best(state):
    record = week.tries(state).record
    record.log.append(events.TryPicked(best=record.fold().checkouts[0], who=Person("reviewer")))

    found = [(one["best"], one["picked"]) for one in tries_of(record.state())]

    assert found == [(False, True), (False, False), (True, False)]


async def test_a_file_is_saved_under_its_name_in_any_script(state, settings_file):
    task, file = timelines.ended(state), File("报告.txt", b"x")
    Attachments(state, task.id).keep([file])

    async with serving() as client:
        reply = await client.get(f"/tasks/{task.id}/files/{file.place.name}", headers=ADMIN)

    assert (reply.content_disposition.type, reply.content_disposition.filename) == ("attachment", "报告.txt")
