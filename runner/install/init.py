"""Drafts the first settings, and a policy under which this host's package installs work."""

import json
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import ValidationError

from runner.base.credentials import looks_secret, without_userinfo
from runner.base.syncing import sync
from runner.base.tomlfile import quoted
from runner.config.credentials import HostCredential
from runner.install.asking import Setup
from runner.install.download_hosts import visit_download
from runner.install.logins import credentials_of
from runner.install.package_tools import CONDA
from runner.net.outbound import Outbound
from runner.policy.egress import decide_address
from runner.policy.hosts import as_address, join_authority, split_authority
from runner.policy.tables import EgressRule

Resolver = Callable[[str], list[str]]

POLICY_FILE = "policy.toml"
# Inside a sandbox, localhost is the sandbox. A mirror on the host's loopback needs another name.
_HOST_NAME = "host.internal"
_LOOPBACK = re.compile(r"(?<![\w.-])(?:localhost|127(?:\.\d+){3}|\[::1\])(?![\w.-])")
_FILES_BY_HASH = re.compile(r"(.+/)packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/")
# Some hosted registries put the token in the path or the query.
_TOKEN_IN_URL = re.compile(r"\?|/(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]*[A-Za-z0-9]{12}[\w-]*(?:[/\s,|]|$)")


@dataclass
class Draft:
    egress: dict[tuple[str, int], EgressRule] = field(default_factory=dict)
    setup_egress: list[EgressRule] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    credentials: dict[str, HostCredential] = field(default_factory=dict)
    """By host."""
    ca_file: str | None = None
    model_text: str = ""
    """The settings for the way to the model."""
    notes: list[str] = field(default_factory=list)


def resolve(host: str) -> list[str]:
    try:
        return [str(row[4][0]).partition("%")[0] for row in socket.getaddrinfo(host, None)]
    except OSError:
        return []


def draft(setups: Iterable[tuple[str, Setup]], resolver: Resolver | None) -> Draft:
    """Without a resolver, nothing is looked up or connected to."""
    result, redirects = Draft(), list[tuple[str, str, str]]()
    for tool, setup in setups:
        before = set(result.egress)
        notes = [*setup.notes, *_add_variables(result, setup.env)]
        if setup.ca_file and os.path.isfile(setup.ca_file):
            if result.ca_file and not os.path.samefile(result.ca_file, setup.ca_file):
                notes.append(f"It trusts {setup.ca_file}. Add those certificates to ca_file if they differ.")
            result.ca_file = result.ca_file or setup.ca_file
        for credential, advice in credentials_of(setup):
            if credential.hosts[0] not in result.credentials and not _LOOPBACK.fullmatch(credential.hosts[0]):
                result.credentials[credential.hosts[0]] = credential
                notes += [advice] if advice else []
        for url in map(without_userinfo, (*setup.indexes, *setup.others)):
            notes += _add_host(result, url, "git host" if tool == "git" else f"{tool} index", resolver)
        for index in map(without_userinfo, setup.indexes):
            if index.startswith(("https://", "http://")):
                urls, failures = _downloads(tool, index, setup.ca_file, resolver)
                notes += failures
                for url in urls:
                    notes += _add_host(result, url, f"{tool} downloads", resolver)
                if setup.files_host and (root := next(filter(None, map(_FILES_BY_HASH.match, urls)), None)):
                    redirects.append((tool, setup.files_host, root[1]))
        if tool == CONDA:
            result.setup_egress = [result.egress.pop(key) for key in list(result.egress) if key not in before]
        result.notes += [f"{tool}: {note}" for note in dict.fromkeys(notes)]
        redirects += [(tool, host, url) for host, url in setup.redirects.items()]
    for tool, host, url in redirects:
        _add_redirect(result, tool, host, _LOOPBACK.sub(_HOST_NAME, without_userinfo(url)))
    return result


def _add_redirect(result: Draft, tool: str, host: str, url: str) -> None:
    """A host that is open already serves for itself."""
    if all(listed != host for listed, _ in result.egress) and not _holds_a_token(url):
        with suppress(ValidationError):
            why = f"another name of the {tool} index"
            result.egress[host, 443] = EgressRule(host=host, read_only=True, redirect=url, why=why)


def _holds_a_token(value: str) -> bool:
    in_url = "://" in value and _TOKEN_IN_URL.search(re.sub(r"://[^/\s]*", "", value))
    return bool(in_url or looks_secret("", value))


def _add_variables(result: Draft, env: dict[str, str]) -> list[str]:
    notes = []
    for name, stated in env.items():
        value = without_userinfo(stated)
        if value != stated and re.search(r"http://[^/\s]*@", stated):
            notes.append("Its URL holds a login, which was left out. The host can add one over https only.")
        if _holds_a_token(value):
            notes.append(
                f"{name} seems to hold a token, so it was left out. If it holds none, add it by hand."
            )
        elif value:
            result.env[name] = _LOOPBACK.sub(_HOST_NAME, value)
    # pip takes plain HTTP from loopback, but from another name only if it is told to.
    trusted = result.env.get("PIP_TRUSTED_HOST", "").split()
    if any(f"http://{_HOST_NAME}" in value for name, value in result.env.items() if name.startswith("PIP_")):
        result.env["PIP_TRUSTED_HOST"] = " ".join(dict.fromkeys([*trusted, _HOST_NAME]))
    return notes


