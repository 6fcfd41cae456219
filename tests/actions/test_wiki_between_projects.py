"""What one project's task notes does not reach another project's run."""

import os

import pytest

from runner.actions.wiki import wiki_actions, wiki_index
from runner.base.errors import RefusedError
from runner.config.settings import Project
from runner.demo.script import bash, say
from runner.runs.wiki.copy import Copy
from runner.runs.wiki.files import MAX_PAGE_BYTES, list_pages
from runner.runs.wiki.view import View
from tests.support.forge_agent import caller_of, perform, settings_with
from tests.support.git import make_repo, write_files

PAGES = {"index.md": "General\n", "site/index.md": "Of the site\n", "vault/flaw.md": "A flaw\n"}


@pytest.fixture
def settings(tmp_path):
    stated = {"site": "public", "vault": "private"}
    projects = {name: Project(url=f"/srv/{name}.git", visibility=seen) for name, seen in stated.items()}
    settings = settings_with(tmp_path, projects=projects)
    write_files(caller_of(settings).task.wiki_dir, PAGES)
    return settings


def wiki(caller, verb, **params):
    return perform(wiki_actions(), caller, f"covey:wiki_{verb}", **params)


def copy_of(caller):
    copy = Copy.of_seat(caller.task, None)
    copy.sync()
    return copy


def stored(caller, page):
    return (caller.task.wiki_dir / f"{page}.md").read_text()


async def test_a_task_from_a_trigger_has_its_projects_pages_alone(settings):
    caller = caller_of(settings, projects=("site",))

    assert list_pages(copy_of(caller).path).pages == ["site/index"]
    assert wiki_index(View.of_task(caller.task)) == "Of the site"
    assert (await wiki(caller, "search", query="flaw general"))["pages"] == []
    assert (await wiki(caller, "append", page="index", content="More"))["page"] == "site/index"
    for verb, params in (("read", {}), ("write", {"content": "x"})):
        with pytest.raises(RefusedError):
            await wiki(caller, verb, page="vault/flaw", **params)


@pytest.mark.parametrize(
    ("verb", "params"), [("read", {"page": "vault/flaw"}), ("search", {"query": "flaw"})]
)
async def test_a_private_projects_page_comes_only_on_request_and_counts_as_a_read(settings, verb, params):
    caller = caller_of(settings)
    assert list_pages(copy_of(caller).path).pages == ["index"]
    assert "flaw" not in wiki_index(View.of_task(caller.task))

    assert "A flaw" in str(await wiki(caller, verb, **params))

    assert caller.task.record.fold().read == {"vault"}


async def test_notes_after_a_private_read_are_kept_with_that_project(settings):
    caller = caller_of(settings)
    copy = copy_of(caller)
    caller.task.note_read("vault")

    written = await wiki(caller, "write", page="site/hint", content="Secret")
    write_files(copy.path, {"index.md": "General\nSecret\n"})
    copy.sync()

    assert written["page"] == "vault/site/hint"
    assert (stored(caller, "index"), stored(caller, "vault/index")) == ("General\n", "Secret\n")


def private(tmp_path, *names):
    projects = {name: Project(url=f"/srv/{name}.git", visibility="private") for name in names}
    return settings_with(tmp_path, projects=projects)


def having_read(settings, *projects):
    caller = caller_of(settings)
    for project in projects:
        caller.task.note_read(project)
    return caller


def unasked(caller):
    return wiki_index(View.of_task(caller.task)) + str(list_pages(copy_of(caller).path).pages)


@pytest.mark.parametrize("page", ["index", "b/note", "w/x/y/z", "n" * 200])
async def test_a_note_stays_with_the_project_that_was_read_however_private_the_others_are(tmp_path, page):
    settings = private(tmp_path, "a", "b")

    written = await wiki(having_read(settings, "a"), "write", page=page, content="Secret")

    assert written["page"].startswith("a/") and "Secret" not in unasked(having_read(settings, "b"))
    assert (await wiki(having_read(settings, "a"), "read", page=page))["content"] == "Secret"


