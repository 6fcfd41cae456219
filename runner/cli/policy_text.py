"""The policy commands' reports, for a terminal."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from runner.audit.explain import Explanation
from runner.base.text import one_line
from runner.base.units import format_duration, format_size
from runner.cli.common import say
from runner.policy.diff import Change
from runner.policy.implied import implied_paths

_Cells = tuple[str, str, str]
"""A label, a value, and the value's source."""

_COLORS = {
    **dict.fromkeys(("allow", "narrower"), "green"),
    **dict.fromkeys(("approve", "medium"), "yellow"),
    **dict.fromkeys(("deny", "wider", "high"), "red"),
}
_VALUE_WIDTH = 72


def short(origin: str) -> str:
    """A place, without the working directory."""
    return origin.removeprefix(os.path.join(os.getcwd(), ""))


def section(title: str, rows: Iterable[_Cells]) -> None:
    """A label that repeats is printed once, and a long value is wrapped."""
    say(f"\n{title}", bold=True)
    previous = None
    for label, value, source in rows:
        first, *rest = textwrap.wrap(value, _VALUE_WIDTH, break_on_hyphens=False, break_long_words=False) or [
            ""
        ]
        say(f"  {'' if label == previous else label:<14} {first:<{_VALUE_WIDTH}}  {short(source)}".rstrip())
        for line in rest:
            say(f"{'':<19}{line}")
        previous = label


def print_policy(shown: Mapping[str, Any]) -> None:
    chosen = f", named by {shown['chosen_by']}" if shown["chosen_by"] else ""
    say(f"Policy {short(shown['name'])}{chosen}", bold=True)
    say(shown["digest"])
    section("Task", _task_rows(shown))
    section("Outer run", _run_rows(shown, "outer"))
    section("Sub-run", _run_rows(shown, "sub"))
    setup = [("egress", _rule_text(rule), rule["origin"]) for rule in shown["setup"]["egress"]]
    section(
        "Tools and setup, besides the sub-run's", setup or [_row(shown, "egress", "setup.egress", "none")]
    )
    section("Guards", [row for guard in shown["guard"] for row in _guard_rows(guard)] or [("none", "", "")])
    say("\nA hostile repository can still", bold=True)
    for line in shown["in_reach"]:
        say(f"  - {line}")


def _row(shown: Mapping[str, Any], label: str, key: str, value: object) -> _Cells:
    return label, str(value), shown["sources"].get(key, "default")


def _task_rows(shown: Mapping[str, Any]) -> Iterator[_Cells]:
    usd, models = shown["budget"]["usd"], shown["models"]
    yield _row(shown, "budget", "budget.usd", "none" if usd is None else f"${usd:g}")
    if (most := shown["budget"]["max_usd"]) is not None:
        yield _row(shown, "most to name", "budget.max_usd", f"${most:g}")
    yield _row(shown, "runtime", "runtime", shown["runtime"])
    yield _row(shown, "models", "models.allow", ", ".join(models["allow"]) or "none")
    yield _row(
        shown, "provider tools", "models.provider_tools", ", ".join(models["provider_tools"]) or "none"
    )
    yield _row(shown, "outage wait", "models.outage_wait", format_duration(models["outage_wait"]))
    for model, price in models["prices"].items():
        rates = ", ".join(f"{kind} ${rate:g}" for kind, rate in price.items() if rate is not None)
        yield _row(shown, "prices", f"models.prices.{model}.input", f"{model}: {rates}")
    who = "by someone who did not start the task" if shown["approvals"]["others"] else "by any approver"
    yield _row(shown, "approvals", "approvals.others", who)
    for key, what in (("branches", "a special or another task's branch"), ("secrets", "a secret")):
        is_needed = shown["approvals"][key]
        yield _row(
            shown, "approvals", f"approvals.{key}", f"{'needed' if is_needed else 'not needed'} for {what}"
        )
    for key, value in shown["team"].items():
        yield _row(
            shown,
            "team",
            f"team.{key}",
            f"{key} {format_duration(value) if key.endswith('_after') else value}",
        )


