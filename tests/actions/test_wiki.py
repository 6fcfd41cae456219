import asyncio
import os
import socket
import subprocess

import pytest

from runner.actions.wiki import wiki_actions, wiki_index
from runner.base.errors import RefusedError, UsageError
from runner.runs.wiki.files import MAX_PAGE_BYTES, MAX_PAGES
from runner.runs.wiki.view import View
from runner.wall.spec import sandbox_user
from tests.support.forge_agent import caller_of, perform, settings_with


@pytest.fixture
def caller(tmp_path):
    return caller_of(settings_with(tmp_path))


@pytest.fixture
def wiki(caller):
    actions = wiki_actions()
    return lambda verb, **params: perform(actions, caller, f"covey:wiki_{verb}", **params)


@pytest.fixture
def root(caller):
    caller.task.wiki_dir.mkdir(parents=True)
    return caller.task.wiki_dir


async def test_a_wiki_that_does_not_exist_yet_is_empty(wiki, caller):
    assert wiki_index(View.of_task(caller.task)) == ""
    assert await wiki("search", query="cart") == {"pages": [], "more": False}
    with pytest.raises(UsageError, match="no page cart"):
        await wiki("read", page="cart")
    assert not caller.task.wiki_dir.exists()


async def test_pages_are_markdown_files_of_the_sandbox_user(wiki, caller):
    await wiki("write", page="shop/Käse notes", content="old")
    await wiki("write", page="shop/Käse notes.md", content="# Tests")
    await wiki("append", page="shop/Käse notes", content="Run make.")
    await wiki("append", page="log", content="First\n")
    assert (await wiki("read", page="shop/Käse notes"))["content"] == "# Tests\nRun make.\n"
    root = caller.task.wiki_dir
    assert {str(p.relative_to(root)) for p in root.rglob("*")} == {"log.md", "shop", "shop/Käse notes.md"}
    assert {(p.stat().st_uid, p.stat().st_gid) for p in [root, *root.rglob("*")]} == {sandbox_user()}


async def test_search_puts_the_page_with_most_words_first(wiki):
    await wiki("write", page="a", content="The cart is slow")
    await wiki("write", page="b", content="Intro\n" + "pad " * 500 + "FLAKY cart test")
    await wiki("write", page="c", content="Nothing")
    pages = (await wiki("search", query="flaky Cart"))["pages"]
    assert [page["page"] for page in pages] == ["b", "a"]
    assert pages[0]["lines"][0].endswith("FLAKY cart test")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_index_has_the_index_page_and_each_first_line(root, caller, encoding):
    (root / "index.md").write_bytes("Start with shop.\r\n".encode(encoding))
    (root / "shop.md").write_bytes("\r\n# The shop\x1b\r\nMore".encode(encoding))
    (root / "image.png").write_bytes(b"\x89PNG")
    assert wiki_index(View.of_task(caller.task)) == "Start with shop.\n\n- shop: The shop\\x1b"


@pytest.mark.parametrize(
    "page", ["", "../x", "a/../../x", "/x", ".git/x", "a//b", "a\0", "a\nb", "a/b/c/d/e", "é" * 150]
)
async def test_a_name_cannot_leave_the_wiki(wiki, caller, page):
    for verb, params in (("read", {}), ("write", {"content": "x"}), ("append", {"content": "x"})):
        with pytest.raises(UsageError, match="not a page name"):
            await wiki(verb, page=page, **params)
    assert not caller.task.wiki_dir.exists()


async def test_links_and_special_files_are_neither_followed_nor_waited_for(
    wiki, root, caller, tmp_path, monkeypatch
):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret.md").write_text("private")
    (root / "index.md").symlink_to(outside / "secret.md")
    (root / "dangling.md").symlink_to(outside / "new.md")
    (root / "folder").symlink_to(outside)
    (root / "directory.md").mkdir()
    os.mkfifo(root / "pipe.md")
    monkeypatch.chdir(root)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.md")
    for page in ("index", "dangling", "folder/secret", "directory", "pipe", "socket"):
        for verb, params in (("read", {}), ("append", {"content": "x"})):
            with pytest.raises(RefusedError, match="not a plain file"):
                await wiki(verb, page=page, **params)
    assert wiki_index(View.of_task(caller.task)) == ""
    assert (await wiki("search", query="private"))["pages"] == []
    with pytest.raises(RefusedError):
        await wiki("write", page="folder/secret", content="x")
    await wiki("write", page="index", content="Replaces the link")
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"secret.md": "private"}


async def test_simultaneous_appends_lose_nothing(wiki, root, caller):
    shell = subprocess.Popen(["sh", "-c", "for n in $(seq 40); do echo shell $n >> log.md; done"], cwd=root)
    await asyncio.gather(*(wiki("append", page="log", content=f"host {n}") for n in range(1, 41)))
    assert shell.wait() == 0
    expected = [f"{who} {n}" for who in ("host", "shell") for n in range(1, 41)]
    assert sorted(filter(None, (root / "log.md").read_text().splitlines())) == sorted(expected)


async def test_a_page_past_the_limit_is_refused_and_the_old_one_kept(wiki, root, caller):
    await wiki("write", page="big", content="x" * MAX_PAGE_BYTES)
    for verb, content in (("append", "y"), ("write", "é" * MAX_PAGE_BYTES)):
        with pytest.raises(RefusedError, match="would exceed"):
            await wiki(verb, page="big", content=content)
    os.truncate(root / "big.md", 1 << 32)
    assert await wiki("read", page="big") == {
        "page": "big",
        "content": "x" * MAX_PAGE_BYTES,
        "truncated": True,
    }


async def test_a_full_wiki_takes_no_new_page_and_its_index_stays_short(wiki, root, caller):
    for number in range(MAX_PAGES):
        (root / f"{number}.md").write_text("word " * 100)
    with pytest.raises(RefusedError, match="full"):
        await wiki("write", page="new", content="x")
    await wiki("append", page="7", content="Still works")
    (root / "index.md").write_text("\x1b" * 50_000)
    index = wiki_index(View.of_task(caller.task))
    assert len(index) < 13_000
    assert index.endswith("covey:wiki_search.")
    assert (await wiki("search", query="word"))["more"] is True
