"""People steer from the stand-ins for GitLab and GitHub. Tasks are ended by hand, and none is run."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from runner.app import App
from runner.audit import unattended
from runner.base.removal import remove_tree
from runner.service.triggers.memory import Memory
from runner.service.triggers.voice.outbox import Outbox
from runner.service.triggers.watch import ProjectWatch
from runner.store.events.task import CheckoutOpened, RequestOpened
from runner.store.events.voice import ReactionOwed, RemarkOwed
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.views.index import TaskIndex
from tests.support.forge_agent import settings_with
from tests.support.forge_fixtures import only_github, only_gitlab
from tests.support.forge_github import GitHubServer
from tests.support.forge_gitlab import GitLabServer
from tests.support.forge_server import ACCOUNT, Note, Reply

both_starts = pytest.mark.parametrize(
    ("forge", "start"),
    [(GitHubServer, "run"), (GitLabServer, "code")],
    indirect=["forge"],
    ids=["run", "code"],
)


class Shop:
    def __init__(self, agent, policy, **triggers):
        triggers = {"label": "agent", "mention": "@covey", "agent": "night", **triggers}
        shop = agent.settings.project("shop").model_dump(exclude_unset=True) | {"triggers": triggers}
        self.forge = agent.server
        self.app = App(
            settings_with(agent.tmp_path, projects={"shop": shop}, agents={"night": {}}, policy=policy)
        )

    def look(self, item):
        """As after a restart."""
        watch = ProjectWatch(self.app.state, "shop", TaskIndex(self.app.state))
        watch.look(self.app, ("request" if item.source else "issue", item.number), "")

    def say(self, item, text, author="maintainer", kind="comment"):
        item.notes.append(Note(author, text, kind))
        self.look(item)

    def labelled(self, label="agent", **fields):
        (issue := self.forge.add("Wrong total", **fields)).label(label, "maintainer")
        self.look(issue)
        return issue

    def with_request(self, label="agent"):
        issue = self.labelled(label)
        return issue, self.opens()

    def opens(self):
        request = self.forge.add("Fix", source=f"fix-{len(self.tasks)}", author=ACCOUNT)
        self.record.log.append(RequestOpened(project="shop", number=request.number, url="https://forge.test"))
        self.ends()
        return request

    def ends(self, status="done", **outcome):
        with (record := self.record).started(lambda state: None):
            record.end(Outcome(status, **outcome))

    @property
    def tasks(self):
        return list(self.app.tasks.states())[::-1]

    @property
    def task(self):
        return self.tasks[-1]

    @property
    def record(self):
        return self.app.tasks.open(self.task.id)

    @property
    def replies(self):
        return [text for _, text in self.task.conversation]

    def owed(self, kind):
        return Outbox(self.app.state, "shop").log.read(kind)

    @property
    def remarks(self):
        return list({(one.kind, one.number, one.key): one.text for one in self.owed(RemarkOwed)}.values())


@pytest.fixture
def shop_with(forge_agent, policy_file, monkeypatch):
    monkeypatch.setattr("runner.service.triggers.news.SWAP_SECONDS", 0)
    policy = policy_file("[budget]\nusd = 10\nmax_usd = 50")
    return lambda **triggers: Shop(forge_agent, policy, **triggers)


@pytest.fixture
def shop(shop_with):
    return shop_with()


@only_gitlab
def test_talk_costs_nothing_and_a_mention_on_the_issue_or_an_edit_that_adds_one_is_a_reply(shop):
    issue, request = shop.with_request()
    for item in issue, request:
        shop.say(item, "@ann can you look on Monday?")
        shop.say(item, "Round it")
    assert not (shop.replies or shop.remarks)

    shop.say(issue, "@covey stop using floats")
    request.notes[-1].body = "@covey Round it down"
    shop.look(request)
    shop.look(request)

    first, second = shop.replies
    assert "stop using floats" in first and "Round it down" in second
    assert len(shop.tasks) == 1 and len(shop.owed(ReactionOwed)) == 3


@both_starts
def test_a_label_names_the_figure_and_a_demand_without_money_is_kept_until_some_is_added(shop_with, start):
    shop = shop_with(start=start, budget_usd=1)
    issue = shop.labelled("agent:$5")
    assert (shop.task.request.budget_usd, shop.task.request.kind) == (5, start)
    shop.ends("budget_exhausted")

    for text in ("@covey add a test", "@covey budget 500", "@covey budget lots"):
        shop.say(issue, text)
    assert not shop.task.ready and "add a test" in shop.replies[0]
    kept, too_much, unreadable = shop.remarks
    assert "kept this" in kept and "at most $50.00" in too_much and "`@covey budget 20`" in unreadable

    shop.say(issue, "@covey budget 12,50\r\n")
    assert (shop.task.ready, shop.task.request.budget_usd, len(shop.replies)) == (True, 12.5, 1)


@only_github
def test_swapping_the_label_changes_the_figure_without_a_stop_even_where_the_old_one_goes_first(
    shop, monkeypatch
):
    issue = shop.labelled("agent:$5")
    issue.labels = ()
    monkeypatch.setattr("time.sleep", lambda seconds: issue.label("agent:$8", "maintainer"))
    shop.look(issue)

    assert (shop.task.status, shop.task.request.budget_usd, shop.replies) == ("queued", 8, [])


@both_starts
@pytest.mark.parametrize("how", ["close", "unlabel", "say"])
def test_a_stop_holds_against_a_pipeline_and_the_label_goes_on_with_the_same_task(shop_with, start, how):
    shop = shop_with(start=start)
    issue, request = shop.with_request()
    shop.say(request, "Off by one", kind="diff")
    issue.state, issue.labels = "closed" if how == "close" else "open", ("agent",) * (how != "unlabel")
    shop.say(issue, "@covey stop" if how == "say" else "Never mind")
    request.jobs = {"test": "failed"}
    shop.look(request)
    assert (shop.task.status, shop.task.ready, len(shop.replies)) == ("stopped", False, 1)

    issue.state = "open"
    issue.label("agent", "maintainer")
    shop.look(issue)
    assert shop.task.ready and len(shop.tasks) == 1 and "labelled for you again" in shop.replies[-1]


@only_github
def test_a_stranger_stops_the_work_by_closing_their_issue_and_not_by_a_command(shop):
    issue = shop.labelled(author="stranger")
    for text in ("@covey stop", "@covey budget 50", "@covey please"):
        shop.say(issue, text, "stranger")
    assert (shop.task.status, len(shop.remarks), len(shop.owed(ReactionOwed))) == ("queued", 1, 1)

    issue.state = "closed"
    shop.look(issue)
    assert shop.task.status == "stopped"


@only_github
def test_a_demand_that_comes_while_the_task_is_stopping_wakes_it_afterwards(shop):
    issue = shop.labelled()
    with (record := shop.record).started(lambda state: None):
        shop.say(issue, "@covey stop")
        shop.say(issue, "@covey go on, with decimals")
        assert shop.task.stop_requested
        record.end(Outcome("stopped"))

    assert shop.task.ready


@only_gitlab
def test_the_next_comment_of_a_writer_answers_a_question(shop):
    earlier = Note("maintainer", "Earlier talk")
    earlier.since = datetime.now(UTC) - timedelta(seconds=earlier.id + 60)
    issue = shop.labelled(notes=[earlier])
    shop.ends("escalated", question="Up or down?")
    shop.say(issue, "Up", "stranger")
    assert not (shop.replies or shop.remarks)

    shop.say(issue, "Half to even")
    shop.say(issue, "What a question")
    (reply,) = shop.replies
    assert "Half to even" in reply and shop.task.ready


@both_starts
@pytest.mark.parametrize("on_request", [False, True])
def test_a_demand_after_the_merge_gets_a_new_task_which_the_closed_issue_does_not_stop(
    shop_with, start, on_request
):
    shop = shop_with(start=start)
    issue, request = shop.with_request("agent:$5")
    issue.state, request.state = "closed", "merged"
    shop.say(request if on_request else issue, "@covey also the tax")
    shop.look(issue)
    shop.look(request)

    first, second = shop.tasks
    assert (first.status, second.status, shop.remarks) == ("done", "queued", [])
    asked = second.request
    assert f"#{request.number} was merged" in asked.text and "also the tax" in asked.text
    assert (asked.topic, asked.budget_usd, asked.replaces) == (first.request.topic, 5, "")
    assert start == "run" or asked.branch not in ("", first.request.branch)

    shop.opens()
    shop.say(request, "@covey and the fee")
    assert len(shop.tasks) == 2 and "and the fee" in shop.replies[0]


@both_starts
def test_a_task_without_its_checkout_is_replaced_by_one_with_its_request_and_its_money(shop_with, start):
    shop = shop_with(start=start)
    issue, request = shop.with_request()
    shop.record.log.append(CheckoutOpened(path=str(shop.app.state.root / "gone")))
    shop.say(request, "Off by one", kind="diff")

    old, new = shop.tasks
    assert new.request.replaces == new.request.root == old.id and "Off by one" in new.request.text

    for task in old, new:
        remove_tree(shop.app.tasks.open(task.id).dir)
    shop.say(issue, "@covey rename it")
    assert shop.task.request.mends == request.number and "take over" in shop.task.request.text


@only_github
def test_a_conflict_counts_once_for_each_head_and_target_and_a_person_starts_the_count_again(shop_with):
    shop = shop_with(max_follow_ups=2)
    _, request = shop.with_request()
    shown, base = shop.forge._pull, {"ref": "main", "repo": {"id": 3}}
    shop.forge._pull = lambda item: shown(item) | {"mergeable": False, "base": base}
    for base["sha"] in "aabbcd":
        shop.look(request)
        shop.ends()
    assert len(shop.replies) == 2 and all("git merge origin/main" in text for text in shop.replies)
    assert ["`max_follow_ups` of 2" in text for text in shop.remarks] == [True]

    shop.say(request, "@covey try once more")
    shop.ends()
    request.commit = "f"
    shop.look(request)
    assert len(shop.replies) == 4


def test_a_bot_counts_only_where_it_is_listed(shop_with, forge):
    bot = "triage[bot]" if forge.name == "github" else "project_3_bot_4ffca233"
    forge.writers.append(bot)
    for bots, tasks in (((), 0), ((bot.upper(),), 1)):
        shop = shop_with(bots=bots)
        (issue := forge.add("Wrong total")).label("agent", bot)
        shop.look(issue)
        assert len(shop.tasks) == tasks and ["`triggers.bots`" in text for text in shop.remarks] == [True]


@only_gitlab
def test_a_service_account_is_a_bot_whatever_its_name(shop):
    shop.forge.fail("GET", r"/users/\d+$", Reply(200, {"bot": True}))
    shop.labelled()
    assert not shop.tasks


@only_github
def test_without_a_mention_the_accounts_name_serves_inside_a_conversation(shop_with):
    shop = shop_with(mention=None)
    issue = shop.forge.add("Wrong total")
    shop.say(issue, f"@{ACCOUNT} what do you think?")
    assert not shop.tasks

    issue.label("agent", "maintainer")
    shop.look(issue)
    shop.say(issue, f"@{ACCOUNT} stop")
    assert (shop.task.status, shop.replies) == ("stopped", [])


@both_starts
def test_a_mention_on_a_colleagues_request_may_commit_there_and_its_reviews_are_no_demands(shop_with, start):
    shop = shop_with(start=start)
    request = shop.forge.add("Tax", source="tax", jobs={"test": "failed"})
    shop.say(request, "@covey mend the test")
    shop.ends()
    shop.say(request, "Off by one", kind="diff")

    asked = shop.task.request
    assert (asked.kind, asked.mends, shop.replies) == (start, request.number, [])
    assert start == "run" or asked.ref == asked.branch == "tax"


@only_github
def test_a_code_task_that_was_pushed_by_hand_is_followed_up_though_no_agent_is_its_own(shop):
    shop.app.tasks.enqueue(TaskRequest("code", "Fix it", repo="shop"))
    request = shop.opens()
    shop.say(request, "Off by one", kind="diff")

    assert len(shop.tasks) == 1 and "Off by one" in shop.replies[0]
    assert (shop.task.ready, shop.task.ships_to) == (True, request.source)


@only_github
@pytest.mark.parametrize("dies_in", [(App, "submit"), (App, "follow_up"), (Memory, "note"), (Memory, "keep")])
def test_a_crash_at_any_step_neither_loses_nor_repeats_a_demand(shop, monkeypatch, dies_in):
    def die(*args, **more):
        raise OSError("killed")

    (issue := shop.forge.add("Wrong total")).label("agent", "maintainer")
    for replies in 0, 1:
        issue.notes += [Note("maintainer", "@covey and the tax")] * replies
        with monkeypatch.context() as patch, suppress(OSError):
            patch.setattr(*dies_in, die)
            shop.look(issue)
        shop.look(issue)
        assert (len(shop.tasks), len(shop.replies)) == (1, replies)


@only_github
def test_the_audit_says_who_steers_a_trigger_and_how_much_they_can_name(shop_with):
    (trigger,) = unattended.triggers(shop_with(budget_usd=2, bots=["triage[bot]"]).app.settings)
    assert (trigger["budget_usd"], trigger["max_usd"], trigger["bots"]) == (2, 50, ["triage[bot]"])


@both_starts
def test_a_review_has_a_task_of_its_own_and_a_stop_reaches_both(shop_with, start):
    shop = shop_with(start=start)
    request = shop.forge.add("Tax", source="tax")
    request.label("agent:$3", "maintainer")
    shop.look(request)
    shop.say(request, "@covey review comments are above, so mend them")
    shop.say(request, "@covey please review again")
    review, work = shop.tasks
    asked = review.request
    assert (asked.review, asked.budget_usd, asked.mends, asked.branch) == (request.number, 3, None, "")
    assert (review.asked_again, work.request.review, work.request.mends) == (1, None, request.number)

    shop.say(request, "@covey stop")
    assert [task.status for task in shop.tasks] == ["stopped", "stopped"]


@only_gitlab
def test_gitlabs_request_for_changes_is_a_demand_and_brings_its_summary(shop):
    _, request = shop.with_request()
    shop.say(request, "It needs a test")
    shop.say(request, "requested changes", kind="system")

    (reply,) = shop.replies
    assert "It needs a test" in reply


@only_github
def test_a_label_from_the_agents_own_account_gets_a_reason(shop):
    (issue := shop.forge.add("Wrong total")).label("agent", ACCOUNT)
    shop.look(issue)
    assert not shop.tasks and "my own account" in shop.remarks[0]
