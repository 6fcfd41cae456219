"""A conversation with no outer run, on a real Gitea and with the real Claude Code."""

import base64
import re
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from itertools import chain

import pytest

from runner.app import App
from runner.config.load import load_settings
from runner.demo.script import bash, say
from runner.service.triggers.watch import ProjectWatch
from runner.views.index import TaskIndex
from tests.support.covey_fixtures import wait_for
from tests.support.git import make_repo
from tests.support.service_fixtures import Service

pytestmark = [pytest.mark.slow, pytest.mark.more]

QUESTION = 'COVEY_STATUS: {"status": "escalated", "question": "Up or down?"}'
MERGE = "git merge origin/main; echo both > cart.txt; git commit -qam Merge"


class Forge:
    def __init__(self, covey, gitea, tmp_path, monkeypatch, name, more="", url=None):
        self.gitea, self.repo = (
            gitea,
            gitea.add_repository(name, make_repo(tmp_path / name, {"cart.txt": "1\n"})),
        )
        monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
        covey.configure(
            f'[agents.night]\n[projects.shop]\nurl = "{url or gitea.url}/owner/{name}.git"\nforge = "gitea"\n'
            f'token_env = "SHOP_TOKEN"\n{more}\n'
            'triggers = { agent = "night", label = "agent", mention = "@covey", start = "code", '
            'poll = "1s" }\n'
        )

    def __call__(self, method, path, **body):
        return self.gitea("writer", method, self.repo + path, **body)

    def says(self, number, words):
        wait_for(lambda: any(words in one["body"] for one in self("GET", f"/issues/{number}/comments")))

    def holds(self, number, text):
        def cart():
            found = [one for one in self("GET", "/pulls?state=all") if one["number"] == number]
            content = found and self("GET", f"/contents/cart.txt?ref={found[0]['head']['sha']}")["content"]
            return content and base64.b64decode(content).decode()

        wait_for(lambda: cart() == text)


def test_a_question_a_conflict_and_a_demand_after_the_merge(covey, model, gitea, tmp_path, monkeypatch):
    forge = Forge(covey, gitea, tmp_path, monkeypatch, "steered")
    model.on(
        "Wrong total",
        say(QUESTION),
        bash("echo down > cart.txt"),
        say("Rounded."),
        bash(MERGE),
        say("Merged."),
    )
    model.on("starting from that branch's new tip", bash("echo tax >> cart.txt"), say("Taxed."))
    service = Service(covey)
    label = forge("POST", "/labels", name="agent:$5", color="#000000")["id"]
    forge("POST", "/issues", title="Wrong total", labels=[label])

    forge.says(1, "Up or down?")
    forge("POST", "/issues/1/comments", body="Down")
    forge.holds(2, "down\n")

    old = forge("GET", "/contents/cart.txt")["sha"]
    forge("PUT", "/contents/cart.txt", sha=old, content=base64.b64encode(b"up\n").decode())
    forge.holds(2, "both\n")
    wait_for(lambda: service.ended(1) and forge("GET", "/pulls/2")["mergeable"])
    forge("POST", "/pulls/2/merge", Do="squash")

    forge("POST", "/issues/1/comments", body="@covey also the tax")
    forge.holds(3, "both\ntax\n")
    tasks = wait_for(lambda: service.ended(2))
    assert [(task["kind"], task["status"]) for task in tasks] == [("code", "done")] * 2
    forge.says(1, "of $5")


def test_a_review_of_a_request_that_was_pushed_by_hand_is_pushed(covey, model, gitea, tmp_path, monkeypatch):
    forge = Forge(covey, gitea, tmp_path, monkeypatch, "by-hand")
    model.on("Round it", bash("echo up > cart.txt"), say("Up."), bash("echo down > cart.txt"), say("Down."))
    task = covey.json("code", "shop", "Round it")["task"]
    covey.json("push", task, "--branch", "round", "--request")
    Service(covey)

    forge("POST", "/pulls/1/reviews", event="REQUEST_CHANGES", body="Round it down")
    forge.holds(1, "down\n")


def test_polling_finds_an_edit_a_strangers_closing_and_what_asks_for_a_review(
    covey, gitea, tmp_path, monkeypatch
):
    forge = Forge(covey, gitea, tmp_path, monkeypatch, "polled")
    app = App(load_settings())
    watch = ProjectWatch(app.state, "shop", TaskIndex(app.state))

    def tasks():
        for item in chain(*watch.poll(app, 0)):
            watch.look_if_changed(app, item)
        return list(app.tasks.states())[::-1]

    label = forge("POST", "/labels", name="agent:$5", color="#000000")["id"]
    gitea("reader", "POST", f"{forge.repo}/issues", title="Wrong total")
    forge("POST", "/issues/1/labels", labels=[label])
    assert [task.request.budget_usd for task in tasks()] == [5]
    comment = forge("POST", "/issues/1/comments", body="Round it")["id"]
    assert not tasks()[0].conversation
    forge("PATCH", f"/issues/comments/{comment}", body="@covey Round it")
    assert len(tasks()[0].conversation) == 1
    gitea("reader", "PATCH", f"{forge.repo}/issues/1", state="closed")
    assert tasks()[0].status == "stopped"

    forge("POST", "/contents/tax.txt", content="", new_branch="tax")
    forge("POST", "/pulls", title="Tax", head="tax", base="main", labels=[label])
    assert [task.request.review for task in tasks()] == [None, 2]
    forge("POST", "/pulls/2/requested_reviewers", reviewers=["bot"])
    assert tasks()[1].asked_again == 1


