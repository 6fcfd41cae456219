"""`audit`."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from runner.app import App
from runner.audit import report as reporting
from runner.audit.export import Export
from runner.base.errors import UsageError
from runner.base.units import format_duration, read_since
from runner.cli.common import Json, Since, commands, examples, print_json, say
from runner.cli.policy_text import print_findings, section, short

app = commands()

_Cells = tuple[str, str, str]


@app.command(
    epilog=examples("covey audit", "covey audit --json > audit.json", "covey audit --events --since 12h -f")
)
def audit(
    events: Annotated[bool, typer.Option("--events", help="Print every decision, as JSON Lines.")] = False,
    since: Since = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on with new events as they come.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Report on the whole install: agents, projects, policies, credentials and what runs on the host.

    Prints no secret and connects to nothing. Exits with 1 if it lists a problem.
    """
    if events:
        return _print_events(Export(App().state, read_since(since) if since else 0), follow)
    if since or follow:
        raise UsageError("--since and --follow are for the events. Add --events.")
    covey = App()
    report = reporting.audit(covey.settings, covey.backend)
    if as_json:
        print_json(report)
    else:
        _print_audit(report)
    raise typer.Exit(1 if report["problems"] else 0)


def _print_events(export: Export, follow: bool) -> None:
    while True:
        for event in export.new():
            print(json.dumps(event))
        if not follow:
            return
        sys.stdout.flush()
        time.sleep(0.5)


def _print_audit(report: Mapping[str, Any]) -> None:

    none = [("none", "", "")]
    say("Audit of this install", bold=True)
    section("Host", _host_rows(report))
    section("Agents", [row for agent in report["agents"] for row in _agent_rows(agent)])
    section("Projects", [row for project in report["projects"] for row in _project_rows(project)] or none)
    for kind in ("triggers", "heartbeats"):
        section(kind.capitalize(), [row for one in report[kind] for row in _unattended_rows(one)] or none)
    section("Credentials, all kept on the host", map(_credential_row, report["credentials"]))
    section("MCP servers", [row for server in report["mcp"] for row in _server_rows(server)] or none)
    for policy in report["policies"]:
        say(f"\nPolicy {short(policy['name'])}", bold=True)
        say(f"  {policy['digest']}" + ("" if policy["findings"] else "\n  No findings."))
        print_findings(policy["findings"], "  ")
    for warning in report["warnings"]:
        say(f"\nWarning: {warning}", color="yellow")
    for problem in report["problems"]:
        say(f"\nProblem: {problem}", color="red")


def _host_rows(report: Mapping[str, Any]) -> Iterator[_Cells]:

    yield "settings", report["settings"] or "no file; `covey init` writes one", ""
    yield "state", report["state_dir"], ""
    yield "ceiling", report["ceiling"] or "none", ""
    yield from ((name, url, "") for name, url in report["outbound"].items() if url)
    yield "service", "{host}:{port}".format(**report["service"]), ""
    yield from (("users", f"{name}: {', '.join(roles)}", "") for name, roles in report["users"].items())
    if report["oidc"]:
        yield "sign-in", report["oidc"]["issuer"], ""
    for what, seconds in report["retention"].items():
        yield "retention", f"{what} for {format_duration(seconds)}", ""
    yield "claude code", report["claude_code"] or "unknown", ""
    yield "engine", report["engine"]["address"], ""
    yield "engine", report["engine"]["means"], ""
    if selinux := report["engine"]["selinux"]:
        yield "SELinux", f"sandboxes are {selinux}", ""


def _agent_rows(agent: Mapping[str, Any]) -> Iterator[_Cells]:
    name, unusable = agent["name"], "none that can be used"
    limits = {"a task": agent["budget_usd"], "a day": agent["daily_usd"]}
    if agent["max_usd"] != agent["budget_usd"]:
        limits["if a person names it"] = agent["max_usd"]
    if agent["daily_usd"] is None:
        limits["a day under the service"] = agent["served_daily_usd"]
    yield name, f"policy: {agent['policy'] or unusable}", ""
    yield name, _spends(limits), ""
    if own := agent["harness_dir"]:
        yield name, f"harness_dir {own['path']}: {own['holds'] or 'it cannot be used'}", ""
    for project in agent["projects"]:
        harness = f", harness {project['harness']}" if project["policy"] else ""
        yield name, f"project {project['name']}: policy {project['policy'] or unusable}{harness}", ""
    if agent["mcp"]:
        yield name, f"MCP servers, as far as guards allow: {', '.join(agent['mcp'])}", ""
    for beat in agent["heartbeats"]:
        yield name, f"heartbeat {beat['cron']}: {beat['task']}", ""


def _spends(limits: Mapping[str, float | None]) -> str:
    amounts = (f"{'any amount' if usd is None else f'${usd:g}'} {per}" for per, usd in limits.items())
    return f"spends: {', '.join(amounts)}"


def _unattended_rows(one: Mapping[str, Any]) -> Iterator[_Cells]:
    name = one.get("project") or one["name"]
    causes = [f"the {key} {one[key]}" for key in ("label", "mention", "cron") if one.get(key)]
    yield name, f"for agent {one['agent']}, on {' or '.join(causes) or 'reviews of its pull requests'}", ""
    yield name, f"projects: {', '.join(one['projects']) or 'none'}", ""
    yield name, f"MCP servers: {', '.join(one['mcp']) or 'none'}", ""
    limits = {"each time, with all that it queues": one["budget_usd"], "a day": one["daily_usd"]}
    if "project" in one:
        yield name, f"steered by: {', '.join(['people with write access', *one['bots']])}", ""
        yield name, f"follow-ups in a row that no person has asked for: {one['max_follow_ups']}", ""
        if one["max_usd"] != one["budget_usd"]:
            limits["each time if one of them names it"] = one["max_usd"]
    yield name, _spends(limits), ""
    for finding in one["findings"]:
        yield name, f"finding ({finding['severity']}): {finding['message']} {finding['fix']}", ""


def _project_rows(project: Mapping[str, Any]) -> Iterator[_Cells]:
    name = project["name"]
    yield name, project["url"], ""
    yield from (
        (name, f"{key}: {project[key]}", "")
        for key in ("forge", "visibility", "policy", "image", "setup", "check")
        if project[key]
    )
    for key in ("tools", "packages", "env", "services"):
        if project[key]:
            yield name, f"{key}: {', '.join(project[key])}", ""
    if project["forge"]:
        filters = "; ".join(
            f"{key} {', '.join(values)}" for key, values in project["issues"].items() if values
        )
        yield name, f"issues that reach the agent: {filters or 'all, by anyone who can write one'}", ""


def _credential_row(credential: Mapping[str, Any]) -> _Cells:
    missing = "" if credential["present"] else ", which is missing"
    return "from", f"{credential['source']}{missing}, for {credential['for']}", ""


def _server_rows(server: Mapping[str, Any]) -> Iterator[_Cells]:
    if server["command"]:
        yield server["name"], f"runs on the host, outside any sandbox: {server['command']}", ""
        yield server["name"], f"variables: {', '.join(server['variables']) or 'none'}", ""
    else:
        yield server["name"], f"called from the host: {server['url']}", ""
