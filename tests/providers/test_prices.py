import random
from dataclasses import replace

import pytest

from runner.base.errors import UsageError
from runner.policy.tables import Price
from runner.providers.prices import Usage, load_prices, tariff_of

PRICES = load_prices(None, {})
M = 1_000_000


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("claude-opus-5-6", Usage(M, M, M, M, M), 4 + 20 + 5 + 8 + 0.2),
        ("claude-opus-5-6", Usage(cache_read=M, fast=True, us_only=True, web_searches=2), 0.46),
        ("claude-fable-5-2", Usage(M, M, M, M, M), 8 + 40 + 10 + 16 + 0.2),
        ("claude-haiku-5-5", Usage(input=100_000, output=M), 0.51),
        ("claude-haiku-5-5", Usage(input=100_000, cache_read=M, output=M), 2.6),
        ("claude-haiku-4-5-20251001", Usage(input=M), 1),
    ],
)
def test_every_kind_of_token_and_surcharge_is_priced(model, usage, usd):
    assert tariff_of(PRICES, model).cost(usage) == usd


@pytest.mark.parametrize("model", ["claude-opus-5-7", "claude-opus-5-6-pro", "opus", "claude-opus"])
def test_a_similar_name_has_no_price(model):
    assert tariff_of(PRICES, model) is None


def test_the_output_that_an_amount_pays_for_is_the_most_that_fits():
    rng = random.Random(1)
    for _ in range(500):
        tariff = rng.choice(list(PRICES.values()))
        prompt = Usage(cache_write_5m=rng.randrange(200_000), us_only=True, fast=rng.random() < 0.5)
        usd = round(tariff.cost(prompt) + rng.uniform(0, 3), 9)
        output = tariff.output_for(usd, prompt)
        assert tariff.cost(replace(prompt, output=output)) <= usd
        assert tariff.cost(replace(prompt, output=output + 1)) >= usd


def test_the_policy_overlays_the_operators_file_which_overlays_the_shipped_list(tmp_path):
    file = tmp_path / "prices.toml"
    file.write_bytes(
        b"\xef\xbb\xbfversion = 1\r\n[models]\r\n"
        b"a = { input = 1, output = 2 }\r\nb = { input = 1, output = 2, fast = 3 }\r\n"
    )
    prices = load_prices(file, {"b": Price(input=10, output=20)})
    assert prices["a"].cost(Usage(M, M, M, M, M)) == 1 + 2 + 1.25 + 2 + 0.1
    assert prices["b"].cost(Usage(input=M, fast=True)) == 30
    assert "claude-opus-5-6" in prices
    assert "a" not in load_prices(None, {})


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (None, "No such file"),
        ("version = ", "Invalid value"),
        ("version = 2", "version"),
        ("version = 1\nmodels.a = { input = -1, output = 1 }", "models.a.input"),
        ("version = 1\nmodels.a = { input = 1, output = nan }", "models.a.output"),
        ("version = 1\nmodels.a = { input = 1, output = 1, cached = 1 }", "models.a.cached"),
    ],
)
def test_a_faulty_price_list_is_refused_with_the_place(tmp_path, text, fault):
    if text:
        (tmp_path / "prices.toml").write_text(text)
    with pytest.raises(UsageError, match=fault):
        load_prices(tmp_path / "prices.toml", {})
