"""Checkouts, pushes and submodules against real git servers."""

import os
import shutil

import pytest

from runner.base.errors import CoveyError, TargetError
from runner.checkout.changes.lists import compute_changes
from runner.checkout.sources.lookup import probe
from runner.checkout.sources.submodules import submodule_source
from tests.support.git import add_submodules, git, push_files, write_files
from tests.support.git_server import TOKEN, git_server, ssh_server
from tests.support.git_site import FILES, lists


@pytest.fixture(scope="module")
def http(image, tmp_path_factory):
    with git_server(image, tmp_path_factory.mktemp("http")) as server:
        yield server


@pytest.fixture(scope="module")
def https(image, tmp_path_factory):
    with git_server(image, tmp_path_factory.mktemp("https"), tls=True) as server:
        yield server


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)


def project(url, **more):
    return {"shop": {"url": url, "token_env": "SHOP_TOKEN", **more}}


@pytest.mark.parametrize("given", ["in-settings", "in-url"])
def test_checkout_and_push_work_with_a_token_that_is_in_no_argument_and_no_file(
    site, https, monkeypatch, given
):
    url, remote = https.add(given, FILES)
    site.configure(project(url) if given == "in-settings" else {}, ca_file=https.ca_file)
    repo = "shop" if given == "in-settings" else url.replace("://", f"://me:{TOKEN}@")
    spy = f'#!/bin/sh\necho "$@" >>{site.root}/argv\nexec {shutil.which("git")} "$@"\n'
    write_files(site.root, {"bin/git": spy})
    (site.root / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{site.root}/bin:{os.environ['PATH']}")
    checkout = site.checkout(repo)
    write_files(checkout.path, {"b.txt": os.urandom(2 << 20)})
    assert site.commit(checkout, repo=repo) == git(remote, "rev-parse", "fix")
    head = push_files(remote, {"c": "c"})
    assert site.checkout(repo, fresh=True).baseline == head
    assert url in (site.root / "argv").read_text()
    assert not [
        path for path in site.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]


def test_a_wrong_token_and_an_unknown_ca_are_named(site, https, monkeypatch):
    url, _ = https.add("refusals", FILES)
    site.configure(project(url))
    with pytest.raises(TargetError, match="Set ca_file"):
        probe(site.source("shop"))
    site.configure(project(url, ca_file=https.ca_file))
    monkeypatch.setenv("SHOP_TOKEN", "wrong-secret")
    with pytest.raises(TargetError, match="Check the project's token") as error:
        site.checkout("shop")
    assert "wrong-secret" not in str(error.value)


def test_a_server_that_fails_for_a_moment_is_asked_again_but_not_for_ever(site, http):
    url, remote = http.add("flaky", FILES)
    site.configure(project(url))
    http.fail_next("flaky", 1)
    assert site.checkout("shop").baseline == git(remote, "rev-parse", "main")
    http.fail_next("flaky", 3)
    with pytest.raises(TargetError, match="503"):
        site.checkout("shop", "t2")


def test_the_token_does_not_follow_a_redirect_to_another_server(site, http, https):
    url, _ = http.add("moved", FILES)
    https.add("moved", FILES)
    http.redirect("moved", https.origin)
    site.configure(project(url, ca_file=https.ca_file))
    with pytest.raises(TargetError):
        site.checkout("shop")
    assert {request["password"] for request in https.requests() if "moved" in request["path"]} == {""}


@pytest.mark.more
def test_checkout_and_push_work_over_ssh_and_only_with_a_known_host(site, backend, tmp_path_factory):
    remote = site.repo(name="shop.git", bare=True)
    with ssh_server(backend, tmp_path_factory.mktemp("ssh"), remote) as server:
        table = {"url": f"{server.origin}{remote}", "ssh_key": server.key}
        site.configure({"shop": table | {"known_hosts": server.known_hosts}})
        checkout = site.checkout("shop")
        write_files(checkout.path, {"b.txt": "x"})
        assert site.commit(checkout) == git(remote, "rev-parse", "fix")
        (site.root / "no-hosts").touch()
        site.configure({"shop": table | {"known_hosts": site.root / "no-hosts"}})
        with pytest.raises(TargetError, match="known_hosts"):
            probe(site.source("shop"))


def test_submodules_come_only_from_the_projects_host_and_from_other_projects(site, http, https):
    url, remote = http.add("team/app", {})
    _, lib = http.add("team/lib", {"lib.py": "lib\n"})
    foreign_url, foreign = https.add("foreign", {"f": "f"})
    listed, private = site.repo({"l": "l"}, "listed"), site.repo({"p": "p"}, "private")
    work = site.repo()
    sources = {"lib": ("../lib", lib), "vendor/listed": (listed, listed), "private": (private, private)}
    sources["foreign"] = (foreign_url, foreign)
    add_submodules(
        work, {path: (url, git(repo, "rev-parse", "main")) for path, (url, repo) in sources.items()}
    )
    git(work, "push", "-q", remote, "main")
    site.configure(project(url) | {"listed": {"url": str(listed)}}, ca_file=https.ca_file)
    result = site.check_out("shop", veto=lambda *_: None)
    tree = result.checkout.path
    contents = {path: os.listdir(tree / path) for path in sources}
    assert contents == {"lib": ["lib.py"], "vendor/listed": ["l"], "private": [], "foreign": []}
    assert [note.split()[2] for note in result.notes] == ["foreign", "private"]
    assert not [request for request in https.requests() if "foreign" in request["path"]]
    assert os.listdir(site.checkout("shop", "t2").path / "vendor/listed") == []
    (tree / "lib/lib.py").touch()
    assert (lists(result.checkout), compute_changes(result.checkout).problems) == (([], []), ())
    write_files(tree, {"lib/lib.py": "edited"})
    assert "inside the submodule lib" in compute_changes(result.checkout).problems[0]
    shutil.rmtree(tree / "lib")
    assert (lists(result.checkout), compute_changes(result.checkout).problems) == (([], ["lib"]), ())


def test_a_local_working_copy_lends_the_submodules_that_it_has(site):
    repo = site.repo()
    inner = site.repo({"lib.py": "lib\n"}, "shop/lib")
    add_submodules(repo, {"lib": ("../nowhere", git(inner, "rev-parse", "HEAD"))})
    assert (site.checkout(repo).path / "lib/lib.py").read_text() == "lib\n"


@pytest.mark.parametrize(
    ("url", "fetched"),
    [
        ("git@git.example.com:team/lib.git", "https://git.example.com/team/lib.git"),
        ("http://GIT.example.com/lib", "https://git.example.com/lib"),
        ("../../../../other.example.com/x", "https://git.example.com/other.example.com/x"),
        ("https://git.example.com:8443/lib", None),
        ("https://git.example.com.other.test/lib", None),
        ("https://git.example.com@other.test/lib", None),
        ("git@git.example.com:-x", None),
        ("file:///srv/lib", None),
        ("ext::true", None),
    ],
)
def test_a_submodules_url_cannot_take_the_token_elsewhere(site, url, fetched):
    site.configure(project("https://git.example.com/team/shop.git"))
    if fetched:
        assert submodule_source(url, site.source("shop"), site.settings).url == fetched
    else:
        with pytest.raises(CoveyError):
            submodule_source(url, site.source("shop"), site.settings)
