"""What a container image stands for: a shipped service, or a language. No image is ever pulled."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import join, quote

from pydantic import ValidationError

from runner.config.environment import SHIPPED_PORTS, Service

_SERVICES = {
    "postgis": r".*postgis.*",
    "pgvector": r".*pgvector.*",
    "postgresql": r"postgres(ql)?(-\d+.*)?|pgautoupgrade",
    "mysql": r"mysql(-server)?|mariadb|percona(-server)?",
    "mongodb": r"mongo(db)?(-community-server)?",
    "redis": r"redis(-stack(-server)?)?|valkey|keydb|dragonfly",
}
_LANGUAGES = {
    "python": r"python",
    "nodejs": r"node",
    "go": r"golang|go",
    "rust": r"rust",
    "openjdk": r"openjdk|eclipse-temurin|amazoncorretto|maven|gradle",
}
_OLDEST_POSTGRESQL, _NEWEST_POSTGRESQL = 13, 18
"""Older builds cannot be installed beside today's languages."""
_MARIADBS_MODE = "SET GLOBAL sql_mode='STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION'"
"""MySQL's default would refuse dates of zero, and many a GROUP BY, that MariaDB accepts."""


@dataclass(frozen=True)
class Container:
    """A service as a CI file or a compose file states it."""

    name: str
    image: str
    env: Mapping[str, str] = field(default_factory=dict)
    ports: tuple[str, ...] = ()
    """As in `5433:5432`. Empty where the tests reach the container by its name."""
    command: str = ""
    aliases: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    """The files of the checkout with which it starts."""


def _name_and_tag(image: str) -> tuple[str, str]:
    name, _, tag = image.partition("@")[0].rpartition("/")[2].lower().partition(":")
    return name[:100], tag[:100]


def kind_of(image: str) -> str:
    name = _name_and_tag(image)[0]
    return next((kind for kind, names in _SERVICES.items() if re.fullmatch(names, name)), "")


def language_versions(image: str) -> dict[str, str]:
    name, tag = _name_and_tag(image)
    if found := re.search(r"python(3\.\d+)", tag):
        return {"python": found[1]}
    version = r"(?:jdk|temurin|corretto)-?(\d+)" if name in ("maven", "gradle") else r"^(\d+(?:\.\d+)*)"
    number = found[1] if (found := re.search(version, tag)) else ""
    return {tool: number for tool, names in _LANGUAGES.items() if re.fullmatch(names, name)}


def as_service(container: Container) -> Service | None:
    """None where nothing that is shipped stands for it. Its mounts, options and privileges are never read."""
    if not (kind := kind_of(container.image)):
        return None
    login = _login(kind, container)
    steps = [_loading(kind, path, login) for path in container.scripts[:30]]
    if _name_and_tag(container.image)[0] == "mariadb":
        steps.insert(0, f"{_as_mysqls_root(login)} -e {quote(_MARIADBS_MODE)}")
    keys = {
        "shipped": kind + _version(kind, container.image),
        "port": _port(container.ports, SHIPPED_PORTS[kind]),
        "aliases": [one for one in container.aliases if re.fullmatch(r"\w[\w-]{0,62}", one, re.ASCII)][:10],
        "init": "\n".join(filter(None, steps)),
        # MySQL writes its system tables first, which takes a while on a busy machine.
        "timeout": 180 if kind == "mysql" or container.scripts else None,
        **login,
    }
    try:
        return Service.model_validate({key: value for key, value in keys.items() if value})
    except ValidationError:
        return None


def _version(kind: str, image: str) -> str:
    """Only where releases differ in ways that tests notice. The solver is otherwise left its choice."""
    name, tag = _name_and_tag(image)
    major = int(found[0]) if (found := re.match(r"\d+", tag)) else 0
    if kind == "postgresql" and 0 < major <= _NEWEST_POSTGRESQL:
        return f"={max(major, _OLDEST_POSTGRESQL)}"
    if kind == "mysql":
        return (
            "=9"
            if name == "mysql" and major >= 9
            else "=8.4"
            if name == "mysql" and tag[:3] == "8.4"
            else "=8.0"
        )
    return ""


def _port(published: tuple[str, ...], usual: int) -> int:
    for text in published:
        found = re.search(r"(?<![\d.])(\d{4,5}):(\d{4,5})(/tcp)?$", text)
        if found and 1024 <= int(found[1]) < 65536 and (int(found[2]) == usual or len(published) == 1):
            return int(found[1])
    return usual


def _login(kind: str, container: Container) -> dict[str, str]:
    def stated(pattern: str) -> str:
        return next(
            (value for name, value in container.env.items() if value and re.fullmatch(pattern, name)), ""
        )

    if kind == "redis":
        found = re.search(
            r"--requirepass[ =]['\"]?([^\s'\"$]+)", f"{container.command} {stated('REDIS_ARGS')}"
        )
        return {"password": found[1] if found else stated("(REDIS|VALKEY)_PASSWORD")}
    prefix = {"mysql": "(MYSQL|MARIADB)_", "mongodb": "MONGO(DB)?_(INITDB_)?(ROOT_)?"}.get(
        kind, "POSTGRES(QL)?_"
    )
    user, password = stated(f"{prefix}USER(NAME)?"), stated(f"{prefix}PASS(WORD)?")
    login = {"user": user, "password": password, "database": stated(f"{prefix}(DB|DBNAME|DATABASE)")}
    if kind == "mysql":
        login["password" if user in ("", "root") else "root_password"] = stated(f"{prefix}ROOT_PASSWORD")
    return login | ({"user": "", "password": ""} if kind == "mongodb" and not (user and password) else {})


def _as_mysqls_root(login: Mapping[str, str]) -> str:
    client = join(["mysql", "-uroot", *filter(None, [login.get("database")])])
    return f"MYSQL_PWD={quote(login.get('root_password', login['password']))} {client}"


def _loading(kind: str, path: str, login: Mapping[str, str]) -> str:
    """The command that runs one file of `/docker-entrypoint-initdb.d`, as the image would."""
    file, password, database = quote(f"./{path}"), login["password"], login.get("database", "")
    if kind == "mysql" and path.endswith(".sql"):
        return f"{_as_mysqls_root(login)} <{file}"
    if SHIPPED_PORTS[kind] != SHIPPED_PORTS["postgresql"]:
        return ""
    if path.endswith(".sh"):
        user = login["user"] or "postgres"
        told = {"USER": user, "PASSWORD": password, "DB": database or user}
        return " ".join([*(f"POSTGRES_{name}={quote(value)}" for name, value in told.items()), "bash", file])
    return f"psql -Xq -v ON_ERROR_STOP=1 -f {file}" if path.endswith(".sql") else ""
