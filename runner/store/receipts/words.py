"""A receipt in plain words."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from runner.base.state import shipped
from runner.base.text import one_line
from runner.base.verdicts import VERDICTS, Verdict, standing
from runner.store.ledger import dollars

_MOST_HOSTS = 10


def in_words(receipt: Mapping[str, Any], digest: str) -> dict[str, str]:
    """A line for each topic, for the install's own people."""
    did = receipt["did"]
    approvers = {row["approver"] for row in did["actions"] if "approver" in row}
    lines = {
        "Started by": did["started_by"] or "",
        "At the terminal": "; ".join(sorted({one["user"] for one in did.get("attached", ())})),
        **_check(receipt, did["pushes"], is_of_all=True),
        "Cost": _cost(receipt["spent"]),
        "Hosts reached": _hosts(did["hosts_reached"]),
        "Policy": _policy(receipt["could"], did["pushes"], _file),
        "Harness": "; ".join(
            f"{one['path']} ({one['digest'][:19]})" for one in receipt["could"].get("harness_dirs", ())
        ),
        "Approved by": "; ".join(sorted(approvers)),
        "Pushed": ", ".join(f"{push['commit'][:12]} to {push['branch']}" for push in did["pushes"]),
        "Sealed": f"{receipt['sealed']}, as number {receipt['number']} of this install",
    }
    return _with_digest(lines, digest)


def in_words_for_a_request(
    receipt: Mapping[str, Any], digest: str, url: str, branch: str, *, is_private: bool
) -> dict[str, str]:
    """Of that branch's head. Only a private repository is told the names of hosts and of policies."""
    did = receipt["did"]
    pushes = [push for push in did["pushes"] if (push["url"], push["branch"]) == (url, branch)]
    checks = [public_check(check) for check in did["checks"]]
    hosts = did["hosts_reached"]
    lines = {
        **_check({"did": {**did, "checks": checks}}, pushes, is_of_all=False),
        "Cost": _cost(receipt["spent"]),
        "Hosts reached": _hosts(hosts) if is_private or not hosts else str(len(hosts)),
        "Policy": _policy(receipt["could"], pushes, _file if is_private else public_name),
    }
    return _with_digest(lines, digest)


def public_check(check: Mapping[str, Any]) -> dict[str, Any]:
    """Without a command from the settings. In an older receipt, the summary too may quote an error."""
    shown = {key: value for key, value in check.items() if key != "summary" or "is_projects_own" in check}
    return shown | {"command": check["command"] if check.get("is_projects_own") else ""}


def public_name(policy: str) -> str:
    is_shipped = policy in (path.stem for path in shipped("policies").glob("*.toml"))
    return policy if is_shipped else "one of the install's own"


def _with_digest(lines: Mapping[str, str], digest: str) -> dict[str, str]:
    return {topic: one_line(text, 2000) for topic, text in {**lines, "Receipt": digest}.items() if text}


def _cost(spent: Mapping[str, Any]) -> str:
    def rounded(key: str) -> str:
        """To the nearest, as a task's summary has it. `dollars` alone rounds down."""
        return dollars(round(spent[key], 4))

    estimate = f", of which {rounded('estimated_usd')} is an estimate"
    total = f"; {rounded('total_usd')} with all under its budget" if "total_usd" in spent else ""
    return rounded("usd") + estimate * bool(spent["estimated_usd"]) + total


def _policy(could: Mapping[str, Any], pushes: list[Any], named: Callable[[str], str]) -> str:
    policy = f"{named(could['policy']['name'])} ({could['policy']['digest'][:19]})"
    if could["ceiling"]:
        policy += f", under {named(could['ceiling'])} as the ceiling"
    if could["policy"]["widened"]:
        policy += ", which is wider than the agent's own"
    if earlier := could.get("earlier"):
        policy += f"; earlier runs were under {', '.join(named(one['name']) for one in earlier)}"
    if pushes and (judging := pushes[-1].get("policy_digest", "")) not in ("", could["policy"]["digest"]):
        policy += f"; the push was judged under {named(pushes[-1]['policy'])} ({judging[:19]})"
    return policy


def _file(name: str) -> str:
    return name.rpartition("/")[2]


def check_of_push(checks: Sequence[Mapping[str, Any]], push: Mapping[str, Any]) -> Mapping[str, Any] | None:
    # Version 0.1.0 named neither the checkout nor the commit in a check.
    made_there = (one for one in checks if one.get("checkout") in (None, push.get("checkout")))
    own = [one for one in made_there if (one.get("commit") or one["tree"]) in (push["commit"], push["tree"])]
    return standing(
        own, lambda one: (one.get("target"), one["baseline"], verdict_of(one), one.get("former_target"))
    )


def verdict_of(check: Mapping[str, Any]) -> Verdict:
    return check.get("verdict") or ("passed" if check["passed"] else "failed")


def _check(receipt: Mapping[str, Any], pushes: list[Any], *, is_of_all: bool) -> dict[str, str]:
    """Of what was applied, or else of the worst among the heads that were pushed, or else of the changes."""
    did = receipt["did"]
    heads = {(push["url"], push["branch"]): push for push in pushes}.values()
    found = [
        (check_of_push(did["checks"], push), f"commit {push['commit'][:12]}") for push in reversed(heads)
    ]
    if is_applied := is_of_all and receipt.get("occasion") == "apply":
        tree = did["applied"][-1].get("offered", did["applied"][-1]["tree"])
    if is_applied or not found:
        tree = tree if is_applied else did["checked_tree"]
        found = [(next((one for one in reversed(did["checks"]) if one["tree"] == tree), None), "the changes")]
    order = (*VERDICTS[:1], "none", *VERDICTS[1:])
    check, what = max(found, key=lambda one: order.index(verdict_of(one[0]) if one[0] else "none"))
    if check is None:
        return {"Check": f"the host has not checked {what}"}
    line = f"{verdict_of(check)} on {what}" + (f" ({one_line(check['command'])})" if check["command"] else "")
    if what != "the changes" and check.get("target"):
        line += f", against {check['target']}"
    if "summary" not in check and (tests := len(check["changed_tests"])):
        line += f", and the change edits {tests} test file{'s' * (tests > 1)}"
    return {"Check": line, "Verdict": check.get("summary", "")}


def _hosts(hosts: Mapping[str, int]) -> str:
    more = f" and {len(hosts) - _MOST_HOSTS} more" if len(hosts) > _MOST_HOSTS else ""
    return ", ".join(list(hosts)[:_MOST_HOSTS]) + more or "none"
