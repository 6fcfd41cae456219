"""Prepares a project's environment behind the wall: first its image and its tools, then its setup."""

import re
from dataclasses import replace

from runner.base.errors import SandboxError, UsageError
from runner.base.threads import in_thread
from runner.environments import tools
from runner.environments.pinned_tools import read_notes, script_files, with_pins
from runner.environments.services import service_listeners, service_tools
from runner.environments.snapshots import Snapshot
from runner.runs.run import run
from runner.runs.setup import set_up_checkout
from runner.runs.spec import Surroundings, new_run_id
from runner.runs.steps import NotPrepared, Prepared
from runner.wall.mounts import own_directory
from runner.wall.spec import Mount


async def prepare(bare: Prepared) -> Prepared:
    """All that a run in the checkout needs. Raises NotPrepared."""
    return await set_up_checkout(await install(bare))


async def install(bare: Prepared) -> Prepared:
    """The image and the tools. Raises NotPrepared."""
    environment = bare.environment
    service_listeners(environment, bare.spec.rules.forwards)  # A shared port is refused before any work.
    around = Surroundings(environment.image, _variables(bare), files=script_files())
    ready = replace(bare.telling(*environment.notes), around=around)
    needed, wanted = service_tools(environment), dict.fromkeys(environment.tools, "tools")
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
    snapshot = Snapshot.of(ready.checkout.state, "tools", ready.identity, sorted(packages), ready.reach)
    installed = snapshot.path / "files"
    async with ready.holding(snapshot):
        if (record := snapshot.use()) is None:
            try:
                await in_thread(snapshot.begin)
                target = Mount(own_directory(installed), tools.TOOLS_DIR, True)
                await _install_tools(ready, packages, target, detected)
                record = {"id": new_run_id(), "tools": list(packages), "env": tools.activation(installed)}
                snapshot.finish(record)
            except BaseException:
                await in_thread(snapshot.discard)
                raise
    around = replace(
        ready.around,
        env={**record["env"], **ready.around.env},
        path=(tools.TOOLS_BIN,),
        mounts=(Mount(installed, tools.TOOLS_DIR),),
        files={**ready.around.files, **tools.loader_files(installed)},
    )
    ready = ready.telling(*read_notes(installed, "notes"))
    return replace(ready, around=around, identity=(*ready.identity, record["id"]))


async def _install_tools(ready: Prepared, packages: dict[str, str], target: Mount, detected: bool) -> None:
    origins, listed = ready.environment.origins, " ".join(packages)
    if not ready.has_egress:
        raise NotPrepared(
            f"{origins[next(iter(packages.values()))].where}: Policy {ready.spec.policy.name} allows no "
            f"egress, so {listed} cannot be installed. `covey init` writes a policy that allows it."
        )
    argv = with_pins(tools.install_command, tools.TOOLS_DIR, list(packages))
    step = replace(
        ready.step(argv, listed, detected=detected),
        step="tools",
        prepares=True,
        checkout=None,
        work_dir="/tmp",
        surroundings=Surroundings(ready.around.image, mounts=(target,)),
    )
    result = await run(ready.task, step, ready.stop)
    if result.status != "done":
        missing = [name for name in packages if _is_missing(name, result.result)]
        where = origins[packages[(missing or list(packages))[0]]].where
        what = f"{' '.join(missing or packages)} could not be installed"
        what += "" if "@" in what else " from conda-forge"
        advice = "Check the name and the version, as with `micromamba search -c conda-forge NAME`."
        raise ready.failure(f"{where}: {what}", step, result, advice)


def _is_missing(package: str, output: str) -> bool:
    name = re.escape(re.split(r"[ =<>!~@]", package)[0])
    return bool(re.search(rf"(?m)─ {name}\b.*(does not exist|not installable)", output))
