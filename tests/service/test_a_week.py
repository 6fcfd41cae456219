"""A team's week on a real Gitea, with the real Claude Code. At each step it reads only the forge."""

import base64
import json
import socket

import pytest

from runner.demo.script import action, bash, say
from tests.support.covey_fixtures import wait_for
from tests.support.git import make_repo
from tests.support.service_fixtures import Service
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate

pytestmark = [pytest.mark.slow, pytest.mark.more, pytest.mark.timeout(900)]

ISSUE = "The total is wrong"
PAGES = "https://covey.example.test"
FILES = {
    ".gitignore": "__pycache__/\n",
    "cart.py": "RATE = 1\n",
    "test_cart.py": "import unittest, cart\n\n\nclass Cart(unittest.TestCase):\n"
    "    def test_rate(self):\n        self.assertGreater(cart.RATE, 0)\n",
}


class Agent:
    """What the model does next, whichever run asks."""

    def __init__(self, model, start):
        self.model, self.is_alone, self.steps = model, start == "code", []
        for marker in (ISSUE, "DELEGATED"):
            model.on(marker, self._next)

    def _next(self, request):
        step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        return step(request) if callable(step) else step

    def will(self, *steps):
        """The last step repeats."""
        self.steps = list(steps)

    def will_change(self, command, words, branch="fix"):
        if self.is_alone:
            self.will(bash(command), say(words))
            return
        request = {"project": "shop", "source_branch": branch, "title": "Mend the total"}
        self.will(
            *(CHECK_OUT, delegate("DELEGATED"), bash(command), say("Changed.")),
            action("git:commit", checkout_path=SHOP, branch=branch, message=words),
            action("gitea:create_pull_request", **request),
            say(words),
        )

    def was_told(self, words):
        return any(words in request.last_prompt for request in self.model.requests)


class Shop:
    """The repository, as its people see it."""

    def __init__(self, gitea, path):
        self.gitea, self.path = gitea, path

    def __call__(self, method, route, user="writer", **body):
        return self.gitea(user, method, self.path + route, **body)

    def comment(self, number, text, user="writer"):
        return self("POST", f"/issues/{number}/comments", user, body=text)["id"]

    def said(self, number):
        found = self("GET", f"/issues/{number}/comments")
        return [one["body"] for one in found if one["user"]["login"] == "bot"]

    def status(self, *words):
        """The issue's one status comment, once it holds these words."""

        def shown():
            return [text for text in self.said(1) if "keeps this comment up to date" in text]

        try:
            (text,) = wait_for(lambda: all(word in "".join(shown()) for word in words) and shown())
        except AssertionError:
            pytest.fail(f"No status with {words}. The issue has {self.said(1)}")
        return text

    def head(self, number):
        branch = self("GET", f"/pulls/{number}")["head"]["ref"]
        return self("GET", f"/branches/{branch}")["commit"]["id"]

    def new_head(self, number, old):
        """It waits until the agent has pushed, and the issue and the commit both have the verdict."""
        head = wait_for(lambda: (found := self.head(number)) != old and found)
        self.status("**Done.**", f"passed on commit `{head[:12]}`")
        statuses = self("GET", f"/commits/{head}/status")["statuses"]
        assert [(one["context"], one["status"]) for one in statuses] == [("covey/check", "success")]
        assert f"passed on commit {head[:12]}" in self("GET", f"/pulls/{number}")["body"]
        return head

    def read(self, name, ref):
        return base64.b64decode(self("GET", f"/contents/{name}?ref={ref}")["content"]).decode()

    def write(self, name, text, branch):
        old = {one["name"]: one["sha"] for one in self("GET", f"/contents?ref={branch}")}.get(name)
        body = {"content": base64.b64encode(text.encode()).decode(), "branch": branch, "sha": old}
        return self("PUT" if old else "POST", f"/contents/{name}", **body)["commit"]["sha"]


