"""A receipt in plain words."""

from collections.abc import Mapping
from typing import Any

from runner.base.text import one_line
from runner.store.ledger import dollars

_MOST_HOSTS = 10


def in_words(receipt: Mapping[str, Any], digest: str, branch: str | None = None) -> dict[str, str]:
    """A line for each topic. With `branch`, the check is that of the commit last pushed there."""
    could, did, spent = receipt["could"], receipt["did"], receipt["spent"]
    pushes = [push for push in did["pushes"] if branch in (None, push["branch"])]
    policy = f"{_file(could['policy']['name'])} ({could['policy']['digest'][:19]})"
    if could["ceiling"]:
        policy += f", under the ceiling {_file(could['ceiling'])}"
    if could["policy"]["widened"]:
        policy += ", which is wider than the agent's own"
    estimated = (
        f", of which {dollars(spent['estimated_usd'])} is an estimate" if spent["estimated_usd"] else ""
    )
    lines = {
        "Check": _check(did, pushes[-1] if pushes else None),
        "Cost": f"{dollars(spent['usd'])}{estimated}",
        "Hosts reached": _hosts(did["hosts_reached"]),
        "Policy": policy,
    }
    if branch is None:
        approvers = {row["approver"] for row in did["actions"] if "approver" in row}
        lines = {
            "Started by": did["started_by"] or "",
            **lines,
            "Approved by": "; ".join(sorted(approvers)),
            "Pushed": ", ".join(f"{push['commit'][:12]} to {push['branch']}" for push in pushes),
            "Sealed": f"{receipt['sealed']}, as number {receipt['number']} of this install",
        }
    return {topic: one_line(text, 1000) for topic, text in {**lines, "Receipt": digest}.items() if text}


def _file(name: str) -> str:
    return name.rpartition("/")[2]


def _check(did: Mapping[str, Any], push: Mapping[str, Any] | None) -> str:
    tree = push["tree"] if push else did["checked_tree"]
    found = [check for check in did["checks"] if check["tree"] == tree]
    what = f"commit {push['commit'][:12]}" if push else "the changes"
    if not found:
        return f"the host has not checked {what}"
    check, tests = found[-1], len(found[-1]["changed_tests"])
    edits = f", and the change edits {tests} test file{'s' * (tests > 1)}" if tests else ""
    return f"{'passed' if check['passed'] else 'failed'} on {what} ({one_line(check['command'])}){edits}"


def _hosts(hosts: Mapping[str, int]) -> str:
    more = f" and {len(hosts) - _MOST_HOSTS} more" if len(hosts) > _MOST_HOSTS else ""
    return ", ".join(list(hosts)[:_MOST_HOSTS]) + more or "none"