@pytest.mark.parametrize("names", [("a", "b"), tuple(f"project-{number}" for number in range(30))])
async def test_a_note_after_several_projects_is_only_for_a_run_that_has_them_all(tmp_path, names):
    settings = private(tmp_path, *names)

    written = await wiki(having_read(settings, *names), "write", page=f"{names[0]}/n", content="Secret")

    for name in names[:2]:
        assert (await wiki(caller_of(settings, projects=(name,)), "search", query="secret"))["pages"] == []
    await wiki(reader := caller_of(settings), "read", page=written["page"])
    assert reader.task.record.fold().read == set(names)


async def test_the_notes_of_an_agent_with_one_project_stay_with_it_when_its_projects_change(tmp_path):
    settings = private(tmp_path, "a")
    await wiki(caller_of(settings), "write", page="index", content="General")
    for text in ("Secret one", "Secret two"):
        await wiki(having_read(settings, "a"), "write", page="index", content=text)

    assert (
        wiki_index(View.of_task((later := caller_of(settings)).task)) == "General\n\nSecret one\nSecret two"
    )
    assert (await wiki(later, "write", page="copied", content="Secret"))["page"] == "a/copied"
    for projects in ("a", "site"), ("site",):
        seen = unasked(caller_of(private(tmp_path, *projects)))
        assert "General" in seen and "Secret" not in seen and "copied" not in seen


def test_only_pages_go_back_and_the_lines_of_runs_at_the_same_time_all_stay(settings):
    first, second = (copy_of(caller_of(settings)) for _ in range(2))
    caller = caller_of(settings)
    write_files(
        first.path, {"index.md": "General\nOne\n", ".git/config": "x", "run.sh": "x", "new.md": "A\n"}
    )
    write_files(second.path, {"index.md": "General\nTwo\n", "new.md": "B\n", "vault/flaw.md": "Added\n"})
    (second.path / "link.md").symlink_to("/etc/passwd")

    for copy in first, second, first:
        copy.sync()

    assert sorted(os.listdir(caller.task.wiki_dir)) == ["index.md", "new.md", "site", "vault"]
    pages = [stored(caller, page) for page in ("index", "new", "vault/flaw")]
    assert pages == ["General\nOne\nTwo\n", "A\nB\n", "A flaw\nAdded\n"]
    (first.path / "new.md").unlink()
    write_files(first.path, {"index.md": "Rewritten\n"})
    first.sync()
    assert stored(caller, "index") == "Rewritten\n" and not (caller.task.wiki_dir / "new.md").exists()


def test_a_page_that_a_person_made_too_long_is_not_cut_short(settings):
    caller = caller_of(settings)
    write_files(caller.task.wiki_dir, {"long.md": "x" * (MAX_PAGE_BYTES + 9)})
    copy = copy_of(caller)

    write_files(copy.path, {"long.md": "y"})
    copy.sync()

    assert len(stored(caller, "long")) == MAX_PAGE_BYTES + 9
    assert "did not take" in caller.task.record.fold().notices[0]


def test_a_sub_run_has_its_projects_pages_and_an_unlisted_repository_has_none(covey, model, shop, tmp_path):
    write_files(covey.state.agent("default") / "wiki", {"index.md": "x", "shop/tests.md": "x", "b/c.md": "x"})
    model.on("LOOK", bash("echo pages: $(cd ~/wiki; find . -type f)"), say("Done"))

    covey.json("code", "shop", "LOOK")
    listed = model.seen("LOOK")[-1].last_result
    covey.json("code", make_repo(tmp_path / "other", {"a": "a"}), "LOOK")

    assert (listed, model.seen("LOOK")[-1].last_result) == ("pages: ./shop/tests.md", "pages:")
