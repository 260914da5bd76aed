"""The manual's scikit-learn client, as it is printed."""

import re

import numpy as np
import pytest
from sklearn.datasets import load_digits

from harness import HTTP_ONLY, REPOSITORY, in_background

pytestmark = pytest.mark.sklearn


@HTTP_ONLY
def test_sites_learn_digits_that_they_never_see(serve, join):
    code = re.search(r"## Other frameworks.*?```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.S)[1]
    x, y = load_digits(return_X_y=True)
    x, test = x / 16, np.arange(len(y)) % 5 == 0
    daemon = serve(size=650, clients=3, min_clients=3, rounds=30, aggregator="auto", claimed_weights=True)
    sites = []
    for site in range(3):
        own = ~test & (y % 3 != site)
        client = join(daemon, f"site-{site}")
        sites.append(in_background(exec, code, {"client": client, "x": x[own], "y": y[own]}))
    for site in sites:
        site.result(timeout=120)
    weights = client.latest().params.reshape(10, 65)
    assert np.mean((x[test] @ weights[:, :-1].T + weights[:, -1]).argmax(1) == y[test]) > 0.9  # a site alone: under 0.8
