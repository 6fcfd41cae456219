import json
import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.base.removal import remove_tree
from runner.checkout.changes.lists import compute_changes, make_patch
from runner.checkout.changes.preview import preview_diff
from runner.checkout.core import limits
from tests.support.git import git, write_files
from tests.support.git_site import lists, python

NAMES = ["a", "b", "build", "x.o", "y.txt", "sp ace"]
RULES = ["*.o", "build/", "/a", "!x.o", "b/*", "!b/a", "**/a/b", "*.txt", "!*/", "*", "a/", "b"]


def random_edit(root, seed):
    chance = random.Random(seed)
    path = root.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3)))
    kind = chance.choice(["write", "write", "write", "remove", "link", "executable", "rules", "attributes"])
    path = path.with_name({"rules": ".gitignore", "attributes": ".gitattributes"}.get(kind, path.name))
    for parent in reversed(path.relative_to(root).parents):
        if (root / parent).is_symlink() or (root / parent).is_file():
            (root / parent).unlink()
        (root / parent).mkdir(exist_ok=True)
    remove_tree(path)
    if kind == "link":
        path.symlink_to(chance.choice(NAMES))
    elif kind == "rules":
        path.write_text("\n".join(chance.sample(RULES, 2)))
    elif kind == "attributes":
        path.write_text("*.none text\n")
    elif kind != "remove":
        path.write_text(chance.choice(["1", "2", "33"]))
        path.chmod(0o755 if kind == "executable" else 0o644)


@pytest.mark.parametrize("seed", range(100 if os.environ.get("COVEY_SOAK") else 8))
@pytest.mark.slow
def test_random_edits_give_the_tree_of_plain_git_add(site, seed):
    repo = site.repo()
    for step in range(25):
        random_edit(repo, f"{seed} upstream {step}")
    git(repo, "add", "-A", "-f")
    git(repo, "commit", "-qm", "Random")
    checkout = site.checkout(repo)
    for batch in range(5):
        for step in range(6):
            for root in (repo, checkout.path):
                random_edit(root, f"{seed} {batch} {step}")
        git(repo, "read-tree", "HEAD")
        git(repo, "add", "-A")
        changes = compute_changes(checkout)
        assert (changes.tree, changes.problems) == (git(repo, "write-tree"), ())


def test_swapped_directories_are_seen_although_no_file_was_written(site):
    checkout = site.checkout(site.repo({"p/f": "1", "q/f": "2"}))
    for old, new in ("pt", "qp", "tq"):
        (checkout.path / old).rename(checkout.path / new)
    assert lists(checkout) == (["p/f", "q/f"], [])


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to("/"), lambda path: path.write_text("x")]
)
def test_whatever_stands_in_the_place_of_git_has_no_effect(site, make):
    checkout = site.checkout(site.repo())
    shutil.rmtree(checkout.path / ".git")
    make(checkout.path / ".git")
    write_files(checkout.path, {"b.txt": "new"})
    assert lists(checkout) == (["b.txt"], [])


UNPRIVILEGED = """
import json, os, pathlib, sys
from runner.checkout.changes.lists import compute_changes
from runner.checkout.workspace import Workspace
from tests.support.git_site import Site
site = Site(pathlib.Path(sys.argv[1]))
workspace = Workspace(site.state, "t1", (os.geteuid(), os.getegid()))
checkout = workspace.checkout(site.source(site.repo()), site.settings, print).checkout
for name in ("b.txt", "src/main.py"):
    (checkout.path / name).write_text("edited")
for name in ("b.txt", "src", "."):
    (checkout.path / name).chmod(0)
print(json.dumps(vars(compute_changes(checkout))))
workspace.remove(print)
"""


def test_what_cannot_be_read_is_a_problem_and_is_still_removed_without_privileges(site):
    process = python(UNPRIVILEGED, site.root, unprivileged=True)
    changes = json.loads(process.communicate()[0])
    assert (changes["changed_files"], changes["deleted"]) == (["b.txt"], [])
    assert [problem.partition(":")[0] for problem in changes["problems"]] == ["b.txt", "src"]
    assert process.returncode == 0
    assert not site.workspace().root.exists()


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("CHANGED_FILES", "more than 3 files"),
        ("NEW_ENTRIES", "more than 3 new entries"),
        ("TOTAL_BYTES", "hold more than"),
        ("FILE_BYTES", "larger than"),
        ("PATH_BYTES", "longer than 3"),
    ],
)
def test_past_a_limit_there_is_a_problem_and_nothing_is_stored(site, monkeypatch, limit, words):
    checkout = site.checkout(site.repo())
    untouched = compute_changes(checkout).tree
    write_files(checkout.path, {f"new{number}": "12345" for number in range(4)})
    monkeypatch.setattr(limits, limit, 3)
    changes = compute_changes(checkout)
    assert words in changes.problems[0]
    assert changes.tree == untouched


def test_a_directory_that_turns_into_a_link_while_it_is_read_leaks_nothing(site):
    checkout = site.checkout(site.repo())
    write_files(site.root, {"outside/main.py": "secret\n"})
    write_files(checkout.path, {"src/main.py": "edited\n"})
    source, aside = checkout.path / "src", site.root / "aside"
    done = threading.Event()

    def swap():
        while not done.wait(0.001):
            source.rename(aside)
            source.symlink_to(site.root / "outside")
            done.wait(0.001)
            source.unlink()
            aside.rename(source)

    with ThreadPoolExecutor(3) as pool:
        swapping = pool.submit(swap)
        try:
            trees = set(pool.map(lambda _: compute_changes(checkout).tree, range(40)))
        finally:
            done.set()
        swapping.result()
    assert not [tree for tree in trees if "+secret" in preview_diff(checkout, tree, 10_000)]


def test_the_hosts_variables_and_git_configuration_do_not_reach_its_git(site, monkeypatch):
    repo = site.repo(bare=True)
    write_files(site.root, {"home/.gitconfig": "[diff]\nnoprefix\n", "home/.config/git/ignore": "new\n"})
    monkeypatch.setenv("HOME", str(site.root / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(site.root / "home/.config"))
    with monkeypatch.context() as patch:
        for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_TRACE", "GIT_OBJECT_DIRECTORY"):
            patch.setenv(name, str(site.root / "stray"))
        checkout = site.checkout(repo)
        write_files(checkout.path, {"new": "x\n"})
        assert b"+++ b/new" in make_patch(checkout, compute_changes(checkout))
    assert not (site.root / "stray").exists()


def test_a_preview_is_given_despite_problems_and_marks_its_cut(site):
    checkout = site.checkout(site.repo())
    write_files(checkout.path, {"b.txt": b"\xff long\n" * 100, "git~1": ""})
    tree = compute_changes(checkout).tree
    assert "[cut: " in preview_diff(checkout, tree, 200)
    assert preview_diff(checkout, tree, 10_000).count("long") == 100


def test_a_tree_of_any_depth_is_removed_and_its_links_are_not_followed(tmp_path):
    write_files(tmp_path, {"outside/f": "kept", "tree/f": ""})
    (tmp_path / "tree/link").symlink_to(tmp_path / "outside")
    directory = os.open(tmp_path / "tree", os.O_DIRECTORY)
    for _ in range(3000):
        os.mkdir("d", dir_fd=directory)
        parent, directory = directory, os.open("d", os.O_DIRECTORY, dir_fd=directory)
        os.close(parent)
    os.close(directory)
    remove_tree(tmp_path / "tree")
    assert [path.name for path in tmp_path.rglob("*")] == ["outside", "f"]
