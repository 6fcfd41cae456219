"""The kinds of work in a night, and the model that does them.

It goes by what has succeeded so far, since a kill can come between any two steps.
"""

import re

from runner.demo.script import action, bash, say
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate
from tests.support.teams import WAIT, hire

KINDS = ("JOB", "NOTE", "ISSUE", "LEAD", "NOTE", "CODE", "JOB", "NOTE", "ISSUE", "NOTE")
FILES = {
    ".gitignore": "__pycache__/\n",
    "cart.py": "RATE = 1\n",
    "test_cart.py": "import unittest, cart\n\n\nclass Cart(unittest.TestCase):\n"
    "    def test_rate(self):\n        self.assertGreater(cart.RATE, 0)\n",
}
AGAIN = "ONCE-MORE"


def script(model):
    model.on("JOB No.", _job)
    model.on("NOTE No.", _note)
    model.on("LEAD No.", _lead)
    model.on("HELPER-TASK", say("HELPER-REPORTS"))
    for marker in ("PROGRAM No.", "CODE No.", "ISSUE No."):
        model.on(marker, _program)
    model.on("Say OK.", say("OK"))


def file_of(number, again=False):
    return f"{'more' if again else 'work'}_{number}.py"


def _wanted(request):
    """The task's number, whether it has had its reply, and its tools' results."""
    number = re.search(r"No\.(\d+)", request.prompt)[1]
    return number, AGAIN in "".join(request.prompts), request.results


def _program(request):
    number, again, results = _wanted(request)
    name = file_of(number, again)
    if any(f"wrote {name}" in result for result in results):
        return say("Written")
    return bash(f"echo 'NUMBER = {number}' > {name}; echo wrote {name}")


def _job(request):
    number, again, results = _wanted(request)
    if not any(SHOP in result for result in results):
        return CHECK_OUT
    written = [place for place, result in enumerate(results) if f'"{file_of(number, again)}"' in result]
    if not written:
        return delegate(f"PROGRAM No.{number} {AGAIN * again}")
    if not any('"commit"' in result for result in results[written[0] + 1 :]):
        files = sorted({file_of(number), file_of(number, again)})
        return action(
            "git:commit", checkout_path=SHOP, branch=f"job-{number}", message="Work", changed_files=files
        )
    if not any("/pull/" in result for result in results):
        return action(
            "github:create_pull_request", project="shop", source_branch=f"job-{number}", title="Work"
        )
    return say("Shipped")


def _note(request):
    number, _, results = _wanted(request)
    if '"ok"' in "".join(results):
        return say("Noted")
    return action("covey:wiki_write", page=f"note-{number}", content="Seen")


def _lead(request):
    if "HELPER-REPORTS" in request.text:
        return say("The team is done")
    return WAIT if request.results else hire("helper")
