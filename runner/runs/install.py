"""Gives a project its image and its tools, behind the wall."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from runner.base.errors import SandboxError, UsageError
from runner.base.threads import in_thread
from runner.environments import tools
from runner.environments.pinned_tools import from_its_source, read_notes, script_files, with_pins
from runner.environments.services import packages_by_service, service_listeners, service_tools
from runner.environments.snapshots import Snapshot, all_snapshots, key_of, sizes_below
from runner.runs.run import run
from runner.runs.spec import Command, Surroundings, new_run_id
from runner.runs.steps import NotPrepared, Prepared
from runner.wall.mounts import own_directory
from runner.wall.spec import Mount

_MOST_KNOWN = 100
_FIRST_LINE_BYTES = 100


async def install(bare: Prepared) -> Prepared:
    """The image and the tools. Raises NotPrepared."""
    environment = bare.environment
    service_listeners(environment, bare.spec.rules.forwards)  # A shared port is refused before any work.
    around = Surroundings(environment.image, _variables(bare), files=script_files())
    ready = replace(bare.telling(*environment.notes), around=around)
    needed = service_tools(environment)
    wanted = dict.fromkeys(map(from_its_source, environment.tools), "tools")
    if not (wanted or needed or environment.packages or environment.setup):
        return ready
    ready = await in_thread(_with_image, ready)
    if wanted and environment.is_detected("tools"):
        try:
            return await _with_tools(ready, wanted | needed, detected=True)
        except NotPrepared as error:
            ready, wanted = ready.without(error), {}
    return await _with_tools(ready, wanted | needed, detected=False) if wanted or needed else ready


def _variables(bare: Prepared) -> dict[str, str]:
    index = bare.spec.rules.env.get("PIP_INDEX_URL")
    # With a lock file, another index would make uv write that file anew.
    for_uv = {"UV_DEFAULT_INDEX": index} if index and not bare.environment.has_uv_lock else {}
    return for_uv | dict(bare.environment.env)


def _with_image(ready: Prepared) -> Prepared:
    task, environment = ready.task, ready.environment
    image = task.backend.image(environment.image or task.settings.image)
    if environment.packages:
        try:
            image = task.backend.with_packages(image, environment.packages, task.notify)
        except (SandboxError, UsageError) as error:
            raise NotPrepared(f"{environment.origins['packages'].where}: {error}") from None
    return replace(ready, around=replace(ready.around, image=image.name), identity=(image.id,))


async def _with_tools(ready: Prepared, packages: dict[str, str], *, detected: bool) -> Prepared:
    """`packages` has the key that asks for each."""
    asked = Snapshot.of(ready.checkout.state, _kind(ready, packages), sorted(packages))
    if not (found := await in_thread(_installed, ready, asked)):
        async with ready.making(asked):
            while not (found := await in_thread(_installed, ready, asked)):
                await _make(ready, asked, packages, detected)
    installed, record = found
    around = replace(
        ready.around,
        env={**record["env"], **ready.around.env},
        path=(tools.TOOLS_BIN,),
        mounts=(Mount(installed, tools.TOOLS_DIR),),
        files={**ready.around.files, **tools.loader_files(installed)},
    )
    ready = ready.telling(*read_notes(installed, "notes"))
    return replace(ready, around=around, identity=(*ready.identity, record["id"]))


def _own_variables(ready: Prepared, packages: Collection[str]) -> dict[str, str]:
    """Of the policy's, only those that an install needs, since other projects share what it leaves."""
    has_pins = any("@" in name for name in packages)
    env = ready.spec.policy.sub.env
    return {name: env[name] for name in env if has_pins or name.startswith(("CONDA_", "MAMBA_", "SSL_"))}


def _kind(ready: Prepared, packages: Collection[str]) -> str:
    """Sets of one kind have the same image, sources and pins. No other host of the policy bears on them."""
    policy, env = ready.spec.policy, _own_variables(ready, packages)
    pins, named = sorted(name for name in packages if "@" in name), " ".join(env.values())
    rules = (
        rule
        for rule in policy.egress("setup")
        if rule.host.lstrip("*") in named or (pins and (rule.to or rule.credential))
    )
    reach = [rule.model_dump(exclude={"why", "origin"}) for rule in rules]
    return f"tools-{key_of(ready.identity, pins, env, reach, policy.runtime)}"


