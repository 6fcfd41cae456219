"""`init`."""

from typing import Annotated

import typer

from runner.base.errors import UsageError
from runner.cli.common import Json, commands, examples, note, print_json, say
from runner.config.locate import config_path
from runner.install import init as drafting
from runner.install.git_hosts import ask_git
from runner.install.indexes import find_indexes
from runner.install.takeover import take_over

app = commands()


@app.command(
    epilog=examples(
        "covey init", "covey init --offline", "covey init --force --git https://git.example.com/team/"
    )
)
def init(
    git: Annotated[
        list[str] | None,
        typer.Option(
            "--git", metavar="URL", help="Let runs read this private group or repository. May be repeated."
        ),
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no index for its download hosts, and resolve no name.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the policy. Settings are never replaced.")
    ] = False,
    provider: Annotated[
        bool, typer.Option("--provider", help="Only print the settings that match this host's Claude Code.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write first settings, and a policy that opens each language's package index for reading."""

    own = take_over()
    if provider:
        note("\n".join(own.notes) or "This host's Claude Code has no set-up to take over.")
        return print_json({"text": own.text(), "notes": own.notes}) if as_json else say(own.text())
    settings = config_path()
    policy = settings.with_name(drafting.POLICY_FILE)
    if policy == settings:
        raise UsageError(f"COVEY_CONFIG names {policy}, where the policy goes. Call the settings covey.toml.")
    if settings.exists() and policy.exists() and not force:
        raise UsageError(f"{settings} and {policy} exist. To replace the policy, run `covey init --force`.")
    git_hosts = ask_git(git or ())
    note("Asking pip, uv, npm, cargo, Go, Gradle, Maven and conda which hosts they use ...")
    found = drafting.draft(
        [*find_indexes(offline=offline).items(), ("git", git_hosts)], None if offline else drafting.resolve
    )
    found.model_text = own.text()
    mode = 0o600 if own.is_private else 0o666
    written = {
        policy: drafting.write(policy, drafting.policy_text(found), replace=force),
        settings: drafting.write(settings, drafting.settings_text(found), replace=False, mode=mode),
    }
    if written[settings]:
        found.notes += own.notes
    else:
        ca = f' and ca_file = "{found.ca_file}"' if found.ca_file else ""
        found.notes.append(
            f'The settings were kept. Check that they start with policy = "{policy.name}"{ca}.'
        )
        if found.model_text:
            found.notes.append("`covey init --provider` prints those that match this host's Claude Code.")
        if tables := drafting.credentials_text(found).strip():
            found.notes.append(f"They also need these tables:\n{tables}")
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
    lines += [
        f"  {'redirects' if rule.redirect else 'reads'} {rule.host}:{rule.ports[0]} ({rule.why})"
        for rule in rules
    ]
    lines += [f"  reads {rule.host}:{rule.ports[0]} ({rule.why}), only while preparing" for rule in for_setup]
    return say(
        "\n".join(
            [*lines, *found.notes, "Next: review both files, then run `covey audit` and `covey doctor`."]
        )
    )
