"""Choosing an algorithm's encoder, and how much room its policy gets for columns."""

import dataclasses
import math

from manyarms.core.layout import Layout
from manyarms.core.policy import Algorithm
from manyarms.features.columns import ColumnEncoder
from manyarms.features.encoder import Encoder
from manyarms.features.hashing import HashEncoder

MOST_COLUMNS = 512
# Arms × columns² sets a dense model's memory; this is about 250 MB.
_MOST_ENTRIES = 32_000_000
_LEAST_COLUMNS = 16


def new_encoder(algorithm: Algorithm, arms: int) -> Encoder | None:
    if algorithm.reads == "columns":
        return ColumnEncoder(max(min(MOST_COLUMNS, math.isqrt(_MOST_ENTRIES // arms)), _LEAST_COLUMNS))
    return HashEncoder() if algorithm.reads == "hashes" else None


def with_room(layout: Layout, encoder: Encoder | None) -> Layout:
    """The layout, with room for the encoder's columns and some more, since growing means copying."""
    if encoder is None or encoder.width <= layout.columns:
        return layout
    room = min(max(_LEAST_COLUMNS, 8 * math.ceil(1.25 * encoder.width / 8)), MOST_COLUMNS)
    return dataclasses.replace(layout, columns=room)
