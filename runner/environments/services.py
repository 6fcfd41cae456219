"""How each service is started, and what a run is told about it."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.base.errors import UsageError
from runner.config.environment import Service
from runner.config.reserved import PROXY_PORT
from runner.environments.environment import Environment
from runner.policy.hosts import join_authority
from runner.policy.tables import Forward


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


@dataclass(frozen=True)
class _Shipped:
    package: str
    command: str
    ready: str
    about: str
    env: dict[str, str]


_SHIPPED = {
    "postgresql": _Shipped(
        "postgresql",
        'initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 "$DATA/db" && '
        'exec postgres -D "$DATA/db" -p {port} -h 127.0.0.1 -k /tmp -c fsync=off',
        "pg_isready -q -h 127.0.0.1 -p {port} -U postgres",
        "PostgreSQL, user postgres, no password",
        {"PGHOST": "127.0.0.1", "PGPORT": "{port}", "PGUSER": "postgres"},
    ),
    "redis": _Shipped(
        "redis-server",
        'exec redis-server --port {port} --bind 127.0.0.1 --dir "$DATA" --save ""',
        "true",
        "Redis",
        {},
    ),
}


def service_tools(environment: Environment) -> dict[str, str]:
    """The packages that the shipped services need, each with its service's key."""
    return {
        _SHIPPED[service.kind].package + service.shipped.removeprefix(service.kind): f"services.{name}"
        for name, service in environment.services.items()
        if service.kind and service.shipped
    }


def service_variables(environment: Environment) -> dict[str, str]:
    """The client library's own. One such as REDIS_URL is the application's, and would change what it does."""
    return {
        name: value.format(port=service.port)
        for service in reversed(list(environment.services.values()))
        if service.kind
        for name, value in _SHIPPED[service.kind].env.items()
    }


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
    port, seconds = service.port, service.timeout
    if not service.kind:
        return Listener(where, port, service.command or "", name, seconds=seconds)
    shipped = _SHIPPED[service.kind]
    command, ready = shipped.command.format(port=port), shipped.ready.format(port=port)
    return Listener(where, port, command, f"{name} ({shipped.about})", ready, seconds)


def forward_listener(forward: Forward) -> Listener:
    """It goes through the proxy like any other connection, so the same rules judge it."""
    target = join_authority(forward.host, forward.port)
    command = (
        f"exec socat -t 60 TCP4-LISTEN:{forward.local_port},bind=127.0.0.1,fork,reuseaddr,nodelay "
        f"'PROXY:127.0.0.1:{target},proxyport={PROXY_PORT},nodelay'"
    )
    return Listener(
        f"The policy's forward to {target}", forward.local_port, command, f"a forward to {target}"
    )


def describe(listeners: Iterable[Listener]) -> str:
    """One line for a run's frame, or nothing."""
    listed = "; ".join(f"{listener.about} on port {listener.port}" for listener in listeners)
    return f"Already listening on 127.0.0.1 for this run: {listed}." if listed else ""
