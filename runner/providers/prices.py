"""What a request costs: the price list, and exact arithmetic over it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runner.base.errors import UsageError
from runner.base.tomlfile import read_toml
from runner.config.fields import explain_error
from runner.policy.tables import CACHE_FACTORS, Price
from runner.store.ledger import NANO, to_usd

PROMPT_KINDS = frozenset({"input", "cache_write_5m", "cache_write_1h", "cache_read"})

_US_ONLY = Decimal("1.1")
_WEB_SEARCH_USD = Decimal("0.01")
_DATE = re.compile(r"-\d{8}$")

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

    @cached_property
    def rates(self) -> dict[str, Decimal]:
        usual = {kind: self.input * Decimal(str(factor)) for kind, factor in CACHE_FACTORS.items()}
        cached = {kind: rate if (own := getattr(self, kind)) is None else own for kind, rate in usual.items()}
        return {"input": self.input, "output": self.output, **cached}

    def cost(self, usage: Usage) -> float:
        """Dollars, rounded up to a billionth."""
        tokens = sum(self.rates[kind] * count for kind, count in usage.counts().items())
        usd = tokens * self._factor(usage) / 10**6 + usage.web_searches * _WEB_SEARCH_USD
        return to_usd(math.ceil(usd * NANO))

    def output_for(self, usd: float, prompt: Usage) -> int:
        """How many output tokens `usd` pays for on top of `prompt`. Output must have a price."""
        left = Decimal(str(usd)) - Decimal(str(self.cost(prompt)))
        return int(left * 10**6 // (self.output * self._factor(prompt)))

    def _factor(self, usage: Usage) -> Decimal:
        factor = self.long if usage.prompt > self.long_above else Decimal(1)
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


def load_prices(file: Path | None, policy: Mapping[str, Price]) -> dict[str, Tariff]:
    """The shipped list, overlaid by the operator's file and then by the policy."""
    prices = _shipped() | (_read(file) if file else {})
    for model, price in policy.items():
        # A policy cannot state factors, so the known ones stay.
        known = tariff_of(prices, model)
        factors = known.model_dump(include={"fast", "long", "long_above"}) if known else {}
        try:
            prices[model] = Tariff(**price.model_dump(), **factors)
        except ValidationError:
            raise UsageError(f"The policy's price for {model} is out of range. Correct it.") from None
    return prices


def undated(model: str) -> str:
    return _DATE.sub("", model)


def tariff_of(prices: Mapping[str, Tariff], model: str) -> Tariff | None:
    """By the exact id, or by that id without its date. Never by a prefix: a successor may cost more."""
    return prices.get(model) or prices.get(undated(model))
