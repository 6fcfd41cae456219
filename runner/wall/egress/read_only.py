"""A request to a read-only host: whether it only reads, and which of its headers go on."""

import re
from urllib.parse import unquote

import h11

from runner.base.text import one_line
from runner.policy.hosts import split_authority
from runner.wall.egress.forward import Target

_PASSED = re.compile(
    rb"host|accept(-encoding|-language)?|user-agent|cache-control|pragma|range|if-[a-z-]+"
    rb"|authorization|(private|job|deploy)-token|x-jfrog-art-api"
    rb"|(git|cargo)-protocol|npm-(command|scope|session)|content-(type|length|encoding)|transfer-encoding",
    re.IGNORECASE,
)
_ANOTHER_METHOD = re.compile(rb"upgrade|x[-_](http[-_])?method([-_]override)?")
_METHOD_IN_QUERY = re.compile(r"(?i)[?&;](_method|\$?(x-)?http[-_]?method(-override)?)=")
_GIT_LISTING, _GIT_FETCH = "/info/refs?service=git-upload-pack", "/git-upload-pack"
_MOST_REPOSITORIES = 4096


class Reading:
    """Judges one run's requests. git fetches by POST, which passes only where the host serves git."""

    def __init__(self) -> None:
        self._fetchable: set[Target] = set()

    def refusal(self, request: h11.Request, target: Target) -> str | None:
        if fault := self._fault(request, target):
            advice = "To let runs send data there, remove `read_only` from its entry in the policy."
            return f"{target.host} is read-only, and {fault}. {advice}"
        return None

    def _fault(self, request: h11.Request, target: Target) -> str | None:
        headers, path = dict(request.headers), one_line(target.path.partition("?")[0], 80)
        if request.target.startswith(b"/") and not names_host(request, target):
            return "the request names another host than its tunnel"
        for name in filter(_ANOTHER_METHOD.fullmatch, headers):
            # Java's own client offers HTTP/2 with every plain request, and goes on without it.
            if (name, headers[name]) != (b"upgrade", b"h2c"):
                return f"the header {name.decode()} could turn a read into something else"
        if _METHOD_IN_QUERY.search(unquote(target.path)):
            return "the query names another method"
        if request.method == b"POST" and target in self._fetchable:
            return None
        if request.method not in (b"GET", b"HEAD"):
            return f"{request.method.decode()[:20]} {path} is neither GET nor HEAD"
        return f"the request for {path} has a body" if has_body(request) else None

    def saw(self, target: Target, response: h11.Response) -> None:
        kind = dict(response.headers).get(b"content-type", b"")
        repository = target.path.removesuffix(_GIT_LISTING)
        is_git = response.status_code == 200 and kind.startswith(b"application/x-git-upload-pack-advert")
        if is_git and not re.search(r"[?;#]", repository) and len(self._fetchable) < _MOST_REPOSITORIES:
            self._fetchable.add(Target(target.host, target.port, repository + _GIT_FETCH, target.is_tls))


def has_body(request: h11.Request) -> bool:
    headers = dict(request.headers)
    return b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > 0


def names_host(request: h11.Request, target: Target) -> bool:
    """Whether the Host header is that of the tunnel."""
    try:
        named = split_authority(dict(request.headers).get(b"host", b"").decode("ascii"), target.port)
    except ValueError:
        return False
    return named == (target.host, target.port)


def with_known_headers(request: h11.Request) -> h11.Request:
    """A server may give any other header a meaning of its own."""
    headers = [pair for pair in request.headers.raw_items() if _PASSED.fullmatch(pair[0])]
    return h11.Request(
        method=request.method, target=request.target, headers=headers, http_version=request.http_version
    )