def _installed(ready: Prepared, snapshot: Snapshot) -> tuple[Path, dict[str, Any]] | None:
    """The files and the record of this set, or of the one that it resolved to."""
    ready.task.held.hold(snapshot)
    if (record := snapshot.use()) and "same_as" in record:
        ready.task.held.hold(snapshot := Snapshot(snapshot.path.with_name(record["same_as"])))
        record = snapshot.use()
    return (snapshot.path / "files", record) if record and "id" in record else None


async def _make(ready: Prepared, snapshot: Snapshot, packages: dict[str, str], detected: bool) -> None:
    kind = _kind(ready, packages)
    others = (await in_thread(all_snapshots, ready.checkout.state, kind))[:_MOST_KNOWN]
    known = {key: one for one in others if (key := (one.record() or {}).get("resolved"))}
    try:
        await in_thread(snapshot.begin)
        target = Mount(own_directory(snapshot.path / "files"), tools.TOOLS_DIR, True)
        resolved = await _install_tools(ready, packages, target, list(known), detected)
        if resolved in known:
            snapshot.finish({"same_as": known[resolved].path.name, "size": 0})
        else:
            await in_thread(_keep, ready, snapshot, resolved)
    except BaseException:
        await in_thread(snapshot.discard)
        raise
    ready.keep_to_disk_budget()


def _keep(ready: Prepared, snapshot: Snapshot, resolved: str) -> None:
    installed = snapshot.path / "files"
    others = [one for one in all_snapshots(ready.checkout.state, "tools") if "id" in (one.record() or {})]
    tools.share_files(installed, [one.path / "files" for one in others[:_MOST_KNOWN]])
    record = {"id": new_run_id(), "resolved": resolved, "env": tools.activation(installed)}
    snapshot.finish({**record, "size": sum(sizes_below(installed))})


async def _install_tools(
    ready: Prepared, packages: dict[str, str], target: Mount, known: list[str], detected: bool
) -> str:
    """Returns the key of the packages that resolved. Where it is among the `known`, nothing is installed."""
    origins, listed = ready.environment.origins, " ".join(packages)
    if not ready.has_egress:
        raise NotPrepared(
            f"{origins[next(iter(packages.values()))].where}: Policy {ready.spec.policy.name} allows no "
            f"egress, so {listed} cannot be installed. `covey init` writes a policy that allows it."
        )
    command = partial(tools.install_command, known=known, services=packages_by_service(ready.environment))
    argv = with_pins(command, tools.TOOLS_DIR, list(packages))
    said = bytearray()

    async def listen(chunk: bytes) -> None:
        said.extend(chunk[: max(0, _FIRST_LINE_BYTES - len(said))])

    step = replace(
        ready.step(argv, listed, detected=detected),
        program=Command(argv, stdout=listen),
        step="tools",
        prepares=True,
        checkout=None,
        work_dir="/tmp",
        surroundings=Surroundings(ready.around.image, _own_variables(ready, packages), mounts=(target,)),
    )
    result = await run(ready.task, step, ready.stop)
    if result.status != "done":
        missing = [name for name in packages if _is_missing(name, result.result)]
        where = origins[packages[(missing or list(packages))[0]]].where
        what = f"{' '.join(missing or packages)} could not be installed"
        what += "" if "@" in what else " from conda-forge"
        advice = "Check the name and the version, as with `micromamba search -c conda-forge NAME`."
        raise ready.failure(f"{where}: {what}", step, result, advice)
    return tools.resolved_key(bytes(said))


def _is_missing(package: str, output: str) -> bool:
    name = re.escape(re.split(r"[ =<>!~@]", package)[0])
    return bool(re.search(rf"(?m)─ {name}\b.*(does not exist|not installable)", output))