def _run_rows(shown: Mapping[str, Any], kind: str) -> Iterator[_Cells]:
    run = shown[kind]
    for key in ("harness", "home", "continuations"):
        if key in run:
            yield _row(shown, key, f"{kind}.{key}", run[key])
    yield _row(
        shown, "turns", f"{kind}.max_turns", "{default} by default, {most} at most".format(**run["turns"])
    )
    for key, value in run["limits"].items():
        if value is None:
            continue
        text = (
            format_size(value)
            if key in ("memory", "disk")
            else format_duration(value)
            if key == "timeout"
            else f"{value:g}"
        )
        yield _row(shown, "limits", f"{kind}.limits.{key}", f"{key} {text}")
    yield from [("egress", _rule_text(rule), rule["origin"]) for rule in run["egress"]] or [
        _row(shown, "egress", f"{kind}.egress", "none")
    ]
    for name in sorted(run["env"].keys() - run["environment"].keys()):
        yield _row(shown, "indexes", f"{kind}.env.{name}", f"{name}={run['env'][name]}")
    yield from _action_rows(run["actions"])
    for mount in run["mounts"]:
        yield "mounts", f"{'rw' if mount['writable'] else 'ro'} {mount['target']}: {mount['what']}", "runner"
    for name, value in run["environment"].items():
        yield "environment", f"{name}={value}", shown["sources"].get(f"{kind}.env.{name}", "runner")


def _action_rows(actions: Sequence[Mapping[str, Any]]) -> Iterator[_Cells]:
    groups: dict[tuple[str, str, str], list[str]] = {}
    for row in actions:
        others = " or ".join(dict.fromkeys(other["decision"] for other in row["unless"]))
        key = (
            row["decision"],
            f", or {others} for some calls" if others else "",
            row["rule"] or "default",
        )
        groups.setdefault(key, []).append(row["action"])
    for (decision, unless, source), names in groups.items():
        yield "actions", f"{decision}{unless}: {', '.join(names)}", source
    if not actions:
        yield "actions", "none: it has no action port", "runner"


def _guard_rows(guard: Mapping[str, Any]) -> Iterator[_Cells]:
    yield guard["effect"], _rule_text(guard), guard["origin"]
    if implied := implied_paths(guard["when"].get("paths", ())) * (guard["effect"] != "allow"):
        yield "", f"and so also: {' | '.join(implied)}", "runner"
    if guard["why"]:
        yield "", f"why: {guard['why']}", ""


def _rule_text(rule: Mapping[str, Any]) -> str:
    if "action" in rule:
        when = " and ".join(f"{key} is {' | '.join(globs)}" for key, globs in rule["when"].items())
        return f"{rule['action']} when {when}" if when else str(rule["action"])
    route = f", to {rule['to']}" if rule["to"] else ", private addresses too" if rule["private"] else ""
    route += f", forwarded from 127.0.0.1:{rule['forward']}" if rule["forward"] else ""
    route += ", read-only" if rule["read_only"] else ""
    route += f", redirected to {rule['redirect']}" if rule["redirect"] else ""
    if rule["credential"]:
        route += f", with the credential {rule['credential']} for {', '.join(['reading', *rule['methods']])}"
    why = f" ({rule['why']})" if rule["why"] else ""
    return f"{rule['host']} on {', '.join(map(str, rule['ports']))}{route}{why}"


def print_explanation(answer: Explanation) -> None:
    run = {"sub": "a sub-run", "outer": "an outer run", "setup": "the setup"}[answer.run]
    say(f"{answer.decision}: {answer.target} for {run}", color=_COLORS[answer.decision], bold=True)
    say(answer.reason)
    for label, rule in (("Rule", answer.rule), ("Nearest miss", answer.nearest_miss)):
        if rule:
            say(f"{label}: {short(rule.origin)}: {one_line(_rule_text(rule.model_dump()), 120)}")


def print_findings(findings: Iterable[Mapping[str, Any]], indent: str = "") -> None:
    for finding in findings:
        where = short(finding["file"] or "") + (f":{finding['line']}" if finding["line"] else "")
        say(
            f"{indent}{where}: {finding['severity']}: {finding['id']}", color=_COLORS.get(finding["severity"])
        )
        say(f"{indent}  {finding['message']}\n{indent}  {finding['remedy']}")


def print_changes(changes: Sequence["Change"]) -> None:
    for change in changes:
        origin = f"  ({short(change.origin)})" if change.origin else ""
        say(f"{change.direction:<9} {change.key}{origin}", color=_COLORS[change.direction])
        more, less = ("new", "old") if change.direction == "wider" else ("old", "new")
        example = one_line(change.example, 400).replace("(the other ", f"(the {less} one ")
        say(f"{'':<9} Only the {more} policy allows this: {example}")
    wider = sum(change.direction == "wider" for change in changes)
    say(f"\n{wider} wider, {len(changes) - wider} narrower." if changes else "The two allow the same.")
