import json
from pathlib import Path

import numpy as np
import pytest

from robustgd import codec

VECTORS = json.loads((Path(__file__).parents[2] / "transport/testdata/compressed.json").read_text())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_the_published_vectors(vector):
    payload = memoryview(bytes.fromhex(vector["payload"]))
    if "error" in vector:
        with pytest.raises(ValueError, match=r"compressed values|codec|scale|exact values"):
            codec.decode(payload)
    else:
        assert codec.decode(payload).tobytes().hex() == vector["decoded"]


@pytest.mark.parametrize(("name", "most"), [("bfloat16", 0.004), ("4bit", 0.125)])
@pytest.mark.parametrize("scale", [0, 1e-35, 1, 1e37])
def test_the_error_is_small_and_as_stated(name, most, scale):
    values = (scale * np.random.default_rng(1).standard_normal(1000)).astype(np.float32)
    payload = codec.encode(codec.CODECS[name], values, seed=2**64 - 1, exact=[(250, 10)])
    decoded = codec.decode(memoryview(payload))
    stated = np.frombuffer(payload, "<f4", 1, 16)[0]
    assert np.linalg.norm(decoded.astype(float) - values) <= stated <= most * np.linalg.norm(values.astype(float))
    assert (decoded[250:260] == values[250:260]).all()
