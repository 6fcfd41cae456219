"""A live update moves no button, and gives none another meaning."""

import pytest
from playwright.sync_api import expect

from runner.store import approvals
from runner.store.people import Person
from tests.support import timelines
from tests.support.browser_fixtures import update, visit

pytestmark = pytest.mark.slow


def rest_on(page, button):
    button.hover()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("path", ["/approvals", "/tasks/{}"])
def test_an_approval_that_a_colleague_decides_stays_and_says_who_did(page, pages_url, state, path):
    with timelines.running(state) as task:
        first, second = task.ask_approval(), task.ask_approval()
        visit(page, pages_url + path.format(task.id))
        card, other = (page.locator(f"section[id='{one.id}']") for one in (first, second))
        spot = rest_on(page, card.get_by_role("button", name="Approve"))
        place = card.locator(".decide").bounding_box()["y"]

        approvals.decide(task.record, first.id, approved=False, who=Person("colleague"), comment="Not yet.")
        expect(card).to_contain_text("Denied by colleague.")
        expect(page.locator("#announcer")).to_contain_text("Denied by colleague.")
        assert card.locator(".decide").bounding_box()["y"] == pytest.approx(place, abs=1)
        page.mouse.click(*spot)
        update(page)
        expect(other.locator(".denial")).to_have_count(1)
        assert task.record.state().approvals[second.id].status == "pending"


@pytest.mark.more
def test_a_double_click_approves_one_call_and_the_card_follows_it(page, pages_url, state):
    with timelines.running(state) as task:
        first, second = task.ask_approval(), task.ask_approval()
        visit(page, f"{pages_url}/approvals")
        card = page.locator(f"[id='{first.id}']")
        card.get_by_role("button", name="Approve").dblclick(delay=150)
        expect(card).to_contain_text("can make the call now")
        expect(page.get_by_role("alert")).to_have_count(0)
    expect(card).to_contain_text("once it is resumed")
    assert [one.id for one in task.record.state().pending_approvals] == [second.id]


@pytest.mark.parametrize("how", ["hover", "focus"])
def test_what_comes_and_goes_above_a_button_does_not_shift_it(page, pages_url, state, how):
    with timelines.running(state) as task:
        visit(page, f"{pages_url}/tasks/{task.id}")
        button = page.get_by_role("button", name="Reply")
        getattr(button, how)()
        place = pytest.approx(button.bounding_box(), abs=1)
        task.ask_approval()
        expect(page.locator(".approval")).to_have_count(1)
        assert button.bounding_box() == place
        task.end(result="A line.\n\n" * 30)
    expect(page.locator("#status")).to_have_text("done")
    assert button.bounding_box() == place


@pytest.mark.more
def test_a_button_that_comes_under_a_resting_pointer_takes_no_click(page, pages_url, state):
    # Another task shows where the button will be, since a task's second card also speaks of its first.
    with timelines.running(state) as twin, timelines.running(state) as task:
        visit(page, f"{pages_url}/approvals")
        approval = twin.ask_approval()
        with page.context.new_page() as other:
            other.goto(page.url)
            spot = rest_on(other, other.get_by_role("button", name="Approve"))
        approvals.decide(twin.record, approval.id, approved=True, who=Person("colleague"))
        page.reload()
        page.mouse.move(*spot)
        approval = task.ask_approval()
        expect(page.get_by_role("button", name="Approve")).to_have_attribute("data-arrived", "")
        page.mouse.down()
        page.mouse.up()
        update(page)
        assert task.record.state().approvals[approval.id].status == "pending"
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("Approved by web").first).to_be_visible()


@pytest.mark.more
def test_a_change_of_status_and_a_lost_connection_are_announced(page, pages_url, state):
    with timelines.running(state) as task:
        visit(page, f"{pages_url}/tasks/{task.id}")
        task.end("failed", error="It broke.")
    expect(page.locator("#announcer")).to_contain_text("failed", ignore_case=True)
    page.context.set_offline(True)
    update(page)
    expect(page.locator("#connection")).to_contain_text("No connection")
    page.context.set_offline(False)
    update(page)
    expect(page.locator("#connection")).to_be_empty()
