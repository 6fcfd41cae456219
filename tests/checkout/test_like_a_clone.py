"""What a build or a reviewer expects of a clone holds in a checkout too."""

import pytest

from runner.base.errors import RefusedError
from runner.checkout.changes.lists import compute_changes
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import lists

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("distance", [1, 5])
def test_git_describe_finds_the_tag_a_little_beyond_the_depth(site, distance):
    repo = site.repo()
    git(repo, "tag", "v1.2.0")
    for number in range(distance):
        head = commit_files(repo, {"b.txt": str(number)})
    site.configure(history_depth=2)

    checkout = site.checkout(repo)

    assert git(checkout.path, "describe", "--tags") == f"v1.2.0-{distance}-g{head[:7]}"
    assert git(checkout.path, "rev-parse", "covey-baseline") == head


def test_one_old_tag_does_not_override_the_depth(site):
    repo = site.repo()
    git(repo, "tag", "v0.1")
    for number in range(6):
        commit_files(repo, {"b.txt": str(number)})
    site.configure(history_depth=2)

    assert git(site.checkout(repo).path, "rev-list", "--count", "HEAD") == "2"


def test_a_branch_can_be_compared_with_the_default_branch(site):
    repo = site.repo()
    git(repo, "switch", "-qc", "feature/x")
    commit_files(repo, {"new": "x"})
    git(repo, "switch", "-q", "main")

    checkout = site.checkout(repo, ref="feature/x")

    for base in ("main", "origin/main", "origin/HEAD"):
        assert git(checkout.path, "diff", "--name-only", f"{base}...HEAD") == "new"
    assert git(checkout.path, "branch", "--show-current") == "feature/x"
    assert (checkout.git_dir / "hooks").is_dir() and (checkout.git_dir / "info").is_dir()


@pytest.mark.parametrize("name", ["vendor", 'odd "name\\'])
def test_updating_the_submodules_succeeds_and_changes_nothing(site, name):
    inner, repo = site.repo({"lib.txt": "lib"}, "inner"), site.repo()
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", inner, "vendor")
    git(repo, "config", "-f", ".gitmodules", "--rename-section", "submodule.vendor", f"submodule.{name}")
    commit_files(repo, {})
    checkout = site.checkout(repo)
    inner.rename(inner.with_name("gone"))

    git(checkout.path, "-c", "safe.directory=*", "submodule", "update", "--init", "--recursive")

    assert (checkout.path / "vendor/lib.txt").read_text() == "lib" and lists(checkout) == ([], [])


def test_the_user_is_told_of_files_that_a_filter_would_have_changed(site):
    files = {
        ".gitattributes": "*.bin filter=lfs\nvault/** filter=git-crypt",
        "model.bin": "x",
        "vault/a": "x",
    }

    lfs, crypt = site.check_out(site.repo(files)).notes

    assert "LFS files are pointers" in lfs and "model.bin" in lfs
    assert "git-crypt" in crypt and "vault/a" in crypt


@pytest.mark.parametrize(
    "edit",
    [
        {"vault/a": "plain"},
        {"vault/new/b": "plain"},
        {"vault/a": "plain", ".gitattributes": ""},
        {"vault/a": "plain", ".gitattributes": None},
        {"vault/a": "plain", "vault/.gitattributes": "a -filter"},
        {"other/a": "plain", "other/.gitattributes": "a filter=git-crypt"},
    ],
)
def test_no_plain_text_of_an_encrypted_file_is_committed(site, edit):
    repo = site.repo({".gitattributes": "vault/** filter=git-crypt", "vault/a": "cipher"}, bare=True)
    checkout, path = site.checkout(repo), next(iter(edit))
    write_files(checkout.path, edit)

    with pytest.raises(RefusedError, match=f"{path}: it needs the git filter git-crypt"):
        site.commit(checkout, only=[path])
    assert git(repo, "branch", "--list", "fix") == ""


def test_beside_untouched_encrypted_files_a_commit_works(site):
    repo = site.repo({".gitattributes": "*.key filter=crypt", "a.key": "cipher"}, bare=True)
    checkout = site.checkout(repo)
    write_files(checkout.path, {"code.py": "x"})
    (checkout.path / "a.key").touch()

    site.commit(checkout)

    assert git(repo, "diff", "--name-only", "main", "fix") == "code.py"


def test_a_tools_cache_is_not_hidden_work_and_a_mark_hides_nothing_elsewhere(site):
    checkout = site.checkout(site.repo())
    caches = {".pytest_cache/CACHEDIR.TAG": "", ".pytest_cache/.gitignore": "*", ".pytest_cache/v/x": ""}
    caches |= {".venv/pyvenv.cfg": "", ".venv/.gitignore": "*"}
    write_files(
        checkout.path, {**caches, "src/CACHEDIR.TAG": "", "src/.gitignore": "work.py", "src/work.py": ""}
    )

    assert compute_changes(checkout).hidden == ("src/work.py",)
