"""What the host itself says on the stand-ins for GitLab and GitHub. No task is run."""

import time
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from runner.config.load import load_settings
from runner.forges.interface import Comment
from runner.service import webhook
from runner.service.holds import DAY_IS_SPENT
from runner.service.triggers.voice import speaker
from runner.service.triggers.voice.quoting import quotation
from runner.store.check import Check
from runner.store.events.scope import ProjectRead
from runner.store.events.task import ChangesListed, CheckEnded
from runner.store.people import Person
from runner.store.run_state import ChangeLists
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.tasks.follow_up import FollowUp
from runner.timeline.morning import morning_of
from runner.views.index import TaskIndex
from runner.views.listing import Filter
from tests.support import timelines
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import ACCOUNT, HANG_UP, TOKEN, Note, Reply
from tests.support.site_fixtures import serving
from tests.support.voice_fixtures import ISSUE, Host, push, started

A, B, C = (letter * 40 for letter in "abc")
PAT = Person("pat")


@pytest.fixture
def host(forge, state, settings_file, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setattr("runner.forges.session.FIRST_PAUSE", 0)
    monkeypatch.setattr(speaker, "_FIRST_PAUSE", 0)
    monkeypatch.setattr(speaker, "_NEWS_SECONDS", 0)
    settings_file(
        '[service]\npublic_url = "https://covey.test:8443/"\n[projects.vault]\nurl = "/vault.git"\n'
        f'[projects.shop]\nurl = "{forge.clone_url}"\nforge = "{forge.name}"\ntoken_env = "SHOP_TOKEN"\n'
        'triggers = { label = "agent", mention = "@covey" }\n'
    )
    host = Host(state)
    host.issue = forge.add("Wrong total")
    return host


def said(host, item=None):
    host.speak()
    return [note.body for note in (item or host.issue).notes if note.author == ACCOUNT]


def status(host):
    (only,) = said(host)
    return only


def writes(forge):
    return [call for call in forge.calls if call.method != "GET" and "graphql" not in call.path]


def seen(host, number, commit, state="open"):
    time.sleep(0.002)  # Events have whole milliseconds.
    host.outbox.saw(SimpleNamespace(number=number, state=state, commit=commit))
    time.sleep(0.002)


def test_one_comment_follows_a_task_from_the_queue_to_the_merge(host, forge):
    record = host.queue(budget_usd=5)
    host.outbox.react(ISSUE)
    assert "**Queued.**" in status(host) and "$0.00 of $5.00" in status(host)
    assert host.issue.reactions == ["eyes"] and f"(https://covey.test:8443/tasks/{record.id})" in status(host)

    with started(record) as task:
        assert "**Running.**" in status(host) and "@maintainer" not in status(host)
        task.run().spend(0.5)
        push(record, A, request=2)
        task.end(result="The total is fixed.")
    for words in ("**Done.**", "2](https://forge.test/pulls/2)", f"passed on commit `{A[:12]}`", "$0.50 of"):
        assert words in status(host)
    assert "> The total is fixed." in status(host) and forge.noun.replace("_", " ") in status(host)

    seen(host, 2, A, "closed")
    assert "closed without a merge" in status(host)
    seen(host, 2, A, "merged")
    assert "**Merged.**" in status(host)


@only_github
@pytest.mark.parametrize(
    ("ending", "more", "words"),
    [
        (
            "budget_exhausted",
            {},
            ["Out of money", "$10.00", "@maintainer", "`max_usd`", "`@covey budget 20`"],
        ),
        ("budget_exhausted", {"cause": "daily_limit"}, ["Daily limit", "by itself"]),
        ("turns_exhausted", {"result": "Hand-over"}, ["turn limit", "@maintainer To go on", "`@covey`"]),
        ("timeout", {}, ["time limit", "@maintainer"]),
        ("failed", {"error": f"No /srv/covey/key for {TOKEN}"}, ["Failed", "> No […] for [secret]"]),
        ("failed", {"cause": "provider", "error": "Overloaded"}, ["Held", "provider", "> Overloaded"]),
        ("refused", {"error": "Too wide"}, ["Refused", "> Too wide"]),
        ("stopped", {}, ["Stopped", "shut down"]),
        ("done", {"result": "Nothing to do."}, ["opened no pull request", "> Nothing to do."]),
        (None, {}, ["Held", "cut off", "by itself"]),
    ],
)
def test_every_ending_says_what_happened_and_how_to_go_on(host, ending, more, words):
    with started(host.queue()) as task:
        if ending:
            task.end(ending, **more)

    text = status(host)
    assert [word for word in words if word not in text] == [] and "Hand-over" not in text


@only_github
def test_a_task_that_goes_on_by_itself_asks_nobody_to_try_again(host):
    with started(host.queue()) as task:
        task.end("failed", cause="forge", error="Git answered 503. Check the server, then try again.")

    assert "by itself" in (text := status(host)) and "answered 503." in text and "try again" not in text


@only_github
def test_it_follows_holds_approvals_and_stops_that_come_from_elsewhere(host):
    record = host.queue()
    record.hold("The policy /etc/covey/night.toml cannot be read.")
    assert "**Held.**" in status(host) and "> The policy […] cannot be read." in status(host)
    record.hold(f"{DAY_IS_SPENT} night's $1.00 a day.")
    assert "Daily limit" in status(host)

    with started(record) as task:
        approval = task.ask_approval()
        task.end("blocked", correlation_key=f"approval:{approval.id}")
    assert "approval to push a commit" in status(host) and f"`covey approve {approval.id}`" in status(host)
    assert "@maintainer" in status(host)

    record.request_stop(PAT)
    assert "A person stopped" in status(host) and "pat" not in status(host)
    host.outbox.stopped(record.id, "the issue was closed")
    assert "stopped because the issue was closed" in status(host)
    FollowUp(PAT).leave(record)
    assert "**Queued.**" in status(host)


@only_github
def test_it_is_not_done_before_the_tasks_that_it_queued(host, state):
    with started(record := host.queue()) as task:
        child = TaskStore(state).enqueue(TaskRequest("run", "Part", parent=record.id, root=record.id))
        task.end()
    assert "**Running.**" in status(host) and f"{child.id}), queued" in status(host)

    with started(child) as task:
        task.run().spend(2)
        push(child, A, request=2)
        push(child, B, request=7, project="vault", url="https://forge.test/vault/7")
        task.end()
    assert "**Done.**" in status(host) and "$2.00 of" in status(host) and "[#2]" in status(host)
    assert "vault" not in status(host)


@only_github
def test_a_task_that_takes_over_keeps_the_comment_and_counts_what_was_spent_before(host):
    with started(first := host.queue()) as task:
        task.run().spend(3)
        task.end("failed")
    host.speak()
    second = host.queue(parent=first.id, root=first.id)

    assert "**Queued.**" in status(host) and "$3.00 of $10.00" in status(host)
    assert f"**Earlier task:** [{first.id}]" in status(host) and f"Task [{second.id}]" in status(host)


@only_github
def test_the_budget_is_not_called_too_small_once_money_was_added(host):
    with started(record := host.queue()) as task:
        record.budget().open("task", None, 2)
        task.end("budget_exhausted")
    host.outbox.follow(ISSUE, record.id, "ann")
    assert "The budget of $2.00 does not pay" in status(host)

    record.budget().open("task", None, 8)

    assert "has been given more" in status(host) and "does not pay" not in status(host)


@only_github
def test_a_demand_that_waits_for_money_is_not_answered_with_an_older_report(host):
    with started(record := host.queue()) as task:
        task.end(result="The first report.")
    FollowUp(PAT, "More", waits=True).leave(record)
    host.outbox.follow(ISSUE, record.id, "ann", answer=True)

    assert "**Out of money.**" in status(host) and "@ann" in status(host)


@only_github
def test_a_verdict_is_shown_only_for_the_head_here_and_in_the_report(host, state):
    def verdicts():
        index = TaskIndex(state)
        listed, reported = index.page(Filter()).rows, morning_of(index, 0).tasks.rows
        assert [row.check for row in listed] == [row.check for row in reported]
        return [row.check and row.check.verdict for row in reversed(reported)]

    with started(record := host.queue()) as task:
        push(record, A, request=2)
        task.end()
    seen(host, 2, A)
    assert "passed" in status(host) and verdicts() == ["passed"]

    seen(host, 2, B)
    assert "passed" not in status(host) and B[:12] in status(host) and verdicts() == [None]

    with timelines.running(state) as second:
        push(second.record, C, passed=False)
        second.end()
    assert "passed" not in status(host) and f"failed on commit `{C[:12]}`" in status(host)
    assert verdicts() == [None, "failed"]


@only_github
def test_a_running_task_costs_few_writes_and_an_idle_one_no_call_even_after_a_restart(host, forge):
    with started(host.queue()) as task:
        run = task.run()
        for _ in range(10):
            run.spend(0.1)
            host.speak()
        assert len(writes(forge)) == 1
        task.end()
    assert "$1.00 of" in status(host) and len(writes(forge)) == 2

    forge.calls.clear()
    host.speak()
    host.restart()
    host.speak()
    assert forge.calls == []


def test_a_deleted_comment_comes_back_with_the_next_change_or_when_asked_for(host):
    record = host.queue()
    host.speak()
    host.issue.notes.clear()
    record.request_stop(PAT)
    assert "**Stopped.**" in status(host)

    host.issue.notes.clear()
    host.outbox.remark(ISSUE, "comment 5", "", status_of=record.id)
    assert ["**Stopped.**" in text for text in said(host)] == [True, True]


def test_nothing_is_lost_in_an_outage_or_said_twice_after_a_crash(host, forge):
    record = host.queue()
    host.outbox.remark(ISSUE, "why", "Nothing was started.")
    before = host.outbox.log.path.read_bytes()
    forge.fail("GET", "", Reply(503), times=1000)
    assert said(host) == []

    forge.faults.clear()
    forge.fail("POST", "comments|notes", HANG_UP, after_work=True)
    assert len(said(host)) == 2

    host.outbox.log.path.write_bytes(before)
    host.restart()
    host.outbox.remark(ISSUE, "why", "Nothing was started, again.")
    record.request_stop(PAT)
    first, second = said(host)
    assert "**Stopped.**" in first and second.endswith("Nothing was started.")


@only_github
def test_a_refused_reaction_a_vanished_issue_and_a_forged_mark_hold_up_nothing(host, forge):
    host.queue()
    forged = Note("stranger", status(host))
    host.issue.notes[:] = [forged]
    host.outbox.log.path.unlink()
    host.restart()
    forge.fail("POST", "reactions", Reply(403, {"message": "No"}))
    host.outbox.react(ISSUE)
    host.outbox.remark(("issue", 99), "why", "Gone")

    assert "**Queued.**" in status(host)
    forge.calls.clear()
    host.speak()
    assert forge.calls == []


@only_github
def test_of_an_earlier_releases_tasks_only_the_unfinished_get_a_comment(host, forge, state):
    other = forge.add("Other")
    for topic, ending in (("shop#1", "done"), ("shop#1", "failed"), ("shop#2", "escalated")):
        with timelines.running(state, topic=topic, user="github:ann") as task:
            task.end(ending, question="Which?")

    assert said(host) == [] and "@ann" in said(host, other)[1]


def test_a_question_and_the_answer_to_a_comment_are_each_said_once_where_they_belong(host, forge):
    request = forge.add("Fix", source="fix", author=ACCOUNT, notes=[line := Note("ann", "Why?", "diff")])
    with started(record := host.queue()) as task:
        task.end("escalated", question="Round up or down?")
    waiting, question = said(host)
    assert (
        "Waiting for an answer" in waiting and "@maintainer" in question and "> Round up or down?" in question
    )

    FollowUp(PAT, "Why?").leave(record)
    host.outbox.react(
        item := ("request", request.number),
        Comment(id=line.id, author="ann", body="", created_at=line.time, path="a"),
    )
    host.outbox.follow(item, record.id, "ann", answer=True)
    with started(record) as task:
        task.end("budget_exhausted")
    (why_none,) = said(host, request)
    assert "@ann There is no answer yet. **Out of money.**" in why_none and line.reactions == ["eyes"]

    with started(record) as task:
        task.end(result="Because of the tax.")
    host.restart()
    _, answer = said(host, request)
    assert "@ann" in answer and "> Because of the tax." in answer
    assert len(said(host)) == 2 and "tax" not in "".join(said(host))


@only_github
def test_a_run_that_has_answered_by_itself_gets_no_second_answer(host):
    with started(host.queue(answer=True)) as task:
        run = task.run()
        run.log("guard", action="github:comment", effect="allow", params={"on": "issue", "number": 1})
        run.log("action_ended", action="github:comment", status="ok")
        task.end(result="I have answered.")

    assert "**Done.**" in status(host)


@only_github
@pytest.mark.parametrize("obstacle", ["deny", "approve", "private project", "secret", "internal note"])
def test_a_runs_text_is_withheld_where_it_could_not_have_commented(
    host, forge, policy_file, monkeypatch, obstacle
):
    record = host.queue(answer=True)
    if obstacle in ("deny", "approve"):
        monkeypatch.setenv(
            "COVEY_POLICY", policy_file(f'guard = [{{ action = "*:comment", effect = "{obstacle}" }}]')
        )
    if obstacle == "private project":
        forge.visibility = "public"
        record.log.append(ProjectRead(project="vault"))
    if obstacle == "internal note":
        host.outbox.follow(ISSUE, record.id, "ann", internal=True)
    key = "glpat-" + "x7Kq2mVb9RtLw4Zs8NcY" if obstacle == "secret" else ""
    with started(record) as task:
        task.end(result=f"Marmalade {key}")

    done, answer = said(host)
    assert "**Done.**" in done and "It is on [the task's page]" in answer and "Marmalade" not in done + answer


@pytest.mark.parametrize(
    "text",
    [
        "@ann and \\@all, `@team`",
        "Closes #3, fixes GH-4, closes !5, Resolves https://forge.test/issues/6",
        "![a](https://x.test/a.png) [[a.png]] [a][b]\n\n[b]: https://x.test",
        '<img src="https://x.test"> <!-- covey:status --> &commat;ann &#64;ann',
        "Fine\r/close\n/merge",
        "~~~\n```\n~~~\n`````\n```\n@ann",
    ],
)
def test_a_quotation_holds_nothing_that_acts(text):
    quoted = quotation(text)
    tokens = MarkdownIt().parse(quoted)
    inline = [child for token in tokens for child in token.children or ()]
    prose = "".join(child.content for child in inline)

    assert all(line.startswith(">") for line in quoted.splitlines() if line)
    assert not [one.type for one in (*tokens, *inline) if one.type.startswith(("html", "image", "link"))]
    assert not [word for word in ("@a", "@t", "#3", "GH-4", "!5", "Resolves h", "[[") if word in prose]


def test_a_quotation_keeps_sentences_lists_and_blocks_of_code_as_they_are():
    text = "It **costs** $5 in `round_total`:\n- a < b\n```python\n@cache\nx = a[1](2)\n```\nDone!"

    assert quotation(text) == (
        "> It **costs** $5 in `round_total`:\n> - a < b\n\n> ```\n> @cache\n> x = a[1](2)\n> ```\n\n> Done!"
    )


@only_github
async def test_the_public_url_is_a_host_of_the_pages_and_the_webhook_links_to_it(host):
    (record := host.queue()).request_stop(PAT)
    async with serving() as client:
        origin = {
            "Host": "covey.test:8443",
            "Origin": "https://covey.test:8443",
            "Authorization": "Bearer token",
        }
        assert (await client.get(f"/tasks/{record.id}", headers=origin)).status == 200
        assert (await client.get("/tasks", headers=origin | {"Host": "other.test"})).status == 403

    assert webhook._payload(load_settings(), record.id, "id")["text"] == (
        f"covey: task {record.id} of default for shop#1 is stopped: https://covey.test:8443/tasks/{record.id}"
    )


@only_github
@pytest.mark.parametrize("tree", [A, B], ids=["its own", "a reviewed one"])
def test_only_the_check_of_a_tasks_own_change_is_called_that_of_its_work(host, tree):
    with started(record := host.queue()) as task:
        run = task.run("sub")
        record.log.append(ChangesListed(run=run.id, changes=ChangeLists(("cart.py",)), tree=A))
        record.log.append(
            CheckEnded(check=Check("/c", C, "make test", tree, run="r", passed=True, commit=tree))
        )
        record.end(Outcome("done"))
    assert ("Check of the work" in said(host)[0]) == (tree == A)
