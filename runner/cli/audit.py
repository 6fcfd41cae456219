"""`audit` and `init`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from runner.cli.common import Json, examples, note, print_json, say
from runner.errors import UsageError

app = typer.Typer()

Row = tuple[str, str, str]


@app.command(epilog=examples("covey audit", "covey audit --json > audit.json"))
def audit(as_json: Json = False) -> None:
    """Report on the whole install: agents, projects, policies, credentials and what runs on the host.

    Prints no secret and connects to nothing. Exits with 1 if it lists a problem.
    """
    from runner.audit import install
    from runner.settings import load_settings

    report = install.audit(load_settings())
    if as_json:
        print_json(report)
    else:
        _print_audit(report)
    raise typer.Exit(1 if report["problems"] else 0)


def _print_audit(report: Mapping[str, Any]) -> None:
    from runner.cli.policy_text import print_findings, section, short

    none = [("none", "", "")]
    say("Audit of this install", bold=True)
    section("Host", _host_rows(report))
    section("Agents", [row for agent in report["agents"] for row in _agent_rows(agent)])
    section("Projects", [row for project in report["projects"] for row in _project_rows(project)] or none)
    section("Credentials, all kept on the host", map(_credential_row, report["credentials"]))
    section("MCP servers", [row for server in report["mcp"] for row in _server_rows(server)] or none)
    for policy in report["policies"]:
        say(f"\nPolicy {short(policy['name'])}", bold=True)
        say(f"  {policy['digest']}" + ("" if policy["findings"] else "\n  No findings."))
        print_findings(policy["findings"], "  ")
    for problem in report["problems"]:
        say(f"\nProblem: {problem}", color="red")


def _host_rows(report: Mapping[str, Any]) -> Iterator[Row]:
    from runner.units import format_duration

    yield "settings", report["settings"] or "no file; `covey init` writes one", ""
    yield "state", report["state_dir"], ""
    yield "ceiling", report["ceiling"] or "none", ""
    yield from ((name, url, "") for name, url in report["outbound"].items() if url)
    yield "service", "{host}:{port}".format(**report["service"]), ""
    for what, seconds in report["retention"].items():
        yield "retention", f"{what} for {format_duration(seconds)}", ""
    yield "engine", report["engine"]["address"], ""
    yield "engine", report["engine"]["means"], ""


def _agent_rows(agent: Mapping[str, Any]) -> Iterator[Row]:
    name, unusable = agent["name"], "none that can be used"
    limits = {"a task": agent["budget_usd"], "a day": agent["daily_usd"]}
    yield name, f"policy: {agent['policy'] or unusable}", ""
    yield (
        name,
        "spends: "
        + ", ".join(f"{'any amount' if usd is None else f'${usd:g}'} {per}" for per, usd in limits.items()),
        "",
    )
    for project in agent["projects"]:
        harness = f", harness {project['harness']}" if project["policy"] else ""
        yield name, f"project {project['name']}: policy {project['policy'] or unusable}{harness}", ""
    if agent["mcp"]:
        yield name, f"MCP servers, as far as guards allow: {', '.join(agent['mcp'])}", ""
    for beat in agent["heartbeats"]:
        yield name, f"heartbeat {beat['cron']}: {beat['task']}", ""


def _project_rows(project: Mapping[str, Any]) -> Iterator[Row]:
    name = project["name"]
    yield name, project["url"], ""
    yield from (
        (name, f"{key}: {project[key]}", "")
        for key in ("forge", "policy", "image", "setup", "check")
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


def _credential_row(credential: Mapping[str, Any]) -> Row:
    missing = "" if credential["present"] else ", which is missing"
    return "from", f"{credential['source']}{missing}, for {credential['for']}", ""


def _server_rows(server: Mapping[str, Any]) -> Iterator[Row]:
    if server["command"]:
        yield server["name"], f"runs on the host, outside any sandbox: {server['command']}", ""
        yield server["name"], f"variables: {', '.join(server['variables']) or 'none'}", ""
    else:
        yield server["name"], f"called from the host: {server['url']}", ""


@app.command(epilog=examples("covey init", "covey init --offline", "covey init --force"))
def init(
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no index for its download hosts, and resolve no name.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the policy. Settings are never replaced.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write first settings, and a policy that opens conda-forge and this host's package indexes."""
    from runner.audit import init as drafting
    from runner.audit.package_tools import ask_tools
    from runner.locate import config_path

    settings = config_path()
    policy = settings.with_name(drafting.POLICY_FILE)
    if policy == settings:
        raise UsageError(f"COVEY_CONFIG names {policy}, where the policy goes. Call the settings covey.toml.")
    if settings.exists() and policy.exists() and not force:
        raise UsageError(f"{settings} and {policy} exist. To replace the policy, run `covey init --force`.")
    note("Asking pip, npm, cargo, Go and conda which hosts they use ...")
    found = drafting.draft(ask_tools(offline=offline), None if offline else drafting.resolve)
    written = {
        policy: drafting.write(policy, drafting.policy_text(found), replace=force),
        settings: drafting.write(settings, drafting.settings_text(found), replace=False),
    }
    if not written[settings]:
        ca = f' and ca_file = "{found.ca_file}"' if found.ca_file else ""
        found.notes.append(
            f'The settings were kept. Check that they start with policy = "{policy.name}"{ca}.'
        )
    rules = found.egress.values() if written[policy] else ()
    for_setup = found.setup_egress if written[policy] else []
    if as_json:
        return print_json(
            {
                "settings": str(settings),
                "policy": str(policy),
                "written": [str(path) for path, done in written.items() if done],
                "egress": [rule.model_dump(exclude={"origin"}) for rule in rules],
                "setup_egress": [rule.model_dump(exclude={"origin"}) for rule in for_setup],
                "notes": found.notes,
            }
        )
    lines = [f"{'Wrote' if done else 'Kept'} {path}" for path, done in written.items()]
    lines += [f"  allows {rule.host}:{rule.ports[0]} ({rule.why})" for rule in rules]
    lines += [
        f"  allows {rule.host}:{rule.ports[0]} ({rule.why}), only while preparing" for rule in for_setup
    ]
    return say(
        "\n".join(
            [*lines, *found.notes, "Next: review both files, then run `covey audit` and `covey doctor`."]
        )
    )
