"""The daily loop and the sign-in, against a real Gitea, with the real Claude Code and a browser."""

import re
import socket

import pytest
from playwright.sync_api import expect

from runner.base.errors import RefusedError, TargetError
from runner.config.settings import Project
from runner.demo import job
from runner.demo.sample import make_remote
from runner.demo.script import action, bash, say
from runner.forges.connect import connect
from runner.forges.gitea import Gitea
from runner.forges.interface import CHECK_STATUS, NewRequest
from runner.net.outbound import Outbound
from tests.support.covey_fixtures import wait_for
from tests.support.forge_github import GitHubServer
from tests.support.git import make_repo
from tests.support.gitea_fixtures import PASSWORD
from tests.support.service_fixtures import Service
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate

pytestmark = pytest.mark.slow

HOOKED = ["issues", "issue_comment", "pull_request", "status"]


@pytest.mark.more
def test_a_label_becomes_a_checked_request_that_follows_its_review_and_its_pipeline(
    covey, model, gitea, page, tmp_path, monkeypatch
):
    repo = gitea.add_repository("shop", make_remote(tmp_path / "shop.git"))
    monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
    monkeypatch.setenv("HOOK_SECRET", "a made-up secret")
    covey.configure(
        f'[agents.night]\n[projects.shop]\nurl = "{gitea.url}/owner/shop.git"\nforge = "gitea"\n'
        'token_env = "SHOP_TOKEN"\ncheck = "make test"\n'
        'triggers = { agent = "night", label = "agent", mention = "@covey", secret_env = "HOOK_SECRET" }\n'
    )
    job.script_fix(model)
    for name in ("REVIEWED", "LINTED"):
        model.on(name, bash(f"echo {name} >> CHANGELOG.md"), say("Done"))
    model.on(
        "The discount is off by a cent",
        *(CHECK_OUT, delegate(job.ASSIGNMENT), commit_lists("fix")),
        action(
            "gitea:create_pull_request",
            project="shop",
            source_branch="fix",
            title="Round",
            description="For #1",
        ),
        action("gitea:comment", project="shop", on="request", number=2, body="@covey has opened this."),
        say("Opened."),
        *(delegate("REVIEWED"), commit_lists("fix"), say("Reviewed.")),
        *(delegate("LINTED"), commit_lists("fix"), say("It is **green** now.")),
    )
    service = Service(covey)
    hook = {"url": f"{service.url}/hooks/shop", "content_type": "json", "secret": "a made-up secret"}
    gitea("owner", "POST", f"{repo}/hooks", type="gitea", active=True, events=HOOKED, config=hook)
    label = gitea("owner", "POST", f"{repo}/labels", name="agent", color="#000000")["id"]

    def ends_with(words):
        def result():
            tasks = service("GET", "/api/tasks").json()["tasks"]
            assert not [task for task in tasks if task["error"]], tasks
            return tasks and words in tasks[0]["result"] and tasks

        (task,) = wait_for(result)
        return task, [commit["sha"] for commit in gitea("owner", "GET", f"{repo}/commits?sha=fix&not=main")]

    gitea(
        "reader", "POST", f"{repo}/issues", title="Wrong total", body="The discount is off by a cent, @covey"
    )
    wait_for(lambda: "reader has no write access" in "".join(service.log))
    # In a private repository, the host's reason would count as an edit if it came after the label.
    wait_for(lambda: gitea("owner", "GET", f"{repo}/issues/1/comments"))
    gitea("writer", "POST", f"{repo}/issues/1/labels", labels=[label])

    task, (first,) = ends_with("Opened.")
    (request,) = gitea("owner", "GET", f"{repo}/pulls")
    assert f"Check: passed on commit {first[:12]}," in request["body"]
    assert (task["user"], task["requests"]) == ("gitea:writer", [request["html_url"]])

    remark = {"path": "shop/cart.py", "new_position": 3, "body": "Name this in the changelog"}
    gitea("writer", "POST", f"{repo}/pulls/2/reviews", event="COMMENT", comments=[remark])
    _, (second, _) = ends_with("Reviewed.")
    assert "line 3 of the new file:\n> Name this" in model.seen("The discount is off")[-1].last_prompt

    gitea(
        "bot",
        "POST",
        f"{repo}/statuses/{second}",
        state="failure",
        context="lint",
        description="A line is too long",
    )
    _, commits = ends_with("green")
    prompts = model.seen("The discount is off")[-1].prompts
    assert len(commits) == len(prompts) == 3 and "Failed: lint (A line is too long)" in prompts[-1]

    page.goto(f"{service.url}/?token={service.token}")
    expect(page.locator(f"#t{task['task']}")).to_contain_text(
        re.compile(r"done.*Wrong total.*check passed.*shop#2", re.S)
    )
    expect(page.locator("#by-project")).to_contain_text("shop")
    page.get_by_role("link", name="Wrong total").first.click()
    expect(page.locator("#result strong")).to_have_text("green")
    page.locator("#tabs").get_by_role("link", name="Record").click()
    expect(page.locator("#receipt")).to_contain_text(commits[0][:12])
    assert covey("doctor", "--project", "shop").returncode == 0


