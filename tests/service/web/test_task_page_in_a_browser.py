import pytest
from playwright.sync_api import expect

from runner.store.events.task import ReplySent, TryPicked
from runner.store.people import Person
from tests.support import timelines, week
from tests.support.browser_fixtures import axe, sideways, update, visit
from tests.support.git import make_repo
from tests.support.tried import tried

pytestmark = pytest.mark.slow


def test_a_done_tasks_page_follows_a_reply_and_a_link_to_a_run_leads_to_it(page, pages_url, state):
    task = week.week(state)
    visit(page, url := f"{pages_url}/tasks/{task.id}")
    assert page.evaluate("document.documentElement.scrollHeight") < 2200

    task.record.log.append(ReplySent(id="n-1", text="Mend the invoices too", who=Person("reviewer")))
    update(page)
    expect(page.locator("#thread")).to_contain_text("Mend the invoices too")
    expect(page.locator("#step")).to_contain_text("Resuming…")

    run = list(task.record.fold().runs)[1]
    page.goto(f"{url}#{run}")
    expect(page.locator(f"#report-{run}")).to_be_visible()


@pytest.mark.more
@pytest.mark.usefixtures("room_for_money")
def test_one_click_each_picks_a_try_pushes_it_adds_money_and_asks_for_a_fix(page, pages_url, state, tmp_path):
    record = tried(make_repo(tmp_path / "shop", {"a": "a"}))
    broke, failing = timelines.ended(state, status="budget_exhausted"), week.week(state)
    visit(page, f"{pages_url}/tasks/{record.id}/tries")

    def press(button, then):
        page.get_by_role("button", name=button).press("Enter")
        expect(page.locator("main")).to_contain_text(then)

    press("Use this one", "picked try 2")
    assert (axe(page), sideways(page)) == ([], [])
    press("Push", "Pushing to")
    press("Stop", "stopped the push")
    page.goto(f"{pages_url}/tasks/{broke.id}")
    press("Add money and go on", "of $20.00")
    page.goto(f"{pages_url}/tasks/{failing.id}")
    press("Send", "not read yet")

    assert record.state().push_order.position == 2
    assert broke.record.state().ready and failing.record.state().ready


@pytest.mark.more
@pytest.mark.usefixtures("room_for_money")
def test_every_tab_and_next_step_passes_axe_and_fits_a_phone(page, pages_url, state):
    task, tries = week.week(state), week.tries(state)
    asking = timelines.ended(state, status="escalated", question="Which `branch`?")
    broke = timelines.ended(state, status="budget_exhausted")
    visit(page, f"{pages_url}/tasks")
    with timelines.running(state, kind="code") as live:
        week.Work(live).start().call("Bash", command="make test " * 40)
        tabs = [f"{task.id}?tab={tab}" for tab in ("conversation", "tests", "record")]
        for path in (*tabs, f"{tries.id}/tries", asking.id, broke.id, live.id):
            page.goto(f"{pages_url}/tasks/{path}")
            assert (axe(page), sideways(page)) == ([], []), path


def test_a_refusal_outlasts_its_form_and_the_button_names_its_try(page, pages_url, state, tmp_path):
    record = tried(make_repo(tmp_path / "shop", {"a": "a"}))
    visit(page, f"{pages_url}/tasks/{record.id}")

    def pick_first(route):
        record.log.append(TryPicked(best=record.fold().checkouts[1], who=Person("reviewer")))
        route.continue_()

    page.route("**/push", pick_first, times=1)
    page.get_by_role("button", name="Push try 1").press("Enter")
    expect(page.locator(".refusal")).to_contain_text("Try 1 is not the picked one")
    update(page)

    expect(page.get_by_role("button", name="Push try 2")).to_be_attached()
    expect(page.locator(".refusal")).to_be_visible()
    page.get_by_role("button", name="Push try 2").press("Enter")
    expect(page.locator(".refusal")).to_have_count(0)
