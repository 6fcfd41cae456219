"""urllib under the rule of `Outbound`."""

from typing import Any
from urllib.request import BaseHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, build_opener

from runner.net.outbound import Outbound


class _ByTheRule(ProxyHandler):
    def __init__(self, outbound: Outbound) -> None:
        # urllib asks only about the schemes that have an entry.
        super().__init__({"http": "", "https": ""})
        self._outbound = outbound

    def proxy_open(self, req: Request, proxy: str, type: str) -> Any:
        chosen = self._outbound.proxy_for(req.full_url)
        return super().proxy_open(req, chosen, type) if chosen else None


def opener(outbound: Outbound, *handlers: BaseHandler) -> OpenerDirector:
    return build_opener(_ByTheRule(outbound), HTTPSHandler(context=outbound.tls()), *handlers)
