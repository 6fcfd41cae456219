"""`covey serve` as a process: its lock, its token, its listener and its signals."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from aiohttp import web

from runner.app import App
from runner.base.background import alongside
from runner.base.errors import RefusedError, UsageError
from runner.base.locks import flocked
from runner.base.logs import logger
from runner.base.state import StateDir
from runner.base.threads import in_thread
from runner.checkout.sources.local_access import write_problem
from runner.config.service import ServiceSettings
from runner.policy.hosts import join_authority
from runner.providers.choice import provider_of
from runner.service import health, hooks, systemd
from runner.service.api import Api
from runner.service.loop import Loop
from runner.service.own_secrets import service_token, webhook_secret
from runner.service.web.site import create_site

_FLUSH_SECONDS = 5


async def serve(app: App, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT has drained it. `announce` gets the URL once it listens."""
    settings = app.settings
    provider_of(settings)
    if settings.backend != "kubernetes":  # There it takes a pod, which a full cluster would hold up.
        await in_thread(app.backend.image, settings.image)
    with _only_service(app.state):
        loop, token = Loop(settings, app.backend), service_token(settings)
        listening = settings.service.model_copy(update={"host": host})
        site = whole_site(loop, listening, token)
        if settings.service.webhook_url:
            webhook_secret(settings)  # So that its receiver can be given it before the first delivery.
        _drain_on_signals(loop)
        with suppress(OSError):  # A round says what is wrong with the state.
            await in_thread(loop.index.refresh)  # So that the first page does not wait for it.
        async with (
            _listening(site, app.state, host, port) as url,
            alongside(loop.webhook.deliver(), loop.voice.run()),
        ):
            announce(url)
            for warning in settings.warnings:
                logger.warning("{}", warning)
            for project in settings.projects.values():
                if problem := write_problem(project.url):
                    logger.warning("Nothing can be pushed to project {}: {}.", project.name, problem)
            try:
                await loop.run()
            finally:
                logger.info("Draining: {} running", loop.queue.running)
                systemd.ask_for_time(loop.settings.service.drain)
                await loop.queue.drain(loop.settings.service.drain)
            await loop.round()
            await asyncio.gather(loop.webhook.flush(_FLUSH_SECONDS), loop.voice.flush(_FLUSH_SECONDS))


def whole_site(loop: Loop, service: ServiceSettings, token: str) -> web.Application:
    site = create_site(lambda: loop.app, service, token, loop.index, loop.vitals)
    api = Api(lambda: loop.app, loop.index, loop.vitals)
    site.add_routes([*api.routes(), *health.routes(loop), *hooks.routes(loop)])
    return site


@contextmanager
def _only_service(state: StateDir) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            with flocked(state.service / "gate"):
                stack.enter_context(flocked(state.service / "lock", wait=False))
        except BlockingIOError:
            raise RefusedError(f"`covey serve` already runs on {state.root}. Use that one.") from None
        yield


@asynccontextmanager
async def _listening(site: web.Application, state: StateDir, host: str, port: int) -> AsyncIterator[str]:
    # No access log: a sign-in link has a token in its query.
    runner = web.AppRunner(site, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise UsageError(
                f"Cannot listen on {host} port {port}: {cause}. Choose another with --port."
            ) from None
        ports = {address[1] for address in runner.addresses}
        with _closed_to_sandboxes(state, ports):
            yield f"http://{join_authority(host, min(ports))}"
    finally:
        await runner.cleanup()


@contextmanager
def _closed_to_sandboxes(state: StateDir, ports: set[int]) -> Iterator[None]:
    """Every egress proxy on this state directory refuses the ports that are named here."""
    directory = state.listeners
    directory.mkdir(exist_ok=True)
    for stale in directory.iterdir():
        stale.unlink()
    with ExitStack() as stack:
        for port in ports:
            (directory / str(port)).touch()
            stack.callback((directory / str(port)).unlink, missing_ok=True)
        yield


def _drain_on_signals(loop: Loop) -> None:
    """The second signal ends the grace that running tasks have."""

    def on_signal() -> None:
        if loop.draining.is_set():
            loop.queue.stop_all()
        loop.draining.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
