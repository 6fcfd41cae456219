"""Headless Chromium against `covey serve`, with the real Claude Code in real containers."""

import json
import re
import shlex
import threading

import pytest
from playwright.sync_api import expect

from runner.demo.scripted_api import action, bash, hold, say
from tests.support.browser_fixtures import TOKEN
from tests.support.git import git, make_repo, push_files

# No slash, so that it can be a file's name too.
MARKUP = "<img src=x onerror=alert(1)>"
CHECKOUT = "/home/agent/repos/shop-main"


@pytest.fixture
def remote(tmp_path):
    return make_repo(tmp_path / "shop.git", {"cart.py": "total = 0\n"}, bare=True)


@pytest.fixture
def url(covey, remote, monkeypatch):
    policy = covey.policy('[[guard]]\naction = "git:commit"\neffect = "approve"\n')
    covey.configure(f'policy = "{policy}"\n[projects.shop]\nurl = "{remote}"\n')
    monkeypatch.setenv("COVEY_DAEMON_TOKEN", TOKEN)
    said = []
    for line in covey.start("serve", "--port", 0).stderr:
        said.append(line)
        if address := re.search(r"http://127\.0\.0\.1:\d+", line):
            return address[0]
    pytest.fail(f"covey serve ended: {said}")


def delegate():
    return action("git:checkout", project="shop"), action("dev:agent", cwd=CHECKOUT, task="Mend the cart")


def test_a_night_is_watched_live_and_an_approval_resumes_it(covey, model, remote, url, page):
    watching = threading.Event()

    def report(_request):
        watching.wait(120)
        return say("The cart is mended.")

    commit = action(
        "git:commit", checkout_path=CHECKOUT, branch="fix", message="Mend", changed_files=[MARKUP], deleted=[]
    )
    model.on(
        "Mend the cart", bash(f"echo {shlex.quote(f'output {MARKUP}')} | tee {shlex.quote(MARKUP)}"), report
    )
    model.on(
        "Look after", *delegate(), commit, say("It waits for a person."), commit, say("It is committed.")
    )

    page.goto(f"{url}/?token={TOKEN}")
    expect(page.get_by_text("No task was worked on")).to_be_visible()
    task = covey.json("submit", f"Look after {MARKUP}")["task"]
    page.get_by_role("link", name=f"Look after {MARKUP}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Look after {MARKUP}")

    expect(page.locator(".now")).to_contain_text(re.compile(r"shop-main.*running.*Bash", re.S))
    page.get_by_role("link", name="Record").click()
    sub_run = page.locator(".run.sub")
    header, call = sub_run.locator("> summary"), sub_run.locator(".call")
    expect(header).to_contain_text(re.compile(r"shop-main.*running.*Mend the cart.*1 tool call", re.S))
    call.locator("summary").click()
    expect(call.locator(".output")).to_have_text(f"output {MARKUP}")

    watching.set()
    expect(sub_run.get_by_text("The cart is mended.")).to_be_visible()
    expect(header).to_contain_text("done")
    expect(sub_run.locator(".names code")).to_have_text(MARKUP)
    expect(call.locator(".output")).to_be_visible()
    expect(page.locator("#status")).to_have_text("blocked")
    assert page.locator("img").count() == 0

    page.get_by_role("link", name="Approvals").click()
    expect(page.locator(".approval .diff .add")).to_have_text(f"+output {MARKUP}")
    assert "fix" not in git(remote, "branch")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".approval")).to_contain_text("The call was made.")

    page.goto(f"{url}/tasks/{task}")
    expect(page.locator("#result")).to_contain_text("It is committed.")
    expect(page.locator("#status")).to_have_text("done")
    assert git(remote, "show", f"fix:{MARKUP}") == f"output {MARKUP}"


def test_an_answer_resumes_a_task_and_stop_ends_its_sub_run(covey, model, url, page):
    question = json.dumps({"status": "escalated", "question": "Which project?"})
    model.on("Look after", say(f"COVEY_STATUS: {question}"), *delegate())
    model.on("Mend the cart", bash("true"), hold())
    task = covey.json("submit", "Look after things")["task"]
    page.goto(f"{url}/tasks/{task}?token={TOKEN}")

    expect(page.locator("#question")).to_contain_text("Which project?")
    page.get_by_label("Your answer").fill("The shop, please")
    page.get_by_role("button", name="Answer and resume").click()
    expect(page.locator("#thread")).to_contain_text(re.compile(r"Which project\?.*The shop, please", re.S))
    page.get_by_role("link", name="Record").click()
    header = page.locator(".run.sub > summary")
    expect(header).to_contain_text("1 tool call")
    assert "The shop, please" in model.seen("Look after")[-1].text

    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_have_text("stopped")
    expect(header.locator(".pill.bad")).to_have_text("stopped")


def test_on_a_phone_tries_are_started_compared_replied_to_and_downloaded(covey, model, remote, url, page):
    push_files(remote, {".covey/environment.toml": 'check = "grep -q 1 cart.py"\n'})
    edits = iter(["echo 'total = 2' > cart.py", "echo 'total = 1' > cart.py"])
    model.on(
        "Mend", lambda _: bash(next(edits)), say("It is **mended**."), bash("touch notes"), say("Noted.")
    )
    page.set_viewport_size({"width": 360, "height": 740})

    def fits():
        return page.evaluate("document.documentElement.scrollWidth") == 360

    page.goto(f"{url}/new?token={TOKEN}")
    page.get_by_label("What should be done?").fill("Mend the cart")
    page.get_by_label("Tries").fill("2")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("Name its project")
    assert fits()
    page.get_by_label("Code in").select_option("shop")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#result strong")).to_have_text("mended")

    page.get_by_role("link", name="Compare the 2 tries").click()
    expect(page.locator(".try").first).to_contain_text(re.compile(r"The best.*Passed.*total = 1", re.S))
    expect(page.locator(".try").last.get_by_text("Failed", exact=True)).to_be_visible()
    links = page.get_by_role("link", name="Download the patch").all()
    answers = [page.request.get(url + link.get_attribute("href")) for link in links]
    assert len({answer.headers["content-disposition"] for answer in answers}) == 2
    assert fits()
    page.get_by_role("link", name="Mend the cart").click()
    page.get_by_label("Your reply").fill("Add notes")
    page.get_by_role("button", name="Reply").click()
    expect(page.locator("#result")).to_contain_text("Noted.")
    page.get_by_role("link", name="Changes", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the patch").click()
    patch = download.value.path().read_text()
    assert "+total = 1" in patch and "b/notes" in patch and fits()
