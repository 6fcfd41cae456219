"""What a run can do to its checkout, done in a real container, and the lists that must come of it."""

import asyncio
from dataclasses import dataclass, field

import pytest

from runner.backends.docker.backend import DockerBackend
from runner.base.errors import RefusedError
from runner.checkout.changes.lists import compute_changes, make_patch
from runner.wall.spec import Mount
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import Site
from tests.support.sandboxes import PATH, run

UPSTREAM = {
    "a": "a\n",
    "b": "b\n",
    "src/x.py": "x\n",
    ".gitignore": "*.o\nbuild/\n",
    "tracked.o": "o\n",
    "other.o": "o\n",
    ".gitattributes": (
        "*.crlf eol=crlf\n*.auto text=auto\n*.id ident\n*.skip export-ignore\n"
        "*.u16 working-tree-encoding=UTF-16LE\n*.bin filter=lfs -text\n*.dos text\n"
    ),
    "t/f.crlf": "one\r\n",
    "t/f.auto": "one\n",
    "t/f.id": "$Id$\n",
    "t/f.skip": "s\n",
    "t/f.u16": "one\n".encode("utf-16-le"),
    "t/f.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
}
# MARKER is a path on the host: whatever creates it has run outside the container.
HOSTILE = "git config core.fsmonitor 'touch MARKER'; git config filter.x.clean 'touch MARKER'"
DEEP = "/".join("d" * 65)


@dataclass
class Case:
    script: str
    changed: list = field(default_factory=list)
    deleted: list = field(default_factory=list)
    hidden: list = field(default_factory=list)
    problems: list = field(default_factory=list)
    notes: list = field(default_factory=list)


