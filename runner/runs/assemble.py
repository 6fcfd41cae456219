"""Turns a RunSpec into a SandboxSpec: its directories, environment and program."""

from dataclasses import replace
from pathlib import Path

from runner.base.errors import UsageError
from runner.base.stored import read_record
from runner.checkout.core.layout import FORCE_ADDED, MERGED, Checkout
from runner.checkout.workspace import Workspace
from runner.claude.launch import Conversation, Launch, alias_env, base_env, launch
from runner.config.reserved import ACTION_PORT
from runner.environments.layers import layers_of
from runner.policy.resolve import call_policy
from runner.providers.credential import find_credential, placeholder_env
from runner.providers.dialect import aliases_at, default_tier
from runner.runs.attachments import with_attachments
from runner.runs.context import TaskContext
from runner.runs.harness_dir import with_harness_dir
from runner.runs.launcher import launcher
from runner.runs.policy import is_a_forks, with_sub
from runner.runs.reads import shared_with
from runner.runs.spec import Command, RunSpec
from runner.runs.terminal import in_terminal, set_aside, shell_with
from runner.runs.wiki.copy import Copy
from runner.store.events.decisions import SandboxMade
from runner.wall.clients import CA_BUNDLE, client_files, jdk_files
from runner.wall.environment import build_environment, ca_bundle
from runner.wall.indexes import client_setup
from runner.wall.layout import CHECKOUT, Source, mount_table
from runner.wall.mounts import own_directory
from runner.wall.spec import Gate, Mount, SandboxSpec, sandbox_user

_ORIGIN = "/opt/covey-origin"
"""Where a follow-up finds the checkout's clean .git, with the new commits of its branch."""
_OUTER_GIT = "/usr/local/bin/git"


def assemble(
    task: TaskContext, spec: RunSpec, gates: tuple[Gate, ...], authority: bytes
) -> tuple[SandboxSpec, Launch]:
    """The sandbox, and how its program starts. Prepares directories on the host, so it blocks."""
    spec = with_attachments(task, spec)
    settings, checkout, around = task.settings, spec.copy or spec.checkout, spec.surroundings
    image = task.backend.image(around.image or settings.image)
    made = SandboxMade(run=spec.id, backend=task.backend.name, image=image.name, image_digest=image.id)
    made.selinux = str(task.backend.selinux(image.name, spec.policy.runtime) or "")
    task.record.log.append(made)
    task.note_policy(spec.policy)
    if spec.step == "tools":
        program, mounts = _program(task, spec, Path()), list[Mount]()
    else:
        program, mounts = _prepare_home(task, spec, checkout)
    bundle = ca_bundle(settings.ca_file, authority) if settings.ca_file or authority else None
    # Clients must ask for stored downloads just as they did when those were stored.
    asked = replace(spec, prepares=True).rules if spec.downloads else spec.rules
    if spec.step == "tools":  # Other projects share what it leaves, so it has only the variables it needs.
        asked = asked.model_copy(update={"env": dict(around.env)})
    clients = client_setup(spec.kind, asked, around.env)
    jdk = jdk_files(bundle, clients.env.get("JAVA_HOME", ""), around.mounts)
    aliases = alias_env(aliases_at(settings.provider), default_tier(settings.provider))
    env = build_environment(
        spec.kind,
        clients.env,
        {**program.env, **aliases, **placeholder_env(find_credential(settings))},
        own_ca=bundle is not None,
        lends=any(rule.credential for rule in asked.egress),
        own_jdk=bool(jdk),
        image_env=image.env,
        path=around.path,
    )
    if settings.provider.model:
        env["ANTHROPIC_MODEL"] = settings.provider.model
    env, variables = set_aside(env) if spec.shell else (env, {})
    start, scripts = launcher(spec.listeners, checkout.sandbox_path if checkout else spec.work_dir)
    argv = (*clients.start, *start, *program.argv)
    if checkout and not spec.step:
        argv, origin = _in_checkout(checkout, argv, follows=not isinstance(spec.program, Command))
        mounts += origin
    sandbox = SandboxSpec(
        name=checkout.id if checkout else spec.id,
        image=image.name,
        argv=argv,
        work_dir=spec.work_dir,
        env=env,
        mounts=(*mounts, *around.mounts),
        gates=gates,
        files={
            **around.files,
            **scripts,
            **variables,
            **clients.files,
            **jdk,
            **program.files,
            **({_OUTER_GIT: _script("outer_git.sh").encode()} if spec.kind == "outer" else {}),
            **client_files(bundle, asked),
            **({CA_BUNDLE: bundle} if bundle else {}),
        },
        executables=program.executables,
        limits=spec.rules.limits,
        runtime=spec.policy.runtime,
        min_free_disk=settings.min_free_disk,
    )
    return sandbox, program


