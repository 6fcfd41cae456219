"""What a person types or attaches is sent once, is never lost, and is theirs alone."""

import pytest
from playwright.sync_api import expect

from runner.store.attachments import MAX_FILE, Attachments
from runner.store.people import Person
from runner.store.tasks import TaskStore
from runner.store.users import Users
from tests.support import stored_events, timelines
from tests.support.browser_fixtures import TOKEN, update, visit
from tests.support.covey_fixtures import wait_for

pytestmark = pytest.mark.slow

NOTES = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Round half up."}
WITH_A_FILE = """(node, [kind, name]) => {
    const files = new DataTransfer();
    files.items.add(new File([`In ${name}`], name, {type: "text/plain"}));
    const options = {bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files};
    node.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


def replies(task):
    return [*task.record.state().replies.values()]


def attach(page, file=NOTES):
    page.locator("input[type=file]").set_input_files(file)
    page.wait_for_function("name => Object.values(localStorage).join().includes(name)", arg=file["name"])


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def ask(task, question):
    stored_events.write(task.record.log, "task_started")
    task.end("escalated", question=question)


def test_a_refused_start_keeps_its_text_and_files_and_a_double_click_starts_one_task(page, pages_url, state):
    visit(page, f"{pages_url}/new")
    text = page.get_by_label("What should be done?")
    text.fill("Mend the cart")
    attach(page)
    for kind in ("paste", "drop"):
        text.evaluate(WITH_A_FILE, [kind, f"{kind}.txt"])
    attach(page, NOTES | {"name": "wrong.txt"})
    page.get_by_role("button", name="Remove wrong.txt").click()
    page.locator("input[type=file]").set_input_files(
        NOTES | {"name": "big.txt", "buffer": b"a" * (MAX_FILE + 1)}
    )
    expect(page.get_by_role("alert")).to_contain_text("at most 10 MiB: big.txt")
    page.get_by_label("Tries").fill("2")
    text.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Name its project")

    page.reload()
    expect(text).to_have_value("Mend the cart")
    expect(page.locator(".chosen span")).to_have_text(["notes.txt", "paste.txt", "drop.txt"])
    page.get_by_label("Tries").fill("")
    page.get_by_role("button", name="Start").dblclick()
    page.wait_for_url("**/tasks/*")
    (task,) = (path.name for path in state.tasks.iterdir() if path.is_dir())
    assert TaskStore(state).open(task).state().request.text.startswith("Mend the cart")
    kept = {path.read_bytes() for path in Attachments(state, task).within("")}
    assert kept == {b"Round half up.", b"In paste.txt", b"In drop.txt"}
    page.goto(f"{pages_url}/new")
    expect(text).to_have_value("")
    expect(page.locator(".chosen")).to_have_count(0)


@pytest.mark.more
def test_text_that_is_typed_before_the_scripts_have_come_joins_the_draft(page, pages_url):
    visit(page, f"{pages_url}/new")
    text, held = page.get_by_label("What should be done?"), []
    text.fill("From yesterday")
    attach(page)
    page.route("**/drafts.js", lambda route: held.append(route), times=1)
    page.reload(wait_until="commit")
    text.fill("From today")
    wait_for(lambda: page.title() and held)[0].continue_()
    for _ in ("loaded", "reloaded"):
        expect(text).to_have_value("From yesterday\n\nFrom today")
        expect(page.locator(".chosen")).to_contain_text("notes.txt")
        page.reload()


def test_a_reply_whose_answer_is_lost_is_sent_again_and_acts_once(page, pages_url, state):
    task = timelines.ended(state)
    visit(page, f"{pages_url}/tasks/{task.id}")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/reply", lose_the_answer, times=1)
    box = page.get_by_label("Your reply")
    box.fill("Add a test")
    box.press("Meta+Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.reload()
    expect(box).to_have_value("Add a test")
    box.press("Control+Enter")
    expect(box).to_have_value("")
    assert replies(task) == ["Add a test"]
    box.fill("Add a test")
    box.press("Control+Enter")
    expect(box).to_have_value("")
    assert replies(task) == ["Add a test"] * 2


@pytest.mark.more
def test_a_draft_follows_to_other_tabs_and_leaves_them_when_it_is_sent(page, pages_url, state):
    task, elsewhere = timelines.ended(state), timelines.ended(state)
    visit(page, url := f"{pages_url}/tasks/{task.id}")
    box = page.get_by_label("Your reply")
    box.fill("Half a thought")
    attach(page)
    page.goto(f"{pages_url}/tasks/{elsewhere.id}")
    expect(box).to_have_value("")
    page.goto(f"{url}?tab=record")
    page.goto(url)
    expect(box).to_have_value("Half a thought")
    with page.context.new_page() as other:
        other.goto(url)
        expect(other.locator(".chosen")).to_contain_text("notes.txt")
        other.get_by_role("button", name="Reply").click()
        expect(box).to_have_value("")
    expect(page.locator(".chosen")).to_have_count(0)
    box.fill("The other half")
    box.press("Control+Enter")
    expect(box).to_have_value("")
    first, second = replies(task)
    assert "notes.txt" in first and second == "The other half"


def test_text_for_one_question_never_lands_under_the_next_unless_it_is_moved(page, pages_url, state):
    task = timelines.ended(state, status="escalated", question="Which branch?")
    visit(page, f"{pages_url}/tasks/{task.id}")
    page.get_by_label("Your answer").press_sequentially("The release")
    ask(task, "May I delete it?")
    expect(page.get_by_text("May I delete it?").first).to_be_visible()
    page.keyboard.type(" branch")
    for _ in ("updated", "reloaded"):
        expect(page.get_by_role("textbox", name="Your answer")).to_have_value("")
        expect(page.get_by_label("Your draft")).to_have_value("The release branch")
        page.reload()
    page.get_by_role("button", name="Move it to").click()
    expect(page.get_by_role("textbox", name="Your answer")).to_have_value("The release branch")
    expect(page.locator(".unsent")).to_have_count(0)


@pytest.mark.more
def test_a_reply_outlives_a_question_that_takes_its_place(page, pages_url, state):
    with timelines.running(state) as task:
        visit(page, f"{pages_url}/tasks/{task.id}")
        page.get_by_label("Your reply").fill("Also the docs")
        task.end("escalated", question="Which branch?")
    expect(page.get_by_role("textbox", name="Your answer")).to_have_value("")
    assert "Also the docs" in page.locator("textarea").evaluate_all("areas => areas.map(one => one.value)")


def test_an_ended_session_hides_the_page_and_keeps_the_draft_for_its_user_alone(page, pages_url, state):
    token = Users(state).add("reviewer", ["admin"], Person("a test"))
    with timelines.running(state) as task:
        task.ask_approval()
        visit(page, f"{pages_url}/tasks/{task.id}")
        assert "cart.py" in page.content()
        box = page.get_by_label("Your reply")
        box.fill("Between us")
        attach(page)
        for next_user, text, files in ((TOKEN, "Between us", 1), (token, "", 0), (TOKEN, "", 0)):
            page.context.clear_cookies()
            expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
            assert "cart.py" not in page.content()
            sign_in(page, next_user)
            update(page)
            expect(box).to_have_value(text)
            expect(page.locator(".chosen li")).to_have_count(files)


@pytest.mark.more
def test_signing_out_clears_every_tab_and_every_draft(page, pages_url, state):
    task = timelines.ended(state)
    visit(page, f"{pages_url}/tasks/{task.id}")
    page.get_by_label("Your reply").fill("Between us")
    with page.context.new_page() as other:
        other.goto(pages_url)
        other.get_by_role("button", name="Sign out").click()
        other.wait_for_url("**/signin")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert page.evaluate("localStorage.length") == 0