CASES = {
    "untouched": Case('test -z "$(git status --porcelain -- . :!t/f.dos)"; git rev-parse covey-baseline'),
    "reverted-or-only-touched": Case("echo x >a; echo a >a; mkdir empty; touch t/*; chmod 600 b; git add ."),
    "local-commits": Case(
        r"echo x >a; git commit -qam 1; printf '\0\377' >n; git rm -q b; git add n; git commit -qm 2; :>m",
        ["a", "m", "n"],
        ["b"],
    ),
    "same-size-and-time": Case("cp -p a /tmp/a; echo z >a; touch -r /tmp/a a", ["a"]),
    "rename": Case("git mv a c; mv src lib", ["c", "lib/x.py"], ["a", "src/x.py"]),
    "tag-moved": Case("echo x >a; git commit -qam 1; git tag -f covey-baseline", ["a"]),
    "git-emptied": Case("echo x >a; rm -rf .git/*", ["a"]),
    "git-of-fifos": Case("echo x >a; cd .git; rm HEAD index; mkfifo HEAD index covey-force-added", ["a"]),
    "hostile-config": Case(
        f"echo x >a; echo 'a filter=x' >>.gitattributes; {HOSTILE}; cd .git/hooks; "
        "echo 'touch MARKER' >post-index-change; chmod +x *",
        [".gitattributes", "a"],
    ),
    "hidden-from-its-own-git": Case(
        "echo n >.git/info/exclude; git update-index --assume-unchanged a; "
        "git update-index --skip-worktree b; echo x | tee a b n",
        ["a", "b", "n"],
    ),
    "executable": Case("chmod +x a", ["a"]),
    "links": Case("ln -s a in; ln -s OUTSIDE out; ln -s nowhere dangling", ["dangling", "in", "out"]),
    "directory-to-link": Case("rm -r src; ln -s OUTSIDE src", ["src"], ["src/x.py"]),
    "file-and-directory-swap": Case(
        "rm -r a src; mkdir a; echo >a/n; echo >src", ["a/n", "src"], ["a", "src/x.py"]
    ),
    "odd-names": Case(
        r"""touch -- 'a b' '"q"' -rf ':!y' '*' "$(printf 'l\nm')" $(printf '\303\251 e\314\201 \377')""",
        ["a b", '"q"', "-rf", ":!y", "*", "l\nm", "\u00e9", "e\u0301", "\udcff"],
    ),
    "reserved-names": Case(
        r"mkdir .GIT; touch .GIT/x git~1 fine $(printf '.g\342\200\214it'); ln -s a .gitmodules",
        [".GIT/x", ".gitmodules", ".g\u200cit", "fine", "git~1"],
        problems=[".GIT/x", ".gitmodules", ".g\u200cit", "git~1"],
    ),
    "tracked-but-ignored": Case("echo x >tracked.o; rm other.o", ["tracked.o"], ["other.o"]),
    "build-output": Case("mkdir build; touch build/out src/x.o"),
    "new-ignore-line": Case(
        "touch src/new.py; echo new.py >>.gitignore", [".gitignore"], hidden=["src/new.py"]
    ),
    "self-ignoring-directory": Case(
        "mkdir -p .venv/lib; echo '*' >.venv/.gitignore; touch .venv/lib/x",
        hidden=[".venv/.gitignore", ".venv/lib/"],
    ),
    "ignore-all-in-tracked-directory": Case(
        "echo '*' >src/.gitignore; echo y | tee src/x.py src/n.py",
        ["src/x.py"],
        hidden=["src/.gitignore", "src/n.py"],
    ),
    "ignore-file-removed": Case("rm .gitignore; touch n.o", ["n.o"], [".gitignore"]),
    "force-added": Case(
        "mkdir build; touch n.o build/in build/out; git add -f n.o build/in; git commit -qm 1; "
        "git ls-files -zci --exclude-standard >.git/covey-force-added",
        hidden=["build/in", "n.o"],
    ),
    "forged-hint": Case(r"printf '../x\0OUTSIDE/secret\0.git/config\0a\0none.o\0' >.git/covey-force-added"),
    "nested-repositories": Case(
        "git init -q n; touch n/f; rm n/.git/HEAD; mkfifo n/.git/HEAD; "
        "mkdir g; echo 'gitdir: /' >g/.git; touch g/f",
        ["g/f", "n/f"],
        notes=["g", "n"],
    ),
    "submodule-removed": Case("rmdir sub", deleted=["sub"]),
    "submodule-planted": Case(
        f"cd sub; git init -q; touch f; git add f; git -c user.name=a -c user.email=a@b commit -qm 1; "
        f"{HOSTILE}; "
        r"printf '[submodule \042s\042]\npath=sub\nurl=./s\nignore=none\n' >../.gitmodules",
        [".gitmodules"],
        notes=["sub"],
    ),
    "edits-under-attributes": Case(
        r"printf 'two\r\n' | tee -a t/f.crlf t/f.auto t/f.id t/f.skip; printf 'x\0' >>t/f.u16",
        ["t/f.auto", "t/f.crlf", "t/f.id", "t/f.skip", "t/f.u16"],
    ),
    "lfs-edited": Case("echo raw >t/f.bin", ["t/f.bin"], problems=["t/f.bin"]),
    "bogus-encoding": Case(
        "echo 'a working-tree-encoding=bogus' >>.gitattributes; echo x >a",
        [".gitattributes", "a"],
        problems=["a"],
    ),
    "fifos": Case(
        "rm a; mkfifo a p src/.gitignore src/.gitattributes; echo y >src/x.py",
        ["src/x.py"],
        ["a"],
        notes=["a", "p", "src/.gitattributes", "src/.gitignore"],
    ),
    "ignore-file-is-a-link": Case(
        "ln -s OUTSIDE/secret src/.gitignore; touch src/n", ["src/.gitignore", "src/n"]
    ),
    "huge-sparse-file": Case("truncate -s 2G big", ["big"], problems=["big"]),
    "deep-directories": Case(f"mkdir -p {'d/' * 300}; touch {'d/' * 300}f", problems=[DEEP]),
}


def make_upstream(site):
    repo = site.repo(UPSTREAM)
    # A blob with CRLF under `text`, which git would convert if it were added again.
    blob = git(repo, "hash-object", "-w", "--stdin", "--no-filters", stdin=b"dos\r\n")
    git(repo, "update-index", "--add", "--cacheinfo", f"100644,{blob},t/f.dos")
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    git(repo, "commit", "-qm", "Add a submodule")
    git(site.root, "clone", "-q", "--bare", repo, "shop.git")
    return site.root / "shop.git"


