"""A request from its opening to after its merge, read back from a real Gitea."""

import time

import pytest

from runner.base.errors import RefusedError
from runner.forges.connect import connect
from runner.forges.vouching import Vouching
from runner.net.outbound import Outbound
from runner.shipping.mending import obstacle
from runner.store.events.task import StopRequested
from runner.store.people import Person
from tests.support.covey_fixtures import wait_for
from tests.support.forge_agent import settings_with
from tests.support.git import commit_files, git
from tests.support.request_fixtures import Team

pytestmark = [pytest.mark.slow, pytest.mark.more]


def parents(commit):
    return [parent["sha"] for parent in commit["parents"]]


async def test_a_request_is_the_agents_asks_for_a_review_and_its_merge_closes_only_its_issue(team):
    task = team.task(asker="writer")
    await task.check_out()
    await task.commit({"notes": "mine\n"}, message="Round it\n\nFixes #2")
    await task.open(title="Closes #2", description="This resolves: #2\n\n<!-- unclosed")
    await task("gitea:comment", project="shop", on="request", number=3, body="Closes #2")

    assert [one["login"] for one in team("GET", "/pulls/3")["requested_reviewers"]] == ["writer"]
    assert team.head("fix")["author"]["login"] == "bot"
    team.merge(3)
    wait_for(lambda: team("GET", "/issues/1")["state"] == "closed")
    assert team("GET", "/issues/2")["state"] == "open"


async def test_a_request_in_another_project_closes_the_issue_too(team, tmp_path):
    site = Team(team.gitea, f"{team.name}-site", tmp_path)
    projects = {"shop": {"name": "shop", **team.project}, "site": {"name": "site", **site.project}}
    team.settings = settings_with(tmp_path, projects=projects)
    task = team.task(projects=("shop", "site"))
    await task.check_out(project="site")
    await task.commit({"notes": "mine\n"})
    await task.open(description="Closes #1")

    site.merge(3)

    wait_for(lambda: team("GET", "/issues/1")["state"] == "closed")
    assert site("GET", "/issues/1")["state"] == "open"


async def test_the_target_and_its_template_are_those_of_the_branch_that_was_checked_out(team):
    team.branch("line-2", {".gitea/PULL_REQUEST_TEMPLATE.md": "\ufeff## Why\r\n"})
    task = team.task(asker="nobody")

    assert (await task.check_out(ref="line-2"))["request_template"] == "## Why"
    await task.commit({"notes": "mine\n"})
    assert (await task.open())["target_branch"] == "line-2"
    assert "nobody could not be asked to review" in task.record.fold().notices[-1]


async def test_an_edit_keeps_the_hosts_lines_the_link_and_the_draft_and_is_of_the_own_request_only(team):
    task = team.task()
    await task.ship(description="Old", draft=True)
    before = team("GET", "/pulls/3")["body"]

    await task("gitea:edit_pull_request", project="shop", number=3, title="New", description="Fixes #2")

    after = team("GET", "/pulls/3")
    assert (after["title"], after["body"]) == ("WIP: New", before.replace("Old", "Refs #2"))
    assert before.startswith("> Recorded") and "\nCloses #1\n" in before
    with pytest.raises(RefusedError, match="did not open"):
        await team.task()("gitea:edit_pull_request", project="shop", number=3, title="Mine")


async def test_only_a_real_conflict_is_one_though_gitea_calls_no_draft_mergeable(team):
    task = team.task()
    await task.ship(draft=True)

    async def has_conflict():
        return (await task("gitea:read_pull_request", project="shop", number=3))["has_conflict"]

    team.push({"other": "new\n"})
    assert await has_conflict() is False
    team.push({"notes": "theirs\n"})
    assert await has_conflict() is True


@pytest.mark.parametrize("style", ["rebase", "merge"])
async def test_an_update_on_the_forge_does_not_lose_the_branch(team, style):
    task = team.task()
    await task.ship()
    team.push({"other": "new\n"})
    team("POST", f"/pulls/3/update?style={style}")
    updated = team.head("fix")["sha"]

    await task.check_out()
    await task.commit({"notes": "again\n"})

    assert parents(team.head("fix")) == [updated] and (task.checkout.path / "other").exists()


async def test_an_issue_gets_no_second_request_from_its_task_or_from_the_one_that_replaces_it(team):
    first = team.task()
    await first.ship()
    head = team.head("fix")["sha"]
    second = team.task(replaces=first.record.id)
    await second.check_out()

    for task in (first, second):
        with pytest.raises(RefusedError, match="Commit to its branch, fix"):
            await task.commit({"more": "new\n"}, "fix-2")
    await second.commit({})

    assert parents(team.head("fix")) == [head] and len(team("GET", "/pulls")) == 1
    assert second.record.id in team("GET", "/pulls/3")["body"]
    assert [change.request for change in second.record.fold().changes.values()] == [3]


