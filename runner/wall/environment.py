"""A container's environment, built from nothing. No variable of the host is read here."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.base.errors import UsageError
from runner.config.reserved import ACTION_PORT, WAYS_OUT, is_reserved
from runner.net.outbound import CERTIFICATE
from runner.policy.tables import RunKind
from runner.wall.clients import CA_BUNDLE, JAVA_PROXY, JAVA_TRUST_STORE, NODE_PRELOAD, WGETRC
from runner.wall.spec import HOME, SYSTEM_PATH

_SUB_RUN_DEFAULTS = {
    "LOGNAME": "agent",
    "npm_config_cache": f"{HOME}/.cache/npm",
    # The system is read-only, so these send a plain `pip install` and `npm install -g` to the home.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "npm_config_prefix": f"{HOME}/.local",
    # An audit is a POST, which a read-only index refuses.
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "pnpm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PDM_CHECK_UPDATE": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "GOMODCACHE": f"{HOME}/.cache/go-mod",
    # The cache and the checkout are different mounts, which no hard link can join.
    "UV_LINK_MODE": "copy",
    # Otherwise the first turn lacks the tools of a server that is slow to start.
    "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000",
    "MCP_TIMEOUT": "60000",
}
# Tools write to the places that these name, and all of an image is read-only.
_WRITTEN_TO = re.compile(
    r"(?i)TMPDIR|CARGO_HOME|GO(PATH|CACHE|MODCACHE)|GRADLE_USER_HOME|MAVEN_CONFIG|XDG_CACHE_HOME"
    r"|(PIP|UV)_CACHE_DIR|npm_config_(cache|prefix)"
)
# Cargo asks a private registry for nothing unless it has a token. The proxy puts the real one in its place.
_CARGO_PLACEHOLDER = {
    "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS": "covey",
    "CARGO_CREDENTIAL_ALIAS_COVEY": "cargo:token-from-stdout echo added-by-the-host",
}
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
    "MAMBA_SSL_VERIFY",
)


def build_environment(
    kind: RunKind,
    stated: Mapping[str, str],
    claude_env: Mapping[str, str],
    *,
    own_ca: bool = False,
    lends: bool = False,
    own_jdk: bool = False,
    image_env: Mapping[str, str] | None = None,
    path: Sequence[str] = (),
) -> dict[str, str]:
    """Defaults, a sub-run's image, what the project and the policy state, and last what the runner owns."""
    defaults = {"LANG": "C.UTF-8", "SHELL": "/bin/bash", "TMPDIR": "/tmp", "GIT_TERMINAL_PROMPT": "0"}
    if kind == "sub":
        defaults |= _SUB_RUN_DEFAULTS | _from_image(image_env or {})
    else:
        # Nothing in the home runs unasked in an outer run.
        defaults |= {"PATH": SYSTEM_PATH, "PYTHONNOUSERSITE": "1"}
    if own_ca:
        defaults |= dict.fromkeys(_CA_VARIABLES, CA_BUNDLE) | {"SYSTEM_WGETRC": WGETRC}
    if lends:
        defaults |= _CARGO_PLACEHOLDER
    env = {**defaults, **stated, **claude_env}
    # `path` comes first, unless a stated PATH says where the rest goes.
    usual = ":".join([*path, defaults["PATH"]])
    env["PATH"], placed = re.subn(r"\$PATH\b|\$\{PATH\}", lambda _: usual, env["PATH"])
    env["PATH"] = ":".join([*(() if placed else path), env["PATH"]])
    env |= _proxy_variables(env, own_ca, own_jdk)
    env |= {"HOME": HOME, "USER": "agent", **WAYS_OUT}
    if kind == "outer":
        env["COVEY_ACTION_PORT"] = str(ACTION_PORT)
    return env


def _from_image(image_env: Mapping[str, str]) -> dict[str, str]:
    folders = [*image_env.get("PATH", "").split(":"), *SYSTEM_PATH.split(":")]
    # Last, so that an earlier run's `sh` or `git` does not stand in for the real one.
    folders += [f"{HOME}/{name}/bin" for name in (".local", ".cargo", "go")]
    kept = {
        name: value
        for name, value in image_env.items()
        if name and not (is_reserved(name) or _WRITTEN_TO.fullmatch(name))
    }
    return kept | {"PATH": ":".join(dict.fromkeys(filter(None, folders)))}


def _proxy_variables(env: Mapping[str, str], own_ca: bool, own_jdk: bool) -> dict[str, str]:
    """Node and the JVM each want a switch of their own."""
    java = [f"-D{setting}" for setting in JAVA_PROXY]
    if own_ca:
        java.append(f"-Djavax.net.ssl.trustStore={JAVA_TRUST_STORE}")
    # A JDK of the tools has these in its files, but Maven, Gradle and sbt may be run on another.
    read_by = ("MAVEN_OPTS", "JAVA_OPTS") if own_jdk else ("JAVA_TOOL_OPTIONS",)
    return {
        "NODE_USE_ENV_PROXY": "1",
        **{name: " ".join([env.get(name, ""), *java]).strip() for name in read_by},
        "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --require={NODE_PRELOAD}".strip(),
    }


def ca_bundle(ca_file: Path | None, authority: bytes = b"") -> bytes:
    """The public roots, the operator's and the run's: most tools take one file in place of their own."""
    import certifi

    return b"\n".join(
        [Path(certifi.where()).read_bytes(), *(_certificates(ca_file) if ca_file else ()), authority]
    )


def _certificates(ca_file: Path) -> list[bytes]:
    try:
        own = ca_file.read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read ca_file {ca_file}: {error.strerror}. Correct it in the settings."
        ) from error
    certificates = CERTIFICATE.findall(own)
    if not certificates:
        raise UsageError(
            f"ca_file {ca_file} holds no PEM certificate. Convert it with `openssl x509 -outform PEM`."
        )
    return certificates
