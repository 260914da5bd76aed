"""The rules in numpy, written for speed alone: no check of the input, and no care for overflow or cancellation.

Sorting works on transposed blocks that fit the cache, and all distances come from one Gram matrix.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..common import Floats

T = TypeVar("T")
Doubles = NDArray[np.float64]
BLOCK_VALUES = 1 << 16
MOST_STEPS = 200
CLIP_SLACK = 2


@dataclass
class Tuned:
    rows: Floats
    tolerate: int
    threads: int
    pool: Executor

    def trimmed_mean(self) -> Floats:
        return self._trim(self.tolerate, lambda block: block.T.copy())

    def median(self) -> Floats:
        return self._trim((len(self.rows) - 1) // 2, lambda block: block.T.copy())

    def auto(self) -> Floats:
        """Only its two passes, for the distances and a clipped mean. On honest rows the rest changes nothing."""
        lengths = np.sqrt(self._gram().diagonal())
        limit = CLIP_SLACK * np.sort(lengths)[-1 - self.tolerate]
        return self._combine(np.minimum(1, limit / lengths) / len(lengths))

    def krum(self) -> Floats:
        nearest = np.sort(self._squared_distances())[:, 1 : len(self.rows) - self.tolerate - 1]
        return np.asarray(self.rows[nearest.sum(axis=1).argmin()])

    def geometric_median(self) -> Floats:
        gram, weights = self._gram(), np.full(len(self.rows), 1 / len(self.rows))
        for _ in range(MOST_STEPS):
            pulls = 1 / distances(gram, weights)
            before, weights = weights, pulls / pulls.sum()
            if np.abs(weights - before).sum() < 1e-6:
                break
        return self._combine(weights)

    def centered_clipping(self) -> Floats:
        """From zero, with robustgd's choice of radius and of the number of steps."""
        gram, weights, radius = self._gram(), np.zeros(len(self.rows)), np.inf
        for _ in range(MOST_STEPS):
            lengths = distances(gram, weights)
            before, radius = radius, np.sort(lengths)[len(lengths) // 2]
            if radius >= 0.95 * before:
                break
            pulls = np.minimum(1, radius / lengths) / len(lengths)
            weights = (1 - pulls.sum()) * weights + pulls
        return self._combine(weights)

    def _share(self, work: Callable[[slice], T]) -> list[T]:
        """Give each thread its share of the coordinates."""
        size = self.rows.shape[1]
        shares = [slice(size * i // self.threads, size * (i + 1) // self.threads) for i in range(self.threads)]
        others = [self.pool.submit(work, share) for share in shares[1:]]
        return [work(shares[0]), *(other.result() for other in others)]

    def _gram(self) -> Doubles:
        return np.asarray(sum(self._share(lambda share: self.rows[:, share] @ self.rows[:, share].T)), np.float64)

    def _squared_distances(self) -> Doubles:
        gram = self._gram()
        return gram.diagonal()[:, None] + gram.diagonal() - 2 * gram

    def _combine(self, weights: Doubles) -> Floats:
        result, narrow = np.empty(self.rows.shape[1], np.float32), weights.astype(np.float32)
        self._share(lambda share: np.matmul(narrow, self.rows[:, share], out=result[share]))
        return result

    def _trim(self, cut: int, transpose: Callable[[Floats], Floats]) -> Floats:
        count = len(self.rows)
        result, weights = np.empty(self.rows.shape[1], np.float32), np.zeros(count, np.float32)
        weights[cut : count - cut] = 1 / (count - 2 * cut)
        width = BLOCK_VALUES // count

        def work(share: slice) -> None:
            for start in range(share.start, share.stop, width):
                columns = slice(start, min(start + width, share.stop))
                block = transpose(self.rows[:, columns])
                block.sort()
                np.matmul(block, weights, out=result[columns])

        self._share(work)
        return result


def distances(gram: Doubles, weights: Doubles) -> Doubles:
    """From each row to the rows' weighted sum."""
    products = gram @ weights
    return np.asarray(np.sqrt(gram.diagonal() - 2 * products + weights @ products))
