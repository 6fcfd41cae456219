"""From an empty install to a merged pull request on a real Gitea, with no terminal after the set-up."""

import re
from base64 import b64decode

import pytest
from playwright.sync_api import expect

from runner.demo.sample import make_remote
from runner.demo.script import bash, say
from tests.support.browser_fixtures import axe
from tests.support.gitea_fixtures import PASSWORD
from tests.support.service_fixtures import Service

pytestmark = [pytest.mark.slow, pytest.mark.more]

TASK = "Round discounts half up"
RULE = "(cents * percent + 50) // 100"


def script(model):
    model.on(
        TASK,
        # This call costs all of the first budget.
        bash('sed -i "s|int(.*|$(cat /attachments/task/*rule.txt)|" shop/floats.py').using(
            output_tokens=200_000
        ),
        say("Discounts now round half up."),
        # The default policy holds a commit that changes CLAUDE.md.
        bash("echo '- Discounts round in shop/floats.py.' >> CLAUDE.md"),
        say("The rule is written down."),
    )


def test_a_task_from_the_browser_becomes_a_merged_pull_request(
    covey, model, gitea, page, tmp_path, monkeypatch
):
    repo = gitea.add_repository("shop", make_remote(tmp_path / "shop.git"))
    monkeypatch.setenv("HOME", str(covey.home))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["bot"])
    script(model)
    done = covey("init", "--project", f"{gitea.url}/owner/shop", "--no-check")
    assert done.returncode == 0, done.stdout + done.stderr
    service = Service(covey)

    page.goto(service.url)
    page.get_by_label("Token").fill(service.token)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="New task").click()
    page.wait_for_url("**/new")
    page.get_by_label("What should be done?").fill(TASK)
    rule = {"name": "rule.txt", "mimeType": "text/plain", "buffer": RULE.encode()}
    page.get_by_label("Attach files").set_input_files(rule)
    page.get_by_label("Code in").select_option("shop")
    page.get_by_label("Budget in dollars").fill("$2")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("link", name="rule.txt")).to_be_visible()

    expect(page.locator("#step")).to_contain_text("It is out of money")
    page.get_by_role("button", name="Add money and go on").click()
    expect(page.locator("#verdict")).to_contain_text(re.compile("passed", re.I))
    expect(page.locator("#step").get_by_role("button", name="Open the pull request")).to_be_visible()

    page.get_by_role("link", name="Changes", exact=True).click()
    page.wait_for_url("**?tab=changes")
    page.locator(".diff > .add", has_text=RULE).locator("i").last.click()
    page.keyboard.type("Write this down in CLAUDE.md")
    page.get_by_role("button", name="Send as one reply").click()
    expect(page.locator("#thread")).to_contain_text("The rule is written down.")
    said = model.seen(TASK)[-1].last_prompt
    assert all(part in said for part in ("shop/floats.py", RULE, "Write this down in CLAUDE.md"))

    page.locator("#step").get_by_role("button", name="Open the pull request").click()
    card = page.locator(".approval")
    expect(card).to_contain_text("Discounts round in shop/floats.py.")
    assert gitea("owner", "GET", f"{repo}/pulls") == [] and axe(page) == []
    card.get_by_role("button", name="Approve").click()
    expect(card).to_contain_text("The call was made.")
    expect(page.get_by_role("link", name="Review the pull request")).to_be_visible()

    with page.context.new_page() as forge:
        forge.goto(f"{gitea.url}/user/login")
        forge.locator("#user_name").fill("writer")
        forge.locator("#password").fill(PASSWORD)
        forge.get_by_role("button", name="Sign In", exact=True).click()
        expect(forge.locator("#user_name")).to_have_count(0)
        forge.goto(page.get_by_role("link", name="Review the pull request").get_attribute("href"))
        expect(forge.get_by_role("heading", level=1)).to_contain_text(TASK)
        merge = forge.get_by_role("button", name="Create merge commit")
        merge.click()
        forge.locator("#pull-request-merge-form form").get_by_role(
            "button", name="Create merge commit"
        ).click()
        expect(forge.locator(".issue-state-label")).to_contain_text("Merged")

    expect(page.locator("#requests")).to_contain_text("merged")
    expect(page.locator("#step")).to_have_count(0)
    merged = gitea("owner", "GET", f"{repo}/contents/shop/floats.py")
    assert RULE in b64decode(merged["content"]).decode()
