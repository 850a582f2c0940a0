"""Hashes of units and events, and the ids of decisions. Stored data depends on these never changing."""

import re
from hashlib import blake2b
from unicodedata import normalize

_DECISION = re.compile(r"d([0-7][0-9a-f]{15})([0-9a-f]{16})")


def share(purpose: str, experiment: str, unit: str) -> float:
    """Where a unit falls between 0 and 1, independently for each experiment and purpose."""
    digest = blake2b(f"{purpose}\0{experiment}\0{normalize('NFC', unit)}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / 2**53


def unit_label(key: int | None) -> str | None:
    """A unit's hash as it is shown. The letter keeps a spreadsheet from reading it as a number."""
    return None if key is None else f"u{key % 2**64:016x}"


class Identity:
    """The hashes that are keyed with the store's secret."""

    def __init__(self, secret: bytes) -> None:
        self._units, self._events, self._rows = (
            blake2b(key=secret, person=person, digest_size=8) for person in (b"unit", b"event", b"decision")
        )

    def unit(self, unit: str) -> int:
        hashed = self._units.copy()
        hashed.update(normalize("NFC", unit).encode())  # An accent can be spelled in two ways.
        return int.from_bytes(hashed.digest(), signed=True)

    def event(self, event: str) -> int:
        hashed = self._events.copy()
        hashed.update(event.encode())
        return int.from_bytes(hashed.digest(), signed=True)

    def decision(self, row: int, token: int) -> str:
        """A random token, then the row that holds it, masked so that ids do not show how busy a site is."""
        return f"d{token << 64 | row ^ self._mask(token):032x}"

    def locate(self, decision: str) -> tuple[int, int] | None:
        """The row and token of what may be a decision's id."""
        if not (parts := _DECISION.fullmatch(decision)):
            return None
        token = int(parts[1], 16)
        row = int(parts[2], 16) ^ self._mask(token)
        return (row, token) if token and row < 2**63 else None

    def _mask(self, token: int) -> int:
        hashed = self._rows.copy()
        hashed.update(token.to_bytes(8))
        return int.from_bytes(hashed.digest())
