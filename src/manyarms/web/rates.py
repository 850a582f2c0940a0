"""The browser key's rate limit: a bucket of tokens for each address."""

import ipaddress
import time
from collections import OrderedDict
from collections.abc import Callable

from manyarms.web.replies import RateError

_BURST_SECONDS = 2.0
_ADDRESSES = 100_000


class RateLimit:
    def __init__(self, rate: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._burst, self._clock = rate, max(rate * _BURST_SECONDS, 1.0), clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def spend(self, address: str, items: int) -> None:
        caller, now = _network(address), self._clock()
        tokens, then = self._buckets.pop(caller, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._rate)
        self._buckets[caller] = (tokens - items if tokens >= items else tokens), now
        if len(self._buckets) > _ADDRESSES:
            self._buckets.popitem(last=False)
        if tokens < items:
            raise RateError(f"the browser key is limited to {self._rate:g} items a second from one address")


def _network(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    if ":" not in address:
        return address[:50]
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return ""
    return str(parsed.ipv4_mapped or int(parsed) >> 64)
