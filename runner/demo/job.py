"""The main job on the sample, as a script. Its lists and reports come from what the tools really returned."""

import json
import re

from runner.demo.script import Reply, Request, action, bash, call, say
from runner.demo.scripted_api import ScriptedModel

BRANCH = "fix/discount-rounding"
TASK = (
    "Customers of shop are charged a cent too much on some discounts, and its tests fail. "
    f"Have it fixed, and commit the fix to the branch {BRANCH}."
)
ASSIGNMENT = "Discounted totals are a cent too high and `make test` fails. Find the cause and fix it."

_CHECKOUT = "/home/agent/repos/shop-main"
_FIXED_CART = '''\
def total(prices, discount_percent=0):
    """The cart's total in cents."""
    subtotal = sum(prices)
    return subtotal - (subtotal * discount_percent + 50) // 100
'''


def script_job(model: ScriptedModel) -> None:
    model.on(
        TASK,
        say("I will check the shop out and hand the fix to a sub-run.")
        + action("git:checkout", project="shop"),
        _delegate,
        _commit,
        _report,
    )
    script_fix(model)


def script_fix(model: ScriptedModel, assignment: str = ASSIGNMENT) -> None:
    """The sub-run's half."""
    model.on(
        assignment,
        say("CLAUDE.md asks for a test run before any change.") + bash("make test"),
        call("Read", file_path=f"{_CHECKOUT}/shop/cart.py") + bash("cat shop/floats.py"),
        say("The discount goes through a float and is cut off. Money here is whole cents, rounded half up.")
        + call("Write", file_path=f"{_CHECKOUT}/shop/cart.py", content=_FIXED_CART)
        + bash("git rm -q shop/floats.py"),
        call("Skill", skill="changelog"),
        bash("echo '- Fixed: discounts round half up, in whole cents.' >> CHANGELOG.md"),
        bash("make test"),
        _sub_report,
    )


def _give_up(reason: object) -> Reply:
    return say("COVEY_STATUS: " + json.dumps({"status": "failed", "result": f"I could not go on: {reason}"}))


def _delegate(request: Request) -> Reply:
    if request.outcome["status"] != "ok":
        return _give_up(request.outcome)
    return action("dev:agent", cwd=request.outcome["data"]["path"], task=ASSIGNMENT)


def _commit(request: Request) -> Reply:
    work = request.outcome.get("data", {})
    # Where the host has run the check, its result counts and not the sub-run's word.
    passed = work["check"]["passed"] if work.get("check") else "After: OK" in work.get("result", "")
    if work.get("status") != "done" or not passed:
        return _give_up(request.outcome)
    return action(
        "git:commit",
        checkout_path=_CHECKOUT,
        branch=BRANCH,
        message="Round discounts half up, in whole cents",
        changed_files=work["changed_files"],
        deleted=work["deleted"],
    )


def _report(request: Request) -> Reply:
    if request.outcome["status"] != "ok":
        return _give_up(request.outcome)
    pushed = request.outcome["data"]
    return say(
        "Discounts went through a float and lost a cent. The sub-run fixed that and the tests pass. "
        f"The fix is commit {pushed['commit'][:10]} on {pushed['branch']}."
    )


def _sub_report(request: Request) -> Reply:
    before, after = (_verdict(output) for output in (request.results[0], request.last_result))
    return say(
        "Cause: shop/floats.py:2 took the discount through a float and cut it off.\n"
        "Changed: shop/cart.py:4 now rounds half up in whole cents; shop/floats.py is removed; "
        "CHANGELOG.md:4 records the fix.\n"
        f"Checks: `make test`. Before: {before}. After: {after}.\n"
        "Open: nothing."
    )


def _verdict(output: str) -> str:
    found = re.search(r"^(OK|FAILED.*)$", output, re.MULTILINE)
    return found[1] if found else "no verdict"