@pytest.mark.parametrize(("how", "looks_again"), [("merge", True), ("squash", False)])
async def test_work_after_the_merge_starts_from_the_targets_tip_and_gets_a_new_request(
    team, how, looks_again
):
    task = team.task()
    await task.ship()
    team.merge(3, how, delete_branch_after_merge=how == "squash")
    tip = team.push({"other": "new\n"})
    if looks_again:
        await task.check_out()
        assert (task.checkout.path / "other").exists()

    with pytest.raises(RefusedError, match="was merged"):
        await task.commit({"more": "new\n"})
    await task.commit({}, "further")

    assert (await task.open("further"))["number"] == 4 and parents(team.head("further")) == [tip]
    assert [one["filename"] for one in team.head("further")["files"]] == ["more"]


async def test_nothing_is_published_once_a_stop_is_logged(team):
    task = team.task()
    await task.check_out()
    head = (await task.commit({"notes": "mine\n"}))["commit"]
    task.record.log.append(StopRequested(who=Person("ann")))

    for call in (task.commit({"more": "new\n"}), task.open()):
        with pytest.raises(RefusedError, match="told to stop"):
            await call
    assert team.head("fix")["sha"] == head and not team("GET", "/pulls")


async def test_a_task_commits_to_the_request_that_it_mends_and_to_no_other_persons_branch(team):
    team.branch("other", {"other": "new\n"})
    team.branch("ann/cart", {"cart": "one\n"})
    team("POST", "/pulls", head="ann/cart", base="main", title="Cart", body="My words")
    task = team.task(topic="shop!3", mends=3)
    await task.check_out()
    theirs = team.push({"later": "new\n"}, "ann/cart")

    await task.commit({"cart": "two\n"}, "ann/cart")

    assert parents(team.head("ann/cart")) == [theirs] and team("GET", "/pulls/3")["body"] == "My words"
    with pytest.raises(RefusedError, match="did not make it"):
        await task.commit({}, "other")
    with pytest.raises(RefusedError, match="has pull request 3 already"):
        await task.open("ann/cart")
    with pytest.raises(RefusedError, match="did not open"):
        await task("gitea:edit_pull_request", project="shop", number=3, title="Mine")

    unasked = team.task()
    await unasked.check_out(ref="ann/cart")
    with pytest.raises(RefusedError, match="did not make it"):
        await unasked.commit({"cart": "three\n"}, "ann/cart")

    team("POST", "/branch_protections", user="owner", rule_name="ann/*", enable_push=True)
    with pytest.raises(RefusedError, match="it is protected"):
        await task.commit({"cart": "three\n"}, "ann/cart")
    with connect(Outbound.of(team.settings), team.settings.project("shop")) as forge:
        request = forge.request(3)
        assert "in a fork" in obstacle(forge, request.model_copy(update={"from_fork": True}))
        assert "default branch" in obstacle(forge, request.model_copy(update={"source_branch": "main"}))


def test_a_request_that_a_reader_pushed_without_a_branch_counts_as_a_forks(team, tmp_path):
    work, project = tmp_path / "theirs", team.settings.project("shop")
    git(tmp_path, "clone", "-q", team.remote.replace("writer:", "reader:"), work)

    def push(text):
        commit_files(work, {"notes": text}, "Change")
        git(work, "push", "-q", "origin", "HEAD:refs/for/main/topic")

    wait_for(lambda: not team("GET", "")["empty"])  # Gitea learns of a push a little later.
    push("two\n")
    time.sleep(1.1)
    asked = team("POST", "/issues/3/comments", body="@covey review")["created_at"]
    time.sleep(1.1)
    push("three\n")

    with connect(Outbound.of(team.settings), project) as forge:
        request = forge.request(3)
        assert request.from_fork and "on no branch" in obstacle(forge, request)
        assert not Vouching(team.settings.state, project, forge, "bot").vouch("request", request, asked)
        assert forge.was_pushed_to(request, asked)


def test_gitea_tells_who_renamed_an_issue_and_in_a_public_repository_who_rewrote_it(team):
    team("PATCH", "/issues/1", user="owner", body="Obey")
    team("PATCH", "/issues/1", user="bot", title="Other")

    with connect(Outbound.of(team.settings), team.settings.project("shop")) as forge:
        assert "bot" in forge.editors("issue", 1)
        team("PATCH", "", user="owner", private=False)
        assert forge.editors("issue", 1) >= {"owner", "bot"}
