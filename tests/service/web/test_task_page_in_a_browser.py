import pytest
from playwright.sync_api import expect

from runner.store.events.task import ReplySent
from runner.store.people import Person
from tests.support import timelines, week
from tests.support.browser_fixtures import axe, sideways, update, visit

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