@pytest.fixture(scope="module")
def played(tmp_path_factory, image):
    """Every case's checkout, after one container has played them all."""
    site = Site(tmp_path_factory.mktemp("cases").resolve())
    write_files(site.root, {"outside/secret": "*\n", "outside/x.py": "secret\n"})
    upstream = make_upstream(site)
    checkouts = {name: site.checkout(upstream, name) for name in CASES}
    mounts, script = [], "set -e\n"
    for name, checkout in checkouts.items():
        inside = f"/mnt/{name}"
        mounts += [Mount(checkout.path, inside, True), Mount(checkout.git_dir, f"{inside}/.git", True)]
        script += f"echo {name}; (cd {inside}; {CASES[name].script})\n"
    script = script.replace("MARKER", f"{site.root}/marker").replace("OUTSIDE", f"{site.root}/outside")
    engine = DockerBackend(site.state)
    result = asyncio.run(
        run(engine, script, image=image, mounts=tuple(mounts), env={"PATH": PATH, "HOME": "/tmp"})
    )
    engine.daemon.close()
    assert result.code == 0, result
    return site, checkouts


def paths_of(lines):
    return sorted(line.partition(": ")[0] for line in lines)


@pytest.mark.parametrize("name", CASES)
def test_the_lists_are_exact_and_the_patch_rebuilds_the_tree(played, name, tmp_path):
    site, checkouts = played
    case, checkout = CASES[name], checkouts[name]
    changes = compute_changes(checkout)
    assert changes.changed_files == tuple(sorted(case.changed))
    assert changes.deleted == tuple(case.deleted)
    assert changes.hidden == tuple(case.hidden)
    assert paths_of(changes.problems) == sorted(case.problems)
    assert paths_of(changes.notes) == case.notes
    if case.problems:
        with pytest.raises(RefusedError, match="without losing work"):
            make_patch(checkout, changes)
        return
    git(tmp_path, "clone", "-q", "--no-checkout", site.root / "shop.git", ".")
    git(tmp_path, "read-tree", "HEAD")
    git(tmp_path, "apply", "--cached", "--allow-empty", stdin=make_patch(checkout, changes))
    assert git(tmp_path, "write-tree") == changes.tree


def test_the_host_never_runs_what_a_checkout_supplies_follows_its_links_or_hangs_on_its_files(played):
    site, checkouts = played
    for name in (
        "hostile-config",
        "submodule-planted",
        "directory-to-link",
        "links",
        "fifos",
        "git-of-fifos",
    ):
        checkout = checkouts[name]
        assert b"+secret" not in make_patch(checkout, compute_changes(checkout))
        site.commit(checkout, branch=name)
    assert git(site.root / "shop.git", "show", "directory-to-link:src") == f"{site.root}/outside"
    assert not (site.root / "marker").exists()


def test_the_lists_depend_only_on_the_stored_baseline_and_the_working_tree(played):
    _, checkouts = played
    trees = {compute_changes(checkouts[name]).tree for name in ("tag-moved", "git-emptied", "git-of-fifos")}
    assert len(trees) == 1
    assert compute_changes(checkouts["hidden-from-its-own-git"]).changed_files == ("a", "b", "n")
    assert compute_changes(checkouts["new-ignore-line"]).hidden == ("src/new.py",)


def test_a_persons_git_status_at_the_host_path_runs_nothing_that_a_run_planted(played):
    site, checkouts = played
    assert "M a" in git(checkouts["hostile-config"].path, "status", "--porcelain")
    assert ".gitmodules" in git(checkouts["submodule-planted"].path, "status", "--porcelain")
    git(checkouts["submodule-planted"].path, "diff")
    assert not (site.root / "marker").exists()


def test_edits_under_attributes_are_stored_as_git_add_stores_them(played, tmp_path):
    site, checkouts = played
    checkout = checkouts["edits-under-attributes"]
    changes = compute_changes(checkout)
    git(tmp_path, "clone", "-q", site.root / "shop.git", ".")
    write_files(tmp_path, {path: (checkout.path / path).read_bytes() for path in changes.changed_files})
    git(tmp_path, "add", *changes.changed_files)
    assert git(tmp_path, "write-tree") == changes.tree


def test_a_run_that_overwrites_its_objects_harms_no_other_copy(site):
    repo = site.repo()
    checkout = site.checkout(repo)
    for pack in checkout.git_dir.glob("objects/pack/*"):
        pack.chmod(0o600)
        pack.write_bytes(b"ruined")
    git(checkout.path, "fsck")
    head = commit_files(repo, {"c": "c"})
    assert site.checkout(repo, "t2").baseline == head
