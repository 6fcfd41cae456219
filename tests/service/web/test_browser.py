"""The pages in headless Chromium, over tasks that the test writes."""

import pytest
from playwright.sync_api import expect

from runner.timeline.export import write_timeline
from tests.support import timelines
from tests.support.browser_fixtures import TOKEN, visit

pytestmark = pytest.mark.slow


def test_signing_in_leads_to_the_page_that_was_asked_for(page, pages_url, state):
    url = f"{pages_url}/tasks/{timelines.night(state).id}"
    page.goto(url)
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Fix the total")
    assert page.url == url and page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/signin")
    assert page.goto(url).status == 401


def test_a_link_on_another_site_signs_in_despite_the_strict_cookie(page, pages_url):
    page.goto(f"data:text/html,<a href='{pages_url}/approvals?token={TOKEN}'>open</a>")
    page.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Approvals")


def test_a_link_with_an_anchor_on_another_site_leads_there_whether_signed_in_or_not(page, pages_url):
    url = f"{pages_url}/approvals#main"
    for is_signed_in in (False, True):
        page.goto("about:blank")
        page.set_content(f"<a href='{url}'>open</a>")
        page.get_by_role("link").click()
        if not is_signed_in:
            page.wait_for_url("**/signin?next=*")
            page.get_by_label("Token").fill(TOKEN)
            page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Approvals")
        assert page.url == url


def test_a_bar_of_the_chart_unfolds_its_run(page, pages_url, state):
    visit(page, f"{pages_url}/tasks/{timelines.night(state).id}")
    page.get_by_role("link", name="Record").click()
    page.locator(".run.outer > summary").click()
    page.locator("#chart").get_by_role("link", name="Sub-run").click()
    expect(page.get_by_text("The slice dropped the first price.")).to_be_visible()


def test_a_live_update_keeps_open_folds_focus_typed_text_and_scroll(page, pages_url, state):
    with timelines.running(state) as task:
        outer = task.run()
        sub = outer.sub("Mend the sum")
        sub.call("Bash", "a line\n" * 500, command="make test")
        for number in range(60):
            sub.say(f"Thought {number}")
        task.ask_approval()
        visit(page, f"{pages_url}/tasks/{task.id}")
        page.get_by_role("link", name="Record").click()
        page.get_by_text("make test").first.click()
        page.get_by_label("Comment").fill("half a tho")
        page.locator(".output").evaluate("output => output.scrollTop = 300")
        page.get_by_text("Thought 20").evaluate("step => step.scrollIntoView()")

        sub.say("Something new")
        task.ask_approval("gitlab:comment")
        outer.sub("Another one")
        expect(page.get_by_text("Another one")).to_be_attached()

        expect(page.get_by_text("Something new")).to_be_visible()
        expect(page.get_by_label("Comment").first).to_be_focused()
        expect(page.get_by_label("Comment").first).to_have_value("half a tho")
        assert page.locator(".output").evaluate("output => output.scrollTop") == 300
        assert abs(page.get_by_text("Thought 20").bounding_box()["y"]) < 2
    expect(page.locator("#status")).to_have_text("lost")
    expect(page.locator(".pill.live")).to_have_count(0)
    updated = page.locator("main").text_content()
    page.reload()
    assert page.locator("main").text_content() == updated


def test_the_forms_work_without_javascript_and_enter_decides_nothing(browser, pages_url, state):
    with timelines.running(state) as task:
        approval = task.ask_approval()
        task.end("blocked", question="Which branch?")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        visit(page, f"{pages_url}/tasks/{task.id}")
        page.get_by_label("Comment").press_sequentially("Fine\n")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("web (127.0.0.1) approved")).to_be_visible()
        page.get_by_label("Your answer").fill("main")
        page.get_by_role("button", name="Answer").click()
        expect(page.get_by_text("web (127.0.0.1) answered")).to_be_visible()
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#status")).to_have_text("stopped")
    after = task.record.state()
    assert (after.approvals[approval.id].approved, after.answer) == (True, "main")


def test_markup_stays_text_and_nothing_overflows_a_phone(page, pages_url, state, tmp_path):
    task = timelines.hostile(state)
    write_timeline(task.record, tmp_path / "t.html")
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, f"{pages_url}/")
    served = [f"{pages_url}{path}" for path in ("/", "/tasks", "/approvals", f"/tasks/{task.id}")]
    served += [f"{served[-1]}?tab={tab}" for tab in ("changes", "tests", "record")]
    for url in (*served, (tmp_path / "t.html").as_uri()):
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert timelines.MARKUP in page.locator("main").inner_text()
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, url


def test_the_file_is_styled_loads_nothing_and_unfolds_by_keyboard(page, state, tmp_path):
    write_timeline(timelines.night(state).record, tmp_path / "t.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "t.html").as_uri())
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"
    report = page.get_by_text("The slice dropped the first price.")
    expect(report).to_be_hidden()
    page.locator(".run.sub > summary").press("Enter")
    expect(report).to_be_visible()
    assert requests == [page.url]
