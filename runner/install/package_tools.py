"""Asks the host's package managers which indexes they use. Connects to none of them."""

import ast
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.base.errors import CoveyError, UsageError
from runner.base.state import xdg_dir
from runner.base.tomlfile import read_text, read_toml
from runner.install.asking import Login, Setup, output_of
from runner.install.jvm_tools import ask_gradle, ask_maven
from runner.install.programs import own_conda_mirror, pip_command, public_conda_server
from runner.net.outbound import Outbound

CONDA = "conda-forge"


def ask_tools(*, offline: bool = False) -> Iterator[tuple[str, Setup]]:
    yield from _ask_clients()
    yield CONDA, _conda(offline)


def _conda(offline: bool) -> Setup:
    """The sandbox has its own installer, so this needs no client on the host."""
    try:
        mirror = own_conda_mirror()
        server = mirror or public_conda_server(Outbound.of_environment(), fetch=not offline)
    except CoveyError as error:
        return Setup(notes=[f"{error} For a project's tools, run `covey init --force` again later."])
    ca_file = os.environ.get("CONDA_SSL_VERIFY") or os.environ.get("SSL_CERT_FILE")
    return Setup([f"{server}/conda-forge/"], env={"CONDA_CHANNEL_ALIAS": mirror or ""}, ca_file=ca_file)


def _ask_clients() -> Iterator[tuple[str, Setup]]:
    for tool, (commands, ask) in _TOOLS.items():
        program = next(filter(None, map(shutil.which, commands)), None)
        try:
            if program:
                yield tool, ask(program)
            elif tool == "pip" and (beside_covey := pip_command()):
                yield tool, _pip(*beside_covey)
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


def _pip(*program: str) -> Setup:
    listed = dict(re.findall(r"(?m)^(\S+?)=(.*)$", output_of(*program, "config", "list")))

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
        usage = output_of(*program, "install", "--help", env={"COLUMNS": "1000", "NO_COLOR": "1"})
        index, *_ = re.findall(r"--index-url .*?\(default:? (\S+?)\)", usage)
    setup.indexes = [index, *extra]
    # Not passed on: with another index than its lock file names, uv writes that file anew.
    setup.others = os.environ.get("UV_DEFAULT_INDEX", "").split()
    return setup


def _uv(_: str) -> Setup:
    """No command prints uv's configuration. A project names its own indexes, so none is passed on."""
    file = xdg_dir("XDG_CONFIG_HOME", ".config").with_name("uv") / "uv.toml"
    setup = Setup()
    config = read_toml(file).data if file.is_file() else {}
    named = [(index.get("name", ""), index["url"]) for index in config.get("index", [])]
    named += [("", url) for url in (config.get("index-url"), *config.get("extra-index-url", ())) if url]
    for variable in ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"):
        named += re.findall(r"(?:([\w.-]+)=)?(https?://\S+)", os.environ.get(variable, ""))
    for name, url in named:
        setup.others.append(url)
        prefix = f"UV_INDEX_{variable_name(name)}"
        if f"{prefix}_PASSWORD" in os.environ:
            setup.logins[url] = Login(f"{prefix}_PASSWORD", os.environ.get(f"{prefix}_USERNAME", "__token__"))
    return setup


