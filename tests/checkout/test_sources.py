import os

import pytest

from runner.base.errors import UsageError
from runner.checkout.changes.lists import compute_changes
from runner.checkout.publish.apply import apply_changes
from runner.checkout.sources.lookup import probe
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import FILES, fingerprint, lists

pytestmark = pytest.mark.slow

URL = "https://git.example.com/team/shop.git"


@pytest.mark.parametrize(
    "spelling",
    [
        "shop",
        "https://GIT.example.com:443/team/shop/",
        "https://me:secret@git.example.com/Team/shop",
        "http://git.example.com./team//shop.git/",
        "git@git.example.com:team/shop.git",
        "ssh://git@git.example.com:2222/team/shop",
    ],
)
def test_every_spelling_of_a_projects_address_is_that_project(site, spelling):
    site.configure({"shop": {"url": URL}, "other": {"url": "https://git.example.com/team/shop2.git"}})
    source = site.source(spelling)
    assert source.project == "shop"
    assert "secret" not in source.url + repr(source)


def test_a_local_clone_is_its_project_and_stays_the_place_to_fetch_from(site):
    site.configure({"named": {"url": URL}})
    repo = site.repo()
    git(repo, "remote", "add", "upstream", "git@git.example.com:team/shop")
    git(repo, "worktree", "add", "-q", "../worktree")
    git(site.root, "clone", "-q", repo, "second")
    (site.root / "link").symlink_to(repo)
    roots = {
        "shop/src": "shop",
        "shop/.git": "shop",
        "link": "shop",
        "worktree": "worktree",
        "second": "second",
    }
    for path, root in roots.items():
        source = site.source(site.root / path)
        assert (source.project, source.url) == ("named", str(site.root / root))


def test_an_address_of_two_projects_is_refused(site):
    site.configure({"one": {"url": URL}, "two": {"url": "git@git.example.com:team/shop"}})
    with pytest.raises(UsageError, match="one and two"):
        site.source(URL)
    assert site.source("two").project == "two"


@pytest.mark.parametrize(
    "repo",
    [
        "",
        "missing",
        "ext::true",
        "-oProxyCommand=x:y",
        "ssh://-oProxyCommand=x/y",
        "ftp://me:secret@host/x",
        "https://me:secret@host:port/x",
        "https://me:secret/more@host/x",
        "https://me:123/secret@host/x",
        "me:secret@host:x",
        "https://host/x?token=secret",
        "https://host/x\nsecret@",
    ],
)
def test_a_bad_address_gets_one_line_without_its_credentials(site, repo):
    with pytest.raises(UsageError, match="Give a") as error:
        site.source(repo)
    assert "secret" not in str(error.value)
    assert "\n" not in str(error.value)


def test_a_plain_directory_and_a_place_where_runs_write_are_no_sources(site):
    with pytest.raises(UsageError, match="not a git repository"):
        site.source(site.root)
    with pytest.raises(UsageError, match="where runs can write"):
        site.source(site.checkout(site.repo()).path)


def test_a_branch_a_tag_and_a_commit_can_be_checked_out(site):
    repo = site.repo()
    first = git(repo, "rev-parse", "HEAD")
    git(repo, "tag", "-a", "v1", "-m", "One")
    git(repo, "branch", "old")
    git(repo, "update-ref", "refs/remotes/origin/theirs", first)
    commit_files(repo, {"c": "c"})
    for ref in ("old", "refs/heads/old", "v1", first, first[:8], "theirs"):
        assert site.checkout(repo, ref=ref).baseline == first
    for ref in ("nothing", "abcdef12", "0" * 40, "--upload-pack=x", "a b", "*"):
        with pytest.raises(UsageError, match=r"has no branch, tag or commit|not a valid ref"):
            site.checkout(repo, ref=ref)


