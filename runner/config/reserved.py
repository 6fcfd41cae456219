"""The variables and ports inside a sandbox that belong to the runner."""

import re
from typing import Annotated

from pydantic import AfterValidator

from runner.config.fields import Misplaced, Value, Variable

# High and odd, to stay clear of the ports that a project's own tests listen on.
PROXY_PORT, GATEWAY_PORT, ACTION_PORT = GATE_PORTS = range(18701, 18704)
TERMINAL_PORT = 18700
"""Only `covey shell` and `covey attach` use it, so a policy or a service that has it stays valid."""
GATE_PORTS_TAKEN = (
    f"The runner's own gates use the ports {GATE_PORTS[0]} to {GATE_PORTS[-1]}. Choose another."
)

HOSTNAME = "sandbox"

_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
# A test's server may give its address as 0.0.0.0 or as the machine's name.
_PROXIES = {
    "http_proxy": _PROXY,
    "https_proxy": _PROXY,
    "no_proxy": f"localhost,127.0.0.1,::1,0.0.0.0,{HOSTNAME}",
}
# Tools disagree on the letter case.
WAYS_OUT = {
    **_PROXIES,
    **{name.upper(): value for name, value in _PROXIES.items()},
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{GATEWAY_PORT}",
}
"""The variables that lead to the gates."""

_RESERVED = re.compile(
    r"HOME|USER|(?i:(?:https?|all|no)_proxy)|NODE_USE_ENV_PROXY|ANTHROPIC_\w*|COVEY_\w*"
    r"|CLAUDE_CONFIG_DIR|CLAUDE_CODE_OAUTH_TOKEN|CLAUDE_CODE_USE_\w*"
)


def hosts_file(*names: str) -> str:
    """The gates and the services listen on IPv4, so `localhost` and these names have no other address."""
    return f"127.0.0.1 {' '.join(('localhost', HOSTNAME, *names))}\n::1 ip6-localhost ip6-loopback\n"


def is_reserved(name: str) -> bool:
    """Whether only the runner may set this variable."""
    return bool(_RESERVED.fullmatch(name))


def _none_reserved(env: dict[str, str]) -> dict[str, str]:
    for name in filter(is_reserved, env):
        raise Misplaced((name,), "The runner owns this variable, and nothing else can set it. Remove it.")
    return env


Variables = Annotated[dict[Variable, Value], AfterValidator(_none_reserved)]
