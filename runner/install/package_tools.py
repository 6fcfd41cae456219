"""Asks the host's pip, npm, cargo, Go and conda which indexes they use. Connects to none of them."""

import ast
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.base.errors import CoveyError, UsageError
from runner.base.tomlfile import read_toml
from runner.install.programs import own_conda_mirror, public_conda_server

CONDA = "conda-forge"

_TIMEOUT = 30
_NOT_INSTALLED = "Not installed on this host. If a project needs its hosts, `covey policy learn` names them."


@dataclass
class Setup:
    """What one tool says. Its URLs may still hold credentials."""

    indexes: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Further URLs that it needs, which serve no packages."""
    env: dict[str, str] = field(default_factory=dict)
    """What makes the tool do the same inside a sandbox."""
    ca_file: str | None = None
    notes: list[str] = field(default_factory=list)


def ask_tools(*, offline: bool = False) -> Iterator[tuple[str, Setup]]:
    yield from _ask_clients()
    yield CONDA, _conda(offline)


def _conda(offline: bool) -> Setup:
    """The sandbox has its own installer, so this needs no client on the host."""
    try:
        mirror = own_conda_mirror()
        server = mirror or public_conda_server(fetch=not offline)
    except CoveyError as error:
        return Setup(notes=[f"{error} For a project's tools, run `covey init --force` again later."])
    ca_file = os.environ.get("CONDA_SSL_VERIFY") or os.environ.get("SSL_CERT_FILE")
    return Setup([f"{server}/conda-forge/"], env={"CONDA_CHANNEL_ALIAS": mirror or ""}, ca_file=ca_file)


def _ask_clients() -> Iterator[tuple[str, Setup]]:
    for tool, (commands, ask) in _TOOLS.items():
        program = next(filter(None, map(shutil.which, commands)), None)
        try:
            yield tool, ask(program) if program else Setup(notes=[_NOT_INSTALLED])
        except (
            OSError,
            subprocess.SubprocessError,
            ValueError,
            LookupError,
            SyntaxError,
            UsageError,
        ) as error:
            cause = (
                str(error)
                if isinstance(error, UsageError)
                else f"It gave no answer ({type(error).__name__})."
            )
            yield tool, Setup(notes=[f"{cause} Add its hosts by hand."])


def _output(*argv: str, env: Mapping[str, str] | None = None) -> str:
    # Not in the working directory: that may be a repository with a configuration of its own.
    return subprocess.run(
        argv,
        cwd="/",
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_TIMEOUT,
        check=True,
    ).stdout


def _pip(program: str) -> Setup:
    listed = dict(re.findall(r"(?m)^(\S+?)=(.*)$", _output(program, "config", "list")))

    def option(*names: str) -> str:
        keys = (f"{section}.{name}" for section in (":env:", "install", "global") for name in names)
        return next((str(ast.literal_eval(listed[key])) for key in keys if key in listed), "")

    index, extra = option("index-url"), option("extra-index-url").split()
    setup = Setup(ca_file=option("cert") or None)
    setup.env = {
        "PIP_INDEX_URL": index,
        "PIP_EXTRA_INDEX_URL": " ".join(extra),
        "PIP_TRUSTED_HOST": " ".join(option("trusted-host").split()),
    }
    if not index:
        usage = _output(program, "install", "--help", env={"COLUMNS": "1000", "NO_COLOR": "1"})
        index, *_ = re.findall(r"--index-url .*?\(default:? (\S+?)\)", usage)
    setup.indexes = [index, *extra]
    # Not passed on: with another index than its lock file names, uv writes that file anew.
    setup.others = os.environ.get("UV_DEFAULT_INDEX", "").split()
    return setup


def _npm(program: str) -> Setup:
    quiet = {"npm_config_update_notifier": "false"}
    config = json.loads(_output(program, "config", "list", "--json", env=quiet))
    # The JSON leaves out a URL that holds a password. The text has it, with the password starred.
    text = _output(program, "config", "list", env=quiet)
    config |= re.findall(r'(?m)^((?:@\S+:)?registry) = "(\S+)"', text)
    registry = str(config["registry"])
    scopes = {key: str(url) for key, url in config.items() if re.fullmatch(r"@.+:registry", key)}
    notes = [
        f"A project that uses {key.partition(':')[0]} must name its registry in .npmrc." for key in scopes
    ]
    env = {"npm_config_registry": registry}
    return Setup([registry], list(scopes.values()), env, config.get("cafile"), notes)


def _go(program: str) -> Setup:
    names = ("GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE")
    config = json.loads(_output(program, "env", "-json", *names, env={"GOTOOLCHAIN": "local"}))
    setup = Setup(env={name: config.get(name, "") for name in names})
    for proxy in re.split(r"[,|]", setup.env["GOPROXY"]):
        if proxy not in ("", "direct", "off"):
            setup.indexes.append(proxy if "://" in proxy else f"https://{proxy}")
    # NAME, NAME+KEY or NAME+KEY URL.
    if (checksums := setup.env["GOSUMDB"].split()) not in ([], ["off"]):
        setup.others = checksums[1:] or [f"https://{checksums[0].partition('+')[0]}"]
    return setup


def _cargo(program: str) -> Setup:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    files = [path for path in (home / "config", home / "config.toml") if path.is_file()]
    config = read_toml(files[0]).data if files else {}
    named = {name: table.get("index", "") for name, table in config.get("registries", {}).items()}
    env = {f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_INDEX": url for name, url in named.items()}
    env |= {
        name: url for name, url in os.environ.items() if re.fullmatch(r"CARGO_REGISTRIES_\w+_INDEX", name)
    }
    setup = Setup(
        env=env, ca_file=os.environ.get("CARGO_HTTP_CAINFO") or config.get("http", {}).get("cainfo")
    )
    if mirror := _replacement(config.get("source", {}), named):
        setup.notes.append(
            "No variable can replace a source: have the project's `setup` write your [source] tables "
            "to ~/.cargo/config.toml."
        )
    urls = [mirror or _cargo_default(program), *env.values()]
    setup.indexes = [url.removeprefix("sparse+") for url in urls if url]
    return setup


def _replacement(sources: Mapping[str, Any], registries: Mapping[str, str]) -> str | None:
    name = "crates-io"
    for _ in sources:
        name = sources.get(name, {}).get("replace-with", name)
    return sources.get(name, {}).get("registry") or registries.get(name)


def _cargo_default(program: str) -> str:
    """No command prints it. But cargo names it when it cannot get there, so it is sent to a closed port."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        manifest = Path(folder, "Cargo.toml")
        manifest.write_text(
            '[package]\nname = "a"\n[lib]\npath = "a.rs"\n[dependencies]\nlibc = "*"\n[workspace]\n'
        )
        env = {
            "CARGO_HOME": folder,
            "CARGO_HTTP_PROXY": f"http://127.0.0.1:{dead_end.getsockname()[1]}",
            "CARGO_NET_RETRY": "0",
            "CARGO_NET_OFFLINE": "false",
            "CARGO_REGISTRIES_CRATES_IO_PROTOCOL": "sparse",
            "RUSTUP_AUTO_INSTALL": "0",
            "no_proxy": "",
            "NO_PROXY": "",
        }
        try:
            _output(program, "generate-lockfile", "--manifest-path", str(manifest), env=env)
        except subprocess.CalledProcessError as error:
            if named := re.search(r"(https://\S+/)config\.json", error.stderr):
                return named[1]
    raise UsageError("It does not say which index it uses.")


_TOOLS: dict[str, tuple[tuple[str, ...], Callable[[str], Setup]]] = {
    "pip": (("pip", "pip3"), _pip),
    "npm": (("npm",), _npm),
    "cargo": (("cargo",), _cargo),
    "go": (("go",), _go),
}
