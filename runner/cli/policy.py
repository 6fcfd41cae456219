"""`policy show`, `explain`, `check` and `diff`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from runner.audit.check import check_file
from runner.audit.explain import is_action
from runner.audit.question import Question
from runner.audit.sarif import sarif
from runner.audit.show import effective
from runner.base.errors import RefusedError, UsageError
from runner.cli.common import AgentName, Json, commands, examples, note, print_json, say
from runner.cli.policy_text import print_changes, print_explanation, print_findings, print_policy
from runner.config.forges import FORGES
from runner.config.load import load_settings
from runner.config.settings import Settings
from runner.policy import diff as comparing
from runner.policy.catalog import has_project, is_bridged
from runner.policy.guards import ActionCall
from runner.policy.load import load_policy
from runner.policy.schema import policy_schema

app = commands()
policy_app = commands("Review a policy: what it allows, why, and whether it holds.")
app.add_typer(policy_app, name="policy")

_POLICY_HELP = "A shipped policy's name, or a file."
PolicyArgument = Annotated[str, typer.Argument(metavar="POLICY", help=_POLICY_HELP)]
ProjectName = Annotated[
    str | None, typer.Option("--project", help="A project, whose own policy then applies.")
]


def _settings() -> Settings:
    settings = load_settings()
    for warning in settings.warnings:
        note(f"covey: {warning}")
    return settings


@policy_app.command(
    epilog=examples(
        "covey policy show foreign",
        "covey policy show --agent night --project shop",
        "covey policy show --schema > policy.schema.json",
    )
)
def show(
    policy: Annotated[
        str | None, typer.Argument(metavar="[POLICY]", help=f"{_POLICY_HELP} The agent's by default.")
    ] = None,
    agent: AgentName = None,
    project: ProjectName = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of policy files.")] = False,
    as_json: Json = False,
) -> None:
    """Print the effective policy, each value's source, and what a hostile repository can still do."""
    if schema:
        return print_json(policy_schema())

    settings = _settings()
    servers = settings.agent(agent).mcp if agent else None
    try:
        holding = Question(settings, policy, agent, project).of_runs()
    except RefusedError as error:
        if policy is None or agent or project:
            raise
        note(f"covey: {error}")
        holding = load_policy(policy)
    shown = effective(
        holding,
        project=project,
        forge=settings.project(project).forge if project else None,
        servers=settings.mcp if servers is None else servers,
        own_ca=settings.ca_file is not None,
    )
    return print_json(shown) if as_json else print_policy(shown)


@policy_app.command(
    epilog=examples(
        "covey policy explain team.toml https://docs.example.com/guide",
        "covey policy explain docs.example.com --agent night --project shop",
        "covey policy explain default git:commit --as outer --path .gitlab-ci.yml",
    )
)
def explain(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[POLICY] TARGET",
            help="A policy, which is the agent's by default; then HOST:PORT, a URL or SYSTEM:ACTION.",
        ),
    ],
    kind: Annotated[
        Literal["outer", "sub", "setup"], typer.Option("--as", help="The run that asks.")
    ] = "sub",
    agent: AgentName = None,
    project: ProjectName = None,
    params: Annotated[
        list[str] | None,
        typer.Option("--param", metavar="KEY=VALUE", help="A param of the call. Repeatable."),
    ] = None,
    paths: Annotated[
        list[str] | None, typer.Option("--path", metavar="PATH", help="A path of the commit. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the decision on a connection or an action, with its rule. Connects to nothing."""

    if len(words) > 2:
        raise UsageError("Give one target, and at most one policy before it.")
    settings, target = _settings(), words[-1].strip()
    if (params or paths) and not is_action(target):
        raise UsageError(f"--param and --path describe an action, and {target} is none. Leave them out.")
    asked = _call(settings, target, project, params or [], paths or []) if is_action(target) else target
    answer = Question(settings, words[0] if words[1:] else None, agent, project).explain(kind, asked)
    return print_json(answer.as_json()) if as_json else print_explanation(answer)


def _call(
    settings: Settings, action: str, project: str | None, pairs: list[str], paths: list[str]
) -> ActionCall:
    params: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--param {pair} has no value. Write it as KEY=VALUE.")
        params.setdefault(key, []).append(value)
    system = action.partition(":")[0]
    listed = settings.projects.get(project or "")
    forge = listed.forge if listed else system if system in FORGES else None
    bridged = is_bridged(action, settings.mcp)
    return ActionCall(
        action, params, project if has_project(action) and not bridged else None, forge, tuple(paths), bridged
    )


@policy_app.command(
    epilog=examples(
        "covey policy check policies/*.toml", "covey policy check team.toml --sarif > policy.sarif"
    )
)
def check(
    policies: Annotated[
        list[str], typer.Argument(metavar="POLICY...", help="Shipped policies' names, or files.")
    ],
    fail_on: Annotated[
        Literal["low", "medium", "high"],
        typer.Option(help="Exit with 1 on a finding of this severity or above."),
    ] = "medium",
    as_sarif: Annotated[bool, typer.Option("--sarif", help="Print SARIF, for code scanning.")] = False,
    as_json: Json = False,
) -> None:
    """Find errors, risks and rules without effect. Exits with 2 if a policy cannot be loaded."""

    if as_json and as_sarif:
        raise UsageError("--json and --sarif exclude each other. Give one of them.")
    settings = _settings()
    findings = list(dict.fromkeys(finding for name in policies for finding in check_file(name, settings)))
    failed = any(finding.reaches(fail_on) for finding in findings)
    invalid = [finding for finding in findings if finding.id == "invalid-policy"]
    if as_sarif:
        print_json(sarif(findings, Path.cwd()))
    elif as_json:
        print_json({"ok": not failed, "findings": [finding.as_json() for finding in findings]})
    elif rest := [finding.as_json() for finding in findings if finding not in invalid]:
        print_findings(rest)
    elif not invalid:
        say("No findings.", color="green")
    for finding in invalid:
        note(f"covey: {finding.origin}: {finding.message}")
    raise typer.Exit(2 if invalid else int(failed))


@policy_app.command(
    epilog=examples("covey policy diff default trusted", "covey policy diff old.toml new.toml")
)
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_POLICY_HELP)],
    new: Annotated[str, typer.Argument(metavar="NEW", help=_POLICY_HELP)],
    as_json: Json = False,
) -> None:
    """Compare two policies by meaning. Exits with 1 if NEW is wider in anything."""

    changes = comparing.diff(load_policy(old), load_policy(new))
    wider = any(change.direction == "wider" for change in changes)
    if as_json:
        print_json({"wider": wider, "changes": [asdict(change) for change in changes]})
    else:
        print_changes(changes)
    raise typer.Exit(int(wider))
