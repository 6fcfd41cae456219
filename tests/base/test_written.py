import os
import time

from runner.base.written import written_since

MIB = 1 << 20


def write(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x" * size)
    return path


def now():
    time.sleep(0.03)  # Change times follow a coarser clock.
    moment = time.time()
    time.sleep(0.03)
    return moment


def test_what_was_written_counts_once_whatever_its_name_depth_or_date(tmp_path):
    root = tmp_path / "run"
    write(root / "old", 4 * MIB)
    moment = now()
    (root / "link").symlink_to(write(tmp_path / "outside/big", 4 * MIB).parent)
    large = write(root / "a b\n" / "large", 3 * MIB)
    os.utime(large, (0, 0))
    os.link(large, large.with_name("again"))
    with (root / "sparse").open("wb") as file:
        file.truncate(1 << 30)
    folder = os.open(root, os.O_RDONLY)
    for _ in range(30):  # Longer than any path may be.
        os.mkdir("d" * 200, dir_fd=folder)
        folder, parent = os.open("d" * 200, os.O_RDONLY, dir_fd=folder), folder
        os.close(parent)
    with open(os.open("deep", os.O_WRONLY | os.O_CREAT, dir_fd=folder), "wb") as file:
        file.write(b"x" * MIB)
    os.close(folder)

    written = written_since(moment, [root])

    assert written.size // MIB == 4 and os.path.samefile(written.place, large)


def test_of_many_files_their_folder_is_named(tmp_path):
    moment = now()
    for name in "abc":
        write(tmp_path / name, MIB)

    assert written_since(moment, [tmp_path]).place == str(tmp_path)
