"""What turns contexts into the numbers that a policy takes."""

from typing import Any, Protocol

from manyarms.core.arrays import Floats


class Encoder(Protocol):
    """An encoded context is a flat list of pairs: a feature's number, then its value."""

    @property
    def width(self) -> int:
        """The columns in use, which a policy needs room for. Hashes all fit in one, once any is learned."""

    def encode(self, context: Any, learn: bool) -> list[float]:
        """With `learn`, new keys and levels are taken in. Without, they are ignored and nothing changes."""

    def encode_matrix(self, matrix: Floats, learn: bool) -> tuple[Floats, Floats, Floats] | None:
        """For finite vectors at once: a matrix, its columns' feature numbers, and what to subtract from each.

        None if they have to be encoded one by one.
        """

    def saved(self) -> Any:
        """Its state, as JSON data."""

    def restore(self, saved: Any) -> None: ...
