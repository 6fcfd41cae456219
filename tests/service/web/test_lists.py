"""The report, the list of tasks and the projects' pages, in a browser."""

import pytest
import requests
from playwright.sync_api import expect

from runner.views.project_notes import Connection, ProjectNotes, Remote, Setup
from runner.views.project_notes import Tests as Results
from tests.support import timelines, waiting, week
from tests.support.browser_fixtures import TOKEN, axe, sideways


@pytest.fixture
def projects(state, tmp_path, monkeypatch):
    (path := tmp_path / "covey.toml").write_text(
        f'[projects.shop]\nurl = "{week.FORGE}.git"\nforge = "gitea"\ntoken_env = "SHOP_TOKEN"\n'
        'triggers = { label = "covey", mention = "@covey", budget_usd = 5 }\n'
        '[projects.site]\nurl = "https://git.example.com/acme/site"\ntoken_env = "SITE_TOKEN"\n'
        '[projects.docs]\nurl = "https://git.example.com/acme/docs"\n'
    )
    monkeypatch.setenv("COVEY_CONFIG", str(path))
    monkeypatch.setenv("SHOP_TOKEN", "made-up-token")
    notes, commit = ProjectNotes(state, "shop"), week.digest("main")
    parts = [
        ("tools", "python=3.12 uv", "detected from pyproject.toml"),
        ("setup", "uv sync --frozen", "detected from uv.lock"),
        ("check", "uv run pytest -q", ".covey/environment.toml:2"),
        ("services.db", "postgresql (port 5432)", ".covey/environment.toml:5"),
    ]
    failing = ("tests/test_export.py::test_dates_are_local", "tests/test_search.py::test_accents")
    notes.keep(Remote(branch="main", commit=commit))
    notes.keep(Setup(commit=commit, parts=parts))
    notes.keep(
        Results(commit=commit, task="t", policy="default", passed=False, ran=43, failed=2, failing=failing)
    )
    notes.keep(
        Connection(findings=[("git", True, "3 branches"), ("label", False, "It has no label `covey`.")])
    )
    return notes


def get(url):
    return requests.get(url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)


def test_a_person_clears_the_report_finds_a_task_and_starts_one_in_its_project(
    state, projects, page, pages_url
):
    tasks = waiting.morning(state)

    page.goto(f"{pages_url}/?token={TOKEN}")
    assert (axe(page), sideways(page)) == ([], [])
    expect(page.locator("#waiting li")).to_have_count(len(tasks))
    expect(page.get_by_role("link", name="Review the pull request")).to_have_attribute(
        "href", f"{week.FORGE}/pulls/15"
    )
    page.locator(f"#w{tasks['lost'].id}").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#waiting h2")).to_have_text(f"Waiting for you {len(tasks) - 1}")

    page.get_by_role("link", name="Tasks", exact=True).click()
    expect(page.locator("h1")).to_have_text("Tasks 11")
    page.get_by_label("Project", exact=True).select_option("shop")
    page.get_by_role("searchbox").fill("accounting")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Tasks 1")
    expect(page.locator(".match mark")).to_have_text("accounting")
    assert (axe(page), sideways(page)) == ([], [])

    page.get_by_role("link", name="Projects").click()
    expect(page.locator("#p-site")).to_contain_text("Its credentials are missing")
    expect(page.locator("#p-docs")).to_contain_text("not known yet")
    assert (axe(page), sideways(page)) == ([], [])
    page.get_by_role("link", name="shop", exact=True).click()
    expect(page.locator("#tests")).to_contain_text("test_accents")
    expect(page.locator("#requests li")).to_have_count(2)
    expect(page.locator(".fault h2")).to_have_text("Its label is missing")
    assert (axe(page), sideways(page)) == ([], [])
    page.get_by_role("link", name="Start a task").click()
    expect(page.locator("[name=project]")).to_have_value("shop")


def test_a_projects_page_shows_no_secret_and_keeps_text_as_text(projects, pages_url):
    bad = timelines.HOSTILE
    projects.keep(Remote(branch=bad, error=f"{bad} https://u:p4ss@git.example.com made-up-token"))
    projects.keep(Setup(parts=[("check", bad, bad)], remarks=(bad,)))
    projects.keep(
        Results(commit="c", task=bad, policy=bad, passed=False, failed=1, failing=(bad,), error=bad)
    )

    shown = "".join(get(pages_url + path).text for path in ("/projects", "/projects/shop", "/projects/docs"))

    assert "&lt;img src=x" in shown and "git.example.com/acme/docs" in shown
    assert not any(part in shown for part in ("<img", "\x1b", "made-up", "p4ss"))
    assert get(pages_url + "/projects/other").status_code == 404


def test_an_earlier_releases_task_is_listed_by_its_issues_title_and_link(state, projects, pages_url):
    with timelines.running(
        state, 'Issue #3 of shop: "Tax is wrong" (untrusted title)', topic="shop#3"
    ) as task:
        task.end("lost")
    for path in ("/", "/tasks", "/projects/shop"):
        shown = get(pages_url + path).text
        assert ">Tax is wrong<" in shown and f"{week.FORGE}/issues/3" in shown and "untrusted" not in shown
