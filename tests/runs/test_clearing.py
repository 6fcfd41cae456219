"""What the host removes after a run has filled the disk."""

import pytest

from runner.base.written import large_files
from runner.runs.clearing import clear, made_by_the_run
from tests.base.test_written import MIB, write
from tests.support.git_site import LINES, Site, lists


@pytest.fixture
def checkout(tmp_path):
    site = Site(tmp_path.resolve())
    checkout = site.checkout(site.repo())
    checkout.home_dir.mkdir()
    return checkout


def names(checkout):
    return {checkout.path: "shop", checkout.home_dir: "~", checkout.git_dir: "shop/.git"}


def cleared(checkout, mib, before=()):
    files = made_by_the_run(large_files(list(names(checkout))), before)
    return clear(files, mib * MIB, checkout, names(checkout))


@pytest.mark.parametrize(
    ("mib", "gone"),
    [
        (5, ["shop/build/out (6 MiB)"]),
        (10, ["shop/build/out (6 MiB)", "~/dump (5 MiB)"]),
        (12, ["shop/data.img (13 MiB)"]),
        (18, ["shop/build/out (6 MiB)", "shop/data.img (13 MiB)"]),
    ],
)
def test_only_as_many_go_as_are_needed_and_ignored_ones_first(checkout, mib, gone):
    sizes = {"build/out": 6, "data.img": 13, "model.bin": 7}
    for path, size in sizes.items():
        write(checkout.path / path, size * MIB)
    write(checkout.home_dir / "dump", 5 * MIB)

    assert cleared(checkout, mib) == [f"removed {one}" for one in gone]
    assert len(large_files(list(names(checkout)))) == 4 - len(gone)


def test_earlier_work_small_files_commits_and_what_a_link_leads_to_stay(checkout, tmp_path):
    tree = checkout.path
    renamed, edited, log = (write(tree / name, 5 * MIB) for name in ("old", "edited", "log"))
    before = large_files([tree])
    write(tree / "edit", 6 * MIB).replace(edited)
    write(log, 11 * MIB)
    kept = [
        edited,
        renamed.rename(tree / "renamed"),
        write(tree / "small", MIB),
        write(checkout.home_dir / ".claude/projects/shop/talk.jsonl", 5 * MIB),
        write(checkout.git_dir / "objects/ab" / ("c" * 38), 5 * MIB),
        write(tmp_path / "outside/x", 5 * MIB),
    ]
    (tree / "link").symlink_to(tmp_path / "outside")

    assert cleared(checkout, 1000, before) == ["removed shop/log (11 MiB)"]
    assert all(path.exists() for path in kept)


def test_a_tracked_file_that_was_blown_up_goes_back_to_the_baseline(checkout):
    write(checkout.path / "a.txt", 5 * MIB)
    write(checkout.path / "b.txt", 10)

    assert cleared(checkout, 1) == ["put back the baseline's version of shop/a.txt (5 MiB)"]
    assert (checkout.path / "a.txt").read_text() == LINES and lists(checkout) == (["b.txt"], [])
