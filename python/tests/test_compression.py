"""A model with `compression`: clients follow it unasked, and hold exactly the published point."""

import asyncio
import itertools
import json

import numpy as np
import pytest

import robustgd
from harness import REPOSITORY
from robustgd import compressed, frame

SIZE = 150_001  # several frames on NATS, and a last chunk that is no whole block
TARGET = np.random.default_rng(1).standard_normal(SIZE, np.float32)
HALF_STEP = {"method": "gd", "eta": 0.5}


def published(daemon, name):
    """A new client gets the parameters whole."""
    with robustgd.connect("m", daemon.enrol(name), timeout=20) as reader:
        return next(reader.rounds()).params


@pytest.mark.parametrize("compression", ["4bit", "bfloat16"])
def test_training_converges_and_ends_at_the_published_point(serve, join, compression):
    daemon = serve(size=SIZE, compression=compression, optimizer=HALF_STEP)
    rounds = join(daemon).rounds()
    current = next(rounds)
    for _ in range(12):
        current.send(current.params - TARGET, examples=7)
        current = next(rounds)
    assert np.array_equal(current.params, published(daemon, "b"))
    assert np.abs(current.params - TARGET).max() < 0.01


def test_asyncio_ends_at_the_model_itself(serve):
    daemon = serve(size=SIZE, compression="4bit", optimizer=HALF_STEP, rounds=4)

    async def train():
        async with robustgd.connect_async("m", daemon.enrol("a")) as client:
            async for current in client.rounds():
                await current.send(current.params - TARGET)
            return (await client.latest()).params

    assert np.array_equal(asyncio.run(train()), np.load(daemon.export(".npy")).astype(np.float32))


def test_parameters_that_were_changed_are_fetched_whole(serve, join):
    daemon = serve(size=SIZE, compression="4bit", optimizer=HALF_STEP)
    rounds = join(daemon).rounds()
    for current in itertools.islice(rounds, 3):
        current.send(current.params - TARGET)
    current.params.flags.writeable = True
    current.params[-1] += 1
    assert np.array_equal(next(rounds).params, published(daemon, "b"))


def test_a_restart_may_change_the_compression(serve, join):
    daemon = serve(size=SIZE, compression="4bit", optimizer=HALF_STEP)
    rounds = join(daemon).rounds()
    current = next(rounds)
    for compression in "none", "bfloat16":
        for _ in range(2):
            current.send(current.params - TARGET)
            current = next(rounds)
        daemon.kill()
        daemon.model["compression"] = compression
        daemon.start()
        assert np.array_equal(current.params, published(daemon, compression))
    current.send(current.params - TARGET)
    assert next(rounds).number == 5


def test_the_published_frames():
    vectors = json.loads((REPOSITORY / "transport/testdata/compressed-frames.json").read_text())
    [vector] = (vector for vector in vectors["valid"] if "before" in vector)
    difference, before = (
        frame.decode(bytes.fromhex(vector["hex"])),
        np.frombuffer(bytes.fromhex(vector["before"]), "<f4"),
    )
    base = frame.Frame(difference.round - 1, before.size, 0, before)
    assert compressed.Sum(base, difference.offset).resolve(difference).values.tobytes().hex() == vector["values"]
    for vector in vectors["invalid"]:
        with pytest.raises((ValueError, compressed.AstrayError)):
            compressed.Sum(frame.Frame(6, 3, 0, np.zeros(3, "<f4"))).resolve(frame.decode(bytes.fromhex(vector["hex"])))


def test_running_statistics_stay_exact(serve, join, tmp_path):
    init = tmp_path / "start.safetensors"
    places = {"weight": (0, 20_000), "bn.running_var": (20_000, 20_008)}
    tensors = {
        name: {"dtype": "F32", "shape": [b - a], "data_offsets": [4 * a, 4 * b]} for name, (a, b) in places.items()
    }
    header, values = json.dumps(tensors).encode(), np.repeat(np.array([0, 1], "<f4"), [20_000, 8])
    init.write_bytes(len(header).to_bytes(8, "little") + header + values.tobytes())
    daemon = serve(init=init, compression="4bit")
    rounds, measured = join(daemon).rounds(), np.arange(8, dtype=np.float32) / 1024
    next(rounds).send({"weight": 100 * TARGET[:20_000], "bn.running_var": 1 - measured})
    tensors = next(rounds).tensors
    assert np.array_equal(tensors["bn.running_var"], measured)
    assert 1 < np.abs(tensors["weight"] + 100 * TARGET[:20_000]).mean() < 20
