"""How each service is started, and what a run is told about it."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.base.errors import UsageError
from runner.config.environment import Service
from runner.config.reserved import PROXY_PORT, hosts_file
from runner.environments.environment import Environment
from runner.environments.shipped import recipe
from runner.environments.tools import TOOLS_BIN
from runner.policy.hosts import join_authority
from runner.policy.tables import Forward
from runner.wall.spec import SYSTEM_PATH

_OWN_PATH = f"PATH={TOOLS_BIN}:{SYSTEM_PATH}; "
"""A run can write to some folders of its PATH, and what it left there must not start unasked."""


@dataclass(frozen=True)
class Listener:
    """A program that is started in a sandbox, and that has to listen before the run begins."""

    where: str
    """The file and key that ask for it."""
    port: int
    command: str
    """For bash. $DATA is a new directory."""
    about: str
    ready: str = "true"
    """A further test, once it listens."""
    seconds: float = 60
    then: str = ""
    """For bash. It runs once, when the program is ready."""


def service_tools(environment: Environment) -> dict[str, str]:
    """The packages that the shipped services need, each with its service's key."""
    return {
        package: f"services.{name}"
        for name, service in environment.services.items()
        if service.kind
        for package in recipe(service).packages
    }


def packages_by_service(environment: Environment) -> list[tuple[str, ...]]:
    return [*dict.fromkeys(recipe(one).packages for one in environment.services.values() if one.kind)]


def service_variables(environment: Environment) -> dict[str, str]:
    """The client library's own. One such as REDIS_URL is the application's, and would change what it does."""
    shipped = [service for service in environment.services.values() if service.kind]
    # Where two services share a variable, the first one's client gets all of its own and none of the other's.
    first = {next(iter(env), ""): env for env in (recipe(service).env for service in reversed(shipped))}
    return {name: value for env in first.values() for name, value in env.items()}


def service_files(environment: Environment) -> dict[str, bytes]:
    """Makes each service's name a name of loopback, as CI and Compose make it a host's."""
    names = [one for name, service in environment.services.items() for one in (name, *service.aliases)]
    # A name with a dot could be a real host's.
    return {"/etc/hosts": hosts_file(*(name for name in names if "." not in name)).encode()} if names else {}


def service_listeners(environment: Environment, forwards: Iterable[Forward]) -> tuple[Listener, ...]:
    forwarded = {forward.local_port: forward.host for forward in forwards}
    found = []
    for name, service in environment.services.items():
        where = environment.origins[f"services.{name}"].where
        if service.port in forwarded:
            raise UsageError(
                f"{where}: The policy forwards the port {service.port} to {forwarded[service.port]}. "
                "Give the service another `port`, or change the policy's `forward`."
            )
        found.append(_listener(name, service, where))
    return tuple(found)


def _listener(name: str, service: Service, where: str) -> Listener:
    port, seconds, init = service.port, service.timeout, service.init or ""
    if not service.kind:
        return Listener(where, port, service.command or "", name, seconds=seconds, then=init)
    shipped = recipe(service)
    command, ready = _OWN_PATH + shipped.command, _OWN_PATH + shipped.ready
    then = "\n".join(filter(None, (shipped.then and f"({_OWN_PATH}{shipped.then})", init)))
    return Listener(where, port, command, f"{name} ({shipped.about})", ready, seconds, then)


def forward_listener(forward: Forward) -> Listener:
    """It goes through the proxy like any other connection, so the same rules judge it."""
    target = join_authority(forward.host, forward.port)
    command = (
        f"PATH={SYSTEM_PATH}; exec socat -t 60 "
        f"TCP4-LISTEN:{forward.local_port},bind=127.0.0.1,fork,reuseaddr,nodelay "
        f"'PROXY:127.0.0.1:{target},proxyport={PROXY_PORT},nodelay'"
    )
    return Listener(
        f"The policy's forward to {target}", forward.local_port, command, f"a forward to {target}"
    )


def describe(listeners: Iterable[Listener]) -> str:
    """One line for a run's frame, or nothing."""
    listed = "; ".join(f"{listener.about} on port {listener.port}" for listener in listeners)
    return f"Already listening on 127.0.0.1 for this run: {listed}." if listed else ""
