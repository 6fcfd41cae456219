"""The sample project: a shop whose tests fail, with instructions, an agent and a skill of its own."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from runner.base.errors import TargetError

FILES = {
    "CLAUDE.md": """\
# shop

- Money is whole cents, and rounds half up. Never use a float for it.
- Run `make test` before and after a change.
- Remove code that nothing uses any more.
- Record each fix with the `changelog` skill.
""",
    ".claude/agents/money-reviewer.md": """\
---
name: money-reviewer
description: Checks a change for rounding faults in amounts of money.
---
Read the diff. Report each place where an amount could gain or lose a cent.
""",
    ".claude/skills/changelog/SKILL.md": """\
---
name: changelog
description: Record a change of the shop in CHANGELOG.md.
---
Append one line to CHANGELOG.md that starts with `- Fixed:` or `- Added:`.
""",
    ".gitignore": "__pycache__/\n",
    "CHANGELOG.md": "# Changes\n\n- Added: carts and discounts.\n",
    "Makefile": "test:\n\tpython3 -m unittest discover -s tests -t .\n",
    "shop/__init__.py": "",
    "shop/cart.py": '''\
from shop.floats import percent_of


def total(prices, discount_percent=0):
    """The cart's total in cents."""
    subtotal = sum(prices)
    return subtotal - percent_of(subtotal, discount_percent)
''',
    "shop/floats.py": """\
def percent_of(cents, percent):
    return int(cents * (percent / 100))
""",
    "tests/__init__.py": "",
    "tests/test_cart.py": """\
import unittest

from shop.cart import total


class TotalTest(unittest.TestCase):
    def test_without_discount(self):
        self.assertEqual(total([250, 750]), 1000)

    def test_discount_is_exact(self):
        self.assertEqual(total([100], 29), 71)

    def test_half_a_cent_rounds_up(self):
        self.assertEqual(total([1995], 10), 1795)
""",
}


def git(directory: Path, *args: str) -> str:
    """Git on the sample's own repositories, untouched by the user's configuration."""
    env = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }
    identity = ["-c", "user.name=covey-runner", "-c", "user.email=covey-runner@localhost"]
    done = subprocess.run(["git", *identity, *args], cwd=directory, env=env, capture_output=True, text=True)
    if done.returncode:
        raise TargetError(f"git {args[0]} failed in {directory}: {done.stderr.strip()}")
    return done.stdout.rstrip()


def make_remote(path: Path, files: Mapping[str, str] = FILES) -> Path:
    """A bare repository with these files on `main`."""
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name)
        for file, text in files.items():
            (tree / file).parent.mkdir(parents=True, exist_ok=True)
            (tree / file).write_text(text)
        git(tree, "init", "--quiet", "--initial-branch=main")
        git(tree, "add", "--all")
        git(tree, "commit", "--quiet", "--message=Add carts and discounts")
        git(tree, "clone", "--quiet", "--bare", ".", str(path))
    return path
