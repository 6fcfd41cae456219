import os
import stat

import pytest

from runner.base.errors import SandboxError
from runner.wall.mounts import own_directory, prepare_mount_points
from runner.wall.spec import HOME, Mount, sandbox_user
from tests.support.sandboxes import run

LEFT_BEHIND = {
    "link": lambda path, outside: path.symlink_to(outside),
    "dangling link": lambda path, outside: path.symlink_to(outside / "absent"),
    "file": lambda path, _: path.write_text("x"),
    "fifo": lambda path, _: os.mkfifo(path),
    "locked directory": lambda path, _: path.mkdir(0),
}


@pytest.fixture
def outside(tmp_path):
    """A directory that must come through untouched."""
    path = tmp_path / "outside"
    path.mkdir(0o500)
    before = path.stat()
    yield path
    assert (path.stat().st_mode, path.stat().st_uid, list(path.iterdir())) == (
        before.st_mode,
        before.st_uid,
        [],
    )


def is_usable(path):
    status = path.lstat()
    return (
        stat.S_ISDIR(status.st_mode)
        and status.st_uid == sandbox_user()[0]
        and status.st_mode & 0o700 == 0o700
    )


@pytest.mark.parametrize("kind", LEFT_BEHIND)
def test_whatever_was_left_at_a_mount_point_becomes_a_usable_directory(tmp_path, outside, kind):
    home = own_directory(tmp_path / "deep" / "home")
    LEFT_BEHIND[kind](home / "repos", outside)
    (home / "notes").write_text("kept")
    home.chmod(0)
    assert own_directory(home, ["repos", "wiki"]) == home
    assert all(map(is_usable, [home, home / "repos", home / "wiki"]))
    assert (home / "notes").read_text() == "kept"


@pytest.mark.parametrize("name", ["../up", "/etc"])
def test_a_mount_point_cannot_lie_outside(tmp_path, name):
    with pytest.raises(SandboxError, match="outside"):
        own_directory(tmp_path / "home", [name])


def test_a_link_in_a_checkout_is_neither_followed_nor_replaced(tmp_path, outside):
    checkout, git = own_directory(tmp_path / "checkout"), own_directory(tmp_path / "git")
    (checkout / ".git").symlink_to(outside)
    with pytest.raises(SandboxError, match=r"in the way of /work/\.git"):
        prepare_mount_points([Mount(checkout, "/work"), Mount(git, "/work/.git")], "/work")
    assert (checkout / ".git").is_symlink()


async def test_links_and_locks_that_one_run_leaves_do_not_misdirect_the_next(engine, tmp_path, outside):
    home = Mount(own_directory(tmp_path / "home"), HOME, writable=True)
    sabotage = f"mkdir repos; ln -s /usr/local/bin repos/shop; ln -s {outside} scratch; ln -s /etc/hosts .rc"
    assert (await run(engine, f"{sabotage}; chmod 000 repos .", mounts=(home,), work_dir=HOME)).code == 0

    checkout = Mount(own_directory(tmp_path / "shop"), f"{HOME}/repos/shop", writable=True)
    result = await run(
        engine,
        f"pwd -P; touch {HOME}/repos/shop/made; ls /usr/local/bin; cat {HOME}/.rc",
        mounts=(home, checkout),
        files={f"{HOME}/.rc": b"ours"},
        work_dir=f"{HOME}/scratch/task",
    )
    assert result.out.split() == [f"{HOME}/scratch/task", "claude", "micromamba", "ours"]
    assert (checkout.source / "made").exists()
    assert {path.lstat().st_uid for path in home.source.rglob("*")} == {sandbox_user()[0]}
