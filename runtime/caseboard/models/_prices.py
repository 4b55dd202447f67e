"""What tokens cost."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

import anyio

from ._model import Model

# From input tokens, output tokens, and how many of the input tokens the endpoint had cached.
Tariff = Callable[[int, int, int], float]


async def tariff_of(model: Model) -> Tariff | None:
    """Fixed now, so that a price that depends on the hour cannot outgrow its reservation."""
    now = datetime.now(UTC)
    if model.input_price is not None and model.output_price is not None:
        rates = model.input_price, model.output_price
        return lambda sent, received, _: (sent * rates[0] + received * rates[1]) / 1e6
    if await anyio.to_thread.run_sync(is_listed, model.name, model.url):
        return lambda *tokens: _listed(model.name, model.url, now, *tokens)
    return None


@cache
def is_listed(name: str, url: str) -> bool:
    """By URL too, or a self-hosted model would get the price of its hosted namesake."""
    try:
        _listed(name, url, datetime.now(UTC), 1, 1, 0)
    except LookupError:
        return False
    return True


def _listed(name: str, url: str, at: datetime, sent: int, received: int, cached: int) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=sent, output_tokens=received, cache_read_tokens=min(cached, sent))
    price = calc_price(usage, name, provider_api_url=url, genai_request_timestamp=at)
    return float(price.total_price)
