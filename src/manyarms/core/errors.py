"""The one exception that bad input raises."""

import difflib
import reprlib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, and nothing was changed."""


def brief(value: object) -> str:
    """Quote a user's value in a message, however large it is."""
    quoting = reprlib.Repr()
    quoting.maxstring = quoting.maxother = 60
    return quoting.repr(value)


def suggest(word: object, known: Iterable[object]) -> str:
    """Finish an "unknown ..." message with the nearest known word, or else a list of them."""
    choices = [str(choice) for choice in known]
    if nearest := difflib.get_close_matches(str(word)[:100].lower(), choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > 20 else ""
    return f"expected one of: {', '.join(choices[:20])}{more}"
