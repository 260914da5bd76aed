"""How long to wait between attempts, and where to say so."""

import logging
import random
from collections.abc import Iterator

log = logging.getLogger("robustgd")


def backoff(first: float, longest: float) -> Iterator[float]:
    """Delays that double, with jitter so that a fleet does not come back in step."""
    while True:
        yield first * random.uniform(0.75, 1)
        first = min(2 * first, longest)