@pytest.fixture
def client_for(gitea, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
    return lambda path: connect(
        Outbound(), Project(url=f"{gitea.url}/{path}", forge="gitea", token_env="SHOP_TOKEN")
    )


def test_where_gitea_differs_from_github(gitea, client_for, tmp_path):
    repo = gitea.add_repository("plain", make_repo(tmp_path / "plain", {"a": "a"}))
    for number in range(52):
        gitea("reader", "POST", f"{repo}/issues", title=f"Issue {number}")
    gitea("owner", "POST", f"{repo}/contents/b", content="", new_branch="fix")
    label = gitea("owner", "POST", f"{repo}/labels", name="agent", color="#000000")["id"]
    gitea("writer", "POST", f"{repo}/issues/1/labels", labels=[label])
    gitea("owner", "DELETE", f"{repo}/issues/1/labels/{label}")

    with client_for("owner/plain") as forge:
        request = forge.open_request(
            NewRequest(source_branch="fix", target_branch="main", title="Fix", description="", draft=True)
        )
        assert request.draft and [one.number for one in forge.requests_from("fix")] == [53]
        assert not forge.requests_from("other") and forge.pipeline(request).outcome == "none"
        assert (len(list(forge.issues("open", None))), list(forge.issues("open", "no-such-label"))) == (
            52,
            [],
        )
        assert len(list(forge.changed_since("2020-01-01T00:00:00Z"))) == 53
        assert [one.author for one in forge.labellings(1)] == ["writer"]
        assert [forge.may_write(user) for user in ("owner", "writer", "reader", "nobody")] == [
            True,
            True,
            False,
            False,
        ]
        gitea("owner", "POST", f"{repo}/statuses/{request.commit}", state="pending", context="ci")
        gitea("owner", "POST", f"{repo}/statuses/{request.commit}", state="success", context="ci")
        assert forge.pipeline(request).outcome == "success"
        with pytest.raises(TargetError, match="owner of the repo"):
            next(forge.jobs(request))


def test_gitea_takes_our_status_and_edits_and_neither_is_a_cue(gitea, client_for, tmp_path):
    repo = gitea.add_repository("edited", make_repo(tmp_path / "edited", {"a": "a"}))
    gitea("owner", "POST", f"{repo}/contents/b", content="", new_branch="fix")
    new = NewRequest(source_branch="fix", target_branch="main", title="Fix", description="Old", draft=False)

    with client_for("owner/edited") as forge, GitHubServer().serving() as receiver:
        hook = {"url": receiver.origin, "content_type": "json"}
        gitea("owner", "POST", f"{repo}/hooks", type="gitea", active=True, events=["status"], config=hook)
        request = forge.open_request(new)
        for state, shown in (("unknown", "failure"), ("success", "success"), *[("failure", "failure")] * 2):
            forge.set_status(request.commit, state, f"{state} " + "é" * 300, branch="fix")
            combined = gitea("owner", "GET", f"{repo}/commits/{request.commit}/status")
            (status,) = combined["statuses"]
            assert status["context"] == CHECK_STATUS and status["description"].startswith(state)
            assert combined["state"] == shown and forge.pipeline(request).outcome == "none"
        gitea("owner", "POST", f"{repo}/statuses/{request.commit}", state="failure", context="ci")
        assert [check.name for check in forge.pipeline(request).checks] == ["ci"]
        wait_for(lambda: len(receiver.calls) == 5)
        cues = [call.body["context"] for call in receiver.calls if Gitea.delivery(call.headers, call.body)]
        assert cues == ["ci"]

        def edited(**changes):
            result = forge.edit_request(request, **changes)
            assert result == forge.request(request.number)
            return result.title, result.description, result.draft

        assert edited(draft=True) == edited(draft=True) == ("WIP: Fix", "Old", True)
        assert edited(description="New") == ("WIP: Fix", "New", True)
        gitea("writer", "PATCH", f"{repo}/pulls/{request.number}", title="[wip] Renamed")
        assert edited(description="", draft=False) == ("Renamed", "", False)


def test_a_member_of_a_team_that_only_reads_is_not_taken_for_a_writer(gitea, client_for):
    gitea("owner", "POST", "/orgs", username="firm")
    repo = gitea.add_repository("shop", owner="firm")
    with client_for("firm/shop") as forge:
        assert forge.may_write("writer")
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), "read")
        team = gitea(
            "owner",
            "POST",
            "/orgs/firm/teams",
            name="readers",
            units_map=units,
            includes_all_repositories=True,
        )
        gitea("owner", "PUT", f"/teams/{team['id']}/members/reader")
        with pytest.raises(RefusedError, match="administrator"):
            forge.may_write("reader")
        gitea("owner", "PUT", f"{repo}/collaborators/bot", permission="admin")
        assert [forge.may_write(user) for user in ("writer", "reader")] == [True, False]


