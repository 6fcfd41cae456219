import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("target", "runs"), [("receipt", 50_000), ("hello", 500_000), ("events", 200_000), ("http", 10_000)]
)
def test_no_input_crashes_or_fools_the_reader(target, runs, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    flags = [
        f"-runs={runs}",
        "-seed=1",
        "-max_len=2048",
        "-max_total_time=120",
        f"-artifact_prefix={tmp_path}/",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz.targets", target, corpus, *flags],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-1000:]
    assert len(list(corpus.iterdir())) > 10, "It found no new paths, so nothing is instrumented."
    print(re.findall(r"Done \d+ runs.*", done.stderr))
