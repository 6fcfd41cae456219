"""Files that come with a task or a reply."""

import base64
import struct
import zlib

import pytest

from runner.app import App
from runner.base.errors import UsageError
from runner.demo.script import action, bash, call, say
from runner.store.attachments import MAX_FILE, File
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from runner.tasks.follow_up import FollowUp
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from tests.support.git import make_repo


def png(shade):
    def part(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = part(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + part(b"IDAT", zlib.compress(bytes([0, shade]))) + part(b"IEND", b"")


def images(request):
    blocks = [one for turn in request.body["messages"] for one in turn["content"] if isinstance(one, dict)]
    results = [inner for one in blocks if isinstance(one.get("content"), list) for inner in one["content"]]
    return [base64.b64decode(one["source"]["data"]) for one in results if one["type"] == "image"]


@pytest.mark.parametrize(
    ("name", "content", "kept"),
    [
        ("../../etc/pass wd", b"x", "-..-etc-pass-wd"),
        ("报告.txt", b"x", "报告.txt"),
        ("Pru\u0308fung हिंदी.txt", b"x", "Prüfung-हिंदी.txt"),
        ('a"\u202e\udc80\r\n.txt', b"x", "a-.txt"),
        ("𠀀" * 99 + ".txt", b"x", "𠀀" * 44 + ".txt"),
        ("..", b"x", "file"),
        ("0b6f3c1e", png(1), "0b6f3c1e.png"),
        ("shot.png", b"\xff\xd8\xff\xe0", "shot.jpg"),
        ("shot.PNG", b"<html>", "shot.PNG.unknown"),
    ],
)
def test_a_files_name_is_harmless_and_its_ending_agrees_with_its_bytes(name, content, kept):
    place = File(name, content).place
    assert (str(place.parent), place.name.partition("-")[2]) == ("task", kept)


def test_a_file_that_is_too_large_leaves_no_task(state):
    with pytest.raises(UsageError, match=r"big\.bin is larger than"):
        TaskStore(state).enqueue(TaskRequest("run", "Work"), [File("big.bin", bytes(MAX_FILE + 1))])
    assert TaskStore(state).ids() == []


@pytest.mark.slow
async def test_a_code_task_and_its_reply_see_their_images_and_cannot_change_them(covey, model, tmp_path):
    covey.configure("")
    first, second = File("0b6f3c1e", png(1)), File("later.png", png(2))
    model.on(
        "LOOK",
        call("Read", file_path=first.path),
        bash(f"rm {first.path}; echo 2 > a"),
        say("Seen."),
        call("Read", file_path=second.path),
        say("Seen too."),
    )
    app, repo = App(), Repo(str(make_repo(tmp_path / "shop", {"a": "1"})))

    task = await app.start(NewTask("code", "LOOK", repo=repo, check=False, files=(first,)))
    task = await app.drive(task.id, FollowUp(Person("pat"), "And this", files=(second,)))

    assert (task.status, images(model.requests[-1])) == ("done", [first.content, second.content])
    assert "Read-only file system" in model.requests[-1].results[1]
    assert {run.changes.changed_files for run in task.runs.values() if run.changes} == {("a",)}


@pytest.mark.slow
@pytest.mark.more
async def test_a_sub_run_gets_the_files_of_its_own_project_alone(covey, model, tmp_path):
    covey.configure(f'[projects.shop]\nurl = "{make_repo(tmp_path / "shop.git", {"a": "1"}, bare=True)}"\n')
    own, other = File("own.png", png(1), "shop"), File("other.png", png(2), "vault")
    model.on(
        "OUTER",
        call("Read", file_path=other.path),
        action("git:checkout", project="shop"),
        action("dev:agent", cwd="/home/agent/repos/shop-main", task="INNER"),
        say("Done."),
    )
    model.on("INNER", call("Read", file_path=own.path), bash("find /attachments -type f"), say("Seen."))

    await App().start(NewTask("run", "OUTER", files=(own, other)))

    inner = model.seen("INNER")[-1]
    assert (images(model.seen("OUTER")[-1]), images(inner)) == ([other.content], [own.content])
    assert (inner.last_result.strip(), "/attachments" in str(inner.body["system"])) == (own.path, True)
