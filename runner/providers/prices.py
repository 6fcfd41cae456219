"""What a request costs: the price list, and exact arithmetic over it."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runner.base.errors import UsageError
from runner.base.tomlfile import read_toml
from runner.config.fields import explain_error
from runner.config.provider import ProviderSettings, Tier
from runner.policy.tables import CACHE_FACTORS, Price
from runner.providers.dialect import aliases_at, default_tier
from runner.store.ledger import NANO, to_usd

PROMPT_KINDS = frozenset({"input", "cache_write_5m", "cache_write_1h", "cache_read"})

_BEST = ("default", "best")
_US_ONLY = Decimal("1.1")
_WEB_SEARCH_USD = Decimal("0.01")
_CONTAINER_HOUR_USD = Decimal("0.05")
_REGIONAL = Decimal("1.1")
# A gateway's prefix, Bedrock's place and maker, the model, its date, and Bedrock's version.
_SPELLING = re.compile(
    r"(?:(?:anthropic|bedrock|vertex_ai|azure_ai)/)?(?:(?:(?P<place>[a-z-]+)\.)?anthropic\.)?"
    r"(?P<model>.+?)(?P<date>[-@]\d{8})?(?:-v1(?::0)?)?"
)

_Dollars = Annotated[Decimal, Field(ge=0, le=1_000_000)]
_Factor = Annotated[Decimal, Field(ge=1, le=1000)]


@dataclass(frozen=True)
class Usage:
    input: int = 0
    output: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    cache_read: int = 0
    web_searches: int = 0
    container_hours: int = 0
    fast: bool = False
    us_only: bool = False

    @property
    def prompt(self) -> int:
        return self.input + self.cache_write_5m + self.cache_write_1h + self.cache_read

    def counts(self) -> dict[str, int]:
        """The tokens, by kind."""
        kinds = ("input", "output", "cache_write_5m", "cache_write_1h", "cache_read")
        return {kind: getattr(self, kind) for kind in kinds}


class Tariff(BaseModel):
    """One model's dollars per million tokens, and the factors that raise all of them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: _Dollars
    output: _Dollars
    cache_write_5m: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    cache_read: _Dollars | None = None
    fast: _Factor | None = None
    long: _Factor = Decimal(1)
    long_above: int = Field(0, ge=0)
    regional: bool = False

    def at(self, *, regional: bool) -> "Tariff":
        return Tariff(**{**self.model_dump(), "regional": regional})

    @cached_property
    def rates(self) -> dict[str, Decimal]:
        usual = {kind: self.input * Decimal(str(factor)) for kind, factor in CACHE_FACTORS.items()}
        cached = {kind: rate if (own := getattr(self, kind)) is None else own for kind, rate in usual.items()}
        return {"input": self.input, "output": self.output, **cached}

    def cost(self, usage: Usage) -> float:
        """Dollars, rounded up to a billionth."""
        tokens = sum(self.rates[kind] * count for kind, count in usage.counts().items())
        usd = tokens * self._factor(usage) / 10**6 + usage.web_searches * _WEB_SEARCH_USD
        usd += usage.container_hours * _CONTAINER_HOUR_USD
        return to_usd(math.ceil(usd * NANO))

    def output_for(self, usd: float, prompt: Usage) -> int:
        """How many output tokens `usd` pays for on top of `prompt`. Output must have a price."""
        left = Decimal(str(usd)) - Decimal(str(self.cost(prompt)))
        return int(left * 10**6 // (self.output * self._factor(prompt)))

    def _factor(self, usage: Usage) -> Decimal:
        factor = self.long if usage.prompt > self.long_above else Decimal(1)
        if self.regional:
            factor *= _REGIONAL
        if usage.fast and self.fast:
            factor *= self.fast
        return factor * _US_ONLY if usage.us_only else factor


class _PriceFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    models: dict[str, Tariff] = {}


def _read(path: Path) -> dict[str, Tariff]:
    file = read_toml(path)
    try:
        return _PriceFile.model_validate(file.data).models
    except ValidationError as error:
        raise explain_error(error, _PriceFile, file.place) from None


@cache
def _shipped() -> dict[str, Tariff]:
    return _read(Path(__file__).with_name("prices.toml"))


def load_prices(
    file: Path | None, policy: Mapping[str, Price], provider: ProviderSettings | None = None
) -> dict[str, Tariff]:
    """The shipped list at this provider, overlaid by the operator's file and then by the policy."""
    provider = provider or ProviderSettings()
    prices = {model: tariff.at(regional=_is_regional(provider)) for model, tariff in _shipped().items()}
    prices |= _read(file) if file else {}
    for tier, alias in provider.aliases.items():
        if not tariff_of(prices, model := alias.removesuffix("[1m]")):
            prices[model] = _dearest(prices, tier)
    if provider.price_unknown_models:
        prices |= {f"*{tier}*": _dearest(prices, tier) for tier in get_args(Tier)}
    for model, price in policy.items():
        # A policy cannot state factors, so the known ones stay.
        known = tariff_of(prices, model)
        factors = known.model_dump(include={"fast", "long", "long_above"}) if known else {}
        try:
            prices[model] = Tariff(**price.model_dump(), **factors)
        except ValidationError:
            raise UsageError(f"The policy's price for {model} is out of range. Correct it.") from None
    return prices


def _dearest(prices: Mapping[str, Tariff], tier: Tier) -> Tariff:
    known = (prices[model] for model in _shipped() if tier in model)
    return max(known, key=lambda tariff: (tariff.output, tariff.rates["cache_read"]))


def tier_of(model: str) -> Tier | None:
    return next((tier for tier in get_args(Tier) if tier in model), None)


def _is_regional(provider: ProviderSettings) -> bool:
    if provider.kind == "vertex":
        return (provider.region or os.environ.get("CLOUD_ML_REGION")) != "global"
    return provider.kind == "bedrock"


def spellings(model: str) -> list[str]:
    """The id, then as Anthropic spells it, then without its date."""
    if not (parts := _SPELLING.fullmatch(model)):
        return [model]
    return [model, parts["model"] + (parts["date"] or "").replace("@", "-"), parts["model"]]


def is_same_model(model: str, other: str) -> bool:
    return spellings(model)[-1] == spellings(other)[-1]


def tariff_of(prices: Mapping[str, Tariff], model: str) -> Tariff | None:
    """By one of its spellings. Never by a prefix: a successor may cost more.

    The list has a price for a whole tier only with `price_unknown_models`.
    """
    tariff = next(filter(None, map(prices.get, [*spellings(model), f"*{tier_of(model)}*"])), None)
    if tariff and model not in prices and (parts := _SPELLING.fullmatch(model)) and parts["place"]:
        return tariff.at(regional=parts["place"] != "global")
    return tariff


def model_id(name: str | None, provider: ProviderSettings, *, subscribed: bool = False) -> str:
    """What Claude Code makes of an alias, or of no name. Each tier's newest model is first in the list."""
    default = "sonnet" if subscribed else default_tier(provider) or "opus"
    name = (name or provider.model or default).removesuffix("[1m]")
    for tier in get_args(Tier):
        if name in (tier, f"{tier}plan") or (tier == "opus" and name in _BEST):
            found = aliases_at(provider).get(tier) or next(model for model in _shipped() if tier in model)
            return found.removesuffix("[1m]")
    return name
