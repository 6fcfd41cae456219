"""A request of the host's own, booked like any other."""

from runner.base.threads import in_thread
from runner.providers.prices import Tariff
from runner.providers.probe import MOST_USED, Answer, probe
from runner.providers.upstream import ProviderRoute
from runner.store.budget import Budget, Shortfall


async def booked_probe(
    route: ProviderRoute, model: str, tariff: Tariff, budget: Budget, account: str
) -> Answer:
    """What cannot be booked is not asked."""
    most = tariff.cost(MOST_USED)
    if isinstance(reservation := await in_thread(budget.reserve, account, most, None, model), Shortfall):
        return Answer()
    answer = Answer(may_be_billed=True)
    try:
        answer = await probe(route, model)
    finally:
        usd = tariff.cost(answer.usage) if answer.usage else most * answer.may_be_billed
        tokens = answer.usage.counts() if answer.usage else {}
        await in_thread(budget.settle, reservation, usd, tokens, answer.may_be_billed and not answer.usage)
    return answer
