"""`covey image build`: the image, with the chosen Claude Code once that has passed the self-test."""

import asyncio
from contextlib import closing, suppress

from runner.app import App, engine_for
from runner.base.errors import DamagedError, RefusedError
from runner.claude.release import PINNED, Choice, Release, describe, read_choice
from runner.config.settings import Settings
from runner.diagnosis.facts import try_facts
from runner.install import recipe
from runner.install.releases import find_release, forget
from runner.net.outbound import Outbound
from runner.version import VERSION
from runner.wall.spec import Progress


def needs_test(choice: Choice) -> bool:
    """Whether covey-runner has been upgraded since the release in use passed the self-test."""
    return choice.release.number != PINNED and choice.tested_with != _this_build()


def build(settings: Settings, base: str | None, wanted: str | None, progress: Progress) -> str:
    """The tag of the image that runs use. `wanted` is what --claude-code says."""
    is_cluster, before = settings.backend != "docker", None
    # A new choice replaces a damaged one.
    with suppress(*[DamagedError] * (wanted is not None)):
        before = None if is_cluster else read_choice(settings.state)
    if wanted is not None:
        choice = Choice(find_release(wanted, Outbound.of(settings)), PINNED, _this_build())
    elif before:
        choice = Choice(before.release, PINNED, _this_build()) if needs_test(before) else before
    else:
        return App(settings).build_image(base, progress)
    release, plain = choice.release, App(settings).build_image(base, progress)
    with closing(engine_for(settings)) as engine:
        tag = engine.with_release(plain, release, progress)
        if choice is not before and wanted != "pinned":
            progress(f"Testing Claude Code {release.number} against the scripted model")
            try:
                asyncio.run(try_facts(settings, tag, release.number, progress))
            except RefusedError as error:
                if release == (before.release if before else Release()):
                    raise RefusedError(
                        f"{error}\nRuns still use it. Choose another with --claude-code."
                    ) from None
                if tag != plain:
                    engine.remove_image(tag)
                    forget(release)
                raise RefusedError(f"{error}\nNothing was changed. Choose another release.") from None
        if is_cluster:
            progress(f"Push {tag} to where the nodes can pull it, and name it in the setting `image`.")
            return tag
        # Now, so that no task has to wait for them.
        for name in {settings.image, *(project.image for project in settings.projects.values())}:
            if name and engine.daemon.inspect_image(name):
                engine.with_release(name, release, progress)
    choice.save(settings.state)
    progress(f"Runs use Claude Code {describe(choice)}.")
    return tag


def _this_build() -> str:
    return f"{VERSION} {recipe.image_tag()}"
