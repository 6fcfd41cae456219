"""Every page passes axe and fits a phone, and the daily work needs no pointer."""

import re

import pytest
from playwright.sync_api import expect

from runner.app import App
from runner.config.load import load_settings
from runner.service.web.site import create_site
from runner.store import approvals
from runner.store.people import Person
from runner.timeline.export import write_timeline
from runner.timeline.lead import TABS
from tests.support import timelines
from tests.support.browser_fixtures import TOKEN, axe, sideways, visit
from tests.support.waiting import morning
from tests.support.week import tries

pytestmark = pytest.mark.slow

NO_PAGES = ("/static/", "/signin/oidc", "/tasks/{task}/files/")


@pytest.fixture
def project(settings_file):
    settings_file('[projects.shop]\nurl = "https://git.example.test/acme/shop.git"')


def page_routes():
    site = create_site(App, load_settings().service, TOKEN)
    paths = {route.resource.canonical for route in site.router.routes() if route.method == "GET"}
    return sorted(path for path in paths if not path.startswith(NO_PAGES))


@pytest.mark.more
def test_every_page_passes_axe_in_both_schemes_and_fits_a_phone(project, page, pages_url, state, tmp_path):
    tasks, tried, team, hostile = (
        morning(state),
        tries(state),
        timelines.team(state),
        timelines.hostile(state),
    )
    worked, broke, ready = tasks["failing"], tasks["money"], tasks["unshipped"]
    with timelines.running(state) as waiting:
        run = waiting.run()
        run.call("Bash", "1 failed", failed=True, command="make test")
        denied = waiting.ask_approval()
        approvals.decide(waiting.record, denied.id, approved=False, who=Person("lead"), comment="Add a test.")
        asked = waiting.ask_approval()
        waiting.end("blocked", question="Which branch?")
    names = {"task": waiting.id, "run": run.id, "approval": denied.id, "name": asked.id, "project": "shop"}
    # From the router, so that a new page is held to this too.
    paths = [route.format(**names) for route in page_routes()]
    paths += [f"/tasks/{worked.id}?tab={tab}" for tab in TABS]
    paths += [
        f"/tasks/{tried.id}/tries",
        f"/tasks/{team.id}?tab=record",
        f"/tasks/{broke.id}",
        f"/tasks/{ready.id}",
    ]
    paths += [f"/tasks/{hostile.id}", f"/tasks/{hostile.id}?tab=record", "/tasks?q=total", "/tasks/none"]
    write_timeline(worked.record, tmp_path / "saved.html")

    visit(page, f"{pages_url}/")
    faults = {}
    for url in (*(pages_url + path for path in paths), (tmp_path / "saved.html").as_uri()):
        assert page.goto(url).status == (404 if url.endswith("/none") else 200), url
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        faults[url] = axe(page) + sideways(page)
    assert {url: found for url, found in faults.items() if found} == {}


def tab_to(page, target):
    """Each stop on the way shows that it has the focus."""
    expect(target).to_be_visible()
    page.wait_for_load_state()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
        stop = page.evaluate(
            "[document.activeElement.tagName, getComputedStyle(document.activeElement).outlineStyle]"
        )
        assert stop[0] == "BODY" or stop[1] != "none", stop
    pytest.fail(f"Tab does not reach {target}")


@pytest.mark.more
def test_the_daily_work_needs_only_a_keyboard(page, pages_url, state):
    def press(role, name):
        tab_to(page, page.get_by_role(role, name=name).first)
        page.keyboard.press("Enter")

    with timelines.running(state) as task:
        approval = task.ask_approval()
        task.end("blocked", question="Which branch?")
    page.goto(pages_url)
    tab_to(page, page.get_by_label("Token"))
    page.keyboard.type(f"{TOKEN}\n")
    press("link", "Approvals")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Approvals")
    tab_to(page, page.get_by_label("Comment"))
    page.keyboard.type("Fine\n")
    page.keyboard.press("Control+Enter")
    assert task.record.state().pending_approvals
    press("button", "Approve")
    expect(page.locator(".approval")).to_contain_text("Approved by")
    expect(page.locator(".approval :focus")).to_have_count(1)

    press("link", "Fix the total")
    tab_to(page, page.get_by_role("textbox", name="Your answer"))
    page.keyboard.type("main")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#thread")).to_contain_text("main")
    press("button", "Stop")
    expect(page.locator("#status")).to_have_text("stopped")
    after = task.record.state().approvals[approval.id]
    assert (after.approved, after.comment) == (True, "Fine")

    press("link", "New task")
    expect(page.get_by_label("What should be done?")).to_be_focused()
    page.wait_for_load_state()
    page.keyboard.type("Write the docs")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Write the docs")
    press("link", re.compile("^Record"))
    page.wait_for_url("**?tab=record")
    press("button", "Sign out")
    page.wait_for_url("**/signin")