def _downloads(
    tool: str, index: str, ca_file: str | None, resolver: Resolver | None
) -> tuple[list[str], list[str]]:
    """The URLs on the way to one download, and notes."""
    later = "`covey policy learn` names them after a first run."
    if resolver is None:
        return [], [f"Its download hosts were not looked up. {later}"]
    urls, failure = visit_download(Outbound.of_environment(Path(ca_file) if ca_file else None), tool, index)
    return urls, [f"Its download hosts may be missing ({failure}). {later}"] if failure else []


def _add_host(result: Draft, url: str, why: str, resolver: Resolver | None) -> list[str]:
    try:
        parts = urlsplit(without_userinfo(url))
        host, port = split_authority(parts.netloc, {"https": 443, "http": 80}[parts.scheme])
    except (ValueError, KeyError):
        return ["An index that is no http or https URL was left out."]
    notes, to = [], None
    if _LOOPBACK.fullmatch(f"[{host}]" if ":" in host else host):
        host, to = _HOST_NAME, join_authority("127.0.0.1" if host == "localhost" else host, port)
        notes.append(f"A sandbox reaches {to} as {_HOST_NAME}:{port}. The mirror must answer to that name.")
    if (host, port) in result.egress:
        return notes
    lent = result.credentials.get(host) if parts.scheme == "https" else None
    rule = EgressRule(
        host=host, ports=(port,), to=to, credential=lent.name if lent else None, read_only=True, why=why
    )
    addresses = [] if to else [host] if as_address(host) else resolver(host) if resolver else []
    reaches = {decide_address(rule, address).reach for address in addresses}
    if reaches == {"never"}:
        return [f"{host} has an address that no rule can open, so it was left out."]
    result.egress[host, port] = rule.model_copy(update={"private": "private" in reaches})
    return notes


def policy_text(found: Draft) -> str:
    lines = [
        "# Written by `covey init` for this host's package indexes. Review it:",
        "# a run can download from each host here, and send what it reads to any that lacks `read_only`.",
        "version = 1",
        'extends = "default"',
        "",
        "[budget]",
        "max_usd = 100  # the most that a person may name for one task, or raise it to",
        "",
        "[sub]",
        *_egress_lines(found.egress.values()),
        "",
        "# A repository's own configuration wins over the indexes that are named here.",
        "[sub.env]",
        *(f"{_key(name)} = {quoted(value)}" for name, value in found.env.items()),
    ]
    setup = ["", "# Reached only while a project's tools are installed and its setup runs.", "[setup]"]
    return "\n".join([*lines, *setup, *_egress_lines(found.setup_egress), ""])


def _egress_lines(rules: Iterable[EgressRule]) -> Iterator[str]:
    yield "egress = ["
    for rule in rules:
        route = f", to = {quoted(rule.to)}" if rule.to else ", private = true" if rule.private else ""
        lent = f', credential = "{rule.credential}"' if rule.credential else ""
        route += f", redirect = {quoted(rule.redirect)}" if rule.redirect else ""
        fields = f"ports = {list(rule.ports)}, read_only = true{route}{lent}"
        yield f'  {{ host = "{rule.host}", {fields}, why = "{rule.why}" }},'
    yield "]"


def _key(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def credentials_text(found: Draft) -> str:
    lines = []
    for host, credential in found.credentials.items():
        stated = {"token_env": credential.token_env, "user": credential.user, "header": credential.header}
        lines += [
            f"[credentials.{credential.name}]",
            f'hosts = ["{host}"]',
            f"paths = {json.dumps(credential.paths)}"
            if credential.paths
            else "# `paths` can narrow what a run may read there.",
            *(f"{key} = {quoted(value)}" for key, value in stated.items() if value),
            "",
        ]
    return "".join(f"{line}\n" for line in lines)


def settings_text(found: Draft) -> str:
    ca = (
        f"ca_file = {quoted(found.ca_file)}  # what this host's package managers trust\n"
        if found.ca_file
        else ""
    )
    return f"""\
# Written by `covey init`. Paths are relative to this file.
# The model's credential, such as ANTHROPIC_API_KEY, is never kept here.
policy = "{POLICY_FILE}"
{ca}{found.model_text}
{credentials_text(found)}# An outer run can check out only the projects that are listed here.
# `covey init --project URL` adds one.
# [projects.shop]
# url = "https://git.example.com/team/shop.git"
# forge = "gitlab"
# token_env = "SHOP_TOKEN"
# check = "make test"  # `covey env shop` shows what is detected

# [agents.night]
# projects = ["shop"]
# daily_usd = 20
# heartbeats = [{{ cron = "0 2 * * *", task = "Work through the open issues." }}]
"""


def write(path: Path, text: str, *, replace: bool, mode: int = 0o666) -> bool:
    """Whether it was written. The file appears whole or not at all."""
    if os.path.lexists(path) and not replace:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        partial.touch(mode)
        partial.write_text(text, "utf-8")
        sync(partial)
        partial.replace(target)
        sync(*target.parents[:2])
    finally:
        partial.unlink(missing_ok=True)
    return True
