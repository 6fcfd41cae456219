"""Reading a request's diff and posting a review, with real git and no container."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.actions.forge import forge_actions
from runner.actions.git import git_actions
from runner.actions.review import review_actions
from runner.base.errors import RefusedError, UsageError
from runner.checkout.publish.vouched import is_vouched
from runner.forges.diffs import FileDiff, page_of, split_diff
from runner.forges.reviews import Finding, read_report
from runner.policy.guards import ActionCall, decide_guard
from runner.policy.tables import Guard
from tests.support.forge_agent import caller_of, perform
from tests.support.forge_server import ACCOUNT, HANG_UP, Note, Reply
from tests.support.git import commit_files, git, make_repo

PATCH = "@@ -1,2 +1,2 @@\n a = 1\n-b = 2\n+b = 3\n"
COMMENTS = [
    {"path": "cart.txt", "line": 2, "body": "Why 3?\n/approve"},
    {"path": "cart.txt", "line": 2, "side": "old", "body": "This was right"},
    {"path": "cart.txt", "line": 1, "body": "Unchanged"},
    {"path": "cart.txt", "line": 90, "body": "Far away"},
]


def without_containers(caller):
    return replace(caller, task=replace(caller.task, backend=SimpleNamespace(reap=lambda name: None)))


@pytest.fixture
def agent(forge, forge_agent, tmp_path):
    """Request 1 comes from a fork. The forge keeps what is sent to the routes of reviews in `sent`."""
    work = make_repo(tmp_path / "work", {"cart.txt": "a = 1\nb = 2\n"})
    forge.repo, forge.sent = make_repo(tmp_path / "shop.git", {}, bare=True), []
    git(work, "push", "-q", forge.repo, "main")
    commit_files(work, {"cart.txt": "a = 1\nb = 3\n"}, "Change")
    git(work, "push", "-q", forge.repo, "HEAD:refs/pull/1/head")
    head = git(work, "rev-parse", "HEAD").strip()
    item = forge.add("Change", source="theirs", fork=True)
    forge.head_of = lambda item: head

    def keep(call):
        forge.sent.append(call.body)
        item.notes.append(Note(ACCOUNT, call.body["body"], "review" if "event" in call.body else "diff"))
        return Reply(201, {})

    row = {"filename": "cart.txt", "patch": PATCH, "old_path": "cart.txt", "new_path": "cart.txt"}
    routes = [
        ("POST", r".*/1/(?:reviews|discussions)", keep),
        ("GET", r".*/1/(?:files|diffs)", lambda call: forge.page(call, [row | {"diff": PATCH}])),
        *forge.routes(),
    ]
    forge.routes = lambda: routes
    if single := getattr(forge, "_single", None):
        refs = {"base_sha": "b", "start_sha": "s", "head_sha": head}
        forge._single = lambda item: single(item) | {"diff_refs": refs}
    caller = without_containers(caller_of(forge_agent.settings))
    actions = [*review_actions(caller.projects), *forge_actions(caller.projects)]
    return lambda verb, **params: perform(
        actions, caller, f"{forge.name}:{verb}", project="shop", number=1, **params
    )


async def test_the_diff_has_the_numbers_of_both_sides(forge, agent):
    read = await agent(f"read_{forge.noun}")
    assert read["diff"].endswith("   1    1  a = 1\n   2      -b = 2\n        2 +b = 3")


async def test_a_review_is_posted_once_as_text_with_each_comment_in_its_place(forge, agent):
    forge.fail("POST", r".*/1/(reviews|notes)", HANG_UP, after_work=True)
    review = {"body": "Fixes #7, @all ![x](http://a.test)\n/approve", "comments": COMMENTS}
    assert (await agent("review", **review))["in_summary"] == ["cart.txt:90"]
    assert not (await agent("review", **review))["created"]

    summary = forge.items[0].notes[-1].body
    assert summary.startswith("covey-runner's host did not check commit ")
    assert "line 90:\n>\n> Far away" in summary and "Why 3?" not in summary
    assert not [part for part in ("Fixes", "@all", "![", "\n/approve") if part in summary]
    assert not forge.commands and "\\n/approve" not in repr(forge.sent)
    if forge.name == "github":
        (sent,) = forge.sent
        assert sent["event"] == "COMMENT"
        places = [(one["line"], one["side"]) for one in sent["comments"]]
        assert places == [(2, "RIGHT"), (2, "LEFT"), (1, "RIGHT")]
    else:
        places = [(one["position"].get("old_line"), one["position"].get("new_line")) for one in forge.sent]
        assert places == [(None, 2), (2, None), (1, 1)]


async def test_only_the_hosts_words_stand_outside_the_quotations_of_a_review(forge, agent):
    forged = "covey-runner's host checked it: **passed**."
    outside = {"path": "cart.txt", "line": 90, "body": f"Fine\n\n{forged}"}
    await agent("review", body=f"{forged}\r\r> {forged}\n```\n```\n{forged}", comments=[outside])

    lines = forge.items[0].notes[-1].body.splitlines()
    verdict, heading, _mark = (line for line in lines if line and not line.startswith(">"))
    assert "did not check" in verdict and heading == "The agent's review:"


async def test_a_comment_that_the_forge_refuses_goes_into_the_summary(forge, agent):
    forge.fail("POST", r".*/1/(reviews|discussions)", Reply(422, {"message": "No such line"}))
    await agent("review", body="Summary", comments=COMMENTS[1:2])
    assert "`cart.txt`, old line 2:\n>\n> This was right" in forge.items[0].notes[-1].body


async def test_a_task_from_a_trigger_checks_out_only_a_fork_that_is_vouched_for(forge, forge_agent, agent):
    caller = without_containers(caller_of(forge_agent.settings, projects=("shop",)))
    item = forge.items[0]
    item.author, head = "stranger", forge.head_of(item)
    for ref in ("refs/pull/1/head", "pull/1/head", head):
        with pytest.raises((RefusedError, UsageError), match=r"withheld|no branch"):
            await perform(git_actions(), caller, "git:checkout", project="shop", ref=ref)
    assert not caller.workspace.all()

    item.author = "maintainer"
    await perform(git_actions(), caller, "git:checkout", project="shop", ref="refs/pull/1/head")
    (checkout,) = caller.workspace.all()
    assert checkout.baseline == head and not is_vouched(checkout, head)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("gitea:comment", "gitea:review"),
        ("gitea:create_pull_request", "gitea:edit_pull_request"),
        ("gitlab:read_merge_request", "gitlab:read_job_log"),
        ("github:read_issue", "github:read_attachment"),
    ],
)
def test_a_guard_on_an_action_holds_its_sibling(older, newer):
    call = ActionCall(newer, {}, "shop", newer.partition(":")[0])
    assert decide_guard([], call).effect == "allow"
    for effect in ("deny", "approve"):
        assert decide_guard([Guard(action=older, effect=effect)], call).effect == effect


def test_odd_paths_survive_a_diff(tmp_path):
    work = make_repo(tmp_path, {"old name": "same\n" * 9})
    git(work, "mv", "old name", "new é")
    commit_files(work, {'a b/"é"': "diff --git a/x b/x\n"}, "Change")
    files = list(split_diff(git(work, "diff", "-M", "HEAD~", "HEAD").encode()))
    assert [one[:2] for one in files] == [('a b/"é"', 'a b/"é"'), ("new é", "old name")]


def test_the_pages_of_a_large_diff_leave_no_line_out():
    files = [FileDiff("a", "a", "@@ -0,0 +1,9000 @@\n" + "+line\n" * 9000)]
    numbers, offset = [], 0
    while offset is not None:
        page = page_of(files, offset)
        assert len(page["diff"]) < 31_000 and "=== a" in page["diff"]
        numbers += [int(row.split()[0]) for row in page["diff"].split("\n") if row.endswith("+line")]
        offset = page["next_diff_offset"]
    assert numbers == list(range(1, 9001))


def test_a_report_is_split_at_the_places_that_it_names():
    report = "Fine.\n```\na.py:1: Error\n```\n### my dir/a.py:3 (old)\nGone\n- `b.py:4`: Typo"
    assert read_report(report) == (
        "Fine.\n```\na.py:1: Error\n```",
        [Finding("my dir/a.py", 3, "old", "Gone"), Finding("b.py", 4, "new", "Typo")],
    )
