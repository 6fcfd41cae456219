"""Which price applies to a request, also where another model answers than the one that was asked for."""

import re
from collections.abc import Mapping
from dataclasses import replace

from runner.config.provider import MODEL_PATTERN
from runner.providers.call import ModelCall
from runner.providers.metering import Meter
from runner.providers.prices import Tariff, Usage, is_same_model, tariff_of
from runner.providers.refusal import NEWER_CLAUDE_CODE, Refusal
from runner.wall.model.admission import Ticket


class Pricing:
    def __init__(self, prices: Mapping[str, Tariff]) -> None:
        self._prices = prices
        self._dearer: dict[str, Tariff] = {}
        self.swaps: list[tuple[str, str]] = []
        """Each model that was asked for, with another that answered."""

    def to_reserve(self, call: ModelCall) -> Tariff:
        """A dearer model that has answered in this one's place may do so again."""
        own = self.of(call)
        return own if call.fast else self._dearer.get(call.model, own)

    def of(self, call: ModelCall) -> Tariff:
        tariff = tariff_of(self._prices, call.model)
        if tariff is None:
            raise Refusal(
                403,
                f"The model {call.model} has no price, so its cost cannot be metered. "
                "Add one under `models.prices` in the policy, or set `provider.price_unknown_models`. "
                f"A new model may also need {NEWER_CLAUDE_CODE}.",
                model=call.model,
            )
        if call.fast and tariff.fast is None:
            raise Refusal(403, f"Fast mode of {call.model} has no price. Add `fast` to it in a price list.")
        return tariff

    def as_answered(self, ticket: Ticket, meter: Meter) -> Ticket:
        """With the name of the model that answered, and the dearer price of the two."""
        asked, model, tariff = ticket.call.model, meter.model, self.of(ticket.call)
        if not (isinstance(model, str) and re.fullmatch(MODEL_PATTERN, model)):
            return ticket
        if not is_same_model(asked, model) and (other := tariff_of(self._prices, model)):
            usage = meter.usage or Usage(output=ticket.max_tokens)
            if other.cost(usage) > tariff.cost(usage):
                tariff = self._dearer[asked] = other
            if (asked, model) not in self.swaps:
                self.swaps.append((asked, model))
            ticket = replace(ticket, reservation=replace(ticket.reservation, model=model))
        return replace(ticket, quote=replace(ticket.quote, tariff=tariff))