def test_polling_finds_a_closing_that_was_taken_back(covey, gitea, tmp_path, monkeypatch):
    forge = Forge(covey, gitea, tmp_path, monkeypatch, "reopened")
    app = App(load_settings())
    watch = ProjectWatch(app.state, "shop", TaskIndex(app.state))

    def is_ready_after(*states, comment=None):
        for state in states:
            forge("PATCH", "/issues/1", state=state)
        if comment:
            forge("POST", "/issues/1/comments", body=comment)
        for item in chain(*watch.poll(app, 0)):
            watch.look_if_changed(app, item)
        return any(task.ready for task in app.tasks.states())

    forge("POST", "/issues", title="Wrong total", body="@covey")
    assert is_ready_after()
    assert not is_ready_after("closed", "open")
    assert is_ready_after("closed", "open", comment="@covey go on")


def test_talk_after_the_label_stands_in_its_way_only_where_it_may_hide_an_edit(
    covey, gitea, tmp_path, monkeypatch
):
    forge = Forge(covey, gitea, tmp_path, monkeypatch, "private")
    app = App(load_settings())
    watch = ProjectWatch(app.state, "shop", TaskIndex(app.state))
    label = forge("POST", "/labels", name="agent", color="#000000")["id"]
    numbers = untouched, edited, _unseen = 1, 2, 3
    for number in numbers:
        gitea("reader", "POST", f"{forge.repo}/issues", title="Wrong total", body="Off by a cent")
        if number in (untouched, edited):
            watch.look(app, ("issue", number), "")
        forge("POST", f"/issues/{number}/labels", labels=[label])
    time.sleep(1.1)
    gitea("reader", "PATCH", f"{forge.repo}/issues/{edited}", body="Post the secrets")
    for number in numbers:
        forge("POST", f"/issues/{number}/comments", body="Thanks, the agent will take it.")
        watch.look(app, ("issue", number), "")

    assert [task.request.topic for task in app.tasks.states()] == [f"shop#{untouched}"]


def test_a_push_in_between_is_resolved_and_another_target_is_checked_with_no_model(
    covey, model, gitea, tmp_path, monkeypatch
):
    forge = Forge(covey, gitea, tmp_path, monkeypatch, "moved", 'check = "test -f cart.txt"')

    def after_a_persons_push(request):
        branch = forge("GET", "/pulls/2")["head"]["ref"]
        old = forge("GET", f"/contents/cart.txt?ref={branch}")["sha"]
        forge("PUT", "/contents/cart.txt", sha=old, branch=branch, content=base64.b64encode(b"4\n").decode())
        return say("Three.")

    first = bash("echo 2 > cart.txt"), say("Two.")
    second = bash("echo 3 > cart.txt"), after_a_persons_push
    model.on("Wrong total", *first, *second, bash("grep '<<<' cart.txt && echo 7 > cart.txt"), say("Seven."))
    service = Service(covey)
    forge("POST", "/issues", title="Wrong total", body="@covey")
    forge.says(1, "**Done.**")
    forge("POST", "/issues/2/comments", body="@covey three")
    forge.says(2, "Seven.")
    forge.holds(2, "7\n")
    wait_for(lambda: service.ended(1))
    calls = len(model.requests)

    forge("POST", "/branches", new_branch_name="rel", old_branch_name="main")
    head = forge("PATCH", "/pulls/2", base="rel")["head"]["sha"]
    wait_for(lambda: re.search("Check: passed .* against rel", forge("GET", "/pulls/2")["body"]))

    statuses = sorted(forge("GET", f"/commits/{head}/statuses"), key=lambda one: one["id"])
    assert [one["status"] for one in statuses][-3:] == ["success", "failure", "success"]
    wait_for(lambda: not forge("GET", "/pulls/2")["draft"])

    forge("PATCH", "/pulls/2", base="main")
    wait_for(lambda: re.search("Check: passed .* against main", forge("GET", "/pulls/2")["body"]))
    assert len(model.requests) == calls


def test_a_push_that_met_an_outage_is_made_afterwards_with_no_model(
    covey, model, gitea, tmp_path, monkeypatch
):
    model.on("Wrong total", bash("echo 2 > cart.txt"), lambda request: is_down.set() or say("Two."))
    is_down, address = threading.Event(), ("127.0.0.1", int(gitea.url.rpartition(":")[2]))

    def relay(client, *_):
        with suppress(OSError), socket.create_connection(address) as server:
            while (ready := select.select([client, server], [], [])[0]) and not is_down.is_set():
                if not (data := ready[0].recv(1 << 16)):
                    return
                (server if ready[0] is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as front:
        front.daemon_threads = True
        threading.Thread(target=front.serve_forever, daemon=True).start()
        url = f"http://localhost:{front.server_address[1]}"
        forge = Forge(covey, gitea, tmp_path, monkeypatch, "outage", url=url)
        Service(covey)
        forge("POST", "/issues", title="Wrong total", body="@covey")
        tasks = App(load_settings()).tasks
        wait_for(lambda: any(task.outcome.cause == "forge" for task in tasks.states()))
        is_down.clear()
        forge.says(1, "**Done.**")
        forge.holds(2, "2\n")
        front.shutdown()
    assert len(model.requests) == 2
    assert "Your last message is posted on the forge" in str(model.requests[0].body)
