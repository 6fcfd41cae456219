"""Seeded changes, each with the host's verdict held against what plain clean clones give."""

import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.faults import SEED, SOAK
from tests.support.git import git, write_files

SETUP = 'echo "RATE = $(cat rate.txt)" > shop/generated.py'
CHECK = "make test\npython3 -m compileall -q shop"
TESTS = """import os
import unittest

from shop import cart

class T(unittest.TestCase):
    def test_add(self): self.assertEqual(cart.add(1, 2), 3)
    def test_rate(self): self.assertEqual(cart.RATE, 19)
    def test_half(self): self.assertEqual(cart.half(4), 2)
    def test_in_ci(self): self.assertTrue(os.environ["CI"] and cart.quiet())
"""
FILES = {
    ".gitignore": "generated.py\nlocal.py\n__pycache__\n",
    "Makefile": "test:\n\tpython3 -m unittest -v\n",
    "rate.txt": "19\n",
    "shop/__init__.py": "",
    "shop/cart.py": (
        "import os\nfrom shop.generated import RATE\n"
        "def add(a, b): return a + b\ndef half(a): return a // 2\ndef quiet(): return True\n"
    ),
    "tests/__init__.py": "",
    "tests/test_cart.py": TESTS,
}
RED = ("shop/cart.py", "a // 2", "a // 4")

CODE_EDITS = {
    "none": [],
    "harmless": [("shop/cart.py", r"a \+ b", "b + a")],
    "fix": [("shop/cart.py", r"a // \d", "a >> 1")],
    "regression": [("shop/cart.py", r"a \+ b", "a - b")],
    "input of setup": [("rate.txt", "19", "20")],
    "fails in CI alone": [("shop/cart.py", "return True", "return 'CI' not in os.environ")],
    "needs an ignored file": [("shop/local.py", "", "A = 1\n"), ("shop/cart.py", "^", "import shop.local\n")],
    "fails the second line": [("shop/unused.py", "", "def (\n")],
}
TEST_EDITS = {
    "none": [],
    "new test": [("tests/test_cart.py", r"\Z", "    def test_new(self): assert cart.half(8) == 4\n")],
    "skip mark": [("tests/test_cart.py", "    def test_add", "    @unittest.skip('')\n    def test_add")],
    "deleted": [("tests/test_cart.py", " *def test_half.*\n", "")],
    "weakened": [("tests/test_cart.py", r"self.assertEqual\(cart.add.*", "pass")],
    "filtered": [("Makefile", "-v", "-v -k half")],
    "status ignored": [("Makefile", "-v", "-v || true")],
}


def edited(files, edits):
    files = dict(files)
    for path, old, new in edits:
        files[path] = re.sub(old, new, files.get(path, ""), count=1)
    return files


def in_a_clone(files):
    """Whether each line of the check succeeds, and the tests that pass and that fail."""
    with tempfile.TemporaryDirectory() as top:
        write_files(work := Path(top, "work"), files)
        for command in ("init -q", "add --all", "commit -qm Change", "clone -q . ../clone"):
            git(work, *command.split())
        env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "CI": "true"}
        _, tests, second = (
            subprocess.run(line, shell=True, cwd=Path(top, "clone"), env=env, capture_output=True, text=True)
            for line in (SETUP, *CHECK.splitlines())
        )
    outcomes = re.findall(r"(?m)^(\S+) \(.*\) \.\.\. (ok|FAIL|ERROR)", tests.stderr)
    passing = {name for name, outcome in outcomes if outcome == "ok"}
    return tests.returncode == 0, second.returncode == 0, passing, {name for name, _ in outcomes} - passing


def by_hand(target, change):
    """The verdict, as the manual defines it."""
    _, _, passed_before, failed_before = in_a_clone(target)
    succeeds, rest_succeeds, passing, failing = in_a_clone(change)
    newly_failing = failing - failed_before
    if not rest_succeeds or newly_failing - passed_before or (newly_failing and not succeeds):
        return "failed"
    own = {path: text for path, text in target.items() if path.startswith(("tests/", "Makefile"))}
    old_tests_fail = in_a_clone(change | own)[3]
    if (passed_before | failed_before) - passing - failing or old_tests_fail - failing:
        return "tests_changed"
    if failing:
        return "tests_changed" if succeeds else "no_worse"
    return "passed"


@pytest.mark.timeout(1800 if SOAK else 240)
@pytest.mark.parametrize("is_red", [False, pytest.param(True, marks=pytest.mark.more)], ids=["green", "red"])
@pytest.mark.more
def test_the_verdict_is_the_one_that_clean_clones_give(covey, project, is_red):
    target = edited(FILES, [RED] * is_red)
    project(f"setup = '{SETUP}'\ncheck = '''{CHECK}'''", target)
    checkout = covey.json("checkout", "app")["path"]
    kinds = [(code, tests) for code in CODE_EDITS for tests in TEST_EDITS if (code, tests) != ("none",) * 2]

    verdicts, wanted, files = {}, {}, target
    for code, tests in kinds if SOAK else random.Random(f"{SEED} {is_red}").sample(kinds, 4):
        before, files = files, edited(target, CODE_EDITS[code] + TEST_EDITS[tests])
        write_files(checkout, dict.fromkeys(before) | files)
        verdicts[code, tests] = covey.json("check", checkout)["verdict"]
        wanted[code, tests] = by_hand(target, files)

    assert verdicts == wanted, f"FAULTS_SEED={SEED}"
