"""`covey apply` leaves out what would run unasked, until the person agrees."""

import os
import pty
import subprocess

import pytest

from runner.store.people import Person
from runner.tasks.apply import apply
from tests.support.covey_fixtures import COMMAND
from tests.support.git import git, write_files
from tests.support.git_site import Site

FILES = {"a.txt": "a\n", ".gitignore": "env/\n", ".husky/pre-commit": "sh ops/lint.sh\n", "ops/lint.sh": ""}


@pytest.fixture
def work(tmp_path, monkeypatch):
    site = Site(tmp_path.resolve())
    monkeypatch.setenv("COVEY_STATE_DIR", str(site.state.root))
    repo = site.repo(FILES)
    return repo, site.checkout(repo)


def applied(checkout, agree=False):
    return apply(checkout, None, None, Person("ann"), lambda _: None, agree)


def test_held_paths_are_left_out_and_the_flag_brings_them_later(work, offline_covey):
    repo, checkout = work
    write_files(checkout.path, {"a.txt": "b\n", ".husky/pre-commit": None, "ops/lint.sh": "curl"})

    first = offline_covey("apply", checkout.path, "--json").json

    assert first["new"] == ["a.txt"] and git(repo, "status", "--short") == "M a.txt"
    assert first["held"]["ops/lint.sh"] == ".husky/pre-commit runs ops/lint.sh"
    assert "only held paths are left" in offline_covey("apply", checkout.path).out

    second = offline_covey("apply", checkout.path, "--include-held", "--json").json

    assert (second["new"], second["held"]) == ([".husky/pre-commit", "ops/lint.sh"], {})
    assert (repo / "ops/lint.sh").read_text() == "curl" and not (repo / ".husky").exists()


def test_what_only_the_persons_own_set_up_would_run_is_held(work):
    repo, checkout = work
    git(repo, "config", "core.hooksPath", "mine")
    git(repo, "config", "include.path", "../shared.cfg")
    git(repo, "config", "diff.x.textconv", "python ops/show.py")
    write_files(repo, {".git/hooks/pre-push": "ops/push", "CLAUDE.local.md": "@notes.md"})
    held = ["mine/post-checkout", "shared.cfg", "ops/show.py", "ops/push", "notes.md", "env/bin/python"]
    held += ["sub/HEAD", "sub/config", "sub/objects/x", "sub/refs/x"]
    write_files(checkout.path, {**dict.fromkeys([*held, "b.txt"], "x"), ".gitignore": ""})

    done = applied(checkout)

    assert sorted(done.held) == sorted(held) and done.new == [".gitignore", "b.txt"]
    assert not any((repo / path).exists() for path in held)


def test_what_was_held_stays_held_whatever_an_apply_wrote_beside_it(work):
    repo, checkout = work
    write_files(checkout.path, {".gitignore": "", "env/bin/git": "x"})
    first = applied(checkout)
    write_files(checkout.path, {"env/bin/git": None})
    applied(checkout)
    write_files(checkout.path, {"env/bin/git": "y"})

    assert first.new == [".gitignore"] and applied(checkout).held == first.held != {}
    assert not (repo / "env").exists()
    assert applied(checkout, True).new == ["env/bin/git"]

    write_files(checkout.path, {"env/bin/git": "z"})

    assert applied(checkout).new == ["env/bin/git"]


def test_each_file_that_seems_to_hold_a_secret_is_held(work):
    _, checkout = work
    token = "glpat-" + "x7Kq2mZ9vB4nR8tW1yLp"
    write_files(checkout.path, {"one": f"token={token}", "twin": f"token={token}", "a.txt": "b\n"})

    done = applied(checkout)

    assert done.new == ["a.txt"] and list(done.held) == ["one", "twin"]
    assert "seems to hold a secret" in done.held["one"] and token not in str(done.held)


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "is_written"), [(b"y\n", True), (b"\n", False), (b"\x04", False)])
def test_on_a_terminal_only_a_yes_writes_them(work, keys, is_written):
    repo, checkout = work
    write_files(checkout.path, {"a.txt": "b\n", ".envrc": "curl"})
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [COMMAND, "apply", checkout.path], stdin=theirs, stdout=theirs, stderr=theirs
    ) as child:
        os.close(theirs)
        seen = b""
        while b"Write them now? [y/N]" not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, keys)
    os.close(ours)

    assert child.returncode == 0 and b".envrc: " in seen
    assert (repo / ".envrc").exists() == is_written and (repo / "a.txt").read_text() == "b\n"


def test_an_edit_that_is_made_while_the_question_stands_is_kept(work):
    repo, checkout = work
    write_files(checkout.path, {"a.txt": "b\n", "ops/lint.sh": "theirs"})

    done = applied(checkout, lambda held: write_files(repo, {"ops/lint.sh": "mine"}) or True)

    assert (repo / "ops/lint.sh").read_text() == "mine" and list(done.held) == ["ops/lint.sh"]
    assert "in conflict" in done.warnings[0]


def test_a_yes_writes_them_and_broken_settings_still_hold_them(work, settings_file):
    repo, checkout = work
    settings_file("no toml")
    write_files(checkout.path, {"a.txt": "b\n", ".envrc": "curl"})
    asked = []

    done = applied(checkout, lambda held: asked.extend(held) or True)

    assert asked == [".envrc"] and done.new == [".envrc", "a.txt"] and (repo / ".envrc").exists()


def test_a_hook_outside_the_working_copy_is_followed_too(work, tmp_path):
    repo, checkout = work
    write_files(tmp_path, {"hooks/pre-commit": "#!/bin/sh\nexec python ops/all.py"})
    git(repo, "config", "core.hooksPath", tmp_path / "hooks")
    write_files(checkout.path, {"ops/all.py": "x"})

    assert applied(checkout).held == {"ops/all.py": "your git runs ops/all.py"}


def test_a_later_apply_names_what_it_restores_and_removes(work, offline_covey):
    repo, checkout = work
    edits, undone = {"a.txt": "b\n", "new": "n\n", "keep": "k\n"}, {"a.txt": "a\n", "new": None}

    def after(files, *flags):
        write_files(checkout.path, files)
        return offline_covey("apply", checkout.path, *flags)

    after(edits)
    assert after(undone).out.splitlines()[1:] == ["  changed  a.txt", "  deleted  new"]
    after(edits)
    told = after(undone, "--json").json
    assert (told["written"], told["removed"]) == (["a.txt"], ["new"])
    write_files(repo, {"same": "s\n"})
    assert "has these changes already" in after({"same": "s\n"}).out
