"""Makes the policy's package indexes the lowest level of each client's configuration.

A client's variables beat a repository's files. As variables, the host's indexes would replace a private
registry, and a stranger's package of the same name would be installed.
"""

import json
import re
from collections.abc import Mapping

from runner.config.reserved import WAYS_OUT
from runner.policy.tables import RunKind, RunPolicy
from runner.wall.client_setup import ClientSetup
from runner.wall.maven_mirrors import MAVEN_RC, add_maven
from runner.wall.spec import FILES_DIR, HOME

_PIP = {
    "PIP_INDEX_URL": "index-url",
    "PIP_EXTRA_INDEX_URL": "extra-index-url",
    "PIP_TRUSTED_HOST": "trusted-host",
}
_GO = ("GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE")
_NPM, _UV = "npm_config_registry", "UV_DEFAULT_INDEX"
LOWERED = frozenset({*_PIP, *_GO, _NPM, _UV})
"""The variables of a policy that reach a sub-run as files."""
# Yarn reads every folder above a project, and the nearest file wins. Yarn 1 stops short of the root.
_YARN_1, _YARN = "/home/.yarnrc", "/.yarnrc.yml"
_PIP_CONF = "/etc/pip.conf"
MOUNTED = (_YARN_1, _YARN, _PIP_CONF, MAVEN_RC)
"""The files outside the runner's own folder."""

_XDG, _NPMRC = f"{FILES_DIR}/xdg", f"{FILES_DIR}/npmrc"
# uv lets any configuration win over the index of a requirements file, so such a project gets none from us.
_UNLESS_REQUIREMENTS_NAME_ONE = (
    "! grep -qsE -e '^[^#a-z]*(-i|--index-url)' ./*requirements* ./*/*requirements* requirements/* "
    "|| XDG_CONFIG_DIRS=${XDG_CONFIG_DIRS#*:}"
)
# Bun lets the bunfig of the home win over a project's .npmrc, so such a project gets none from us.
_UNLESS_NPMRC_NAMES_ONE = (
    "! grep -qsE '^[^#;a-z]*registry *=' .npmrc ../.npmrc ./*/.npmrc ./*/*/.npmrc "
    "|| [ ! -L ~/.bunfig.toml ] || rm ~/.bunfig.toml"
)
_GO_ENV = f"{HOME}/.config/go/env"
# `go env -w` writes to this file too. Its lines stay, and win over ours as they come later.
_SEED_GO = (
    f"mkdir -p ~/.config/go; f={_GO_ENV}; touch $f $f.host; "
    f"{{ cat {FILES_DIR}/go.env; grep -vxFf $f.host $f; }} >$f.$$; mv $f.$$ $f; "
    f"cat {FILES_DIR}/go.env >$f.host"
)


def client_setup(kind: RunKind, rules: RunPolicy, project: Mapping[str, str]) -> ClientSetup:
    """`project` has the variables of the project's environment, which win over the host's indexes."""
    if kind == "outer":
        return ClientSetup({**project, **rules.env})
    host = {name: value for name, value in rules.env.items() if name in LOWERED and value}
    found = ClientSetup(
        {**project, **{name: value for name, value in rules.env.items() if name not in LOWERED}}
    )
    _python(found, host, rules)
    _go(found, host)
    _node(found, host.get(_NPM))
    add_maven(found, rules.egress)
    return found


def _python(found: ClientSetup, host: dict[str, str], rules: RunPolicy) -> None:
    options = [f"{key} = {' '.join(host[name].split())}\n" for name, key in _PIP.items() if name in host]
    if options:
        found.files[_PIP_CONF] = "".join(["[global]\n", *options]).encode()
    # uv follows pip where it has no lock file. It needs no setting if the proxy redirects it there.
    follows = found.env.pop(_UV) if found.env.get(_UV, "") == host.get("PIP_INDEX_URL") else None
    redirected = {f"{rule.redirect}simple" for rule in rules.egress if rule.redirect}
    if (index := host.get(_UV, follows)) and index.rstrip("/") not in redirected:
        found.files[f"{_XDG}/uv/uv.toml"] = f"index-url = {json.dumps(index)}\n".encode()
        found.env["XDG_CONFIG_DIRS"] = f"{_XDG}:{found.env.get('XDG_CONFIG_DIRS', '/etc/xdg')}"
        found.steps.append(_UNLESS_REQUIREMENTS_NAME_ONE)


def _go(found: ClientSetup, host: dict[str, str]) -> None:
    stated = {name: host[name] for name in _GO if name in host}
    # Go derives it from GOPRIVATE. A copy would hide the project's own patterns.
    if stated.get("GONOSUMDB") == stated.get("GOPRIVATE"):
        stated.pop("GONOSUMDB", None)
    if own := found.env.get("GOPRIVATE"):
        for name in stated.keys() & {"GOPRIVATE", "GONOSUMDB"}:
            found.env[name] = f"{found.env.get(name, own)},{stated[name]}"
    if stated:
        found.files[f"{FILES_DIR}/go.env"] = "".join(
            f"{name}={value}\n" for name, value in stated.items()
        ).encode()
        found.env.setdefault("GOENV", _GO_ENV)
        found.steps.append(_SEED_GO)


def _node(found: ClientSetup, registry: str | None) -> None:
    """No ~/.npmrc is among these, since Yarn 1 lets it win over a project's own file."""
    # Since version 2, Yarn reads neither npm's configuration nor the usual proxy variables.
    yarn: dict[str, object] = dict.fromkeys(("httpProxy", "httpsProxy"), WAYS_OUT["https_proxy"])
    direct = dict.fromkeys(yarn, "")
    yarn["networkSettings"] = dict.fromkeys(WAYS_OUT["no_proxy"].split(","), direct)
    yarn_1 = "disable-self-update-check true\n"
    if registry:
        yarn["npmRegistryServer"] = registry
        if plain := re.findall(r"^http://([\w.-]+)", registry):
            yarn["unsafeHttpWhitelist"] = plain
        yarn_1 += f"registry {json.dumps(registry)}\n"
        found.files[_NPMRC] = f"registry={registry}\n".encode()
        found.env.setdefault("npm_config_globalconfig", _NPMRC)
        found.env.setdefault("COREPACK_NPM_REGISTRY", registry.rstrip("/"))
        found.link(".bunfig.toml", f"[install]\nregistry = {json.dumps(registry)}\n")
        found.steps.append(_UNLESS_NPMRC_NAMES_ONE)
    found.files[_YARN_1] = yarn_1.encode()
    found.files[_YARN] = "".join(f"{key}: {json.dumps(value)}\n" for key, value in yarn.items()).encode()