@pytest.mark.parametrize("kind", ["bare", "worktree", "shallow", "detached", "sha256", "empty", "stale-head"])
def test_every_kind_of_local_repository_can_be_checked_out_and_committed_to(site, kind):
    origin, repo = site.repo(name="origin"), site.root / "shop"
    commit_files(origin, {"c": "c"})
    if kind == "worktree":
        git(origin, "worktree", "add", "-q", repo)
    elif kind in ("sha256", "empty"):
        git(site.root, "init", "-qb", "trunk", f"--object-format={'sha1' if kind == 'empty' else kind}", repo)
    else:
        options = {"bare": ["--bare"], "stale-head": ["--bare"], "shallow": ["--depth=1"]}.get(kind, [])
        git(site.root, "clone", "-q", *options, origin.as_uri(), repo)
    if kind == "detached":
        git(repo, "switch", "-q", "--detach")
    if kind in ("detached", "worktree", "sha256"):
        commit_files(repo, FILES | {"d": "d"})
    head = "" if kind == "empty" else git(repo, "rev-parse", "HEAD")
    if kind == "stale-head":
        git(repo, "symbolic-ref", "HEAD", "refs/heads/master")
    before = fingerprint(repo)
    checkout = site.checkout(repo)
    assert (lists(checkout), fingerprint(repo)) == (([], []), before)
    write_files(checkout.path, {"new": "x"})
    first = site.commit(checkout)
    assert git(repo, "log", "-1", "--format=%P", "fix") == head
    write_files(checkout.path, {"new": "y"})
    site.commit(checkout)
    assert (git(repo, "rev-parse", "fix^"), git(repo, "show", "fix:new")) == (first, "y")


def test_uncommitted_changes_are_left_out_and_the_user_is_told(site):
    repo = site.repo()
    write_files(repo, {"b.txt": "mine"})
    result = site.check_out(repo)
    assert (result.checkout.path / "b.txt").read_text() == "b\n"
    assert "(b.txt)" in result.notes[0]
    assert "--include-uncommitted" in result.notes[0]


def test_included_uncommitted_changes_are_in_the_baseline_but_in_no_list_or_push(site):
    repo = site.repo()
    write_files(os.environ["XDG_CONFIG_HOME"], {"git/ignore": ".env\n"})
    write_files(repo, {"b.txt": "mine\n", "staged": "s", "untracked": "u", "a.txt": None, ".env": "secret"})
    git(repo, "add", "staged")
    before = fingerprint(repo)
    checkout = site.checkout(repo, include_uncommitted=True)
    assert fingerprint(repo) == before
    assert set(os.listdir(checkout.path)) == {".git", ".gitignore", "b.txt", "src", "staged", "untracked"}
    write_files(checkout.path, {"src/main.py": "print(2)\n"})
    assert lists(checkout) == (["src/main.py"], [])
    site.commit(checkout)
    assert git(repo, "log", "--format=", "--name-only", "main..fix") == "src/main.py"
    write_files(checkout.path, {"b.txt": "mine\nand more\n"})
    apply_changes(checkout, compute_changes(checkout), repo)
    assert (repo / "b.txt").read_text() == "mine\nand more\n"


def test_uncommitted_changes_cannot_be_added_to_another_ref(site):
    repo = site.repo()
    git(repo, "branch", "other")
    with pytest.raises(UsageError, match="current branch"):
        site.checkout(repo, ref="other", include_uncommitted=True)


def test_a_probe_names_the_default_branch_and_stores_nothing(site):
    source = site.source(site.repo())
    assert probe(source) == "reachable, default branch main"
    assert not list(site.state.root.iterdir())


def test_a_partial_clone_is_checked_out_without_history(site, tmp_path):
    origin = site.repo()
    first = git(origin, "rev-parse", "HEAD")
    commit_files(origin, {"b.txt": "newer\n"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", origin.as_uri(), "partial")
    partial = tmp_path / "partial"
    before = fingerprint(partial)

    made = site.check_out(partial)
    with pytest.raises(UsageError, match="partial clone that lacks"):
        site.check_out(partial, "t2", ref=first)

    assert "no history" in made.notes[0] and fingerprint(partial) == before
    write_files(made.checkout.path, {"b.txt": "ours\n"})
    apply_changes(made.checkout, compute_changes(made.checkout), partial)
    assert (partial / "b.txt").read_text() == "ours\n"
