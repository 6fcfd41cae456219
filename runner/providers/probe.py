"""The smallest request that shows whether the provider answers."""

import asyncio
import json
from dataclasses import dataclass

from runner.providers.call import MESSAGES, Envelope
from runner.providers.metering import Meter
from runner.providers.prices import Usage
from runner.providers.refusal import Refusal
from runner.providers.upstream import ProviderRoute, Upstream, read_whole

SECONDS = 30
MOST_USED = Usage(input=64, output=1, us_only=True)


@dataclass(frozen=True)
class Answer:
    usage: Usage | None = None
    trouble: Refusal | None = None
    """Set where no request would get through now."""
    may_be_billed: bool = False


async def probe(route: ProviderRoute, model: str) -> Answer:
    if route.subscription:
        return Answer()  # The host sends no request of its own with such a token.
    body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "Say OK."}]}
    fields = {name: json.dumps(value).encode() for name, value in body.items()}
    upstream, meter, sent = Upstream(route), Meter(), asyncio.Event()
    try:
        async with (
            asyncio.timeout(SECONDS),
            upstream.post(MESSAGES, Envelope.of({}, {}), fields, sent.set) as reply,
        ):
            if reply.status >= 300 or reply.content_type == "text/html":
                sent.clear()
            said = await read_whole(reply)
            failure = upstream.failure(reply, said, model)
    except TimeoutError:
        return Answer(
            trouble=Refusal(504, "The model API did not answer in time.", "busy"), may_be_billed=sent.is_set()
        )
    except Refusal as refusal:
        return Answer(trouble=refusal, may_be_billed=sent.is_set())
    finally:
        await upstream.close()
    if failure:
        return Answer(trouble=failure if failure.trouble else None)
    meter.read_message(said)
    return Answer(meter.usage, may_be_billed=True)
