"""The requests library under the rule of `Outbound`."""

from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter

from runner.net.outbound import Outbound
from runner.version import VERSION

_TIMEOUT = (10, 70)  # To connect, and between bytes. GitLab gives up on a request after 60 s.

S = TypeVar("S", bound=requests.Session)


class Adapter(HTTPAdapter):
    """Every request of a session passes here, also one that a redirect asks for."""

    def __init__(self, outbound: Outbound) -> None:
        super().__init__()
        self._outbound = outbound
        self._tls = outbound.tls()

    def serving(self, session: S) -> S:
        session.trust_env = False  # No ~/.netrc; the proxy and the authorities come from the settings.
        session.max_redirects = 5
        session.headers["User-Agent"] = f"covey-runner/{VERSION}"
        session.mount("http://", self)
        session.mount("https://", self)
        return session

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": self._tls}

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        proxy = self._outbound.proxy_for(request.url or "")
        options |= {"proxies": {"all": proxy} if proxy else {}, "timeout": _TIMEOUT}
        return super().send(request, *args, **options)
