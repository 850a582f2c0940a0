"""What the learner keeps for the status beside the totals and the verdict's ledger. All of it is bounded."""

from typing import Self

import msgspec
from msgspec import Struct, field

from manyarms.live.context_keys import ContextKeys
from manyarms.live.crossings import Crossing
from manyarms.live.holdout import Holdout
from manyarms.live.segments import Segments


class Insights(Struct):
    holdout: Holdout = field(default_factory=Holdout)
    segments: Segments = field(default_factory=Segments)
    context_keys: ContextKeys = field(default_factory=ContextKeys)
    crossings: dict[int, Crossing] = {}  # By the other experiment's run.

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls) if data else cls()
