"""How each shipped service is installed, started and given its user and database."""

import struct
from dataclasses import dataclass, field
from shlex import quote
from typing import Any

from runner.config.environment import Service


@dataclass(frozen=True)
class Recipe:
    packages: tuple[str, ...]
    command: str
    about: str
    ready: str = "true"
    then: str = ""
    env: dict[str, str] = field(default_factory=dict)


def recipe(service: Service) -> Recipe:
    version = (service.shipped or "").removeprefix(service.kind or "")
    start = {"mysql": _mysql, "mongodb": _mongodb, "redis": _redis}.get(service.kind or "", _postgresql)
    return start(service, version)


def _about(title: str, user: str | None, service: Service) -> str:
    password = f"password {service.password}" if service.password else user and "no password"
    database = service.database and f"database {service.database}"
    return ", ".join(filter(None, (title, user and f"user {user}", password, database)))


def _postgresql(service: Service, version: str) -> Recipe:
    """It trusts every connection, so the password that the tests send does not matter."""
    user, port = service.user or "postgres", service.port
    database = service.database or user
    extension = {"postgis": ("postgis",), "pgvector": ("pgvector",)}.get(service.kind or "", ())
    # As in the image of PostGIS. That of pgvector leaves creating the extension to the project.
    statements = [
        *([f'CREATE ROLE "{user}" SUPERUSER CREATEDB CREATEROLE LOGIN'] if user != "postgres" else []),
        *([f'CREATE DATABASE "{database}" OWNER "{user}"'] if database != "postgres" else []),
        *([f'\\connect "{database}"', "CREATE EXTENSION postgis"] if service.kind == "postgis" else []),
    ]
    client = f"psql -Xq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p {port} -U postgres -d postgres"
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": user}
    return Recipe(
        (f"postgresql{version}", *extension),
        'initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 "$DATA/db" && '
        f'exec postgres -D "$DATA/db" -p {port} -h 127.0.0.1 -k /tmp -c fsync=off',
        _about("PostgreSQL", user, service),
        f"pg_isready -q -h 127.0.0.1 -p {port} -U postgres -d postgres",
        " -c ".join([client, *map(quote, statements)]) if statements else "",
        env | ({"PGDATABASE": service.database} if service.database else {}),
    )


def _mysql(service: Service, version: str) -> Recipe:
    user, port = service.user or "root", service.port
    statements = [f"CREATE DATABASE IF NOT EXISTS `{service.database}`;"] if service.database else []
    for name, password in {"root": service.root_password, user: service.password}.items():
        text = (password or "").replace("\\", "\\\\").replace("'", "''")
        for account in (f"'{name}'@'localhost'", f"'{name}'@'%'"):
            statements += [
                f"CREATE USER IF NOT EXISTS {account};",
                f"ALTER USER {account} IDENTIFIED BY '{text}';",
                f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;",
            ]
    socket = "/tmp/mysql.sock" if port == 3306 else f"/tmp/mysql-{port}.sock"
    # Clients that were written for MySQL 5 or MariaDB know only the older plugin, which 8.0 still has.
    server = (
        'mysqld --no-defaults --datadir="$DATA/db" --skip-log-bin --innodb-flush-method=nosync '
        "--innodb-doublewrite=0 --innodb-use-native-aio=0 "
        "--loose-default-authentication-plugin=mysql_native_password"
    )
    return Recipe(
        (f"mysql-server{version}", f"mysql-client{version}"),
        f"printf '%s\\n' {' '.join(map(quote, statements))} >\"$DATA/init.sql\" && "
        f'{server} --initialize-insecure && exec {server} --init-file="$DATA/init.sql" '
        f"--port={port} --bind-address=127.0.0.1 --socket={socket} --mysqlx=OFF",
        _about("MySQL", user, service),
        # It succeeds once the server answers, even with a refusal.
        f"mysqladmin --no-defaults -h 127.0.0.1 -P {port} ping",
        # Tests of a client's defaults would see a port that was set without need.
        env={"MYSQL_UNIX_PORT": socket} | ({} if port == 3306 else {"MYSQL_TCP_PORT": str(port)}),
    )


def _mongodb(service: Service, version: str) -> Recipe:
    """It asks for no login, and accepts that of the user in `admin` and in the user's own database."""
    places = dict.fromkeys(("admin", service.database or "admin")) if service.user else {}
    roles = {"0": {"role": "root", "db": "admin"}}
    commands = [
        {"createUser": service.user, "pwd": service.password, "roles": roles, "$db": db} for db in places
    ]
    return Recipe(
        (f"mongodb{version}",),
        f'exec mongod --dbpath "$DATA" --port {service.port} --bind_ip 127.0.0.1 --nounixsocket --quiet '
        "--wiredTigerCacheSizeGB 0.25",
        _about("MongoDB", service.user, service),
        then="\n".join(_told_to_mongodb(command, service.port) for command in commands),
    )


def _told_to_mongodb(command: dict[str, Any], port: int) -> str:
    """conda-forge has no shell for MongoDB, so this sends the command as an OP_MSG of its wire protocol."""
    body = _bson(command)
    message = struct.pack("<iiiiIB", 21 + len(body), 1, 0, 2013, 0, 0) + body
    escaped = "".join(f"\\x{byte:02x}" for byte in message)
    is_ok = _bson({"ok": 1.0}).hex()
    return (
        f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf '{escaped}' >&3\n"
        f"head -c {21 + len(is_ok) // 2} <&3 | od -An -v -tx1 | tr -d ' \\n' | grep -q {is_ok}"
    )


def _bson(document: dict[str, Any]) -> bytes:
    """Of texts, numbers and documents. A document with the key `0` is an array."""
    body = b""
    for key, value in document.items():
        if isinstance(value, dict):
            kind, data = 4 if "0" in value else 3, _bson(value)
        elif isinstance(value, float):
            kind, data = 1, struct.pack("<d", value)
        else:
            kind, data = 2, struct.pack("<i", len(value) + 1) + value.encode() + b"\0"
        body += bytes([kind]) + key.encode() + b"\0" + data
    return struct.pack("<i", len(body) + 5) + body + b"\0"


def _redis(service: Service, version: str) -> Recipe:
    login = f" --requirepass {quote(service.password)}" if service.password else ""
    if service.user and service.user != "default":
        secret = quote(f">{service.password}") if service.password else "nopass"
        login += f" --user {service.user} on {secret} allkeys allchannels allcommands"
    return Recipe(
        (f"redis-server{version}",),
        f'exec redis-server --port {service.port} --bind 127.0.0.1 --dir "$DATA" --save ""{login}',
        _about("Redis", service.user, service),
    )
