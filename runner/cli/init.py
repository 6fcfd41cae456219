"""`init`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from runner.base.errors import UsageError
from runner.cli.common import Json, commands, examples, money, note, print_json, say
from runner.config.locate import config_path
from runner.install import init as drafting
from runner.install.git_hosts import ask_git
from runner.install.indexes import find_indexes
from runner.install.pasted import read_address
from runner.install.projects import Wish
from runner.install.settings_file import SettingsFile
from runner.install.takeover import take_over

app = commands()


@app.command(
    epilog=examples(
        "covey init",
        "covey init --project https://github.com/acme/shop --label covey --budget 5",
        "covey init --project git@git.example.com:team/shop.git --forge gitlab --token-env SHOP_TOKEN",
        "covey init --force --git https://git.example.com/team/",
    )
)
def init(
    project: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Add this repository: its page, its clone URL or a local path."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Its name; the repository's by default.")
    ] = None,
    forge: Annotated[
        Literal["github", "gitlab", "gitea", "forgejo"] | None,
        typer.Option(help="Its forge. By default the host's name tells, or the server is asked."),
    ] = None,
    token_env: Annotated[
        str | None,
        typer.Option(
            metavar="VAR",
            help="The variable with its token. By default GITHUB_TOKEN (GITHUB_ENTERPRISE_TOKEN for such a "
            "server), GITLAB_TOKEN or GITEA_TOKEN, unless a project on another server has that one.",
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Let this label on an issue start a task. It is made if it is missing.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="USD", parser=money, help="The money for each issue; the policy's by default."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check/--no-check", help="Prepare the project and run its tests, as by default.")
    ] = True,
    git: Annotated[
        list[str] | None,
        typer.Option(
            "--git", metavar="URL", help="Let runs read this private group or repository. May be repeated."
        ),
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no index and no forge. A project is added untried.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the policy. Settings are never replaced.")
    ] = False,
    provider: Annotated[
        bool, typer.Option("--provider", help="Only print the settings that match this host's Claude Code.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write first settings and a policy that opens the package indexes for reading, and add a project.

    It can be run again: it keeps every line and comment, and only adds what is missing.

    With --project it tries the remote and the token's rights, and adds the project if they work. Then it
    tries the label, and the tests in a sandbox, which needs no model. The exit status is 1 if a try failed.
    """
    if provider:
        own = take_over()
        note("\n".join(own.notes) or "This host's Claude Code has no set-up to take over.")
        return print_json({"text": own.text(), "notes": own.notes}) if as_json else say(own.text())
    wish = Wish(name, "gitea" if forge == "forgejo" else forge, token_env, label, budget)
    if project is None and wish != Wish():
        raise UsageError("--name, --forge, --token-env, --label and --budget need --project URL. Add that.")
    address = None if project is None else read_address(project)
    result, lines = _first_files(settings := config_path(), git or [], offline=offline, force=force)
    if not as_json:
        say("\n".join(lines))
    if address:
        from runner.cli.init_project import add_and_try

        result |= add_and_try(settings, address, wish, offline=offline, check=check, quiet=as_json)
    elif not as_json:
        say("Next: review both files, then run `covey doctor`. `covey init --project URL` adds a project.")
    if as_json:
        print_json(result)
    raise typer.Exit(0 if result.get("ok", True) else 1)


def _first_files(
    settings: Path, git: list[str], *, offline: bool, force: bool
) -> tuple[dict[str, Any], list[str]]:
    """Writes the settings and the policy, where they are missing. Returns that as JSON, and in words."""
    policy = settings.with_name(drafting.POLICY_FILE)
    if policy == settings:
        raise UsageError(f"COVEY_CONFIG names {policy}, where the policy goes. Call the settings covey.toml.")
    if git and policy.exists() and not force:
        raise UsageError(f"--git changes the policy, and {policy} exists. Add --force to replace it.")
    kept = SettingsFile.read(settings) if settings.exists() else None
    found, written, added = drafting.Draft(), {policy: False, settings: False}, tuple[str, ...]()
    if force or not (kept and (policy.exists() or (_names_another(kept, policy) and not git))):
        own, git_hosts = take_over(), ask_git(git)
        note("Asking pip, uv, npm, cargo, Go, Gradle, Maven and conda which hosts they use ...")
        setups = [*find_indexes(offline=offline).items(), ("git", git_hosts)]
        found = drafting.draft(setups, None if offline else drafting.resolve)
        found.model_text = own.text()
        written[policy] = drafting.write(policy, drafting.policy_text(found), replace=force)
        if kept:
            added = _connect(kept, policy, found)
        else:
            mode = 0o600 if own.is_private else 0o666
            written[settings] = drafting.write(
                settings, drafting.settings_text(found), replace=False, mode=mode
            )
            found.notes += own.notes
    rules = found.egress.values() if written[policy] else ()
    for_setup = found.setup_egress if written[policy] else []
    lines = [f"{'Wrote' if done else 'Kept'} {path}" for path, done in written.items() if path.exists()]
    lines += [
        f"  {'redirects' if rule.redirect else 'reads'} {rule.host}:{rule.ports[0]} ({rule.why})"
        for rule in rules
    ]
    lines += [f"  reads {rule.host}:{rule.ports[0]} ({rule.why}), only while preparing" for rule in for_setup]
    found.notes += [f"Added {said}" for said in added]
    result = {
        "settings": str(settings),
        "policy": str(policy),
        "written": [str(path) for path, done in written.items() if done],
        "egress": [rule.model_dump(exclude={"origin"}) for rule in rules],
        "setup_egress": [rule.model_dump(exclude={"origin"}) for rule in for_setup],
        "notes": found.notes,
    }
    return result, [*lines, *found.notes]


def _names_another(file: SettingsFile, policy: Path) -> bool:
    named = file.file.data.get("policy")
    return named is not None and file.path.parent / str(named) != policy


def _connect(file: SettingsFile, policy: Path, found: drafting.Draft) -> tuple[str, ...]:
    """Gives settings that were there before what the new policy needs. Returns what was added."""
    if _names_another(file, policy):
        found.notes.append(
            f'The settings name another policy. To use this one, set policy = "{policy.name}".'
        )
    file = file.adding((), {"policy": policy.name} | ({"ca_file": found.ca_file} if found.ca_file else {}))
    for name, wanted in tomllib.loads(drafting.credentials_text(found)).get("credentials", {}).items():
        if (held := file.table(("credentials", name))) is None:
            file = file.adding(("credentials", name), wanted)
        elif (paths := wanted.get("paths")) and held.get("paths", paths) != paths:
            found.notes.append(
                f"[credentials.{name}] was kept. Check that its `paths` hold {', '.join(paths)}."
            )
    if found.model_text:
        found.notes.append("`covey init --provider` prints the settings that match this host's Claude Code.")
    file.save()
    return file.added
