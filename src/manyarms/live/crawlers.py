"""Telling crawlers from visitors, by the list of the crawler-user-agents project."""

import functools
import re

from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from manyarms.live.limits import USER_AGENT_CHARACTERS

_GROUP = 25  # Short alternations are searched faster than one long one.


@functools.cache
def patterns() -> list[re.Pattern[str]]:
    # An HTTP library's name more often means the site's own app, proxy or developer than a crawler.
    listed = [each["pattern"] for each in CRAWLER_USER_AGENTS_DATA if "http-library" not in each["tags"]]
    return [re.compile("|".join(listed[start : start + _GROUP])) for start in range(0, len(listed), _GROUP)]


def is_crawler(user_agent: str) -> bool:
    return _matches(user_agent[:USER_AGENT_CHARACTERS])


@functools.lru_cache(maxsize=10_000)
def _matches(user_agent: str) -> bool:
    return any(pattern.search(user_agent) for pattern in patterns())
