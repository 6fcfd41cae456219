"""A container's environment, built from nothing. No variable of the host is read here."""

import re
from collections.abc import Mapping
from pathlib import Path

from runner.errors import UsageError
from runner.policy.model import RunKind
from runner.runs.clients import JAVA_TRUST_STORE, NODE_PRELOAD
from runner.sandbox.spec import FILES_DIR, HOME, SYSTEM_PATH

# High and odd, to stay clear of the ports that a project's own tests listen on.
PROXY_PORT = 18701
GATEWAY_PORT = 18702
ACTION_PORT = 18703

CA_BUNDLE = f"{FILES_DIR}/ca-bundle.pem"

_NEVER = ("COVEY_WS_URL", "COVEY_DAEMON_TOKEN", "COVEY_ACTION_PORT")
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
)


def build_environment(
    kind: RunKind, policy_env: Mapping[str, str], claude_env: Mapping[str, str], *, own_ca: bool = False
) -> dict[str, str]:
    """Defaults, then what the policy sets, then what the runner owns."""
    defaults = {"LANG": "C.UTF-8", "SHELL": "/bin/bash", "TMPDIR": "/tmp", "GIT_TERMINAL_PROMPT": "0"}
    if kind == "sub":
        defaults |= {
            # Last, so that an earlier run's `sh` or `git` does not stand in for the real one.
            "PATH": f"{SYSTEM_PATH}:{HOME}/.local/bin",
            "npm_config_cache": f"{HOME}/.cache/npm",
            # The system's Python is read-only, so this lets a plain `pip install` go to the home.
            "PIP_BREAK_SYSTEM_PACKAGES": "1",
            "GOMODCACHE": f"{HOME}/.cache/go-mod",
        }
    else:
        # Nothing in the home runs unasked in an outer run.
        defaults |= {"PATH": SYSTEM_PATH, "PYTHONNOUSERSITE": "1"}
    if own_ca:
        defaults |= dict.fromkeys(_CA_VARIABLES, CA_BUNDLE)
    env = {
        name: value for name, value in {**defaults, **policy_env, **claude_env}.items() if name not in _NEVER
    }
    env |= _proxy_variables(env, own_ca)
    env |= {"HOME": HOME, "USER": "agent", "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{GATEWAY_PORT}"}
    if kind == "outer":
        env["COVEY_ACTION_PORT"] = str(ACTION_PORT)
    return env


def _proxy_variables(env: Mapping[str, str], own_ca: bool) -> dict[str, str]:
    """Tools disagree on the letter case, and Node and the JVM each want a switch of their own."""
    proxy = f"http://127.0.0.1:{PROXY_PORT}"
    lower = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1,::1"}
    java = [
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}" for scheme in ("http", "https")
    ]
    if own_ca:
        java.append(f"-Djavax.net.ssl.trustStore={JAVA_TRUST_STORE}")
    return {
        **lower,
        **{name.upper(): value for name, value in lower.items()},
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join([env.get("JAVA_TOOL_OPTIONS", ""), *java]).strip(),
        "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --require={NODE_PRELOAD}".strip(),
    }


def ca_bundle(ca_file: Path) -> bytes:
    """The public roots and the operator's certificates: most tools take one file in place of their own."""
    import certifi

    try:
        own = ca_file.read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read ca_file {ca_file}: {error.strerror}. Correct it in the settings."
        ) from error
    # Certificates alone, since a PEM file may hold a private key too.
    certificates = re.findall(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", own, re.DOTALL)
    if not certificates:
        raise UsageError(
            f"ca_file {ca_file} holds no PEM certificate. Convert it with `openssl x509 -outform PEM`."
        )
    return b"\n".join([Path(certifi.where()).read_bytes(), *certificates, b""])
