"""A team on the sample, as a script. Nobody calls team:report, and one member dies without a word."""

import json
import re
from collections.abc import Callable

from runner.demo import job
from runner.demo.script import Reply, Request, action, bash, fail, say
from runner.demo.scripted_api import ScriptedModel

OBJECTIVE = "Get the shop ready for its release: correct discounts, a README, and a look at its tests."

_CHECKOUT = "/home/agent/repos/shop-main"
_CODE = "Lead the work on the code: the discount fault, and a look at the tests."
_DOCS = "Lead the work on the documents: a README, and a check of the changelog."
_TESTS = "Count the tests of shop."
_README = "Give shop a README, on the branch docs/readme."
_WRITE_README = "Write a README.md that says how to run the tests."
_CHANGELOG = "Say what the changelog of shop holds."


def script_team(model: ScriptedModel) -> None:
    job.script_job(model)
    model.on(OBJECTIVE, _hire("code", _CODE, 3.5) + _hire("docs", _DOCS, 3.5), _supervise("code", "docs"))
    model.on(
        _CODE, _hire("fixer", job.TASK, 1.2) + _hire("tester", _TESTS, 1.2), _supervise("fixer", "tester")
    )
    model.on(
        _DOCS,
        _hire("writer", _README, 1.2) + _hire("reader", _CHANGELOG, 1.2, model="haiku"),
        _supervise("writer", "reader"),
    )
    check_out = action("git:checkout", project="shop")
    model.on(
        _TESTS,
        check_out,
        bash(f"grep -c 'def test' {_CHECKOUT}/tests/test_cart.py"),
        lambda request: say(f"The cart has {request.last_result.strip()} tests."),
    )
    model.on(
        _WRITE_README, bash("printf '# shop\\n\\nRun `make test`.\\n' > README.md"), say("Wrote README.md.")
    )
    model.on(_README, check_out, action("dev:agent", cwd=_CHECKOUT, task=_WRITE_README), _commit, _committed)
    model.on(
        _CHANGELOG,
        check_out,
        _read_changelog,
        lambda request: say(f"It holds: {request.last_result.strip()}"),
    )


def _hire(name: str, task: str, usd: float, **more: str) -> Reply:
    return action("team:hire", name=name, task=task, budget_usd=usd, **more)


def _supervise(*names: str) -> Callable[[Request], Reply]:
    """Reassigns whoever the runner reports as failed, and sums up the reports that really came."""

    def step(request: Request) -> Reply:
        text = request.text
        for name in re.findall(r"Final report of (\S+) \S+ written by the runner", text):
            if f"{name}-2" not in text and "has no successor" not in text:
                return action("team:reassign", member=name, reason="beyond_capability")
        done = dict(
            re.findall(r"Final report of ([a-z]+)\S* \S+ written by the member: done\.\n> (.*)", text)
        )
        if missing := [name for name in names if name not in done]:
            return say(f"Waiting for {' and '.join(missing)}.")
        return say(" ".join(done[name] for name in names))

    return step


def _read_changelog(request: Request) -> Reply:
    if "Hand-over" not in request.prompt:
        return fail(400, "The demo makes this member's model fail.")
    return bash(f"tail -n 1 {_CHECKOUT}/CHANGELOG.md | cut -c 3-")


def _commit(request: Request) -> Reply:
    lists = {key: request.outcome["data"][key] for key in ("changed_files", "deleted")}
    return action(
        "git:commit", checkout_path=_CHECKOUT, branch="docs/readme", message="Add a README", **lists
    )


def _committed(request: Request) -> Reply:
    if request.outcome["status"] != "ok":
        return say("COVEY_STATUS: " + json.dumps({"status": "failed", "result": str(request.outcome)}))
    return say(f"The README is on {request.outcome['data']['branch']}.")
