"""Each language's index: the one that this host's client uses, or else the public one."""

import os
import re
from urllib.parse import urlsplit

from runner.base.credentials import without_userinfo
from runner.base.errors import CoveyError
from runner.install.asking import Setup
from runner.install.package_tools import ask_tools
from runner.install.public_indexes import PublicIndexes, public_indexes
from runner.net.outbound import Outbound
from runner.wall.maven_mirrors import MIRRORS


def find_indexes(*, offline: bool) -> dict[str, Setup]:
    setups = dict(ask_tools(offline=offline))
    # These two say enough without their client.
    if registry := os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY"):  # noqa: SIM112
        setups.setdefault("npm", Setup([registry], env={"npm_config_registry": registry}))
    if proxies := re.findall(r"https?://[^,|]+", os.environ.get("GOPROXY", "")):
        setups.setdefault("go", Setup(proxies, env={"GOPROXY": os.environ["GOPROXY"]}))
    npm = next(iter(setups.get("npm", Setup()).indexes), None)
    try:
        public = public_indexes(Outbound.of_environment(), npm and without_userinfo(npm), fetch=not offline)
    except CoveyError as error:
        missing = [tool for tool in ("pip", "npm", "cargo", "go", "maven") if tool not in setups]
        lacks = ", ".join([*missing, "Yarn 1's lock files", "Gradle's plugins"])
        advice = "Once this host reaches them, run `covey init --force`."
        return setups | {"public indexes": Setup(notes=[f"None is opened for {lacks}. {error} {advice}"])}
    add_public(setups, public)
    return setups


def add_public(setups: dict[str, Setup], public: PublicIndexes) -> None:
    """Adds what the host has no client for, and the other names under which projects know each index."""
    pip = setups.setdefault("pip", Setup([public.pip]))
    npm = setups.setdefault("npm", Setup([public.npm], env={"npm_config_registry": public.npm}))
    cargo = setups.setdefault("cargo", Setup([public.cargo]))
    go = setups.setdefault("go", Setup([public.go]))
    if go.indexes and "GOSUMDB" not in go.env:
        go.others.append(public.go_checksums)
    if not any(setups[tool].env.get(MIRRORS) for tool in ("maven", "gradle") if tool in setups):
        setups.setdefault("maven", Setup([public.maven])).others.append(public.maven_older)
        setups.setdefault("gradle", Setup()).others += [public.gradle_plugins, public.gradle_plugin_files]
    if pip.indexes and (root := pip.indexes[0].rstrip("/")).endswith("/simple"):
        pip.redirects = dict.fromkeys(map(_host, (public.pip, public.pip_older)), root.removesuffix("simple"))
    pip.files_host = public.pip_files_host
    if npm.indexes:
        npm.redirects = dict.fromkeys((_host(public.npm), public.yarn_host), npm.indexes[0])
    if cargo.mirror:
        cargo.redirects = {_host(public.cargo): cargo.mirror}


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""