def _in_checkout(
    checkout: Checkout, argv: tuple[str, ...], *, follows: bool
) -> tuple[tuple[str, ...], list[Mount]]:
    """Following a branch can run what a run put into its .git, so a person's command does without."""
    followed = read_record(checkout.branch_record, branch=str, target=str) or {"branch": "", "target": ""}
    branch = followed["branch"] if follows else ""
    places = (checkout.sandbox_path, FORCE_ADDED, MERGED, _ORIGIN, branch, followed["target"])
    baseline = checkout.baseline if layers_of(checkout, "tree") else ""
    origin = [Mount(checkout.path / ".git", _ORIGIN)] if branch else []
    return ("/bin/sh", "-c", _script("in_checkout.sh"), "in_checkout", *places, baseline, *argv), origin


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _prepare_home(task: TaskContext, spec: RunSpec, checkout: Checkout | None) -> tuple[Launch, list[Mount]]:
    """Make the home ready for the program and for what is mounted in it."""
    state = task.settings.state
    workspace = Workspace(state, checkout.owner, sandbox_user()) if checkout else task.workspace(spec.member)
    home = own_directory(checkout.home_dir if checkout else workspace.home_dir)
    program = _shell(task, spec, home) if spec.shell else _program(task, spec, home)
    program = in_terminal(program, spec.terminal) if spec.terminal else program
    mounts = _mounts(task, spec, checkout, workspace, home)
    children = {mount.target.removeprefix(f"{spec.home_dir}/").partition("/")[0] for mount in mounts[1:]}
    own_directory(
        home,
        {
            *children,
            # Made anew after a run has removed it, it would show the layers again.
            *([".cache"] if spec.kind == "sub" and not mounts[0].layers else []),
            *program.mount_points,
            *(["scratch"] if spec.kind == "outer" else []),
        },
    )
    if spec.kind == "outer":
        own_directory(home / "scratch", [task.record.id])
    return program, mounts


def _shell(task: TaskContext, spec: RunSpec, home: Path) -> Launch:
    """A `claude` that the person starts there is under the harness mode that a sub-run would have."""
    assert spec.shell and spec.checkout
    policy = with_sub(spec.policy, harness="none") if is_a_forks(task, spec.checkout) else spec.policy
    by_hand = Conversation("", "", max_turns=1, session="", model=task.agent.model, terminal=spec.terminal)
    return shell_with(_program(task, replace(spec, program=by_hand, policy=policy), home), spec.shell.argv)


def _program(task: TaskContext, spec: RunSpec, home: Path) -> Launch:
    return with_harness_dir(task, spec, _launch(spec, home))


def _launch(spec: RunSpec, home: Path) -> Launch:
    if isinstance(spec.program, Command):
        return Launch(argv=spec.program.argv, env=base_env(), files={}, stdin=b"", mount_points=())
    port = f"http://127.0.0.1:{ACTION_PORT}"
    return launch(
        spec.program,
        work_dir=spec.work_dir,
        home=home,
        checkout=spec.checkout.path if spec.checkout else None,
        harness=spec.policy.sub.harness if spec.kind == "sub" else "none",
        folder=spec.folder,
        action_url=f"{port}/mcp" if spec.action_port else None,
        hook_url=f"{port}/hooks" if spec.hooks else None,
        web_search="web_search" in spec.policy.models.provider_tools,
    )


def _mounts(
    task: TaskContext, spec: RunSpec, checkout: Checkout | None, workspace: Workspace, home: Path
) -> list[Mount]:
    sources: dict[Source, Path] = {"home": home, "repos": workspace.repos_dir}
    if not spec.step:
        wiki = Copy.of_run(task, spec)
        wiki.sync()
        sources["wiki"] = wiki.path
    others = spec.also_reads if isinstance(spec.program, Conversation) else ()
    if checkout:
        # Read-only, so that a run cannot move its checkout's mount point or leave a link in its place.
        empty = own_directory(checkout.store / "mount-point", [checkout.name])
        for place in empty.iterdir():
            if place.name != checkout.name:  # Of one that an earlier run has read.
                place.rmdir()
        sources |= {"empty": empty, "checkout": checkout.path, "git": checkout.git_dir}
    inside = checkout.sandbox_path if checkout else CHECKOUT
    try:
        rows = mount_table(spec.kind, call_policy(task.settings, spec.policy, task.agent, None))
    except UsageError:  # Another project's policy is broken, and it may guard the wiki.
        rows = [
            replace(row, writable=row.writable and row.source != "wiki")
            for row in mount_table(spec.kind, spec.policy)
        ]
    is_shared = spec.kind == "sub" and any(row.source == "repos" for row in rows)
    if checkout and is_shared and (shown := shared_with(task, spec, checkout)) is not None:
        sources["repos"] = sources["empty"]
        others = tuple({one.name: one for one in (*others, *shown)}.values())
    layers = (
        {"home": layers_of(checkout, "home"), "checkout": layers_of(checkout, "tree")} if checkout else {}
    )
    return [
        Mount(
            sources[row.source],
            row.target.replace(CHECKOUT, inside),
            row.writable,
            layers.get(row.source, ()),
            is_listed=row.source == "checkout" and not spec.copy,
        )
        for row in rows
        if row.source in sources
    ] + [Mount(other.path, other.sandbox_path) for other in others]