def test_people_sign_in_by_openid_connect_with_roles_from_a_group_or_a_list(
    covey, gitea, browser, monkeypatch
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    back = f"http://127.0.0.1:{port}/signin/oidc/callback"
    client = gitea(
        "owner",
        "POST",
        "/user/applications/oauth2",
        name="covey",
        redirect_uris=[back],
        confidential_client=True,
    )
    gitea("owner", "POST", "/orgs", username="night")
    team = gitea("owner", "POST", "/orgs/night/teams", name="ops", units_map={"repo.code": "read"})
    gitea("owner", "PUT", f"/teams/{team['id']}/members/writer")
    monkeypatch.setenv("OIDC_SECRET", client["client_secret"])
    settings = (
        f'[service.oidc]\nissuer = "{gitea.url}"\nclient_id = "{client["client_id"]}"\n'
        'client_secret_env = "OIDC_SECRET"\nscopes = ["profile", "groups"]\n'
        'groups = { "night:ops" = "operator" }\n'
    )
    covey.configure(f'{settings}users = {{ reader = "viewer" }}\n')
    service = Service(covey, port)

    def sign_in(user):
        page = browser.new_context().new_page()
        page.goto(f"{service.url}/new")
        page.get_by_role("link", name="Sign in with your account").click()
        page.locator("#user_name").fill(user)
        page.locator("#password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Authorize Application").click()
        return page

    def start(page):
        page.get_by_label("What should be done?").fill("Work")
        page.get_by_role("button", name="Start").click()

    operator, viewer, stranger = map(sign_in, ("writer", "reader", "bot"))
    start(operator)
    expect(operator.get_by_text("by oidc:writer")).to_be_visible()
    expect(viewer.get_by_text("Starting a task needs the role operator")).to_be_visible()
    refused = viewer.request.post(
        f"{service.url}/tasks", form={"task": "Work"}, headers={"Origin": service.url}
    )
    assert refused.status == 403
    expect(stranger.get_by_text("bot has no role here")).to_be_visible()
    assert stranger.goto(f"{back}?code=stolen&state=guessed").status == 403 and len(covey.json("ls")) == 1

    covey.configure(settings)
    wait_for(lambda: viewer.goto(service.url).status == 401)