def variable_name(text: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", text.upper())


def _npm(program: str) -> Setup:
    quiet = {"npm_config_update_notifier": "false"}
    config = json.loads(output_of(program, "config", "list", "--json", env=quiet))
    # The JSON leaves out a URL that holds a password. The text has it, with the password starred.
    text = output_of(program, "config", "list", env=quiet)
    config |= re.findall(r'(?m)^((?:@\S+:)?registry) = "(\S+)"', text)
    registry = str(config["registry"])
    scopes = {key: str(url) for key, url in config.items() if re.fullmatch(r"@.+:registry", key)}
    notes = [
        f"A project that uses {key.partition(':')[0]} must name its registry in .npmrc." for key in scopes
    ]
    env = {"npm_config_registry": registry}
    # Corepack refuses a mirror that serves no signatures, unless it is told so, as on this host.
    if os.environ.get("COREPACK_INTEGRITY_KEYS") in ("", "0"):
        env["COREPACK_INTEGRITY_KEYS"] = "0"
    files = (Path(config[key]) for key in ("globalconfig", "userconfig") if config.get(key))
    logins = _npm_logins("\n".join(read_text(file) for file in files if file.is_file()))
    return Setup([registry], list(scopes.values()), env, config.get("cafile"), notes, logins)


def _npm_logins(npmrc: str) -> dict[str, Login]:
    """npm prints none of these, so its files are read."""
    found = re.findall(r"""(?m)^\s*(//\S+?):(_authToken|_auth|username)\s*=\s*["']?([^"'\s]+)""", npmrc)
    logins = {}
    for place, key, value in found:
        if key == "_authToken":
            variable = re.fullmatch(r"\$\{(\w+)\??\}", value)
            logins[f"https:{place}"] = Login(variable[1] if variable else None)
        elif key == "username":
            logins[f"https:{place}"] = Login(user=os.path.expandvars(value))
        else:
            user, has_password, _ = b64decode(os.path.expandvars(value)).decode().partition(":")
            logins[f"https:{place}"] = Login(user=user if has_password else None)
    return logins


def _go(program: str) -> Setup:
    names = ("GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE")
    config = json.loads(output_of(program, "env", "-json", *names, env={"GOTOOLCHAIN": "local"}))
    setup = Setup(env={name: config.get(name, "") for name in names})
    for proxy in re.split(r"[,|]", setup.env["GOPROXY"]):
        if proxy not in ("", "direct", "off"):
            setup.indexes.append(proxy if "://" in proxy else f"https://{proxy}")
    if private := setup.env["GOPRIVATE"]:
        setup.notes.append(
            f"Go takes {private} from git. For runs to read there, add `--git https://HOST/GROUP/`."
        )
    # NAME, NAME+KEY or NAME+KEY URL.
    if (checksums := setup.env["GOSUMDB"].split()) not in ([], ["off"]):
        setup.others = checksums[1:] or [f"https://{checksums[0].partition('+')[0]}"]
    return setup


def _cargo(program: str) -> Setup:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    files = [path for path in (home / "config", home / "config.toml") if path.is_file()]
    config = read_toml(files[0]).data if files else {}
    named = {name: table.get("index", "") for name, table in config.get("registries", {}).items()}
    env = {f"CARGO_REGISTRIES_{variable_name(name)}_INDEX": url for name, url in named.items()}
    env |= {
        name: url for name, url in os.environ.items() if re.fullmatch(r"CARGO_REGISTRIES_\w+_INDEX", name)
    }
    setup = Setup(
        env=env, ca_file=os.environ.get("CARGO_HTTP_CAINFO") or config.get("http", {}).get("cainfo")
    )
    mirror = _replacement(config.get("source", {}), named)
    if mirror and mirror.startswith("sparse+"):
        setup.mirror = mirror.removeprefix("sparse+")
    elif mirror:
        setup.notes.append(
            "No variable can replace a source: have the project's `setup` write your [source] tables "
            "to ~/.cargo/config.toml."
        )
    urls = [mirror or _cargo_default(program), *env.values()]
    setup.indexes = [url.removeprefix("sparse+") for url in urls if url]
    stored = home / "credentials.toml"
    with_token = map(variable_name, read_toml(stored).data.get("registries", {}) if stored.is_file() else ())
    known = {f"CARGO_REGISTRIES_{name}_TOKEN": None for name in with_token} | {
        name: name for name in os.environ
    }
    for name, url in env.items():
        if (variable := f"{name.removesuffix('INDEX')}TOKEN") in known:
            setup.logins[url.removeprefix("sparse+")] = Login(known[variable], header="authorization")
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
            output_of(program, "generate-lockfile", "--manifest-path", str(manifest), env=env)
        except subprocess.CalledProcessError as error:
            if named := re.search(r"(https://\S+/)config\.json", error.stderr):
                return named[1]
    raise UsageError("It does not say which index it uses.")


_TOOLS: dict[str, tuple[tuple[str, ...], Callable[[str], Setup]]] = {
    "pip": (("pip", "pip3"), _pip),
    "uv": (("uv",), _uv),
    "npm": (("npm",), _npm),
    "cargo": (("cargo",), _cargo),
    "go": (("go",), _go),
    "gradle": (("gradle",), ask_gradle),
    # After Gradle, so that where both have mirrors, Maven's apply.
    "maven": (("mvn",), ask_maven),
}
