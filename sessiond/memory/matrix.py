"""One identity's vectors in memory, compared with a query by brute force."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BLOCK_ROWS = 2000
_TYPICAL = np.array([0.0, 0.2] * 10, np.float32)


class Similarities(NamedTuple):
    """The cosine between one query and each row of a matrix."""

    pks: NDArray[np.int64]
    """In rising order."""
    cosines: NDArray[np.float32]

    def spread(self) -> tuple[float, float]:
        """The mean and deviation. A few typical values steady them when there are few rows."""
        sample = np.concatenate([self.cosines, _TYPICAL])
        return float(sample.mean()), float(sample.std())

    def best(self, count: int, hidden: Collection[int]) -> list[int]:
        """Return the pks of the `count` nearest rows that are not `hidden`, the nearest first."""
        most = min(count + len(hidden), len(self.pks))
        leading = np.argpartition(-self.cosines, most - 1)[:most] if most else np.arange(0)
        ranked: list[int] = self.pks[leading[np.argsort(-self.cosines[leading])]].tolist()
        return [pk for pk in ranked if pk not in hidden][:count]

    def of(self, pks: Sequence[int]) -> dict[int, float]:
        if not len(self.pks):
            return {}
        at = np.searchsorted(self.pks, pks).clip(max=len(self.pks) - 1)
        found = zip(pks, self.pks[at].tolist(), self.cosines[at].tolist(), strict=True)
        return {pk: cosine for pk, stored, cosine in found if pk == stored}


class Matrix:
    """Unit vectors in memory, by pk, to be compared with a query by brute force."""

    def __init__(self) -> None:
        self.last_pk = 0
        self.size = 0
        self._blocks: list[tuple[NDArray[np.int64], NDArray[np.float32]]] = []

    def extend(self, rows: Sequence[tuple[int, bytes]]) -> None:
        """Take rows in the order of their pks. Those that it has already are passed over."""
        if not (rows := [row for row in rows if row[0] > self.last_pk]):
            return
        self.last_pk, width = rows[-1][0], len(rows[-1][1])
        rows = [row for row in rows if len(row[1]) == width]  # A provider may change its model.
        pks = np.array([pk for pk, _ in rows], np.int64)
        block = _unit(b"".join(vector for _, vector in rows), width)
        self.size += block.nbytes
        blocks = list(self._blocks)  # A comparison may be reading the old list.
        if blocks and len(blocks[-1][0]) < _BLOCK_ROWS and blocks[-1][1].shape[1] == width:
            earlier_pks, earlier = blocks.pop()
            pks, block = np.concatenate([earlier_pks, pks]), np.concatenate([earlier, block])
        self._blocks = [*blocks, (pks, block)]

    def compare(self, vector: bytes) -> Similarities:
        (query,) = _unit(vector, len(vector))
        usable = [(pks, block) for pks, block in self._blocks if block.shape[1] == len(query)]
        return Similarities(
            np.concatenate([np.empty(0, np.int64), *(pks for pks, _ in usable)]),
            np.concatenate(
                [np.empty(0, np.float32), *(np.einsum("ij,j", b, query) for _, b in usable)]
            ),
        )


def _unit(data: bytes, width: int) -> NDArray[np.float32]:
    rows = np.frombuffer(data, np.int8).reshape(-1, width).astype(np.float32)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)[:, None]
    return rows