@pytest.mark.parametrize("start", ["run", "code"])
def test_an_issue_shows_its_true_state_from_the_label_to_the_merge_and_after_it(
    covey, model, gitea, start, tmp_path, monkeypatch
):
    shop = Shop(gitea, gitea.add_repository(start, make_repo(tmp_path / "shop", FILES)))
    agent = Agent(model, start)
    monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
    monkeypatch.setenv("HOOK_SECRET", "a made-up secret")
    covey.configure(
        f'[service]\npublic_url = "{PAGES}"\n'
        f'[projects.shop]\nurl = "{gitea.url}/owner/{start}.git"\nforge = "gitea"\n'
        'token_env = "SHOP_TOKEN"\ncheck = "python3 -m unittest"\n[projects.shop.triggers]\n'
        f'label = "agent"\nmention = "@covey"\nsecret_env = "HOOK_SECRET"\nstart = "{start}"\n'
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    service = Service(covey, port)
    hook = {"url": f"{service.url}/hooks/shop", "content_type": "json", "secret": "a made-up secret"}
    events = ["issues", "issue_comment", "pull_request", "status", "push"]
    shop("POST", "/hooks", "owner", type="gitea", active=True, events=events, config=hook)

    # A label with a figure, and a question.
    agent.will(say("COVEY_STATUS: " + json.dumps({"status": "blocked", "question": "Which rate is right?"})))
    label = shop("POST", "/labels", name="agent:$3", color="#000000")["id"]
    shop("POST", "/issues", "reader", title=ISSUE, body="It is too low.")
    shop("POST", "/issues/1/labels", labels=[label])
    shop.status("**Waiting for an answer.**", "of $3.00", f"{PAGES}/tasks/")
    assert [one["user"]["login"] for one in shop("GET", "/issues/1/reactions")] == ["bot"]
    wait_for(lambda: "Which rate is right?" in shop.said(1)[-1])

    # The answer needs no mention. Then the money runs out, and more is added.
    agent.will(lambda asked: bash("true").using(output_tokens=min(40_000, asked.body["max_tokens"])))
    shop.comment(1, "Seven, please.")
    shop.status("**Out of money.**", "`@covey budget 6`")
    assert agent.was_told("Seven, please.") and not shop("GET", "/pulls")
    agent.will_change("echo 'RATE = 7' > cart.py", "The rate is seven.")
    shop.comment(1, "@covey budget $9")
    (request,) = wait_for(lambda: shop("GET", "/pulls"))
    head, branch = shop.new_head(2, None), request["head"]["ref"]
    shop.status("of $9.00", request["html_url"])
    request = shop("GET", "/pulls/2")
    assert "Closes #1" in request["body"] and not request["draft"]
    assert [one["login"] for one in request["requested_reviewers"]] == ["writer"]
    assert shop("GET", f"/git/commits/{head}")["author"]["login"] == "bot"

    # A comment on a line comes with its code, and is answered where it was made.
    agent.will_change("echo 'RATE = 7  # percent' > cart.py", "It has its unit now.")
    remark = {"path": "cart.py", "new_position": 1, "body": "Name the unit"}
    shop("POST", "/pulls/2/reviews", event="REQUEST_CHANGES", body="Nearly", comments=[remark])
    head = shop.new_head(2, head)
    assert agent.was_told("Name the unit") and agent.was_told("RATE = 7")
    wait_for(lambda: "It has its unit now." in "".join(shop.said(2)))

    # A person's commit has no verdict. The target then moves into conflict with the branch.
    theirs = shop.write("NOTES.md", "By hand\n", branch)
    assert "passed on" not in shop.status(f"`{theirs[:12]}`, which someone else has pushed")
    agent.will_change("git merge origin/main; echo 'RATE = 8  # percent' > cart.py", "Merged.")
    target = shop.write("cart.py", "RATE = 8\n", "main")
    head = shop.new_head(2, theirs)
    assert [one["sha"] for one in shop("GET", f"/git/commits/{head}")["parents"]] == [theirs, target]
    assert shop.read("NOTES.md", head) == "By hand\n"

    # A failed status counts once the others have ended.
    asked = len(model.requests)
    agent.will_change("echo '# The rate of tax.' >> cart.py", "Linted.")
    shop("POST", f"/statuses/{head}", state="pending", context="tests")
    shop("POST", f"/statuses/{head}", state="failure", context="lint", description="A comment is missing")
    shop.comment(2, "@covey status")
    wait_for(lambda: "**Done.**" in shop.said(2)[-1])
    assert len(model.requests) == asked
    shop("POST", f"/statuses/{head}", state="success", context="tests")
    head = shop.new_head(2, head)
    assert agent.was_told("A comment is missing")

    # Chatter costs nothing, and a restart repeats nothing and misses nothing.
    asked, before = len(model.requests), (shop.status(), len(shop.said(1)), len(shop.said(2)))
    for number in (1, 2):
        shop.comment(number, "@owner can you look on Monday?")
        shop.comment(number, "Thank you!", "reader")
    service.kill()
    command = shop.comment(2, "@covey status")
    Service(covey, port)
    wait_for(lambda: shop("GET", f"/issues/comments/{command}/reactions") and len(shop.said(2)) > before[2])
    assert (shop.status(), len(shop.said(1)), len(shop.said(2)) - 1) == before
    assert len(model.requests) == asked

    # The merge closes the issue.
    wait_for(lambda: shop("GET", "/pulls/2")["mergeable"])
    shop("POST", "/pulls/2/merge", Do="squash", delete_branch_after_merge=True)
    shop.status("**Merged.**")
    wait_for(lambda: shop("GET", "/issues/1")["state"] == "closed")

    # A further demand starts from the merged target, and gets a request of its own.
    agent.will_change("echo 'LIMIT = 100' >> cart.py", "It has a limit.", branch="limit")
    shop.comment(1, "@covey please add a limit too")
    (further,) = wait_for(lambda: shop("GET", "/pulls?state=open"))
    head = shop.new_head(further["number"], None)
    assert [one["filename"] for one in shop("GET", f"/pulls/{further['number']}/files")] == ["cart.py"]
    assert shop.read("cart.py", head) == shop.read("cart.py", "main") + "LIMIT = 100\n"
    assert covey("verify", "--all").returncode == 0
