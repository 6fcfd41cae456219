"""Warm tasks on a large environment, each on a new commit that changes only source, beside a plain project.

BENCH_SCALE=0.1 makes the environment a tenth of its size.
"""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from bench.startup import COVEY, command, scratch_state
from runner.demo import sample
from runner.demo.script import Reply, Request, say
from runner.demo.scripted_api import ScriptedModel

ROUNDS = 7
FILES = int(150_000 * float(os.environ.get("BENCH_SCALE", 1)))
FILE_BYTES = 12_000
LATER_SECONDS = 2.0
KEPT_SHARE = 0.05
TRIES, TRIES_SECONDS = 4, 3.0
PROMPT = "Say done."
# As a package manager does: it reads the lock file, and fills a folder in the tree and one in the home.
_INSTALL = f"""
import os
for number in range(int(open("deps.lock").read())):
    folder = os.path.expanduser(f"{{'node_modules' if number % 3 else '~/.venv'}}/{{number // 60}}")
    os.makedirs(folder, exist_ok=True)
    with open(f"{{folder}}/{{number}}.js", "wb") as file:
        file.write(os.urandom({FILE_BYTES}))
"""
_LARGE = {
    ".covey/environment.toml": 'setup = "python3 install.py"\ncheck = "test -d node_modules/0"',
    ".gitignore": "node_modules/\n",
    "install.py": _INSTALL,
    "deps.lock": str(FILES),
}


def repository(path: Path, files: dict[str, str]) -> str:
    for name, text in {".gitignore": ".venv\n", **files}.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    for step in (("init", "--initial-branch=main"), ("add", "--all"), ("commit", "--message=Start")):
        sample.git(path, *step)
    return str(path)


def _bytes_in(path: Path) -> int:
    return int(subprocess.run(["du", "-sB1", path], capture_output=True, check=True).stdout.split()[0])


@contextmanager
def first_requests() -> Iterator[tuple[ScriptedModel, list[float]]]:
    """A model for this process's children, and the times at which it was given the prompt."""
    asked: list[float] = []

    def answer(_: Request) -> Reply:
        asked.append(time.perf_counter())
        return say("Done.")

    with (
        ScriptedModel() as model,
        mock.patch.dict(os.environ, ANTHROPIC_API_KEY="scripted", ANTHROPIC_BASE_URL=model.url),
    ):
        model.on(PROMPT, answer)
        yield model, asked


def seconds_to(asked: list[float], *argv: str) -> float:
    asked.clear()
    began = time.perf_counter()
    command(*argv)()
    return asked[0] - began


def _move_on(repo: str) -> None:
    Path(repo, "app.js").write_text(f"// {time.time()}\n")
    sample.git(Path(repo), "commit", "--all", "--message=Go on")


def measure() -> list[tuple[str, float, float, float]]:
    with scratch_state() as state, first_requests() as (_, asked):

        def seconds(repo: str, *options: str) -> float:
            _move_on(repo)
            return seconds_to(asked, COVEY, "code", repo, PROMPT, *options)

        plain = repository(state.root.parent / "plain", {"app.js": "start"})
        large = repository(state.root.parent / "large", {"app.js": "start", **_LARGE})
        command(COVEY, "prepare", large)()
        size = _bytes_in(state.snapshots)
        seconds(large, "--no-check")
        kept = _bytes_in(state.work)
        rounds = [(seconds(large, "--no-check"), seconds(plain)) for _ in range(ROUNDS)]
        after_all, spreads = _bytes_in(state.snapshots), []
        for _ in range(3):
            seconds(large, f"--tries={TRIES}")
            spreads.append(asked[TRIES - 1] - asked[0])
    ours, reference = map(statistics.median, zip(*rounds, strict=True))
    return [
        (f"{FILES:,} files, to the first model request", ours, reference, 1 + LATER_SECONDS / reference),
        ("the disk that a task keeps, against the environment's", kept, size, KEPT_SHARE),
        (f"the snapshots after {ROUNDS + 1} more commits, against the first", after_all, size, 1.0),
        (
            f"from the first request of {TRIES} tries to the last",
            statistics.median(spreads),
            TRIES_SECONDS,
            1.0,
        ),
    ]
