"""A Messages request, as the gateway has let it pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"

_BETA = "anthropic-beta"
_REQUEST_HEADERS = frozenset(
    {"accept", "anthropic-version", "anthropic-beta", "user-agent", "x-app"}
    | {"x-claude-code-session-id", "x-claude-code-agent-id"}
)


@dataclass(frozen=True)
class Envelope:
    """What is kept of a caller's request line and headers."""

    headers: Mapping[str, str]
    beta: bool

    @classmethod
    def of(cls, headers: Mapping[str, str], query: Mapping[str, str]) -> "Envelope":
        kept: dict[str, str] = {}
        for spelling, value in headers.items():
            if (name := spelling.lower()) in _REQUEST_HEADERS and value.isascii() and value.isprintable():
                kept[name] = f"{kept[name]},{value}" if name in kept else value
        return cls({"anthropic-version": "2023-06-01", **kept}, query.get("beta") == "true")

    @property
    def betas(self) -> list[str]:
        return [beta for one in self.headers.get(_BETA, "").split(",") if (beta := one.strip())]

    def with_betas(self, betas: Sequence[str]) -> "Envelope":
        others = {name: value for name, value in self.headers.items() if name != _BETA}
        return Envelope({**others, _BETA: ",".join(dict.fromkeys(betas))} if betas else others, self.beta)

    def adding(self, headers: Mapping[str, str]) -> "Envelope":
        """These take the place of the caller's, except that betas add up."""
        merged = Envelope({**self.headers, **headers}, self.beta)
        return merged.with_betas([*self.betas, *merged.betas])


@dataclass(frozen=True)
class ModelCall:
    """A request that passed."""

    model: str
    max_tokens: int
    thinking: Mapping[str, Any] | None
    fields: Mapping[str, bytes]
    """Written anew from what was screened, so the provider cannot read the request differently."""
    input_bound: int
    """The most tokens that the prompt can be."""
    input_kinds: frozenset[str]
    """The kinds of token that the prompt can be billed as."""
    fast: bool
    web_searches: int
    rounds: int
    """How often the provider may add to the prompt and run the model on it. 0 where it adds nothing."""
    has_pdf: bool
    container_hours: int = 0
    """No reply says how long the provider's container ran, so a request that may use one pays an hour."""

    @property
    def streams(self) -> bool:
        return self.fields.get("stream") == b"true"

    @property
    def thinking_budget(self) -> int | None:
        budget = (self.thinking or {}).get("budget_tokens")
        return budget if isinstance(budget, int) else None


def join(fields: Mapping[str, bytes]) -> bytes:
    """One JSON object. The values are large, so they are copied only once."""
    parts = [part for name, value in fields.items() for part in (b',"%b":' % name.encode(), value)]
    return b"".join([b"{", parts[0][1:], *parts[1:], b"}"])
