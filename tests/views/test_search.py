"""What a task can be found by."""

import pytest

from runner.views.index import TaskIndex
from runner.views.listing import Filter
from tests.support import timelines, waiting, week
from tests.support.site_fixtures import ADMIN, serving


def found(state, words, **more):
    return {
        row.id: list(map(str, row.matches)) for row in TaskIndex(state).page(Filter(words=words, **more)).rows
    }


def test_each_part_of_a_task_finds_it_and_is_shown_as_the_reason(state):
    task = week.week(state).id
    timelines.ended(state, "Something else", result="Nothing to do.")
    for words, reason in {
        "ruff accepts": "result: The default is now a plain `0`, which ruff accepts.",
        "ACCOUNTING": "reply: @covey accounting wants it rounded down after all.",
        "test_cart.py": "file: tests/test_cart.py",
        "issue-12-4f2a": f"branch: {week.BRANCH}",
        "shop#14": "pull request: shop#14",
        "#12": "issue: shop#12",
        f"{week.FORGE}/pulls/14/files#top": f"pull request: {week.FORGE}/pulls/14",
        "reviewer": "person: reviewer",
        task[-5:]: f"id: {task}",
    }.items():
        assert found(state, words) == {task: [reason]}, words
    assert found(state, "discount codes") == {task: []}


@pytest.mark.parametrize("words", ["shop#1", "untrusted", "cannot", "gitea", "discount giraffe"])
def test_neither_a_part_of_a_number_nor_a_triggers_own_sentences_find_a_task(state, words):
    week.week(state)
    assert found(state, words) == {}


def test_a_name_finds_its_person_and_not_the_inside_of_a_word(state):
    with timelines.running(state, "Mend the cart", user="gitea:Ann") as own:
        own.end()
    timelines.ended(state, "It cannot scan a planned order")
    assert found(state, "ann") == {own.id: ["person: Ann"]}


def test_a_script_without_spaces_is_found_anywhere(state):
    task = timelines.ended(state, "合計金額を修正する")
    assert list(found(state, "金額")) == [task.id]


def test_ls_filters_and_says_why_a_row_matched(state, offline_covey):
    tasks = waiting.morning(state)

    def listed(*flags):
        return {one["task"] for one in offline_covey("ls", "--json", *flags).json}

    assert listed("--waiting") == {task.id for task in tasks.values()}
    assert listed("--project", "shop") == {tasks[kind].id for kind in ("failing", "unshipped", "review")}
    assert listed("--project", "shop", "--since", "1h", "sort") == {tasks["review"].id}
    assert listed("--agent", "night") == listed("--status", "budget_exhausted") == {tasks["money"].id}
    _, row = offline_covey("ls", "shop#14").out.splitlines()
    assert all(part in row for part in (week.TITLE, "a fix", "pull request: shop#14"))
    assert "No task matches" in offline_covey("ls", "giraffe").err
    assert "Choose from: active" in offline_covey("ls", "--status", "lazy").err
    assert "at most 100 words" in offline_covey("ls", "a " * 101).err


async def test_the_api_says_how_many_tasks_match_and_why(state):
    task = week.week(state).id
    timelines.ended(state, "Ask accounting")
    async with serving() as client:
        reply = await client.get("/api/tasks?q=accounting+wants&project=shop&since=7d", headers=ADMIN)
        found = await reply.json()
    assert ([one["task"] for one in found["tasks"]], found["matching"]) == ([task], 1)
    assert found["matches"] == {task: ["reply: @covey accounting wants it rounded down after all."]}
